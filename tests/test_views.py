"""Weighing an image's views, and saying which mattered."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from keras_attr import ImageClassifier
from keras_attr.core.cross_validation import cross_validate
from keras_attr.core.support_set import SupportImages, SupportSet
from keras_attr.heads.blending import VIEWS, Blender, likeliest_weights
from keras_attr.heads.details import colour, layout
from keras_attr.heads.embedding import Embedder
from keras_attr.heads.evidence import evidence_for, in_words
from keras_attr.kinds.classes.fit import FewShotFit
from keras_attr.kinds.tags.ridge import MixedRidge
from keras_attr.store.support_file import read_support_set, write_support_set


def views_where(telling, labels, seed=0, names=VIEWS):
    rng = np.random.default_rng(seed)
    views = {name: rng.normal(size=(len(labels), 12)).astype("float32") for name in names}
    views[telling][:, : labels.max() + 1] += 4 * np.eye(labels.max() + 1)[labels]
    return views


@pytest.mark.parametrize("telling", VIEWS)
def test_the_view_that_tells_the_classes_apart_gets_the_weight(telling):
    rows = np.arange(30)
    fit = FewShotFit(Embedder(), views_where(telling, rows % 3), rows % 3, "abc")
    assert cross_validate(fit, rows, rows).predictions.class_average > 90
    fit.fitted(rows)
    assert fit.shares[telling] > 0.8


def test_the_weights_are_where_the_marginal_likelihood_peaks():
    rng, targets = np.random.default_rng(0), np.eye(3)[np.arange(24) % 3]
    pieces = [targets @ rng.normal(size=(3, 9)) * s + rng.normal(size=(24, 9)) for s in (1, 0.4)]
    kernels, usual = np.array([one @ one.T / 9 for one in pieces]), np.array([1, 0.1, 0.1])
    contrasts = np.linalg.svd(np.ones((1, 24)))[2][1:]

    def log_posterior(weights):
        joint = contrasts @ (np.tensordot(weights[:2], kernels, 1) + weights[2] * np.eye(24))
        joint, own = joint @ contrasts.T, contrasts @ targets
        misfit = np.sum(own * np.linalg.solve(joint, own))
        evidence = -23 * np.log(misfit) - np.linalg.slogdet(joint)[1]
        return evidence - 0.3 * np.sum(np.log(weights / usual) ** 2) / 2

    best = likeliest_weights(kernels, targets, usual)
    nearby = best * np.exp(0.3 * np.concatenate([np.eye(3), -np.eye(3)]))
    assert log_posterior(best) > max(map(log_posterior, nearby))


def test_copies_of_one_image_a_class_say_nothing_of_the_views():
    rows, labels = np.arange(12), np.arange(12) // 4
    blender = Blender(views_where("layout", labels))
    assert blender.weights(rows, labels, groups=rows).shares[VIEWS.index("layout")] > 0.7
    assert blender.weights(rows, labels, groups=labels).shares[0] > 0.8
    # Each view of noise takes a little, so five views leave the telling one more than six do.
    five = Blender(views_where("layout", labels, names=[v for v in VIEWS if v != "contents"]))
    assert five.weights(rows, labels, groups=rows).shares[3] > 0.8


@pytest.mark.parametrize("share", [0.0, 1.0])
def test_the_summarys_share_can_be_fixed(share):
    rows, labels = np.arange(12), np.arange(12) % 3
    weights = Blender(views_where("colour", labels), rows, [share]).weights(rows, labels, rows)
    assert weights.shares[0] == share and weights.shares.sum() == pytest.approx(1)


def test_unlabelled_images_are_guessed_by_the_view_that_matters():
    labels = np.arange(90) % 3
    views, rows = views_where("colour", labels), np.arange(12)
    views["summary"] += 3
    fit = FewShotFit(Embedder(), views, labels[rows], "abc")
    guessed, guesses = fit._with_guesses(rows, fit._weights(rows))
    assert len(fit.guessed(rows)) > 60 and np.mean(guesses == labels[guessed]) > 0.9


def test_each_tag_leans_on_its_own_view():
    rng = np.random.default_rng(0)
    features, blocks = (
        rng.normal(size=(80, 12)) / 2,
        {"a": slice(4), "b": slice(4, 8), "c": slice(8, 12)},
    )
    targets = np.sign(features[:, [0, 9]])
    ridge = MixedRidge(features - features.mean(axis=0), blocks, targets - targets.mean(0), "xy")
    assert ridge.shares.argmax(axis=1).tolist() == [0, 2]
    assert abs(ridge.kernel()).argmax(axis=0).tolist() == [0, 9]


@given(st.integers(0, 999), st.sampled_from([8, 28, 224]))
def test_the_histogram_is_a_distribution_and_ignores_mirroring_but_the_layout_does_not(seed, size):
    pixels = np.random.default_rng(seed).integers(0, 256, (1, size, size, 3)).astype("float32")
    assert np.square(colour(pixels)).sum() == pytest.approx(1, abs=1e-3)
    np.testing.assert_allclose(colour(pixels), colour(pixels[:, :, ::-1]), atol=1e-3)
    assert not np.allclose(layout(pixels), layout(pixels[:, :, ::-1]))


def spotted(seed, colour, place=None):
    rng = np.random.default_rng(seed)
    pixels, (top, left) = np.full((28, 28, 3), 128, np.uint8), place or rng.integers(4, 16, 2)
    pixels[top : top + 8, left : left + 8] = colour
    return Image.fromarray((pixels + rng.integers(-6, 7, pixels.shape)).clip(0, 255).astype("u1"))


def test_the_evidence_lies_where_the_colour_is(dinov2):
    colours = [(200, 40, 40), (40, 40, 200)]
    images = [spotted(seed, colours[seed % 2]) for seed in range(16)]
    model = ImageClassifier(dinov2, 28).fit(images, ["red", "blue"] * 8).model_
    pixels = np.asarray(spotted(99, colours[0], (4, 16)))
    embedder, head, features = model.state.embedder, model.state.head, model.pipeline(pixels, True)
    lead = (
        head.table.vectors[head.names.index("red")] - head.table.vectors[head.names.index("blue")]
    )
    views, places = evidence_for(embedder, lead, features, pixels)
    assert sum(views.values()) == pytest.approx(1) and views["colour"] > 0
    row, column = np.unravel_index(places.argmax(), places.shape)
    assert row in (1, 2) and column in (4, 5)


def test_shares_in_words():
    assert in_words({"colour": 0.7, "texture": 0.3}) == "mostly by colour"
    assert in_words({"texture": 0.5, "colour": 0.4, "layout": 0.1}) == "by texture and colour"


def test_kept_views_come_back_from_disk_within_a_step_of_a_byte(tmp_path):
    views = views_where("colour", np.arange(20) % 2)
    kept = SupportImages.of(list("abcdefghijklmnopqrst"), np.array(["x", "y"] * 10), views)
    write_support_set(tmp_path, SupportSet.of_all(kept, [0, 1], views))
    support = read_support_set(tmp_path)
    for name, own in views.items():
        np.testing.assert_allclose(support.images.views[name], own, atol=np.ptp(own) / 400)
        np.testing.assert_allclose(support.unlabelled[name], own, atol=np.ptp(own) / 400)
