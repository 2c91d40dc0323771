import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from keras_attr import layers
from keras_attr.heads.part_discovery import discover_parts

RNG = np.random.default_rng(0)


def noise(*shape):
    return RNG.normal(size=shape).astype("float32")


def array(values):
    return np.array(values, "float32")


ENCODED = {"code": noise(2, 6), "summary": noise(2, 5)}
EVERY_LAYER = [
    (layers.ChannelGrouping, {"parts": 3}, [noise(2, 4, 4, 5)]),
    (layers.ChannelGrouping, {"parts": 3, "by_image": False}, [noise(2, 4, 4, 5)]),
    (layers.PartAttention, {"normalize": False}, [noise(2, 4, 4, 5), noise(2, 3, 5)]),
    (layers.PartAutoencoder, {"prototypes": 2, "softmax": True, "l2": 0.1}, [noise(2, 3, 5)]),
    (
        layers.PartEncoder,
        {"parts": 2, "dropout": 0.5},
        [{"maps": noise(2, 4, 4, 5), "summary": noise(2, 5)}],
    ),
    (
        layers.SemanticHead,
        {"class_attributes": noise(3, 4), "hidden_units": 5, "margin": 0.1},
        [ENCODED],
    ),
    (layers.ClassifierHead, {"classes": 3, "hidden_units": 4, "cosine": False}, [ENCODED]),
    (
        layers.NearestMeanHead,
        {"classes": 3, "summary_share": 0.5, "class_names": list("abc")},
        [ENCODED],
    ),
    (layers.SharedEmbedding, {"units": 3}, [noise(2, 5)]),
    (layers.AttributeClassifiers, {"attributes": 3}, [noise(2, 5)]),
    (layers.CosineReluAttention, {"own_columns": [1, -1]}, [noise(4, 2), noise(4, 3)]),
    (layers.CombinedClassifier, {}, [noise(2, 4), noise(2, 3), noise(4, 3)]),
]


@pytest.mark.parametrize(
    ("kind", "options", "inputs"), EVERY_LAYER, ids=[k.__name__ for k, *_ in EVERY_LAYER]
)
def test_layer_round_trips_has_gradients_and_runs_in_mixed_precision(kind, options, inputs):
    layer = kind(**options)
    layer(*inputs)
    layer.set_weights([noise(*weight.shape) for weight in layer.weights])
    with tf.GradientTape() as tape:
        outputs = tf.nest.flatten(layer(*inputs))
        total = sum(tf.reduce_sum(output**2) for output in outputs)
    assert all(np.isfinite(g).all() for g in tape.gradient(total, layer.trainable_weights))

    copy = keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(layer))
    mixed = kind(**options, dtype="mixed_bfloat16")
    for other, tolerance in ((copy, 0), (mixed, 0.1)):
        other(*inputs)
        other.set_weights(layer.get_weights())
        for got, expected in zip(tf.nest.flatten(other(*inputs)), outputs, strict=True):
            scale = np.abs(expected).max()
            np.testing.assert_allclose(tf.cast(got, tf.float32), expected, atol=tolerance * scale)
    assert copy.get_config() == layer.get_config()


def test_grouping_adds_a_dense_layer_on_the_standardised_pooled_map():
    layer = layers.ChannelGrouping(parts=1)
    maps = array([[[[0, 4], [2, 6]]]])  # Pools to (1, 5), which standardises to (-1, 1).
    layer(maps)
    layer.set_weights([array([[10, 20]]), array([[2, 0], [4, 8]])])
    np.testing.assert_allclose(layer(maps), [[[11, 24]]], rtol=1e-5)


def test_attention_as_printed_is_a_sigmoid_and_a_weighted_sum():
    maps = array([[[[0, 2], [np.log(3), 4]]]])
    attention, features = layers.PartAttention(normalize=False)(maps, array([[[1, 0]]]))
    np.testing.assert_allclose(attention, [[[[0.5, 0.75]]]], rtol=1e-6)
    np.testing.assert_allclose(features, [[[0.75 * np.log(3), 1 + 3]]], rtol=1e-6)


@pytest.mark.parametrize("strength", [0.1, 1, 1000])
def test_normalised_attention_ignores_the_scale_of_the_grouping(strength):
    maps = array([[[[0, 2], [1, 4]]]])
    attention, features = layers.PartAttention()(maps, array([[[strength, 0]]]))
    expected = expit(3 * (np.array([-1, 1]) - 1.5))
    np.testing.assert_allclose(attention[0, 0, 0], expected, rtol=1e-2)
    np.testing.assert_allclose(features[0, 0], expected @ maps[0, 0] / expected.sum(), rtol=1e-3)


def test_autoencoder_projects_and_reconstructs_each_part_with_its_own_matrices():
    layer = layers.PartAutoencoder(prototypes=1, l2=0.5)
    features = array([[[1, 2], [3, 4]]])
    layer(features)
    layer.set_weights([array([[[1, 1]], [[0, 2]]]), array([[[1, 0]], [[1, 1]]])])
    code, reconstruction = layer(features)
    np.testing.assert_array_equal(code, [[[3], [8]]])
    np.testing.assert_array_equal(reconstruction, [[[3, 0], [8, 8]]])
    assert sum(layer.losses) == 0.5 * (6 + 3)


