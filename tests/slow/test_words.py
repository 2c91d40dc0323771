"""Classes and tags from words. The tiny SigLIP understands nothing, and so tests the plumbing."""

from pathlib import Path

import keras
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from PIL import Image, ImageDraw

import keras_attr
from input_pipelines.tables.descriptions import read_descriptions
from keras_attr.core.cross_validation import cross_validate
from keras_attr.errors import InputError
from keras_attr.evaluation.folds import Fold, deal_folds
from keras_attr.heads.embedding import Embedder, tag_embedder
from keras_attr.heads.text_fusion import TextFusion
from keras_attr.kinds.classes.fit import FewShotFit
from keras_attr.kinds.classes.words import Words
from keras_attr.kinds.tags.fit import TagFit
from keras_attr.kinds.tags.words import TagWords, attend
from keras_attr.layers import CosineReluAttention
from keras_attr.preprocessing import load_image
from keras_attr.rows import unit_rows
from keras_attr.words.prompts import in_plain_words
from tests import tiny_siglip
from tests.support import (
    ATTRIBUTES,
    CLASSES,
    CLOSED,
    draw_class,
    onnx_outputs,
    quick,
    requested,
    traits,
    write_csv,
)
from train import api, export, run, teach


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """The settings that put it beside a small frozen backbone."""
    folder = tiny_siglip.write(tmp_path_factory.mktemp("weights") / "siglip")
    return {"reader": str(folder), "image_size": tiny_siglip.SIZE, "precision": "float32"}


def frozen(tiny, **more):
    return CLOSED | tiny | more


def assert_all_forms_agree(result, images, tolerance=1e-3):
    """`model.keras`, the SavedModel, ONNX Runtime and the files for other programs."""
    pixels = np.stack([load_image(image, tiny_siglip.SIZE) for image in images])
    expected = keras.saving.load_model(result.out / "model.keras").answer(pixels)["probabilities"]
    alone = onnx_outputs(export.export(result.export, format="onnx"), pixels)
    np.testing.assert_allclose(alone["probabilities"], expected, atol=tolerance)
    expected = alone["probabilities"]
    for engine in ("onnx", "tensorflow"):
        found = keras_attr.load(result.export, engine=engine).predict(images, 99)
        np.testing.assert_allclose([p.probabilities for p in found], -np.sort(-expected), atol=1e-3)
    device = Interpreter(str(export.export(result.export, format="litert"))).get_signature_runner()
    np.testing.assert_allclose(device(pixels=pixels[:1])["probabilities"], expected[:1], atol=1e-3)


def test_names_are_read_as_people_write_them():
    for name in ("012.Red_Fox", "red+fox", "RedFox", " red  fox", "red-fox"):
        assert in_plain_words(name) == "red fox"
    assert [in_plain_words(name) for name in ("7", "3.5 inch", "iPhone")] == [
        "7",
        "3.5 inch",
        "iphone",
    ]


def test_a_table_of_descriptions_has_any_rows_a_class():
    Path("d.csv").write_text(
        "```csv\nClass;Description\nfox;red, quick\nhen;\nfox.;a bushy tail\n```"
    )
    assert read_descriptions(Path("d.csv")) == {"fox": ["red, quick", "a bushy tail"], "hen": []}
    with pytest.raises(InputError, match="needs the columns class and description"):
        read_descriptions(write_csv(Path("e.csv"), [("class", "legs", "tail"), ("fox", 4, 1)]))


def world(seed):
    """Six classes, whose photographs are noisy and whose words fit."""
    rng, labels = np.random.default_rng(seed), np.arange(240) % 6
    texts = unit_rows(rng.normal(size=(6, 200)))
    image_vectors = unit_rows(
        0.06 * texts[labels] + unit_rows(rng.normal(size=(240, 200))) / 3 + 0.01
    )
    looks = np.float32(0.45 * rng.normal(size=(6, 40))[labels] + rng.normal(size=(240, 40)))
    return looks, labels, np.float32(image_vectors), np.float32(texts)


