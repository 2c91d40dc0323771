import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from keras_attr import metrics
from keras_attr.heads.class_table import ClassTable
from keras_attr.heads.novelty import anchors_of, familiarity, fit_threshold
from keras_attr.kinds.classes.stacking import GzslScores
from keras_attr.kinds.classes.validation import fit_scale
from keras_attr.metrics.attributes import mean_attribute_scores
from keras_attr.metrics.episodes import confidence_interval, episode_accuracies


def identity_table(classes):
    """Under it, embeddings are their own scores."""
    return ClassTable(np.eye(classes, dtype="float32"), np.zeros(classes, "float32"))


def test_class_average_weights_a_small_class_like_a_large_one():
    assert metrics.class_average_accuracy(np.array([0, 0, 0, 1]), np.zeros(4)) == pytest.approx(50)


def test_harmonic_mean():
    assert metrics.harmonic_mean(20, 80) == 32
    assert metrics.harmonic_mean(0, 0) == 0


def test_attribute_scores_skip_unknown_cells_and_attributes_without_positives():
    labels = np.array([[1, 0, -1], [1, 0, -1], [0, 0, -1], [-1, 0, -1]])
    predicted = np.array([[1, 1, 1], [0, 0, 0], [1, 0, 0], [1, 0, 0]])
    expected = {"accuracy": (100 / 3 + 75) / 2, "f1": 50}
    assert mean_attribute_scores(labels, predicted) == pytest.approx(expected)


def test_overlap_and_centroids():
    attention = np.array([[[[2.0, 2.0], [0, 0]], [[0, 1.0], [0, 1.0]]]])
    assert metrics.part_overlap(attention) == pytest.approx([0.5])
    np.testing.assert_allclose(metrics.part_centroids(attention), [[[0.5, 0.25], [0.75, 0.5]]])


def test_keypoint_error_is_the_miss_of_a_linear_fit_over_visible_points():
    centroids = np.random.default_rng(0).random((20, 1, 2))
    keypoints = centroids * 0.5 + 0.1
    keypoints[0] = np.nan
    shifted = keypoints + np.array([0.03, 0.04])
    assert metrics.keypoint_error(centroids, keypoints, centroids, shifted) == pytest.approx(5)


def test_the_penalty_separates_seen_from_unseen_when_one_can():
    scores = np.array([[0.9, 0.3], [0.8, 0.3], [0.7, 0.5], [0.8, 0.5]], "float32")
    gzsl_scores = GzslScores.of(
        identity_table(2), scores, np.array([0, 0, 1, 1]), np.array([True, False])
    )
    assert gzsl_scores.scores(0) == {"unseen": 0, "seen": 100, "h": 0}
    assert gzsl_scores.best_penalty() == pytest.approx(0.4, abs=0.01)
    assert gzsl_scores.scores(gzsl_scores.best_penalty())["h"] == 100


def test_a_tolerance_steadies_the_penalty_at_little_cost():
    labels = np.repeat([0, 1], 500)
    strict, tolerant = [], []
    for seed in range(20):
        leads = np.random.default_rng(seed).normal(np.where(labels == 0, 1, -1))
        gzsl_scores = GzslScores(labels, labels == 0, 0 * labels, 0 * labels + 1, leads)
        strict.append(gzsl_scores.best_penalty())
        tolerant.append(gzsl_scores.best_penalty(tolerance=0.01))
        assert gzsl_scores.scores(tolerant[-1])["h"] >= 0.99 * gzsl_scores.scores(strict[-1])["h"]
    # The best penalty for unlimited images is 0.
    assert np.abs(tolerant).mean() < np.abs(strict).mean()


@given(st.integers(0, 999), st.floats(-2, 2))
def test_the_contest_predicts_what_penalised_scores_would(seed, penalty):
    scores = np.random.default_rng(seed).normal(size=(30, 5)).astype("float32")
    seen = np.array([True, False, True, False, False])
    gzsl_scores = GzslScores.of(identity_table(5), scores, np.zeros(30, int), seen)
    np.testing.assert_array_equal(
        gzsl_scores.predictions(penalty), (scores - penalty * seen).argmax(1)
    )


def test_ten_thousand_classes_are_scored_in_chunks():
    vectors = np.random.default_rng(0).normal(size=(10_000, 16)).astype("float32")
    table = ClassTable.of_means(vectors, np.arange(10_000), "cosine")
    tracemalloc.start()
    best, _ = table.best(vectors)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(best, np.arange(10_000))
    assert peak < 100e6  # All scores at once would take 400 MB.


def test_calibration_error():
    sure, right = np.array([0.9, 0.9, 0.3, 0.3]), np.array([1, 0, 1, 1])
    assert metrics.expected_calibration_error(sure, right) == pytest.approx((0.4 + 0.7) / 2)


def test_fit_scale_recovers_the_scale_that_made_the_labels():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(4000, 4)).astype("float32") / 10
    labels = rng.multinomial(1, softmax(20 * scores.astype(float), axis=1)).argmax(axis=1)
    assert fit_scale(scores, labels) == pytest.approx(20, rel=0.07)


def test_three_right_answers_do_not_make_a_model_certain():
    scores = np.eye(3, dtype="float32")
    scale = fit_scale(scores, np.arange(3))
    assert 0.7 < softmax(scale * scores[0])[0] < 0.95


def test_the_unknown_threshold_flags_one_in_twenty_and_none_of_a_few():
    angles = np.linspace(0, 0.5, 200)
    familiar = 3 * np.column_stack([np.cos(angles), np.sin(angles)])
    anchors = anchors_of(np.array([[2.0, 0]]), np.zeros(1))
    for sample, flagged in ((familiar, 10), (familiar[:3], 0)):
        threshold = fit_threshold(familiarity(sample, anchors))
        assert np.sum(familiarity(familiar, anchors) < threshold) == flagged
        assert familiarity(np.array([[0, 9.0]]), anchors) < threshold


def test_episodes_classify_by_the_nearest_mean_and_queries_do_not_inform_each_other():
    embeddings = np.array([[0.0], [2], [10], [12], [5], [7], [4], [99]])
    support = np.array([[[0, 1], [2, 3]]] * 3)
    queries = np.array([[[4], [5]], [[4], [6]], [[4], [7]]])
    accuracies = episode_accuracies(embeddings, support, queries, "euclidean")
    np.testing.assert_array_equal(accuracies, [100, 50, 100])
    assert confidence_interval(accuracies) == pytest.approx(1.96 * 50 / 3)
