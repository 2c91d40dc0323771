import math

import numpy as np
import pytest
import tensorflow as tf

from keras_attr import losses

# Two parts on a 1×3 map.
ATTENTION = np.array([[[[0.6, 0.2, 0.0]], [[0.0, 0.1, 0.4]]]], np.float32)


def test_compactness_as_printed_counts_cells_from_the_peak():
    assert float(losses.compactness_loss(ATTENTION, normalize=False)[0]) == pytest.approx(0.2 + 0.1)


def test_normalised_compactness_uses_shares_and_unit_coordinates():
    assert float(losses.compactness_loss(ATTENTION)[0]) == pytest.approx(0.25 * 0.25 + 0.2 * 0.25)


def test_compactness_treats_rows_as_it_treats_columns():
    assert float(losses.compactness_loss(ATTENTION.swapaxes(2, 3))[0]) == pytest.approx(0.1125)


def test_diversity_as_printed():
    expected = 0.2 * 0.1 + 0.1 * 0.2 - 0.02 * (0.8 + 0.5)
    assert float(losses.diversity_loss(ATTENTION, 0.02, False)[0]) == pytest.approx(
        expected, abs=1e-7
    )


def test_normalised_diversity_scales_rivals_to_a_peak_of_one():
    expected = 0.25 * 0.25 + 0.2 / 3 - 2 * 0.02
    assert float(losses.diversity_loss(ATTENTION, 0.02)[0]) == pytest.approx(expected, abs=1e-6)


def test_part_loss_weights_diversity_by_lambda():
    assert float(losses.part_loss(ATTENTION, 5, 0.02, False)[0]) == pytest.approx(0.3 + 5 * 0.014)


def test_dimming_the_maps_pays_only_as_printed():
    dim = ATTENTION / 100
    assert (
        losses.part_loss(dim, normalize=False)[0] < losses.part_loss(ATTENTION, normalize=False)[0]
    )
    np.testing.assert_allclose(losses.part_loss(dim), losses.part_loss(ATTENTION), rtol=1e-4)


def test_reconstruction_sums_parts_and_holds_its_target_fixed():
    features = tf.constant([[[1.0, 2.0], [0.0, 0.0]]])
    with tf.GradientTape() as tape:
        tape.watch(features)
        loss = losses.reconstruction_loss(features, tf.constant([[[0.0, 0.0], [3.0, 1.0]]]))
    assert float(loss[0]) == pytest.approx(2.5 + 5)
    assert tape.gradient(loss, features) is None


def test_margin_loss_sums_each_rivals_violation():
    scores = np.array([[0.5, 0.4, 0.9, -1.0]], np.float32)
    assert float(losses.margin_loss([0], scores, 0.3)[0]) == pytest.approx(0.2 + 0.7)


def test_masked_loss_averages_annotated_cells_and_ignores_the_rest():
    logits = tf.constant([[0.0, math.log(3), 50.0], [-50.0, 7.0, math.log(3)]])
    with tf.GradientTape() as tape:
        tape.watch(logits)
        loss = losses.masked_multilabel_loss([[1, 0, -1], [-1, -1, 1]], logits)
    assert float(loss) == pytest.approx(-(math.log(0.5) + math.log(0.25) + math.log(0.75)) / 3)
    np.testing.assert_allclose(
        tape.gradient(loss, logits) * 3, [[-0.5, 0.75, 0], [0, 0, -0.25]], 1e-6
    )


def test_masked_loss_of_a_batch_without_labels_is_zero():
    logits = tf.ones((2, 3))
    with tf.GradientTape() as tape:
        tape.watch(logits)
        loss = losses.masked_multilabel_loss(-np.ones((2, 3)), logits)
    assert loss == 0
    assert not tape.gradient(loss, logits).numpy().any()


def test_confusion_is_least_for_an_even_guess():
    loss = losses.confusion_loss(np.log([[0.5, 0.5], [0.9, 0.1]]))
    np.testing.assert_allclose(loss, [math.log(2), -math.log(0.09) / 2], rtol=1e-6)


def test_weights_make_the_masked_loss_a_weighted_mean_of_the_known_cells():
    logits, weights = np.array([[0, np.log(3), 5]], "float32"), np.array([[3, 1, 9]], "float32")
    loss = losses.masked_multilabel_loss(np.array([[1, 0, -1]]), logits, weights)
    assert float(loss) == pytest.approx((3 * np.log(2) + np.log(4)) / 4)