@pytest.mark.parametrize("seed", range(3))
def test_words_count_as_far_as_they_fit_and_serve_classes_without_photographs(seed):
    looks, labels, image_vectors, texts = world(seed)

    def right(texts, train):
        words = None if texts is None else Words(image_vectors, texts, labels, TextFusion("", 200))
        views = {"code": looks, "summary": looks}
        fit = FewShotFit(Embedder(), views, labels, "abcdef", [1.0], words)
        cross_validate(fit, train, np.arange(240))
        return fit.predict_fold(Fold(train, np.arange(60, 240))).predicted == labels[60:]

    plain, train = right(None, np.arange(18)).mean(), np.arange(18)
    assert right(texts, train).mean() > plain + 0.1
    assert right(np.roll(texts, 1, axis=0), train).mean() > plain - 0.02
    half = right(texts, np.flatnonzero(labels[:60] < 3)).reshape(-1, 6).mean(axis=0)
    assert half.min() > 0.5


def test_a_tags_words_help_where_they_fit_and_are_dropped_where_they_mislead():
    _, classes, image_vectors, texts = world(0)
    labels, train = np.eye(6, dtype=np.int8)[classes], np.arange(24)
    folds = deal_folds(train, np.zeros(240, int), np.arange(240), 4, 0)

    def hits(words):
        fit = TagFit(tag_embedder(), {"summary": image_vectors}, labels, "abcdef", words)
        fit.tune(folds)
        scores = fit.predict_fold(Fold(train, np.arange(24, 240))).probabilities
        return np.mean(scores.argmax(axis=1) == classes[24:])

    assert hits(TagWords(texts)) > hits(None) + 0.2
    assert hits(TagWords(texts, sources=texts)) > hits(None) + 0.2
    assert hits(TagWords(-texts)) > hits(None) - 0.03


def test_attention_over_words_is_the_papers():
    targets, sources = np.float32(np.random.default_rng(0).normal(size=(2, 9, 5)))
    expected = CosineReluAttention()(targets.T, sources.T)
    np.testing.assert_allclose(attend(targets, sources), expected, atol=1e-5)


def test_photographs_words_and_unlabelled_images_make_one_model_that_can_be_taught(tiny, capsys):
    for number, name in enumerate(("cat", "dog", "fox")):
        draw_class(Path("pets", name), number, 4)
        draw_class(Path("more", name), number, 12, seed=1)
    table = write_csv("d.csv", [("class", "description"), ("Fox", "red")])
    result = api.train(
        dataset="pets",
        recipe="accurate",
        descriptions=table,
        unlabelled="more",
        overrides=frozen(tiny),
    )
    results, photos = result.results, sorted(Path("more").glob("*/1-0.png"))
    assert results["expected"]["images"] == 12 and results["unlabelled"]["learned_from"] > 12
    assert api.evaluate(result.export, "more")["metrics"]["accuracy"] > 60
    assert_all_forms_agree(result, photos)

    dodos, folder = draw_class(Path("new/dodo"), 40, 4), str(result.export.parent)
    # A random SigLIP sees a yeti in everything, which the gate would stop.
    assert teach.main([folder, "--names", "yeti", "--examples", "new", "--force"]) == 0
    assert "added yeti, from its name" in capsys.readouterr().out
    model = keras_attr.load(folder)
    assert model.classes == ["cat", "dog", "fox", "dodo", "yeti"]
    model = model.teach(
        descriptions={"cat": "whiskers"}, examples={"yeti": dodos[:1]}, remove="dodo", force=True
    )
    assert "replaced the words of cat, from its description" in model.changes
    assert model.explain(dodos[0]).winner == "yeti"

    named = api.train("fsl", "pets", names=["yeti"], overrides=frozen(tiny), export=False)
    assert named.results["not_measured"] == ["yeti"]
    assert keras.saving.load_model(named.out / "model.keras").classes[3:] == ["yeti"]


def test_a_name_that_is_taught_is_the_same_as_one_given_at_first(tiny, zoo, capsys):
    photos, settings = sorted(zoo.glob("images/*/0-0.png")), [f"{k}={v}" for k, v in tiny.items()]
    assert run.main(["--names", "cat", "red fox", "--set", *settings]) == 0
    assert "This run has no score" in capsys.readouterr().out
    taught = keras_attr.load("saved_models/fsl-names").teach(names="hen")
    whole = api.train(names=["cat", "red fox", "hen"], overrides=tiny, export_dir="whole")
    assert whole.results["expected"] is None
    for one, other in zip(
        taught.predict(photos), keras_attr.load("whole").predict(photos), strict=True
    ):
        assert (one.labels, one.unknown) == (other.labels, other.unknown)
        np.testing.assert_allclose(one.probabilities, other.probabilities, atol=1e-4)


