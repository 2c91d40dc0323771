"""What was stored with each release still opens, and programs written against it still run."""

import argparse
import dataclasses
import importlib
import inspect
import json
import shutil
import tarfile
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_attr
from keras_attr.preprocessing import load_image
from tests.support import ATTRIBUTES, ROOT, traits
from train import api, export
from train.recipes.fields import AdaptationRecipe
from train.recipes.situation import Situation
from train.tasks import tasks

RELEASED = ROOT / "tests" / "released"
SURFACE = json.loads((RELEASED / "format_1_surface.json").read_text())
TASKS = ["gzsl", "fsl", "da", "transfer"]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format_1")
    with tarfile.open(RELEASED / "format_1.tar.xz") as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture
def stored(unpacked, tmp_path):
    """Copies the release's files to the working folder, and gives what it answered."""
    shutil.copytree(unpacked, tmp_path, dirs_exist_ok=True)
    for task in TASKS:
        # The results name their export by its absolute path, on the machine that made them.
        path = Path("finished", task, "results.json")
        moved = {"export": str(tmp_path / "exports" / task / "1")}
        path.write_text(json.dumps(json.loads(path.read_text()) | moved))
    return json.loads(Path("answers.json").read_text())


def assert_predicts_as(version, released_version, stored, tolerance=1e-4):
    found = keras_attr.load(version).predict(stored["images"])
    for new, old in zip(found, stored["predictions"][released_version], strict=True):
        assert (new.labels[0], new.unknown) == (old["labels"][0], old["unknown"])
        np.testing.assert_allclose(new.probabilities, old["probabilities"], atol=tolerance)


def rerun(task, stored, **more):
    return api.train(task, **stored["runs"][task], **more)


def test_every_keras_model_opens_and_scores_the_same(stored):
    pixels = np.stack([load_image(path, 32) for path in stored["images"]])
    for path, expected in stored["scores"].items():
        model = keras.saving.load_model(path)
        inputs = (
            pixels if hasattr(model, "backbone") else pixels.reshape(len(pixels), -1)[:, :6] / 255
        )
        np.testing.assert_allclose(model(inputs), expected, atol=1e-4, err_msg=path)


def test_every_export_predicts_the_same(stored):
    assert len(stored["predictions"]) == 5
    for version in stored["predictions"]:
        assert_predicts_as(version, version, stored)


def test_an_export_is_taught_as_the_release_taught_it_and_a_taught_one_learns_more(stored):
    row, dodos = dict(zip(ATTRIBUTES, traits(41), strict=True)), stored["images"][-3:]
    again = keras_attr.load("exports/gzsl/1").teach(
        attributes={"roc": row}, examples={"dodo": dodos}, remove="gnu", export_dir="again"
    )
    assert_predicts_as(again.path, "exports/gzsl/2", stored)
    assert "roc" not in keras_attr.load("exports/gzsl").teach(remove="roc").classes
    for task in ("fsl", "da"):
        taught = keras_attr.load(f"exports/{task}").teach(examples={"dodo": dodos[:1]})
        assert "dodo" in taught.predict(dodos[0])[0].labels


@pytest.mark.parametrize("task", TASKS)
def test_a_finished_run_is_not_trained_again_and_can_be_exported(task, stored):
    before = json.loads(Path("finished", task, "results.json").read_text())
    assert rerun(task, stored, out=f"finished/{task}").results == before
    if task in ("gzsl", "transfer"):
        again = export.export(f"finished/{task}", "elsewhere")
        assert_predicts_as(again, f"exports/{task}/1", stored)
        assert all(keras_attr.load(again).trained_on(stored["images"][:3]))


def test_the_same_settings_give_the_same_identity(stored):
    identity = json.loads(Path("finished/da/config.json").read_text())["identity"]
    home = shutil.copytree("finished/da", Path("runs/da-zoo-sketches", identity))
    settings = json.loads((home / "config.json").read_text())["settings"]
    as_then = dataclasses.asdict(AdaptationRecipe(**settings))
    arguments = stored["runs"]["da"] | {"overrides": as_then}
    assert api.train("da", **arguments).out == home


@pytest.mark.parametrize("task", TASKS)
def test_an_interrupted_run_ends_as_the_release_would_have(task, stored):
    result = rerun(task, stored, out=f"interrupted/{task}")
    before = json.loads(Path("finished", task, "results.json").read_text())
    assert before.keys() <= result.results.keys()
    for name, value in before["metrics"].items():
        if not name.endswith("_ci95"):
            assert result.metrics[name] == pytest.approx(value, abs=0.01, rel=0.01), name
    assert_predicts_as(result.export, f"exports/{task}/1", stored, tolerance=0.01)

    signatures = tf.saved_model.load(str(result.export)).signatures
    for name, outputs in SURFACE["signatures"][task].items():
        found = signatures[name].structured_outputs
        assert {key: [found[key].dtype.name, found[key].shape.rank] for key in outputs} == outputs


def test_a_finished_run_whose_export_is_gone_exports_again(stored, logged):
    shutil.rmtree("exports/gzsl")
    bare = keras_attr.load(export.export("finished/gzsl", "bare")).predict(stored["images"])
    assert [p.labels for p in bare] == [
        p["labels"] for p in stored["predictions"]["exports/gzsl/1"]
    ]
    assert "not calibrated" in logged()

    checkpoints = {path: path.read_bytes() for path in Path("finished/gzsl").glob("*/*.npz")}
    assert_predicts_as(
        rerun("gzsl", stored, out="finished/gzsl").export, "exports/gzsl/1", stored, 1e-3
    )
    assert checkpoints == {path: path.read_bytes() for path in checkpoints}


def test_every_public_name_and_argument_stays():
    for path, released in SURFACE["names"].items():
        module, names = path.split(":")
        value = importlib.import_module(module)
        assert names.split(".")[0] in value.__all__
        for name in names.split("."):
            value = getattr(value, name)
        if released is not None:
            assert_takes_the_same_calls(inspect.signature(value).parameters, released, path)


def assert_takes_the_same_calls(now, released, path):
    for at, (name, kind, default) in enumerate(released):
        assert now[name].kind.name == kind, path
        assert kind != "POSITIONAL_OR_KEYWORD" or list(now)[at] == name, path
        assert default in (None, repr(now[name].default)), path
    added = [now[name] for name in now.keys() - {name for name, *_ in released}]
    assert all(p.default is not p.empty or p.kind is p.VAR_KEYWORD for p in added), path


@pytest.mark.parametrize("command", SURFACE["flags"])
def test_every_flag_and_choice_stays(command, monkeypatch):
    def stop(parser, *_):
        raise StopIteration(parser)

    for method in ("parse_args", "parse_intermixed_args"):
        monkeypatch.setattr(argparse.ArgumentParser, method, stop)
    with pytest.raises(StopIteration) as stopped:
        importlib.import_module(f"train.{command}").main([])
    actions = stopped.value.value._option_string_actions
    for flag, choices in SURFACE["flags"][command].items():
        assert set(choices) <= set(actions[flag].choices or choices)


@pytest.mark.parametrize("task", TASKS)
def test_every_setting_stays(task):
    recipe = tasks()[task].recipes.tuned(Situation("demo"))
    assert set(SURFACE["settings"][task]) <= {field.name for field in dataclasses.fields(recipe)}
