"""The arithmetic of fitting in closed form, and of saying what to expect."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from keras_attr.core.cross_validation import cross_validate, score_split
from keras_attr.evaluation.expected import Expected, effective_images, wilson
from keras_attr.evaluation.folds import Fold, deal_folds
from keras_attr.heads.embedding import Embedder, tag_embedder
from keras_attr.kinds.classes.fit import FewShotFit
from keras_attr.kinds.classes.stacking import GzslScores
from keras_attr.kinds.tags.fit import TagFit
from keras_attr.kinds.zero_shot.fit import ZeroShotFit
from keras_attr.metrics.attributes import average_precisions
from tests.support import image_set


@given(st.integers(0, 999), st.integers(2, 10))
def test_folds_hold_out_whole_groups_once_and_never_a_classs_only_group(seed, most):
    rng = np.random.default_rng(seed)
    labels, groups = np.append(rng.integers(0, 4, 40), 4), rng.integers(0, 25, 41)
    folds = deal_folds(np.arange(41), labels, groups, most, seed)
    held_out = np.concatenate([fold.held_out for fold in folds])
    assert sorted(held_out) == np.flatnonzero(groups != groups[-1]).tolist()
    for train, own in folds:
        assert len(train) + len(own) == 41 and not set(groups[train]) & set(groups[own])


def test_wilsons_interval_and_what_a_group_is_worth():
    assert wilson(80, 10) == pytest.approx((49.0, 94.3), abs=0.1)
    assert wilson(100, 12)[0] == pytest.approx(75.7, abs=0.1)
    labels = np.repeat([0, 1], 6)
    assert effective_images(labels, np.arange(12)) == pytest.approx(12)
    assert effective_images(labels, np.arange(12) // 3) == pytest.approx(4)


def test_cross_validation_finds_nothing_in_noise_even_when_images_have_twins():
    rng, scores = np.random.default_rng(0), []
    for seed in range(5):
        code, summary = np.repeat(rng.normal(size=(2, 30, 40)), 2, axis=1).astype("float32")
        labels, groups = np.arange(60) // 2 % 2, np.arange(60) // 2
        fit = FewShotFit(Embedder(), {"code": code, "summary": summary}, labels, "ab")
        scores.append(cross_validate(fit, np.arange(60), groups, seed).predictions.class_average)
    assert np.mean(scores) < 60


def test_the_penalty_can_be_kept_from_ruining_the_seen_classes():
    # The one unseen image that can be right needs a penalty that loses half of the seen ones.
    labels, leads = np.array([0] * 4 + [1] * 10), np.array([1, 1, 3, 3, 2] + [9] * 9, float)
    gzsl_scores = GzslScores(labels, labels == 0, 0 * labels, 0 * labels + 1, leads)
    assert gzsl_scores.scores(gzsl_scores.best_penalty())["seen"] == 50
    assert gzsl_scores.scores(gzsl_scores.best_penalty(seen_kept=0.85))["seen"] == 100


def described(seed, photographed=8, rows=50):
    """Classes whose summaries follow from their attributes, and from a look of their own."""
    rng = np.random.default_rng(seed)
    attributes = rng.random((rows, 20))
    looks = (attributes - 0.5) @ rng.normal(size=(20, 64)) + rng.normal(size=(rows, 64))
    images = image_set(np.repeat(np.arange(rows), 24).tolist())
    table = {
        name: {f"a{column}": float(value) for column, value in enumerate(row)}
        for name, row in zip(images.classes, attributes, strict=True)
    }
    summaries = (looks[images.labels] + rng.normal(size=(len(images), 64))).astype("float32")
    drawn = np.flatnonzero((images.labels < photographed) & (np.arange(len(images)) % 2 == 0))
    return dataclasses.replace(images, class_attributes=table), summaries, drawn


@pytest.mark.parametrize("seed", range(2))
def test_eight_photographed_classes_survive_against_forty_two_described_ones(seed):
    images, summaries, drawn = described(seed)
    fit = ZeroShotFit(Embedder(), summaries, images.labels, images.class_attributes)
    folds = cross_validate(fit, drawn, images.groups, seed).folds
    held_out_whole = [set(images.labels[f.held_out]) - set(images.labels[f.train]) for f in folds]
    assert sorted(label for own in held_out_whole for label in own) == list(range(8))

    real = fit.predict_fold(Fold(drawn, np.setdiff1d(np.arange(len(images)), drawn)))
    scores = real.gzsl_scores.scores_of(real.predicted)
    assert scores["seen"] > 80 and scores["unseen"] > 8
    assert real.unknown[~real.gzsl_scores.is_seen].mean() < 0.3


@given(st.integers(0, 999))
def test_average_precision_is_scikit_learns_over_the_known_cells(seed):
    rng = np.random.default_rng(seed)
    labels, scores = rng.integers(-1, 2, (30, 1)), rng.integers(0, 6, (30, 1)) / 5
    known = labels[:, 0] >= 0
    expected = 100 * average_precision_score(labels[known, 0], scores[known, 0])
    assert average_precisions(labels, scores)[0] == pytest.approx(expected)


def test_a_rare_tag_gets_a_lower_threshold_and_one_with_no_positive_is_never_given():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(900, 10))
    labels = np.column_stack(
        [
            features[:, 0] > 0,
            features[:, 1] + rng.normal(size=900) > 1.8,
            np.zeros(900),
            -np.ones(900),
        ]
    ).astype(int)
    fit, split = (
        TagFit(tag_embedder(), {"summary": features}, labels, "abcd"),
        Fold(*np.split(np.arange(900), [300])),
    )
    claimed = cross_validate(fit, split.train, np.arange(900)).expected.value
    thresholds, real = (
        fit.fitted(split.train)[1].thresholds,
        score_split(fit, split, np.arange(900)),
    )
    assert thresholds[1] < 0.3 < 0.45 < thresholds[0]
    assert not real.predictions.present[:, 2:].any()
    assert real.expected.value == pytest.approx(claimed, abs=6)
    # The rare tag's probabilities are its true ones, not shifted to put the threshold at a half.
    assert real.predictions.probabilities[:, 1].mean() == pytest.approx(
        labels[300:, 1].mean(), abs=0.03
    )


@pytest.mark.parametrize(
    ("value", "low", "useless"), [(55, 40, True), (70, 55, False), (100, 44, False)]
)
def test_only_a_score_that_is_low_and_near_the_trivial_one_is_useless(value, low, useless):
    expected = Expected("class_average", value, low, 100, 6, "a test split", trivial=50)
    assert expected.is_no_better_than_trivial == useless
