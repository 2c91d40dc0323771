"""`keras-attr search`."""

import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from keras_attr.curate.searching import best_first, likeness_to
from keras_attr.heads.spreading import LikenessGraph
from tests.workbench import ColourReader, class_of, coarse, paint
from train import search


@pytest.fixture(autouse=True)
def pile():
    paint("pile", range(100, 130))
    Path("pile/broken.jpg").write_bytes(b"junk")


def test_an_example_finds_its_own_class_from_inside_the_pile_or_outside(dinov2, capsys):
    shutil.copy("pile/102.png", "copy.png")
    for example in ("102.png", "copy.png", paint("new", [150])[0]):
        found = search.search("pile", like=example, top_k=5, backbone=coarse(dinov2))
        assert [class_of(one.image) for one in found] == ["cat"] * 5
    Path("pile/105.png").rename("pile/=105.png")
    flags = ["pile", "--like", "copy.png", "--top-k", "100", "--backbone", coarse(dinov2)]
    assert search.main([*flags, "--format", "csv"]) == 0
    heading, *rows = csv.reader(io.StringIO(capsys.readouterr().out))
    scores = {image: float(score) for image, score in rows}
    assert heading == ["image", "score"] and len(rows) == 29 and "102.png" not in scores
    assert list(scores.values()) == sorted(scores.values(), reverse=True)
    assert not any(image.startswith("=") for image in scores)


def test_words_find_what_they_describe(monkeypatch, capsys):
    monkeypatch.setattr(search, "PileEncoder", ColourReader)
    assert search.main(["pile", "--format", "json", "something", "green"]) == 0
    assert [class_of(one["image"]) for one in json.loads(capsys.readouterr().out)] == ["dog"] * 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("pile", "Give either"),
        ("pile cat --like 102.png", "Give either"),
        ("pile cat --top-k 0", "at least 1"),
        ("pile --like gone.png", "no file gone.png"),
        ("pile --like broken.jpg", "cannot be read"),
        ("nowhere cat", "nowhere"),
    ],
)
def test_a_mistake_is_named(arguments, message, capsys):
    assert search.main(arguments.split()) == 2
    assert message in capsys.readouterr().err


def test_images_like_those_of_another_class_fall_behind():
    corners = np.array([[1, 0, 0, 0], [1, 0.5, 0, 0], [1, 0, 0.6, 0], [-1, 0, 0, 1]])
    noise = np.random.default_rng(0).normal(0, 0.01, (48, 4))
    graph = LikenessGraph(corners.repeat(12, axis=0) + noise)
    alone, warned = likeness_to([0], graph), likeness_to([0], graph, range(12, 22))
    assert alone[23] > alone[24] and warned[23] < warned[24] and warned.argmax() < 12


def test_the_best_come_first_however_few_there_are():
    assert best_first(np.array([0.1, 0.9, 0.5]), 2).tolist() == [1, 2]
    assert best_first(np.array([0.1, 0.9]), 5).tolist() == [1, 0]
    assert not len(best_first(np.zeros(0), 5))
