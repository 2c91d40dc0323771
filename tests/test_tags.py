"""An exported model of tags: its decisions, its strangers, and teaching it."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import keras_attr
from tests.support import ATTRIBUTES, closed, draw_class, quick
from train import predict, teach


@pytest.fixture(scope="module")
def tagged(zoo, tmp_path_factory):
    return closed("transfer", zoo, tmp_path_factory.mktemp("tags"), export=True)


@pytest.mark.parametrize("fit", ["closed_form", pytest.param("gradient", marks=pytest.mark.slow)])
def test_a_stranger_is_flagged_and_probabilities_are_as_often_true_as_they_say(fit, tagged, zoo):
    # With few validation images, the threshold for strangers is set very cautiously.
    settings = {"epochs": 20, "target_split": (0, 0.55, 0.35, 0.1)}
    result = tagged if fit == "closed_form" else quick("transfer", zoo, ".", True, **settings)
    model, photos = keras_attr.load(result.export), sorted(zoo.glob("images/*/*.png"))
    noise = np.random.default_rng(0).integers(0, 2, (16, 16, 3), np.uint8) * 255
    answers = model.predict(photos)
    assert model.predict(noise)[0].unknown and np.mean([p.unknown for p in answers]) < 0.2
    # Each creature has one colour and one shape for each of its parts.
    truly = 2 * len({name.split()[-1] for name in ATTRIBUTES})
    assert np.mean([sum(p.probabilities) for p in answers]) == pytest.approx(truly, rel=0.12)


def test_every_output_has_the_decision(tagged, zoo, capsys):
    photo, model = str(zoo / "images/fox/0-0.png"), str(tagged.export)
    present = keras_attr.load(model).predict(photo)[0].present
    assert present and keras_attr.load(model, engine="tensorflow").predict(photo)[0].present
    printed = {}
    for form in ("json", "csv", "table"):
        assert predict.main([model, photo, "--format", form]) == 0
        printed[form] = capsys.readouterr().out
    assert json.loads(printed["json"])[0]["present"] == present
    (row,) = csv.DictReader(printed["csv"].splitlines())
    assert row["tags"].split("; ") == present
    assert all(name in printed["table"] for name in present)


def test_a_tag_is_taught_explained_and_carried_over(tagged, zoo, tmp_path):
    folder = shutil.copytree(tagged.export.parent, tmp_path / "model")
    draw_class(Path("new/extinct"), 40, 5)
    dodo, fox = draw_class(Path("held"), 40, 1, seed=1)[0], zoo / "images/fox/0-0.png"
    before = keras_attr.load(folder).predict(fox)[0]
    assert teach.main([str(folder), "--examples", "new", "--remove", ATTRIBUTES[0]]) == 0
    model = keras_attr.load(folder)
    assert model.classes == [*ATTRIBUTES[1:], "extinct"]
    assert "extinct" in model.predict(dodo)[0].present
    assert set(model.predict(fox)[0].present) == set(before.present) - {ATTRIBUTES[0]}
    assert "extinct" in model.explain(dodo).nearest[0].label

    later = keras_attr.load(closed("transfer", zoo, tmp_path, export=True, seed=1).export)
    assert later.path.name == "3" and "extinct" in later.predict(dodo)[0].present
