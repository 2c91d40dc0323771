import concurrent.futures
import io
import logging
import pickle
import shutil
import subprocess
import sys
from types import SimpleNamespace

import keras
import numpy as np
import onnx
import pytest
import safetensors.numpy
import tensorflow as tf
from PIL import Image
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from keras_attr import FeatureExtractor, UsageError, presets
from keras_attr.backbones import Backbone, load_backbone
from keras_attr.errors import NotConvertible, UnreadableImage
from keras_attr.features.encoder import Encoder
from keras_attr.names import content_digest
from keras_attr.onnx_graphs.graph import rounded_to_int8
from keras_attr.words.text_encoder import TextEncoder
from tests import tiny_dinov2, tiny_siglip

SIZE = 16


def pixels(size=SIZE, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (size, size, 3), np.uint8)


def png(array):
    file = io.BytesIO()
    Image.fromarray(array).save(file, "PNG")
    return file.getvalue()


class Photos:
    """Notes which of them are read."""

    def __init__(self, count=5):
        self.files = [png(pixels(seed=seed)) for seed in range(count)]
        self.digests = np.array([content_digest(file) for file in self.files], dtype=object)
        self.rows_read = []

    def read(self, row):
        self.rows_read.append(row)
        return self.files[row]

    def encoded_by(self, encoder, **options):
        return encoder.encode(self.digests, self.read, **options)


def assert_same(features, expected, tolerance=1e-4):
    assert features.keys() == expected.keys()
    for name, values in features.items():
        np.testing.assert_allclose(values, expected[name], atol=tolerance, rtol=tolerance)


def by_keras(backbone, image):
    features = backbone.with_earlier_maps(np.stack([image] * 2))
    return {name: value.numpy()[0] for name, value in features.items()}


def zero_the_middle(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(64))


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_ATTR_CACHE", str(tmp_path / "cache[1]"))


@pytest.fixture
def dinov2(tmp_path):
    return str(tiny_dinov2.write(tmp_path / "dinov2[1]"))


@pytest.fixture
def siglip(tmp_path):
    folder = tiny_siglip.write(tmp_path / "siglip")
    # Biases of 0 and gains of 1 would hide a mix-up.
    rng, tensors = (
        np.random.default_rng(0),
        safetensors.numpy.load_file(folder / "model.safetensors"),
    )
    tensors = {k: v + rng.normal(0, 0.1, v.shape).astype("float32") for k, v in tensors.items()}
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    return str(folder)


@pytest.fixture
def encoder(dinov2):
    return Encoder.named(dinov2, SIZE, engine="onnx")


def assert_written_as_keras_computes(name, size):
    exact = Encoder.named(name, size, engine="onnx", precision="float32")
    expected = by_keras(exact.keras_backbone(), pixels(size))
    assert_same(exact(pixels(size)), expected)
    assert exact.shapes == {name: value.shape for name, value in expected.items()}
    rounded = Encoder.named(name, size, engine="litert")
    assert (exact.precision, rounded.precision) == ("float32", "int8")
    assert_same(rounded(pixels(size)), expected, tolerance=0.15)


@pytest.mark.parametrize(("registers", "size"), [(0, 12), (0, 40), (2, 12)])
def test_a_written_dinov2_equals_the_keras_one(tmp_path, registers, size):
    assert_written_as_keras_computes(str(tiny_dinov2.write(tmp_path / "tiny", registers)), size)


def test_a_written_siglip_equals_the_keras_one(siglip):
    assert_written_as_keras_computes(siglip, SIZE)


def test_the_text_tower_equals_keras_hubs(siglip, tmp_path):
    import keras_hub

    from keras_attr.backbones.siglip_towers import _Weights

    width = tiny_siglip.WIDTH
    tower = keras_hub.models.SigLIPTextEncoder(
        64, width, width, 1, 2, width, max_sequence_length=tiny_siglip.TOKENS
    )
    with safetensors.safe_open(f"{siglip}/model.safetensors", "np") as file:
        weights, embedding = _Weights(file, "text_model"), tower.embedding
        embedding.token_embedding.set_weights([weights["embeddings.token_embedding.weight"]])
        embedding.position_embedding.set_weights([weights["embeddings.position_embedding.weight"]])
        weights.into_blocks(tower.encoder_layers)
        (weights / "final_layer_norm").into_norm(tower.post_layer_norm)
        (weights / "head").into_dense(tower.head)
    reader, texts = TextEncoder(siglip, tmp_path), ["a cat", "dogs", "a cat"]
    expected = tower({"token_ids": np.array([reader.tokens(text) for text in texts])}).numpy()
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(reader.encode(texts), expected, atol=1e-5)


