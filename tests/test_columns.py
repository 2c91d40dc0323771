"""Several label columns, from a table to a served answer for each."""

import csv
import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw

import keras_attr
from input_pipelines.columns import has_columns
from keras_attr.core.labels import Labels, columns_of
from tests.support import requested, write_csv
from train import api, predict, teach

COLOURS = {"red": (220, 40, 40), "blue": (40, 40, 220), "green": (40, 200, 40)}
PLACES = {"top": 2, "bottom": 16}
COLUMNS = ["colour", "Q1: place"]


def write_items(folder, count, colours=("red", "blue"), seed=0):
    """Every fifth lacks its place."""
    folder.mkdir(parents=True)
    rng, rows = np.random.default_rng(seed), [["image", *COLUMNS, "price"]]
    for at in range(count):
        colour, place = colours[at % len(colours)], list(PLACES)[at // 2 % 2]
        image, left = (
            Image.fromarray(rng.integers(100, 150, (28, 28, 3), "u1")),
            rng.integers(2, 16),
        )
        box = (left, PLACES[place], left + 10, PLACES[place] + 10)
        ImageDraw.Draw(image).rectangle(box, COLOURS[colour])
        image.save(folder / f"{seed}-{at}.png")
        rows.append([f"{seed}-{at}.png", colour, place * (at % 5 != 4), at + 0.5])
    write_csv(folder / "items.csv", rows)
    return folder


@pytest.fixture(scope="module")
def run(dinov2, tmp_path_factory):
    home = tmp_path_factory.mktemp("columns")
    settings = {"image_size": 28, "join_near_duplicates": False}
    items, places = write_items(home / "items", 40), {"out": home / "out", "export_dir": home / "m"}
    return api.train(
        None, items, label_column=COLUMNS, backbone=dinov2, overrides=settings, **places
    )


def test_each_column_has_its_own_score_and_views_and_a_blank_is_unknown_for_it_alone(run):
    by_colour, by_place = run.results["columns"]
    assert run.results["task"] == "columns" and [by_colour["name"], by_place["name"]] == COLUMNS
    assert (by_colour["expected"]["images"], by_place["expected"]["images"]) == (40, 32)
    assert min(by_colour["expected"]["value"], by_place["expected"]["value"]) > 90
    assert by_place["views"]["layout"] > 0.5 > by_colour["views"]["layout"]
    assert "<h2>Q1: place</h2>" in (run.out / "report.html").read_text("utf-8")


def test_an_image_gets_one_answer_a_column_in_every_form(run, tmp_path, capsys):
    image = write_items(tmp_path / "new", 2, seed=1) / "1-1.png"
    wanted = {"colour": "blue", "Q1: place": "top"}
    good, broken = keras_attr.load(run.export).predict([image, b"junk"])
    assert good.answers == wanted and broken.answers is None and broken.review
    assert sum(good.probabilities) == pytest.approx(2, abs=1e-4)
    predict.main([str(run.export), str(image), "--format", "csv"])
    assert (
        json.loads(next(csv.DictReader(io.StringIO(capsys.readouterr().out)))["answers"]) == wanted
    )
    predict.main([str(run.export), str(image), "--sort-into", "sorted", "--explain", "why"])
    assert (
        "judged it " in capsys.readouterr().out
        and (tmp_path / "sorted/colour/blue/1-1.png").exists()
    )
    assert api.evaluate(run.export, image.parent)["metrics"] == {
        f"column {c}": 100 for c in COLUMNS
    }


def test_a_lesson_adds_a_value_to_one_column_and_leaves_the_other(run, tmp_path):
    folder = shutil.copytree(run.export.parent, tmp_path / "model")
    lesson = write_items(tmp_path / "lesson", 6, ["green"], seed=2)
    assert teach.main([str(folder), "--examples", str(lesson), "--label-column", "colour"]) == 0
    image = write_items(tmp_path / "new", 1, ["green"], seed=3) / "3-0.png"
    old, new = (keras_attr.load(path).predict(image)[0] for path in (run.export, folder))
    assert new.answers == old.answers | {"colour": "green"}
    at = old.labels.index("Q1: place: top"), new.labels.index("Q1: place: top")
    assert old.probabilities[at[0]] == pytest.approx(new.probabilities[at[1]], abs=1e-5)
    compared = api.compare(folder, image.parent)
    assert [(one["truth"], one["after"]) for one in compared["fixed"]] == [("colour: green",) * 2]
    with pytest.raises(keras_attr.UsageError, match="none of this model's columns"):
        keras_attr.load(folder).teach(examples={"size: big": [image]})


def test_the_tags_stay_reachable(tmp_path):
    items = str(write_items(tmp_path / "items", 8))
    assert requested("", items, label_column=COLUMNS).task == "columns"
    assert requested("transfer", items, label_column=COLUMNS).task == "transfer"


def test_only_values_that_exclude_each_other_form_a_column():
    names, values = ("a: x", "a: y", "rusty"), np.array([[1, 0, 1], [0, 1, 0], [-1, -1, 1]])
    assert has_columns(Labels(names, values)) and columns_of(Labels(names[:2], values[:, :2]))
    values[0, 1] = 1
    assert not has_columns(Labels(names, values))
    assert not has_columns(Labels(names[2:], values[:, 2:]))


def test_the_estimator_takes_a_data_frame_and_answers_in_its_form(dinov2, tmp_path):
    items = write_items(tmp_path / "items", 24)
    table = pd.read_csv(items / "items.csv")
    paths = [items / name for name in table["image"]]
    model = keras_attr.ImageClassifier(dinov2, 28).fit(paths, table[COLUMNS])
    assert model.predict(paths[:2]).tolist() == [["red", "top"], ["blue", "top"]]
    assert model.score(paths, table[COLUMNS]) == 1
