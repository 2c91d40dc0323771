import json
import shutil

import numpy as np
import pytest

import keras_attr
from tests.support import ATTRIBUTES, CLASSES, draw_class, quick, traits
from train import teach


@pytest.fixture
def folder(zero_shot, tmp_path):
    return shutil.copytree(zero_shot.export.parent, tmp_path / "model")


@pytest.fixture(scope="module")
def original(zero_shot):
    return keras_attr.load(zero_shot.export)


def test_removing_classes_and_teaching_them_again_restores_the_predictions(
    folder, zero_shot, original, zoo, capsys
):
    seen = next(name for name in CLASSES if name not in zero_shot.results["zsl_classes"])
    removed = [seen, *zero_shot.results["zsl_classes"]]
    assert teach.main([str(folder), "--remove", *removed]) == 0
    assert not set(removed) & set(keras_attr.load(folder).classes)
    capsys.readouterr()
    assert teach.main([str(folder), "--attributes", str(zoo / "classes.csv")]) == 0
    changes = capsys.readouterr().out.splitlines()[:-1]
    assert sorted(changes) == sorted(f"The lesson added {n}, from its attributes." for n in removed)

    images = sorted(zoo.glob("images/*/0-0.png"))
    for new, old in zip(
        keras_attr.load(folder).predict(images), original.predict(images), strict=True
    ):
        assert (new.labels, new.unknown) == (old.labels, old.unknown)
        np.testing.assert_allclose(new.probabilities, old.probabilities, atol=1e-5)
    assert json.loads((folder / "3/assets.extra/manifest.json").read_text("utf-8"))["parent"] == 2


def test_a_class_is_taught_from_examples_and_a_later_run_keeps_it(
    folder, zero_shot, zoo, tmp_path, capsys
):
    draw_class(tmp_path / "new/train/dodo", 40, 5)
    draw_class(tmp_path / "new/test/dodo", 40, 2, seed=2)
    assert teach.main([str(folder), "--examples", "new"]) == 0
    assert "added dodo, from 5 examples" in capsys.readouterr().out
    model = keras_attr.load(folder)
    answers = [p.labels[0] for p in model.predict(draw_class(tmp_path / "more", 40, 40, seed=1))]
    assert answers.count("dodo") >= 20  # Of twelve classes, from a random backbone at 16 px.
    seen = [p for p in zoo.rglob("*.png") if p.parent.name not in zero_shot.results["zsl_classes"]]
    assert np.mean([p.labels[0] == "dodo" for p in model.predict(seen)]) < 0.2

    again = quick("gzsl", zoo, tmp_path, export=True, force=True, steps_per_epoch=29)
    later = keras_attr.load(again.export)
    assert later.path.name == "3" and later.changes == ["added dodo, from 5 examples"]


def test_teaching_from_python_leaves_the_teacher_as_it_was(original, zoo, tmp_path):
    image = zoo / "images/fox/0-0.png"
    before = original.predict(image)
    row = dict(zip(ATTRIBUTES, traits(41), strict=True))
    taught = original.teach(attributes={"FOX": row}, remove="gnu", export_dir=tmp_path)
    assert taught.changes == ["removed gnu", "replaced fox, from its attributes"]
    assert original.predict(image) == before


@pytest.mark.parametrize(
    ("lesson", "message"),
    [
        ({}, "Nothing to teach"),
        ({"remove": ["foxx"]}, "Did you mean 'fox'"),
        ({"remove": ["fox"], "examples": {"Fox": []}}, "only once"),
        ({"examples": {"dodo": []}}, "At least one image"),
        ({"examples": {"dodo": [b"junk"]}}, "not a JPEG"),
        ({"attributes": {"dodo": {"wings": 1}}}, "has no attribute 'wings'"),
        ({"attributes": {"dodo": {ATTRIBUTES[0]: 1}}}, "lacks the attribute"),
        (
            {"attributes": {"dodo": dict(zip(ATTRIBUTES, traits(3), strict=True))}},
            "'fox' and 'dodo' would be",
        ),
    ],
)
def test_a_lesson_that_cannot_work_writes_nothing(lesson, message, original, tmp_path):
    with pytest.raises(keras_attr.UsageError, match=message):
        original.teach(**lesson, export_dir=tmp_path)
    assert not list(tmp_path.iterdir())