def test_int8_weights_cannot_saturate_a_cpu_without_vnni():
    kernel = np.random.default_rng(0).normal(size=(64, 500)).astype("float32")
    kernel[:, 0], kernel[:, 1] = 1, 0
    whole_numbers, steps = rounded_to_int8(kernel)
    wide = whole_numbers.astype(int)
    assert 255 * np.abs(wide[1:] + wide[:-1]).max() < 2**15
    assert np.all(np.abs(wide * steps - kernel) <= steps * 0.501)


def test_transformers_need_no_tensorflow_and_once_written_no_onnx(dinov2, siglip):
    program = f"""
import sys
from keras_attr.features.encoder import Encoder
from keras_attr.words.text_encoder import TextEncoder
for name in {dinov2!r}, {siglip!r}:
    encoder = Encoder.named(name, {SIZE}, engine="onnx")
    encoder.encode(["0" * 32], lambda row: {png(pixels())!r}).summaries()
TextEncoder(name, encoder.cache_dir).encode([sys.argv[1]])
print(*{{"tensorflow", "keras", "sklearn", "onnx", "huggingface_hub"}} & set(sys.modules))
"""
    for text, imported in (("cold", ["onnx"]), ("warm", [])):
        said = subprocess.check_output([sys.executable, "-c", program, text], text=True)
        assert said.split() == imported


@pytest.mark.parametrize("by_contrast", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "mixed_bfloat16"])
def test_a_built_backbone_with_turns_or_in_bfloat16_is_converted(dtype, by_contrast):
    backbone = load_backbone("convnet", SIZE, grey=True, by_contrast=by_contrast, dtype=dtype)
    backbone.turns = dtype == "float32"
    encoder = Encoder.of(backbone)
    assert encoder.precision == dtype.removeprefix("mixed_")
    exported = encoder.keras_backbone()
    assert exported.is_frozen_float32
    assert backbone.trainable
    stored = Encoder.stored(encoder.graph_file(), encoder.fingerprint, "float32", None)
    assert (stored.shapes, stored.tensorflow) == (encoder.shapes, None)
    assert_same(stored(pixels()), by_keras(exported, pixels()))
    assert_same(stored(pixels()), encoder(pixels()), 1e-4 if dtype == "float32" else 0.02)


def test_a_keras_transformer_with_an_exact_gelu_is_converted(dinov2):
    backbone = load_backbone(dinov2, SIZE)
    encoder, expected = Encoder.of(backbone, engine="onnx"), by_keras(backbone, pixels())
    assert_same(encoder(pixels()), expected)
    assert_same(by_keras(encoder.keras_backbone(), pixels()), expected)


def test_an_operation_that_onnx_lacks_is_named():
    images = keras.Input((SIZE, SIZE, 3))
    network = keras.Model(images, keras.layers.Lambda(lambda x: tf.math.lgamma(x))(images))
    with pytest.raises(NotConvertible, match="Lgamma"):
        Encoder.of(Backbone(network, SIZE)).graph_file()


def test_an_image_gives_the_same_features_alone_in_threads_and_in_a_set(encoder):
    images = [pixels(seed=seed) for seed in range(16)]
    alone = np.array([encoder(image)["maps"] for image in images])
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        np.testing.assert_array_equal([one["maps"] for one in pool.map(encoder, images)], alone)
    stored = Photos(16).encoded_by(encoder, maps=True)
    np.testing.assert_array_equal(stored.read([9, 2, 9])["maps"], alone[[9, 2, 9]].astype("f2"))


def test_only_new_images_are_read(encoder, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("keras_attr"), "propagate", True)
    caplog.set_level(logging.INFO, "keras_attr")
    Photos(3).encoded_by(encoder, maps=True)
    photos = Photos(5)
    summaries = photos.encoded_by(encoder).summaries()
    assert (summaries.shape, summaries.dtype) == ((5, tiny_dinov2.WIDTH), np.float16)
    assert sorted(photos.rows_read) == [3, 4]
    assert "Encoding 2 new images of 5" in caplog.text


def test_levels_have_features_of_their_own(encoder):
    deep = png(np.arange(SIZE * SIZE, dtype=np.uint16).reshape(SIZE, SIZE) * 4)
    dark, light = (
        encoder.encode([content_digest(deep)], lambda row: deep, levels=levels).summaries()
        for levels in ((0, 60_000), (0, 1_000))
    )
    assert np.abs(dark - light).max() > 0.1