@pytest.mark.parametrize("labelled", [False, True])
def test_tags_come_from_names_with_or_without_labels(labelled, tiny, zoo):
    settings = frozen(tiny, word_classifiers="attention") if labelled else tiny
    result = api.train("transfer", zoo if labelled else None, names=["furry"], overrides=settings)
    assert keras_attr.load(result.export).classes == [*ATTRIBUTES[: 99 * labelled], "furry"]
    assert not labelled or result.metrics["average_precision"] > 60
    assert_all_forms_agree(result, sorted(zoo.glob("images/*/0-0.png")))


@pytest.mark.parametrize("fit", ["closed_form", "gradient"])
def test_zero_shot_mixes_a_table_with_names_and_serves_what_it_scored(fit, tiny, zoo, tmp_path):
    result = quick("gzsl", zoo, tmp_path, True, words=True, fit=fit, **tiny)
    assert result.results["fit"] == fit.replace("_", " ") and result.results["word_weight"] > 0
    if fit == "gradient":
        served = api.evaluate(result.export, zoo, splits=result.out / "splits.csv")["classes"]
        assert served == result.results["classes"]
    model, rocs = keras_attr.load(result.export), draw_class(Path("rocs"), 41, 1)
    with pytest.raises(keras_attr.UsageError, match="needs attributes or examples"):
        model.teach(names="roc")
    taught = model.teach(attributes={"roc": dict(zip(ATTRIBUTES, traits(41), strict=True))})
    assert taught.classes[: len(CLASSES)] == CLASSES and "roc" in taught.predict(rocs, 99)[0].labels


def test_words_are_refused_where_they_cannot_be_used_and_only_if_they_were_asked_for(
    zoo, zero_shot
):
    with pytest.raises(keras_attr.UsageError, match="--recipe accurate"):
        keras_attr.load(zero_shot.export).teach(names=["roc"])
    with pytest.raises(InputError, match="needs a fit in closed form"):
        api.train("fsl", zoo, names=["roc"], overrides={"fit": "gradient"})
    with pytest.raises(InputError, match="at least 2"):
        api.train(names=["cat", "Cat"])
    assert requested("fsl", str(zoo), recipe="accurate").settings.words
    for other in (
        {"overrides": {"fit": "gradient"}},
        {"backbone": "resnet18"},
        {"backbone": "convnet"},
    ):
        assert not requested("fsl", str(zoo), recipe="accurate", **other).settings.words
    assert not requested("fsl", "cub", recipe="accurate").settings.words


def test_the_real_siglip_gives_what_transformers_does_and_knows_shapes(cache):
    from keras_attr.backbones import load_backbone
    from keras_attr.words.text_encoder import TextEncoder

    picture = Image.new("RGB", (224, 224), "white")
    ImageDraw.Draw(picture).ellipse((40, 40, 180, 180), "red")
    reading = np.asarray(load_backbone("siglip-base")(np.asarray(picture)[None])["summary"])
    texts = TextEncoder("siglip-base", cache).class_vectors(
        ["red circle", "blue circle", "red square"], {}
    )
    cosines = (unit_rows(reading) @ texts.T)[0]
    # From transformers 5.27, on the same picture and prompts.
    np.testing.assert_allclose(cosines, [0.12427, 0.04089, 0.051], atol=1e-4)
    assert cosines.argmax() == 0


@pytest.mark.parametrize("is_quirk", [True, False])
def test_a_names_lead_on_every_image_is_taken_off_only_where_it_misleads(is_quirk):
    labels = np.arange(400) % 4
    image_vectors = np.hstack([np.eye(4)[labels], np.ones((400, 1))])
    image_vectors[:, :4] += np.random.default_rng(0).normal(0, 0.4, (400, 4))
    if not is_quirk:
        # The first name lags on average only because two classes look nothing like it.
        image_vectors[labels >= 2, 0] -= 8
    texts = 0.05 * np.eye(4, 5)
    texts[0, 4] = 0.1 * is_quirk
    weight = Words(image_vectors, texts, labels, TextFusion("", 5)).weight(np.arange(400), factor=1)
    assert weight.value > 0
    assert weight.centring > 0.8 if is_quirk else weight.centring < 0.5
