"""Whole runs with a second backbone and with adapters. The tiny backbones test the plumbing."""

import shutil

import keras
import numpy as np
import pytest
import safetensors.numpy

import keras_attr
from keras_attr import ImageClassifier, ImageRegressor, recipes
from keras_attr.core.steps import Step
from keras_attr.errors import NoNetwork
from keras_attr.preprocessing import load_image
from keras_attr.tuning.training import AdapterTraining
from keras_attr.words.text_encoder import TextEncoder
from tests import tiny_siglip
from tests.slow.test_words import assert_all_forms_agree
from tests.support import CLASSES, board_tags, closed, draw_class, write_csv


@pytest.fixture(scope="module")
def tiny(tmp_path_factory, dinov2):
    reader = tiny_siglip.write(tmp_path_factory.mktemp("weights") / "siglip")
    return {"backbone": dinov2, "reader": str(reader), "precision": "float32"}


@pytest.fixture
def every_step_helps(monkeypatch):
    monkeypatch.setattr(Step, "is_worth_it", lambda *_: True)
    monkeypatch.setattr("keras_attr.core.climbing.leaves_room", lambda _: True)


def test_a_tuned_backbone_is_in_every_export_and_is_not_tuned_twice(
    tiny, zoo, tmp_path, every_step_helps, monkeypatch
):
    result = closed("fsl", zoo, tmp_path, True, adapter_epochs=1, **tiny)
    steps = [step["name"] for step in result.results["steps"]]
    assert steps == [recipes.SECOND_BACKBONE, recipes.NAMES, "tuning the backbone"]
    assert "loss" in str(board_tags(result.out))
    before, after = (
        safetensors.numpy.load_file(f"{folder}/model.safetensors")
        for folder in (tiny["backbone"], result.results["weights"]["origin"])
    )
    assert {name for name in before if not np.array_equal(before[name], after[name])} == {
        f"encoder.layer.1.attention.attention.{name}.weight" for name in ("query", "key", "value")
    }
    # Where the first backbone is 97% sure, only `model.keras` asks the second.
    assert_all_forms_agree(result, sorted(zoo.rglob("*.png"))[::30], tolerance=0.03)

    monkeypatch.setattr(AdapterTraining, "train", None)
    again = closed("fsl", zoo, tmp_path / "again", adapter_epochs=1, **tiny)
    assert again.results["expected"] == result.results["expected"]

    def offline(*_):
        raise NoNetwork("No network.")

    monkeypatch.setattr(TextEncoder, "encode", offline)
    examples = draw_class(tmp_path / "newt", 20, 6)
    taught = keras_attr.load(result.export).teach(examples={"newt": examples}, force=True)
    assert np.mean([found.labels[0] == "newt" for found in taught.predict(examples)]) > 0.8


def test_tuning_on_arbitrary_labels_promises_nothing(zoo, dinov2, every_step_helps):
    images = sorted(zoo.rglob("*.png"))
    labels = np.random.default_rng(0).permutation(len(images)) % 2
    model = ImageClassifier(dinov2, 16, recipe="accurate").fit(images, labels)
    assert "tuning the backbone" in model.steps_[0]
    assert model.expected_.low < 50


def test_tags_and_numbers_are_tuned_too(zoo, dinov2, every_step_helps, monkeypatch):
    monkeypatch.setattr(recipes, "ADAPTER_EPOCHS", 1)
    images = sorted(zoo.rglob("*.png"))[:40]
    brightness = np.array([load_image(image, 16).mean() for image in images])
    tags = [["bright"] * bool(value > np.median(brightness)) + ["any"] for value in brightness]
    for estimator, labels in ((ImageRegressor, brightness), (ImageClassifier, tags)):
        model = estimator(dinov2, 16, recipe="accurate").fit(images, labels)
        assert "It is kept" in model.steps_[0]
        assert model.score(images, labels) > 0.6


@pytest.mark.parametrize("task", ["numbers", "columns"])
def test_other_kinds_get_the_second_backbone(task, tiny, zoo, tmp_path, every_step_helps, untraced):
    shutil.copytree(zoo / "images", tmp_path / "data")
    images = sorted((tmp_path / "data").rglob("*.png"))
    names = [
        (image.relative_to(tmp_path / "data").as_posix(), image.parent.name) for image in images
    ]
    rows = [[name, f"{CLASSES.index(owner)}.5", owner[0], len(owner) > 3] for name, owner in names]
    write_csv(tmp_path / "labels.csv", [["image", "size", "letter", "long"], *rows])
    columns = ["size"] if task == "numbers" else ["letter", "long"]
    labelled = {"labels": tmp_path / "labels.csv", "label_column": columns}
    result = closed(task, tmp_path / "data", tmp_path, True, **labelled, **tiny)
    assert [step["name"] for step in result.results["steps"]] == [recipes.SECOND_BACKBONE]
    (found,) = keras_attr.load(result.export).predict(images[0], 99)
    given = keras.saving.load_model(result.out / "model.keras")(load_image(images[0], 16)[None])
    wanted = [found.value] if task == "numbers" else found.probabilities
    np.testing.assert_allclose(-np.sort(-np.ravel(given)), wanted, atol=2e-3)


def test_a_lesson_keeps_a_later_run_on_the_served_backbones(
    tiny, zoo, tmp_path, untraced, monkeypatch
):
    first = closed("fsl", zoo, tmp_path, True, words=True, **tiny)
    keras_attr.load(first.export).teach(names=["newt"], force=True)
    monkeypatch.setattr("keras_attr.core.climbing.leaves_room", lambda _: False)
    second = closed("fsl", zoo, tmp_path, True, overwrite=True, **tiny)
    assert "newt" in keras_attr.load(second.export).classes