@pytest.mark.parametrize("is_full", [False, True])
def test_without_a_cache_features_are_encoded_when_read(encoder, monkeypatch, is_full):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    stored = Photos().encoded_by(encoder, maps=True, cache=is_full)
    np.testing.assert_array_equal(stored.read([3])["summary"], stored.summaries()[[3]])
    assert stored.read([])["maps"].shape == (0, *encoder.shapes["maps"])
    assert not list(encoder.cache_dir.rglob("*.rows"))


@pytest.mark.parametrize("damage", [zero_the_middle, lambda path: path.unlink()])
def test_features_that_are_damaged_while_in_use_are_made_again(encoder, damage):
    stored = Photos().encoded_by(encoder, maps=True)
    expected = stored.read(range(5))
    for shard in encoder.cache_dir.rglob("*.rows"):
        damage(shard)
    np.testing.assert_array_equal(stored.summaries(), expected["summary"])
    assert_same(stored.read(range(5)), expected, tolerance=0)


def test_a_damaged_graph_is_made_again_in_the_cache_and_refused_in_a_version(encoder, tmp_path):
    sound, copy = encoder.graph_file().read_bytes(), tmp_path / "version[2].onnx"
    zero_the_middle(encoder.graph_file())
    assert encoder.graph_file().read_bytes() == sound

    copy.write_bytes(sound)
    onnx.checker.check_model(copy, full_check=True)
    photos, facts = Photos(), (encoder.fingerprint, encoder.precision, encoder.origin)
    Photos().encoded_by(encoder)
    photos.encoded_by(Encoder.stored(copy, *facts))
    assert not photos.rows_read
    for damage in (zero_the_middle, lambda path: path.write_bytes(b""), lambda path: path.unlink()):
        damage(copy)
        with pytest.raises(UsageError, match=r"version\[2\].onnx"):
            Encoder.stored(copy, *facts)


def test_a_folders_fingerprint_follows_its_weights_and_not_its_place(encoder, tmp_path):
    def fingerprint(seed, size=SIZE):
        folder = tiny_dinov2.write(tmp_path / "elsewhere", seed=seed)
        return Encoder.named(str(folder), size, engine="onnx").fingerprint

    assert fingerprint(0) == encoder.fingerprint
    assert encoder.fingerprint not in (fingerprint(1), fingerprint(0, 20))


def test_a_preset_takes_its_pinned_commit_and_not_the_newest(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    own, pinned = tmp_path / "models--facebook--dinov2-small", presets.PRESETS["dinov2-small"]
    for folder in ("refs", "snapshots"):
        (own / folder).mkdir(parents=True)
    (own / "refs" / "main").write_text("f" * 40)
    for commit in (pinned.revision, "f" * 40):
        tiny_dinov2.write(own / "snapshots" / commit)
    origin = Encoder.named("dinov2-small", SIZE, engine="onnx").origin
    assert origin == f"hf://facebook/dinov2-small@{pinned.revision}"
    assert presets.locate("facebook/dinov2-small@main", True).origin.endswith("f" * 40)


def test_mistakes_are_named(encoder, dinov2, tmp_path):
    with pytest.raises(UsageError, match="multiple of 4"):
        Encoder.named(dinov2, 18, engine="onnx")
    with pytest.raises(UsageError, match="must be uint8"):
        encoder(pixels() / 255)
    with pytest.raises(UsageError, match="'fast'"):
        FeatureExtractor(engine="fast").fit([])
    (tmp_path / "bad.png").write_bytes(b"no image")
    with pytest.raises(UnreadableImage, match="bad.png"):
        FeatureExtractor(dinov2, SIZE).extract([pixels(), tmp_path / "bad.png"])


def test_the_extractor_is_a_scikit_learn_transformer(dinov2):
    images = [pixels(seed=seed) // 4 + 190 * (seed % 2) for seed in range(8)]
    extractor = FeatureExtractor(dinov2, SIZE)
    model = make_pipeline(extractor, LogisticRegression())
    assert cross_val_score(model, images, [0, 1] * 4, cv=2).mean() == 1
    summaries = extractor.transform(images)
    assert summaries.dtype == np.float32
    for copy in (clone(extractor), pickle.loads(pickle.dumps(extractor))):
        np.testing.assert_array_equal(copy.transform(images), summaries)
    assert extractor.set_params(image_size=8).extract(images, maps=True).maps.shape[1] == 2


def test_a_random_backbone_keeps_its_weights_when_pickled():
    extractor = FeatureExtractor("convnet", SIZE, precision="float32").fit()
    assert (
        pickle.loads(pickle.dumps(extractor)).encoder.fingerprint == extractor.encoder.fingerprint
    )
    own = clone(FeatureExtractor(extractor.encoder.keras_backbone()))
    assert (own.image_size, own.encoder.fingerprint) == (SIZE, extractor.encoder.fingerprint)
