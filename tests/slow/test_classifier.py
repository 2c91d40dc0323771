import keras
import numpy as np
import pytest

import keras_attr
from keras_attr import Calibration, Classifier, FeatureExtractor
from keras_attr._registration import SAVED_CLASSES
from keras_attr.backbones import load_backbone
from keras_attr.core.model import FittedState
from keras_attr.core.support_set import SupportSet
from keras_attr.heads.structure import joined, split
from keras_attr.layers import ClassifierHead, NearestMeanHead, PartEncoder, SemanticHead
from keras_attr.models.conversion import from_keras, to_keras
from keras_attr.preprocessing import load_image
from tests.support import draw_class, python
from train.papers.checkpoints import named_variables

PIXELS = np.random.default_rng(0).integers(0, 255, (3, 16, 16, 3), "uint8")
HEADS = {
    "semantic": lambda: SemanticHead(np.eye(2, 5), 32, class_names="ab"),
    "classifier": lambda: ClassifierHead(2, 32, class_names="ab"),
    "nearest mean": lambda: NearestMeanHead(2, summary_share=0.5, class_names="ab"),
}


@pytest.fixture(scope="module")
def backbone():
    keras.utils.set_random_seed(0)
    return load_backbone("convnet", 16)


@pytest.mark.parametrize("head", HEADS)
def test_with_classes_gives_a_new_classifier_and_leaves_the_old_one(head, backbone):
    keras.utils.set_random_seed(0)
    model = Classifier(PartEncoder(2, 3), HEADS[head](), backbone)
    before, embeddings = model(PIXELS), model.head.embed(model.encode(PIXELS))
    taught = model.with_classes(["x", "y", "z"], embeddings)
    assert (taught.classes, model.classes) == (["x", "y", "z"], ["a", "b"])
    np.testing.assert_allclose(np.diag(taught(PIXELS)), 1, atol=1e-4)
    np.testing.assert_array_equal(model(PIXELS), before)


@pytest.mark.parametrize("parts", [None, 0, 2])
def test_the_answer_is_calibrated_and_survives_saving(parts, backbone):
    summaries = np.asarray(backbone(PIXELS)["summary"])
    model = Classifier(
        None if parts is None else PartEncoder(parts, 3),
        HEADS["classifier"](),
        backbone,
        calibration=Calibration(scale=7, seen_penalty=0.25, unknown_below=1 - 1e-5),
        seen=["a"],
        anchors=summaries[:1] / np.linalg.norm(summaries[0]),
    )
    model.save("model.keras")
    answer = keras.saving.load_model("model.keras").answer(PIXELS)
    a, b = np.transpose(model.head(model.encode(PIXELS)))
    np.testing.assert_allclose(
        answer["probabilities"][:, 0], 1 / (1 + np.exp(7 * (b - a + 0.25))), atol=1e-6
    )
    assert answer["unknown"].numpy().tolist() == [False, True, True]
    assert model.encode(PIXELS)["attention"].shape == (3, parts or 0, 4, 4)


def test_variables_have_the_same_names_in_every_model_built_alike(backbone):
    def names():
        model = Classifier(PartEncoder(2, 3), HEADS["semantic"](), load_backbone("convnet", 16))
        model.compile("adam")
        named = named_variables(model)
        optimizers = [*model.optimizer.variables, *model.grouping_optimizer.variables]
        assert list(map(id, named.values())) == list(map(id, [*model.variables, *optimizers]))
        return list(named)

    first = names()
    assert first == names()
    assert "optimizer/momentum/encoder/autoencoder/projection" in first
    assert "backbone/network/Conv2D_4/kernel_0" in first


def test_every_saved_class_is_found_by_keras_whichever_is_imported_first(backbone):
    assert keras_attr.models and keras_attr.Classifier
    registered = {n for n in keras.saving.get_custom_objects() if n.startswith("keras_attr>")}
    assert registered == {f"keras_attr>{n}" for names in SAVED_CLASSES.values() for n in names}
    Classifier(None, HEADS["classifier"](), backbone).save("model.keras")
    program = (
        "import sys, keras_attr; assert 'tensorflow' not in sys.modules;"
        "import keras; print(keras.saving.load_model('model.keras').classes)"
    )
    assert python("-c", program).stdout == "['a', 'b']\n"


def test_the_extractor_needs_no_run_and_encodes_each_image_once(backbone, tmp_path):
    paths = draw_class(tmp_path / "in", 0, 11)
    extractor = FeatureExtractor(backbone, cache_dir=tmp_path / "cache")
    extractor.extract(paths[:3], maps=True)
    features = extractor.extract([*paths, paths[0].read_bytes()], maps=True)
    expected = backbone(np.stack([load_image(path, 16) for path in [*paths, paths[0]]]))
    for name, values in features._asdict().items():
        np.testing.assert_allclose(values, expected[name], rtol=2e-3, atol=1e-4)
    # Once with the maps, and once as the summary alone.
    assert sum(len(keys.read_text().split()) for keys in tmp_path.rglob("*.keys")) == 2 * 11
    np.testing.assert_array_equal(
        extractor.extract(paths, cache=False).summary, features.summary[:11]
    )
    (tmp_path / "broken.jpg").write_bytes(b"junk")
    with pytest.raises(keras_attr.UsageError, match="broken.jpg: this file is not a"):
        extractor.extract(tmp_path / "broken.jpg")


def test_even_channels_make_the_code_blind_to_each_channels_unit():
    rng = np.random.default_rng(0)
    maps, codes = rng.random((12, 5, 5, 6), "float32"), []
    for units in (np.ones(6, "float32"), np.float32([1, 1, 1, 8, 8, 4])):
        keras.utils.set_random_seed(0)
        features = {"maps": maps * units, "summary": maps.mean(axis=(1, 2)) * units}
        encoder = PartEncoder(2, 3, even_channels=True)
        encoder.adapt(features)
        codes.append(encoder(features)["code"])
    np.testing.assert_allclose(*codes, atol=1e-4)


def test_small_parts_on_even_channels_survive_conversion_and_saving(backbone):
    keras.utils.set_random_seed(0)
    features = {name: np.asarray(values) for name, values in backbone(PIXELS).items()}
    encoder, usual = (
        PartEncoder(2, 3, threshold=t, by_image=False, even_channels=True) for t in (3.0, 1.5)
    )
    for one in (encoder, usual):
        one.adapt(features)
    encoded = encoder(features)
    assert np.all(encoded["attention"] < usual(features)["attention"])

    embedder, head = from_keras(Classifier(encoder, HEADS["classifier"](), backbone))
    structure, arrays = split(embedder)
    embedder = joined(structure, arrays.__getitem__)
    np.testing.assert_allclose(embedder(features)["code"], encoded["code"], atol=1e-3)
    to_keras(FittedState(embedder, head, SupportSet()), backbone).save("model.keras")
    again = keras.saving.load_model("model.keras").encode(PIXELS)
    np.testing.assert_allclose(again["code"], encoded["code"], atol=1e-3)
