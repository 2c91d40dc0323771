"""A ResNet's written graphs. `slow/test_last_stage.py` compares the float32 one with Keras."""

import json

import numpy as np
import onnx
import pytest
import safetensors.numpy

from keras_attr import UsageError, presets
from keras_attr.features.encoder import Encoder
from keras_attr.onnx_graphs import resnet, resnet_int8
from train.experiment.encoders import open_encoder, open_for_gradients
from train.recipes.fields import Recipe

SIZE = 40


def write_narrow_resnet(folder, architecture):
    rng, tensors = np.random.default_rng(0), {}

    def add(name, norm, inputs, outputs, side):
        shape = (outputs, inputs, side, side)
        tensors[f"{name}.weight"] = rng.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        for part in ("weight", "running_var"):
            tensors[f"{norm}.{part}"] = rng.uniform(0.5, 1.5, outputs)
        for part in ("bias", "running_mean"):
            tensors[f"{norm}.{part}"] = rng.normal(0, 0.2, outputs)
        tensors[f"{name}.weight"][0] = 0  # Trained networks have dead channels.

    add("conv1", "bn1", 3, 8, 7)
    for stage, count in enumerate(presets.RESNET_BLOCKS[architecture], 1):
        add(f"layer{stage}.0.downsample.0", f"layer{stage}.0.downsample.1", 8, 8, 1)
        for block in (f"layer{stage}.{number}" for number in range(count)):
            for n, side in enumerate((1, 3, 1) if architecture == "resnet50" else (3, 3), 1):
                add(f"{block}.conv{n}", f"{block}.bn{n}", 8, 8, side)
            tensors[f"{block}.bn{n}.weight"] *= 0.3  # Or each block would double the errors.
    tensors = {name: values.astype(np.float32) for name, values in tensors.items()}
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"architecture": architecture}))
    return str(folder)


@pytest.fixture(scope="module", params=["resnet18", "resnet50"])
def rounded(request, tmp_path_factory):
    name = write_narrow_resnet(tmp_path_factory.mktemp("weights"), request.param)
    cache = tmp_path_factory.mktemp("cache")
    return Encoder.named(name, SIZE, two_stages=True, engine="onnx", cache_dir=cache)


def test_int8_stays_close_to_float32_and_has_features_of_its_own(rounded):
    options = {"engine": "onnx", "precision": "float32", "cache_dir": rounded.cache_dir}
    exact = Encoder.named(rounded.origin, SIZE, two_stages=rounded.two_stages, **options)
    assert (rounded.precision, exact.precision) == ("int8", "float32")
    assert rounded.shapes == exact.shapes == {"maps": (2, 2, 16), "summary": (16,)}
    noise = np.random.default_rng(0).integers(0, 256, (SIZE, SIZE, 3), np.uint8)
    for pixels in (noise, noise // 8, 255 - noise // 8):
        found, wanted = rounded(pixels)["maps"], exact(pixels)["maps"]
        # Errors do not average out over so few channels.
        assert 0 < np.linalg.norm(found - wanted) < 0.2 * np.linalg.norm(wanted)
    assert rounded.cache(("summary",)).folder != exact.cache(("summary",)).folder


def test_the_int8_graph_is_standard_and_cannot_saturate_a_cpu_without_vnni(rounded):
    model = onnx.load(rounded.graph_file())
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} == {""}
    assert resnet_int8.is_in(rounded.graph_file())
    weights = {one.name: onnx.numpy_helper.to_array(one) for one in model.graph.initializer}
    for node in (node for node in model.graph.node if node.op_type == "QLinearConv"):
        kernel = weights[node.input[3]].astype(int)
        in_order = kernel.transpose(0, 2, 3, 1).reshape(len(kernel), -1)
        assert 255 * np.abs(in_order[:, 1:] + in_order[:, :-1]).max() < 2**15


def test_only_the_papers_training_keeps_a_resnet_in_float32(rounded, dinov2):
    recipe, cache = Recipe(rounded.origin, image_size=SIZE, two_stages=True), rounded.cache_dir
    assert open_encoder(recipe, 0, cache, "onnx").precision == "int8"
    exact = open_for_gradients(recipe, 0, cache, "onnx")
    assert exact.precision == "float32" and not resnet_int8.is_in(exact.graph_file())
    assert open_for_gradients(Recipe(dinov2, image_size=16), 0, cache, "onnx").precision == "int8"


def test_the_same_weights_give_the_same_graph_and_missing_ones_are_named(tmp_path):
    source = presets.locate(write_narrow_resnet(tmp_path, "resnet18"), with_weights=True)
    assert resnet.image_graph(source, SIZE, True) == resnet.image_graph(source, SIZE, True)
    (tmp_path / "config.json").write_text('{"architecture": "resnet34"}')
    with pytest.raises(UsageError, match=r"layer1\.2"):
        resnet.image_graph(source, SIZE, True)
    (tmp_path / "config.json").write_text('{"architecture": "resnetv2_50"}')
    assert not source.is_resnet
