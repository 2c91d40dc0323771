from pathlib import Path

import huggingface_hub
import keras
import numpy as np
import pytest
import safetensors.numpy

from keras_attr import UsageError, presets
from keras_attr.backbones import load_backbone
from keras_attr.backbones.folding import fold_batch_norm
from keras_attr.layers import ClassifierHead, PartEncoder
from keras_attr.models import LDVA
from keras_attr.preprocessing import load_image
from tests.support import python

RNG = np.random.default_rng(0)
PIXELS = RNG.integers(0, 255, (2, 64, 64, 3)).astype("uint8")


@pytest.mark.parametrize(
    ("name", "parameters"), [("resnet18", 11_176_512), ("resnet34", 21_284_672)]
)
def test_resnets_have_their_published_size(name, parameters):
    backbone = load_backbone(name, 64, weights="random")
    assert sum(np.prod(weight.shape) for weight in backbone.trainable_weights) == parameters
    assert backbone(PIXELS)["maps"].shape == (2, 2, 2, 512)


@pytest.mark.parametrize(("size", "side"), [(64, 2), (75, 3)])
def test_two_stages_add_channels_to_the_last_and_survive_saving(size, side):
    pixels = RNG.integers(0, 255, (2, size, size, 3)).astype("uint8")
    one = load_backbone("resnet18", size, weights="random")
    two = load_backbone("resnet18", size, weights="random", two_stages=True)
    two.set_weights(one.get_weights())
    maps = two(pixels)["maps"]
    assert maps.shape == (2, side, side, 256 + 512)
    np.testing.assert_array_equal(maps[..., 256:], one(pixels)["maps"])
    assert two.fingerprint() != one.fingerprint()

    model = LDVA(PartEncoder(), ClassifierHead(2), two)
    model(pixels)
    model.save("model.keras")
    np.testing.assert_array_equal(keras.saving.load_model("model.keras")(pixels), model(pixels))


@pytest.mark.parametrize("two_stages", [False, True])
def test_folding_batch_norm_changes_no_feature(two_stages):
    backbone = load_backbone("resnet18", 64, weights="random", two_stages=two_stages)
    for layer in backbone.network.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.set_weights([RNG.uniform(0.5, 1, weight.shape) for weight in layer.weights])
    folded = fold_batch_norm(backbone)
    assert not any(isinstance(x, keras.layers.BatchNormalization) for x in folded.network.layers)
    np.testing.assert_allclose(
        folded(PIXELS)["maps"], backbone(PIXELS)["maps"], rtol=1e-3, atol=1e-3
    )


def test_a_local_dinov2_preset_trains_and_reloads_unchanged():
    import keras_hub

    tiny = keras_hub.models.DINOV2Backbone(
        16, 1, 8, 2, 8, num_register_tokens=2, position_embedding_shape=(96, 96)
    )
    tiny.save_to_preset("preset")
    model = LDVA(PartEncoder(), ClassifierHead(2), load_backbone("preset", 64))
    assert model.encode(PIXELS)["attention"].shape == (2, 4, 4, 4)
    model(PIXELS)
    model.compile(keras.optimizers.Adam(0.1))
    model.train_step((PIXELS, np.array([0, 1])))
    model.save("model.keras")
    np.testing.assert_allclose(
        keras.saving.load_model("model.keras")(PIXELS), model(PIXELS), atol=1e-5
    )
    with pytest.raises(UsageError, match="multiple of 16"):
        load_backbone("preset", 60)


def test_a_resnet_v2_takes_pixels_between_minus_one_and_one():
    import keras_hub

    network = keras_hub.models.ResNetBackbone(
        [64], [3], [64], [1], [1], "basic_block", use_pre_activation=True
    )
    network.save_to_preset("v2")
    np.testing.assert_allclose(
        load_backbone("v2", 64)(PIXELS)["maps"], network(PIXELS / 127.5 - 1), atol=1e-4
    )


def test_the_real_resnet34_under_its_own_classifier_knows_a_zebra(real_data, monkeypatch):
    name = "timm/resnet34.tv_in1k"
    folder = Path(presets.locate(name, with_weights=True).location)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", None)  # It is in the cache now.
    backbone = load_backbone(name)
    assert backbone.origin == f"hf://{name}@{folder.name}"
    photo = next(real_data.glob("awa2/*/JPEGImages/zebra/*.jpg"))
    summary = backbone(np.stack([load_image(photo, 224)] * 2))["summary"].numpy()[0]
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    assert (
        np.argmax(tensors["fc.weight"] @ summary + tensors["fc.bias"]) == 340
    )  # ImageNet's zebra.


def test_weights_that_are_neither_cached_nor_reachable_are_named(tmp_path):
    program = "from keras_attr import presets; presets.locate('dinov2-base', True)"
    done = python("-c", program, env={"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)})
    assert "facebook/dinov2-base are not on this machine, and Hugging Face cannot" in done.stderr


def test_alexnet_reads_torchvisions_names_and_layout():
    shapes = {
        "features.0": (64, 3, 11, 11),
        "features.3": (192, 64, 5, 5),
        "features.6": (384, 192, 3, 3),
    }
    shapes |= {"features.8": (256, 384, 3, 3), "features.10": (256, 256, 3, 3)}
    shapes |= {"classifier.1": (4096, 9216), "classifier.4": (4096, 4096)}
    tensors = {f"{name}.weight": np.zeros(shape, "float16") for name, shape in shapes.items()}
    tensors |= {f"{name}.bias": np.zeros(shape[0], "float16") for name, shape in shapes.items()}
    # Channel 2 of the last map is 3; unit 5 of fc6 doubles one cell of it, and fc7's 7 copies that.
    tensors["features.10.bias"][2] = 3
    tensors["classifier.1.weight"][5, 2 * 36 + 4] = 2
    tensors["classifier.4.weight"][7, 5] = 1
    safetensors.numpy.save_file(tensors, "alexnet.safetensors")
    summary = load_backbone("alexnet", weights="alexnet.safetensors")(np.zeros((2, 224, 224, 3)))[
        "summary"
    ]
    np.testing.assert_array_equal(summary[0], 6 * np.eye(1, 4096, 7)[0])


def test_alexnet_refuses_a_pickle(tmp_path):
    (tmp_path / "alexnet.pth").write_bytes(b"\x80\x02}q\x00.")
    with pytest.raises(UsageError, match="not a readable safetensors file"):
        load_backbone("alexnet", weights="alexnet.pth")


def test_the_fingerprint_follows_weights_and_size():
    def fingerprint(seed, size):
        keras.utils.set_random_seed(seed)
        return load_backbone("convnet", size).fingerprint()

    assert fingerprint(0, 16) == fingerprint(0, 16)
    assert len({fingerprint(0, 16), fingerprint(1, 16), fingerprint(0, 20)}) == 3
