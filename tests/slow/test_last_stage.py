"""A ResNet's last stage trains from stored activations, and the export has what it learned."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_attr
from keras_attr import UsageError
from keras_attr.backbones import load_backbone
from keras_attr.backbones.last_stage import LastStage, early_stages
from keras_attr.backbones.winograd import WinogradConv
from keras_attr.features.encoder import Encoder
from tests.support import ATTRIBUTES, UNPHOTOGRAPHED, quick, read_csv, requested


@pytest.mark.parametrize("shape", [(1, 1), (4, 4), (7, 10)])
def test_winograd_gives_a_convolution_and_its_gradients(shape):
    maps = tf.constant(np.random.default_rng(0).normal(size=(3, *shape, 5)), tf.float32)
    convolution, results = keras.layers.Conv2D(6, 3, padding="same", use_bias=False), []
    for layer in (convolution, WinogradConv(convolution)):
        with tf.GradientTape() as tape:
            tape.watch(maps)
            outputs = layer(maps)
            loss = tf.reduce_sum(tf.sin(outputs))
        results.append([outputs, *tape.gradient(loss, [maps, convolution.kernel])])
    for plain, quicker in zip(*results, strict=True):
        np.testing.assert_allclose(quicker, plain, atol=1e-4)


@pytest.fixture(scope="module")
def backbone():
    return load_backbone("resnet34", 96, two_stages=True)


def test_the_written_graph_gives_what_the_backbone_does(backbone):
    pixels = np.random.default_rng(0).integers(0, 256, (2, 96, 96, 3), np.uint8)
    encoder = Encoder.named("resnet34", 96, two_stages=True, engine="onnx", precision="float32")
    found = encoder(pixels[0])
    for name, wanted in backbone(pixels).items():
        np.testing.assert_allclose(found[name], wanted[0], rtol=1e-3, atol=1e-3)


def test_the_two_pieces_give_what_the_backbone_does(backbone):
    pixels = np.random.default_rng(0).uniform(0, 255, (2, 96, 96, 3))
    found = LastStage(backbone)(early_stages(backbone)(pixels)["maps"])
    for name, wanted in backbone(pixels).items():
        np.testing.assert_allclose(found[name], wanted, rtol=1e-3, atol=1e-3)


def test_only_a_resnet_has_a_last_stage():
    with pytest.raises(UsageError, match="Only a ResNet"):
        LastStage(load_backbone("convnet", 16))


def test_a_run_trains_only_the_last_stage_and_teaches_with_the_same_bias(zoo, backbone, tmp_path):
    settings = {"image_size": 96, "last_stage_epochs": 1, "hubness": 0.25}
    run = quick(
        "gzsl", zoo, tmp_path, True, backbone="resnet34", last_stage_batch_size=4, **settings
    )
    trained = keras.saving.load_model(run.out / "model.keras").backbone.network
    changed = [
        layer.name
        for layer in backbone.network.layers
        if layer.weights
        and not all(
            map(np.array_equal, layer.get_weights(), trained.get_layer(layer.name).get_weights())
        )
    ]
    assert len(changed) == 7
    assert all(name.startswith("stack3") and name.endswith("conv") for name in changed)

    model, images = keras_attr.load(run.export), sorted(zoo.rglob("*.png"))[::20]
    row = next(row for row in read_csv(zoo / "classes.csv") if row["class"] == UNPHOTOGRAPHED)
    attributes = {UNPHOTOGRAPHED: {name: float(row[name]) for name in ATTRIBUTES}}
    again = model.teach(remove=UNPHOTOGRAPHED, force=True).teach(attributes=attributes, force=True)
    for before, after in zip(model.predict(images, 20), again.predict(images, 20), strict=True):
        assert before.labels == after.labels
        np.testing.assert_allclose(before.probabilities, after.probabilities, atol=1e-4)


def test_the_recipe_gives_way_to_training_the_whole_backbone():
    def epochs(**overrides):
        flags = {"recipe": "accurate", "backbone": "resnet34", "overrides": overrides}
        return requested("gzsl", "cub", **flags).settings.last_stage_epochs

    assert epochs() > 0
    assert epochs(fine_tune=True) == 0
