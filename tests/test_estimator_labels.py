"""The estimators read labels and images as the command does, and find the same groups."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from input_pipelines.folders import read_folder
from input_pipelines.grouping import copies_in, with_copies_joined
from keras_attr import DefectDetector, ImageClassifier, UsageError
from keras_attr.store.version import Version
from tests.support import draw_class, encoded, pattern


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drawn")
    return [path for number in range(3) for path in draw_class(folder / str(number), number, 8)]


LABELS = np.repeat([0, 1, 2], 8)


@pytest.fixture
def small(dinov2):
    return lambda **parameters: ImageClassifier(dinov2, 28, **parameters)


@pytest.mark.parametrize(
    "as_given", [lambda y: y[:, None], lambda y: pd.DataFrame({"kind": y}), pd.Series]
)
def test_one_column_is_classes(paths, small, as_given):
    assert small().fit(paths, as_given(LABELS)).predict(paths).tolist() == LABELS.tolist()


def test_one_hot_rows_are_classes_and_are_answered_as_such(paths, small):
    one_hot = np.eye(3, dtype=int)[LABELS]
    model = small().fit(paths, one_hot)
    assert model.expected_.metric == "class_average"
    assert model.predict(paths).tolist() == one_hot.tolist() and model.score(paths, one_hot) == 1


def test_the_word_none_is_a_value_and_pandas_blank_is_none(paths, small):
    damage = pd.array([["None", "dent", "dent"][label] for label in LABELS], "string")
    damage[3] = pd.NA
    frame = pd.DataFrame({"damage": damage, "size": np.array(["s", "m", "l"])[LABELS]})
    model = small().fit(paths, frame)
    assert sorted(model.classes_) == [
        "damage: None",
        "damage: dent",
        "size: l",
        "size: m",
        "size: s",
    ]
    assert model.predict(paths[:1]).tolist() == [["None", "s"]]
    with pytest.raises(UsageError, match="needs a label"):
        small().fit(paths, damage)


@pytest.mark.parametrize("blank", [1, np.nan, pd.NA])
def test_a_frame_of_flags_keeps_its_names_and_its_task(paths, small, blank):
    frame = pd.DataFrame({"wings": LABELS < 2, "horns": LABELS > 0}).astype(object)
    frame.iloc[0, 0] = blank
    model = small().fit(paths, frame)
    assert model.classes_.tolist() == ["wings", "horns"] and model.expected_.metric == "f1"
    assert model.predict(paths[-1:]).tolist() == [[0, 1]]


def test_a_whole_float_is_the_same_class_and_measurements_are_none(paths, small):
    model = small().fit(paths[1:16], LABELS[1:16]).partial_fit(paths[:1], [0.0])
    assert model.classes_.tolist() == [0, 1] and model.score(paths[:16], LABELS[:16]) == 1
    with pytest.raises(UsageError, match="ImageRegressor"):
        small().fit(paths, np.linspace(0, 1, 24))


def test_images_come_as_a_frame_or_a_grey_stack_but_not_flattened(paths, small):
    grey = np.stack([np.asarray(Image.open(path).convert("L")) for path in paths])
    assert small().fit(grey, LABELS).expected_.images == 24
    frame = pd.DataFrame({"file": list(map(str, paths))})
    assert small().fit(frame, LABELS).predict(frame).tolist() == LABELS.tolist()
    with pytest.raises(UsageError, match="flattened"):
        small().fit(grey.reshape(24, -1), LABELS)


def test_numpy_integers_are_parameters(paths, dinov2, untraced):
    model = ImageClassifier(dinov2, np.int64(28), parts=np.int64(2), random_state=np.int64(1))
    model.set_params(miss_cost={np.int64(1): np.int64(3)})
    assert model.fit(paths, LABELS).save("model").classes == ["0", "1", "2"]


def test_a_promise_that_cannot_be_made_is_mentioned(paths, small):
    with pytest.warns(UserWarning, match="cannot promise 99%"):
        model = small(min_accuracy=99).fit(paths, LABELS)
    assert "cannot promise" in model.promise_ and model.needs_review(paths).all()


def test_weights_decide_between_labels_that_disagree(paths, small):
    labels = np.array([0, 1] * 8 + [2] * 8)  # Each of two species has both labels.
    trusted = np.r_[labels[:8] == 0, labels[8:16] == 1, np.ones(8, bool)]
    for doubt in (0, 0.01):
        weights = np.where(trusted, 1, doubt)
        assert small().fit(paths, labels, sample_weight=weights).score(paths, LABELS) > 0.9
    assert small().fit(paths, labels).score(paths, LABELS) < 0.9


def test_a_first_batch_may_have_one_class_and_name_the_others(paths, small):
    model = small().partial_fit(paths[:8], LABELS[:8], classes=[0, 1, 2, 7])
    model.partial_fit(paths[8:16], LABELS[8:16]).partial_fit(paths[16:], LABELS[16:])
    assert model.classes_.tolist() == [0, 1, 2, 7] and model.score(paths, LABELS) == 1
    assert not model.predict_proba(paths)[:, 3].any()


def test_a_saved_model_loads_with_its_labels_and_learns_more(paths, small, untraced):
    model = small().fit(paths[:16], LABELS[:16])
    model.save("model")
    loaded = ImageClassifier.load("model")
    assert loaded.expected_ == model.expected_
    np.testing.assert_allclose(loaded.predict_proba(paths), model.predict_proba(paths), atol=1e-4)
    assert loaded.partial_fit(paths[16:], LABELS[16:]).save("model").path.name == "2"
    assert ImageClassifier.load("model").predict(paths).tolist() == LABELS.tolist()
    with pytest.raises(UsageError, match="model of classes"):
        DefectDetector.load("model")


def saved_again(picture, quality):
    return encoded(picture.resize((150, 113)), "JPEG", quality=quality)


def test_near_copies_flatter_no_way_in(small, untraced):
    """The labels are arbitrary, so only a copy across folds could score."""
    pictures, labels = [pattern(seed) for seed in range(40)], ["a", "b"] * 20
    copies = [saved_again(picture, 80) for picture in pictures]
    together = small().fit(pictures + copies, labels * 2)
    added = small().fit(pictures, labels).partial_fit(copies, labels)
    assert together.expected_.value < 70 and added.expected_.value < 70

    with pytest.warns(UserWarning, match="cannot promise"):
        served = small(min_accuracy=90).fit(pictures, labels).save("model")
    for quality in (80, 60):
        copies = [saved_again(picture, quality) for picture in pictures]
        served = served.teach(examples={"a": copies[::2], "b": copies[1::2]})
        assert "cannot promise" in served.promise and "DO NOT RELY" in served.warning
        assert len(set(Version(served.path).support.images.groups)) == 40


def test_the_estimator_finds_the_groups_that_a_run_does(small):
    for seed in range(12):
        folder = Path("photos", "ab"[seed % 2])
        folder.mkdir(parents=True, exist_ok=True)
        pattern(seed).save(folder / f"{seed}.png")
        if seed < 3:
            pattern(seed).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(
                folder / f"{seed} mirrored.png"
            )
        if seed > 9:  # Edited copies, as Roboflow names them.
            for number in (1, 2):
                pattern(100 * number + seed).save(folder / f"x{seed}_jpg.rf.{number}.png")
    images = read_folder(Path("photos"))
    images = with_copies_joined(images, copies_in(images))
    files = sorted(Path("photos").glob("*/*"))
    kept = small().fit(files, [file.parent.name for file in files]).model_.state.support.images

    def families(digests, groups):
        return {frozenset(digests[groups == group]) for group in groups}

    assert families(kept.digests, kept.groups) == families(images.digests, images.groups)
    assert len(set(kept.groups)) == 14


def test_a_named_group_is_remembered_by_later_lessons(paths, small):
    patients = [f"patient {row // 2}" for row in range(24)]
    model = small().fit(paths[::2], LABELS[::2], patients[::2])
    model.partial_fit(paths[1::2], LABELS[1::2], groups=patients[1::2])
    assert len(set(model.model_.state.support.images.groups)) <= 12