def test_semantic_head_scores_by_cosine_and_takes_new_classes():
    head, encoded = layers.SemanticHead(array([[2, 0], [0, 5]])), {"code": array([[3, 4]])}
    head(encoded)
    head.projection[0].set_weights([np.eye(2), np.zeros(2)])
    np.testing.assert_allclose(head(encoded), [[0.6, 0.8]], rtol=1e-6)
    wider = head.with_classes(array([[3, 4], [1, 0], [-1, 0]]), class_bias=array([0, -0.1, 0]))
    np.testing.assert_allclose(wider(encoded), [[1, 0.5, -0.6]], rtol=1e-6)


def test_classifier_head_trains_on_scaled_cosines():
    head, encoded = layers.ClassifierHead(2, scale=10), {"code": array([[3, 4]])}
    head(encoded)
    head.class_vectors.assign(array([[2, 0], [0, 5]]))
    assert float(head.task_loss([0], head(encoded))[0]) == pytest.approx(np.log(1 + np.exp(2)))


def test_nearest_mean_head_gives_minus_the_squared_distance():
    head = layers.NearestMeanHead(2, "euclidean")
    encoded = {"code": array([[1, 2]]), "summary": array([[0]])}
    head(encoded)
    head.class_means.assign(array([[1, 2], [4, 6]]))
    np.testing.assert_allclose(head(encoded), [[0, -25]])


def test_nearest_mean_head_shares_the_cosine_between_code_and_summary():
    head = layers.NearestMeanHead(1, summary_share=0.25)
    encoded = {"code": array([[2, 0], [0, 3]]), "summary": array([[5, 0], [7, 0]])}
    head(encoded)
    head.class_means.assign(head.embed(encoded)[:1])
    np.testing.assert_allclose(head(encoded), [[1], [0.25]], rtol=1e-6)


def test_discovery_gives_each_planted_region_its_own_part():
    maps = 0.05 * noise(20, 8, 8, 6)
    corners = [(2, 2), (2, 4), (4, 2), (4, 4)]
    for channel, (row, column) in enumerate(corners):
        maps[:, row : row + 2, column : column + 2, channel] += 1
    assert sorted(discover_parts(maps, 4, seed=0).argmax(axis=1)) == [0, 1, 2, 3]


def test_discovery_survives_blank_images():
    np.testing.assert_allclose(
        np.linalg.norm(discover_parts(np.zeros((2, 2, 2, 3)), 4, 0), axis=1), 1, 1e-5
    )


def test_shared_embedding_is_affine():
    layer = layers.SharedEmbedding(1)
    layer.build((None, 2))
    layer.set_weights([array([[2], [3]]), array([1])])
    assert layer(array([[1, 10]]))[0, 0] == 33


def test_attribute_classifiers_have_unit_columns():
    layer = layers.AttributeClassifiers(2)
    layer.build((None, 2))
    layer.set_weights([array([[3, 0], [4, -9]])])
    np.testing.assert_allclose(layer(array([[10, 5]])), [[10, -5]], rtol=1e-6)


SOURCES = array([[1, 3, -1, 0], [0, 4, 0, 1]])


def test_attention_is_relu_of_cosine_over_its_sum():
    attention = layers.CosineReluAttention()(array([[2], [0]]), SOURCES)
    np.testing.assert_allclose(attention, [[1 / 1.6, 0.6 / 1.6, 0, 0]], rtol=1e-6)


def test_an_attributes_own_column_is_zeroed_before_normalising():
    target = array([[2], [0]])
    np.testing.assert_allclose(layers.CosineReluAttention([0])(target, SOURCES), [[0, 1, 0, 0]])
    uniform = layers.CosineReluAttention([0], uniform=True)(target, SOURCES)
    np.testing.assert_allclose(uniform, [[0, 1 / 3, 1 / 3, 1 / 3]], rtol=1e-6)


def test_a_target_like_no_source_stays_finite():
    target = tf.Variable([[-1.0, 0], [0, 0]])
    with tf.GradientTape() as tape:
        attention = layers.CosineReluAttention()(target * 1, SOURCES[:, :2])
        loss = attention[:, 0]
    np.testing.assert_array_equal(attention, [[0.5, 0.5]] * 2)
    assert np.isfinite(tape.gradient(loss, target)).all()


@given(st.integers(0, 999), st.integers(1, 5), st.integers(2, 6))
def test_attention_rows_are_distributions(seed, targets, sources):
    rng = np.random.default_rng(seed)
    own = rng.integers(-1, sources, targets)
    classifiers = (array(rng.normal(size=(3, count))) for count in (targets, sources))
    attention = layers.CosineReluAttention(own)(*classifiers).numpy()
    assert attention.min() >= 0
    np.testing.assert_allclose(attention.sum(axis=1), 1, rtol=1e-5)
    assert not attention[own >= 0, own[own >= 0]].any()


def test_combined_classifier_mixes_the_source_columns():
    logits = layers.CombinedClassifier()(array([[1, 10]]), array([[0.5, 0.5, 0, 0]]), SOURCES)
    assert logits[0, 0] == 2 + 20


@pytest.mark.parametrize("seed", range(5))
def test_the_transfer_layer_starts_with_attention_on_every_source(seed):
    keras.utils.set_random_seed(seed)
    layer = layers.TransferClassifier(3, 2)
    layer(noise(1, 4))
    assert layer.attention_weights().numpy().min() > 0
