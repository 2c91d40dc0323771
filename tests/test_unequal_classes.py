"""Classes of unequal size, and models of cut-out boxes."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import keras_attr
from keras_attr.core.dataset import Dataset
from keras_attr.core.fit import fit
from keras_attr.core.labels import Labels
from keras_attr.core.training import FitRecipe
from keras_attr.evaluation.expected import HeldOut
from keras_attr.heads.embedding import Embedder
from keras_attr.kinds import KINDS
from keras_attr.kinds.classes.validation import OutOfFoldPredictions, expected_accuracy
from keras_attr.rows import floats
from tests.support import draw_class
from train import api


def clouds(sizes, seed, apart=0.25):
    centres = apart * np.random.default_rng(0).normal(size=(len(sizes), 64))
    labels = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(seed).normal(size=(len(labels), 64))
    views = {"summary": floats(3 + centres[labels] + noise)}
    return Dataset.of_views(views, Labels(tuple("abc"[: len(sizes)]), labels))


def fitted(dataset):
    return fit(dataset, KINDS["classes"], FitRecipe(embedder=Embedder()))


@pytest.mark.parametrize("seed", range(3))
def test_more_images_of_a_class_do_not_make_it_worse(seed):
    new = clouds([300, 0], 99, apart=0.4).views

    def recall(size):
        answer = fitted(clouds([size, 3], seed, apart=0.4)).state.answer(new)
        return np.mean(answer["probabilities"].argmax(axis=1) == 0)

    assert recall(60) >= max(recall(3), 0.9)


def overcounted():
    """Every platelet is found, and so are twice as many red cells."""
    labels = np.repeat([0, 1], [162, 9])
    predicted = np.where(np.arange(171) < 18, 1, labels)
    ones = np.ones(171)
    return OutOfFoldPredictions(labels, predicted, ones, ones < 0, None, ones)


def test_the_headline_gives_plain_accuracy_and_names_poor_precision():
    rows = np.arange(171)
    sentence = expected_accuracy(
        overcounted(), HeldOut(rows, rows, 10), names=["red", "platelet"]
    ).sentence()
    assert "Expect 94%" in sentence and "89% of all images were right" in sentence
    assert "Only 33% of the images that it calls platelet really are" in sentence


def test_advice_follows_the_mistakes_to_the_small_class():
    from keras_attr.kinds.classes.report import _needs_images

    predictions = overcounted()
    dataset = Dataset.of_views(
        {"summary": np.ones((171, 1))}, Labels(("red", "platelet"), predictions.labels)
    )
    assert [need["name"] for need in _needs_images(dataset, predictions, ["red", "platelet"])] == [
        "platelet"
    ]


def test_a_whole_photograph_is_unknown_to_a_model_of_its_boxes(dinov2, untraced, monkeypatch):
    monkeypatch.setattr("train.experiment.finishing.write_keras_file", lambda *_: None)
    for folder in ("images", "labels"):
        Path("slides", folder).mkdir(parents=True)
    Path("slides/classes.txt").write_text("ant\nbee\n")
    cells = [draw_class(Path(str(label)), label, 64) for label in (0, 1)]

    def slide(number):
        picture = Image.new("RGB", (256, 256))
        for place in range(16):
            cell = Image.open(cells[place % 2][(8 * number + place // 2) % 64]).resize((64, 64))
            picture.paste(cell, (64 * (place % 4), 64 * (place // 4)))
        return picture

    for number in range(6):
        slide(number).save(f"slides/images/{number}.png")
        lines = [f"{p % 2} {(p % 4 + 0.5) / 4} {(p // 4 + 0.5) / 4} 0.2 0.2" for p in range(16)]
        Path(f"slides/labels/{number}.txt").write_text("\n".join(lines))
    result = api.train("fsl", "slides", backbone=dinov2, overrides={"image_size": 28})
    model = keras_attr.load(result.export)
    taught = model.teach(examples={"ant": cells[0][-3:]})
    for version in (model, taught):
        whole = version.predict([slide(6), slide(7)])
        assert [(p.unknown, p.unknown_score) for p in whole] == [(True, 1), (True, 1)]
        assert np.mean([p.unknown_score == 1 for p in version.predict(cells[1][48:])]) < 0.2
