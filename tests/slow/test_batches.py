import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from input_pipelines import batches, loaders
from input_pipelines.augmentation import DISTORTIONS, Distortion, distort
from input_pipelines.episodes import EpisodeSource
from keras_attr.errors import InputError
from keras_attr.features.cache import FeatureCache
from tests.support import image_set

RNG = np.random.default_rng(0)
LAYOUT = {"maps": ((2, 3), "float16"), "summary": ((3,), "float16")}


@given(st.integers(1, 40), st.integers(1, 6), st.integers(1, 9))
def test_rows_repeat_as_evenly_as_they_can(count, steps, size):
    counts = np.bincount(
        batches.shuffled(np.arange(count), steps, size, RNG).ravel(), minlength=count
    )
    assert counts.sum() == steps * size
    assert counts.max() - counts.min() <= 1


def test_balancing_draws_a_rare_class_as_often_as_a_common_one():
    labels = np.array([0] * 98 + [1] * 2)
    assert labels[batches.shuffled(np.arange(100), 10, 10, RNG, labels)].sum() == 50


def test_distortion_follows_its_seed_and_mirrors_exactly():
    pixels = RNG.integers(0, 255, (16, 8, 8, 3)).astype("uint8")
    first, again, other = (distort(pixels, [seed, 0], DISTORTIONS["digits"]) for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    flipped = distort(pixels, [1, 0], Distortion(flip=True)).numpy()
    same, mirrored = ((flipped == p).all(axis=(1, 2, 3)) for p in (pixels, pixels[:, :, ::-1]))
    assert (same | mirrored).all() and same.any() and mirrored.any()


def source(sizes):
    images = image_set(np.repeat(np.arange(len(sizes)), sizes).tolist())
    return images, EpisodeSource.of_novel_classes(
        images, np.arange(len(images)), np.arange(len(sizes))
    )


@given(st.integers(2, 5), st.integers(1, 3), st.integers(1, 3))
def test_an_episode_has_distinct_classes_and_repeats_no_image(ways, shots, queries):
    images, episodes = source([6, 7, 8, 6, 9])
    rows = np.concatenate(episodes.sample(ways, shots, queries, 10, RNG), axis=2)
    for episode in rows:
        assert len(np.unique(episode)) == ways * (shots + queries)
        labels = images.labels[episode]
        assert (labels == labels[:, :1]).all() and len(np.unique(labels)) == ways


def test_episodes_shrink_or_name_the_short_classes():
    _, episodes = source([8, 8, 3])
    assert episodes.shrink(2, 5, 15) == (2, 5, 3)
    assert episodes.shrink(5, 1, 15) == (3, 1, 2)
    with pytest.raises(InputError, match="too few images for 5 shots and 1 queries: class 2"):
        episodes.require(2, 5, 1)


def arrays(count):
    return {
        name: RNG.normal(size=(count, *shape)).astype(kind)
        for name, (shape, kind) in LAYOUT.items()
    }


@pytest.mark.parametrize("in_memory", [0, 10**6])
def test_cached_features_come_back_by_digest_from_any_shard(in_memory, tmp_path, monkeypatch):
    monkeypatch.setattr(loaders, "_IN_MEMORY_BYTES", in_memory)
    first, second = arrays(2), arrays(1)
    FeatureCache(tmp_path, LAYOUT).add(["a", "b"], first)
    FeatureCache(tmp_path, LAYOUT).add(["c"], second)
    cache = FeatureCache(tmp_path, LAYOUT)
    assert cache.lacks(["a", "d"]).tolist() == [False, True]
    loaded = loaders.cached(image_set([0] * 3, ["c", "a", "b"]), cache)(tf.constant([2, 0, 2]))
    for name in LAYOUT:
        np.testing.assert_array_equal(
            loaded[name], [first[name][1], second[name][0], first[name][1]]
        )


def test_a_cut_off_shard_counts_as_absent(tmp_path):
    FeatureCache(tmp_path, LAYOUT).add(["a"], arrays(1))
    next(tmp_path.glob("*.rows")).write_bytes(b"short")
    assert FeatureCache(tmp_path, LAYOUT).lacks(["a"]).all()
