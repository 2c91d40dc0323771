import collections
import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from input_pipelines import splits
from keras_attr.errors import InputError
from tests.support import image_set

SEEDS = st.integers(0, 10**6)
SIZES = st.lists(st.integers(1, 12), min_size=1, max_size=8)


def of_sizes(sizes):
    return image_set(np.repeat(np.arange(len(sizes)), sizes).tolist())


@given(SIZES, SEEDS)
def test_a_class_is_in_every_split_or_in_training_only(sizes, seed):
    images = splits.by_group(of_sizes(sizes), splits.BY_IMAGE, seed)
    for label, size in enumerate(sizes):
        expected = {"train", "validation", "test"} if size >= 3 else {"train"}
        assert set(images.splits[images.labels == label]) == expected


@given(SEEDS)
def test_groups_never_part_even_across_classes(seed):
    rng = np.random.default_rng(seed)
    images = image_set(
        (np.arange(200) % 10).tolist(), groups=[f"g{n}" for n in rng.integers(0, 150, 200)]
    )
    for dealt in (
        splits.with_validation(images, seed),
        splits.by_class(images, seed),
        splits.for_zero_shot(images, seed),
    ):
        assert len(set(zip(dealt.groups, dealt.splits, strict=True))) == len(set(dealt.groups))
        assert "" not in dealt.splits


@given(SEEDS)
def test_adding_images_moves_no_image(seed):
    before, after = (
        splits.for_zero_shot(image_set([n % 6 for n in range(count)]), seed) for count in (360, 480)
    )
    assert before.splits.tolist() == after.splits[:360].tolist()


def test_shares_are_met_and_the_seed_matters():
    first, second = (splits.by_group(of_sizes([5000]), splits.BY_IMAGE, seed) for seed in (0, 1))
    shares = {split: count / 5000 for split, count in collections.Counter(first.splits).items()}
    assert shares == pytest.approx(splits.BY_IMAGE, abs=0.02)
    assert (first.splits != second.splits).mean() > 0.4


@given(st.integers(5, 20), SEEDS)
def test_zero_shot_holds_out_classes_both_to_calibrate_and_to_score(classes, seed):
    images = splits.for_zero_shot(of_sizes([6] * classes), seed)
    trained = images.classes_in(images.rows("train"))
    assert len(splits.novel_classes(images, "test")) >= 2
    for split in ("validation", "test"):
        assert len(splits.novel_classes(images, split))
        assert np.isin(trained, images.labels[images.rows(split)]).all()
    assert splits.for_zero_shot(images, seed).splits.tolist() == images.splits.tolist()


def test_too_few_classes_are_refused():
    with pytest.raises(InputError, match="photographs of 4 classes. Zero-shot needs 5"):
        splits.for_zero_shot(of_sizes([9] * 4), 0)


def test_regrouping_follows_a_long_chain():
    # Each key names the next row's group. Walking the chain anew for each row would take minutes.
    names = [f"g{n}" for n in range(50_000)]
    images = splits.regrouped(image_set([0] * len(names), names), [*names[1:], ""])
    assert set(images.groups) == {names[-1]}


@given(SEEDS)
def test_zero_shot_keeps_the_users_test_images_and_still_holds_out_classes(seed):
    images = of_sizes([8] * 7).with_splits(
        np.array(["train"] * 6 + ["test"] * 2)[np.arange(56) % 8]
    )
    dealt = splits.for_zero_shot(dataclasses.replace(images, has_user_split=True), seed)
    assert set(dealt.splits[images.rows("test")]) == {"test"}
    assert len(splits.novel_classes(dealt, "test")) == 2
