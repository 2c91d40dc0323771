import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_attr import losses
from keras_attr.backbones import load_backbone
from keras_attr.layers import PartEncoder, SemanticHead
from keras_attr.models import LDVA
from tests.support import python

LABELS = np.arange(24) % 3
PIXELS = (
    np.random.default_rng(0).random((24, 16, 16, 3)) * 100 + 150 * np.eye(3)[LABELS, None, None]
).astype("uint8")
BATCHES = tf.data.Dataset.from_tensor_slices((PIXELS, LABELS)).batch(8)


def new_model(**options):
    keras.utils.set_random_seed(0)
    encoder = PartEncoder(prototypes=4, dropout=0.1, l2=0.01)
    model = LDVA(encoder, SemanticHead(np.eye(3)), load_backbone("convnet", 16), **options)
    model.adapt(BATCHES)
    model.compile(keras.optimizers.Adam(0.01))
    return model


def moved_by(model, step):
    before = [weight.numpy() for weight in model.weights]
    step()
    return {id(w) for w, old in zip(model.weights, before, strict=True) if (w.numpy() != old).any()}


def test_step_a_moves_only_the_grouping_and_step_b_never_does():
    model = new_model(alternate=True)
    grouping = {id(weight) for weight in model.encoder.grouping.weights}
    trainable = {id(weight) for weight in model.trainable_weights}
    assert moved_by(model, lambda: model.step_a(PIXELS)) == grouping
    assert moved_by(model, lambda: model.step_b(PIXELS, LABELS)) & trainable == trainable - grouping


@pytest.mark.parametrize("alternate", [True, False])
def test_the_task_loss_reaches_the_grouping_only_in_the_joint_step(alternate):
    model = new_model(alternate=alternate, compactness_weight=0, diversity_weight=0)
    moved = moved_by(model, lambda: model.train_step((PIXELS, LABELS)))
    assert (id(model.encoder.grouping.part_vectors) in moved) != alternate


def test_the_objective_adds_up_its_terms():
    model = new_model(compactness_weight=1, diversity_weight=5, reconstruction_weight=2)
    encoded = model.encode(PIXELS)
    expected = np.mean(
        losses.part_loss(encoded["attention"], 5)
        + 2 * losses.reconstruction_loss(encoded["part_features"], encoded["reconstruction"])
        + model.head.task_loss(LABELS, model(PIXELS))
    ) + 0.01 * sum(np.square(w).sum() for w in model.encoder.autoencoder.get_weights())
    assert float(model.test_step((PIXELS, LABELS))["loss"]) == pytest.approx(expected, rel=1e-4)


def test_a_prediction_does_not_depend_on_its_batch():
    model = new_model()
    np.testing.assert_allclose(model(PIXELS[:1]), model(PIXELS)[:1], atol=1e-5)


def test_fit_learns_and_the_model_reloads_in_a_fresh_process():
    model = new_model(alternate=True)
    history = model.fit(BATCHES, validation_data=BATCHES, epochs=8, verbose=0).history
    assert history["task"][-1] < history["task"][0] / 2
    model.save("model.keras")
    np.save("pixels.npy", PIXELS)
    done = python(
        "-W", "error::UserWarning", "-c",
        "import keras, keras_attr, numpy as np;"
        "model, pixels = keras.saving.load_model('model.keras'), np.load('pixels.npy');"
        "np.save('scores.npy', model(pixels));"
        "model.train_step((pixels, np.zeros(24)));"
        "print(model.optimizer.iterations.numpy(), model.grouping_optimizer.iterations.numpy())",
    )  # fmt: skip
    assert done.stdout.split() == ["25", "25"], done.stderr
    np.testing.assert_allclose(np.load("scores.npy"), model(PIXELS), atol=1e-6)


def test_pixels_without_a_backbone_are_refused():
    with pytest.raises(ValueError, match="Without a backbone"):
        LDVA(PartEncoder(), SemanticHead(np.eye(3)))(PIXELS)
