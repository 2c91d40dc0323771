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
from keras_attr import presets
from keras_attr.errors import InputError
from keras_attr.preprocessing import load_image
from keras_attr.store.manifest import Manifest
from tests.support import ATTRIBUTES, ROOT, draw_class, traits, unpacked
from train import api, export, versions
from train.curation.answers import Answers
from train.papers.settings import AdaptationRecipe
from train.recipes.situation import Situation
from train.tasks.registry import tasks

RELEASED = ROOT / "tests" / "released"
SURFACES = {n: json.loads((RELEASED / f"format_{n}_surface.json").read_text()) for n in (1, 2, 3)}
TASKS = ["gzsl", "fsl", "da", "transfer"]
RUNS = [(1, name) for name in TASKS]
RUNS += [(2, name) for name in (*TASKS, "tags", "no_examples", "words")]
RUNS += [(3, name) for name in (*TASKS, "gzsl_closed", "tags", "columns", "defects", "words")]
RUNS += [(3, "pinned"), (3, "promise")]
# CHANGELOG.md has the upgrade step for a changed default. No manual showed the other name.
CHANGED_DEFAULTS = {("keras_attr:ExportedModel.teach", "append")}
NEVER_DOCUMENTED = {"keras_attr:FeatureExtractor.extract_known"}


@pytest.fixture(scope="module")
def archives(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    for number in SURFACES:
        with tarfile.open(RELEASED / f"format_{number}.tar.xz") as archive:
            archive.extractall(folder / str(number))
    return folder


@pytest.fixture
def number():
    return 1


@pytest.fixture
def stored(archives, number, tmp_path, monkeypatch):
    """Copies a release's files to the working folder, and gives what it answered."""
    shutil.copytree(archives / str(number), tmp_path, dirs_exist_ok=True)
    if number == 3:
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    for path in Path("finished").glob("*/results.json"):
        # The results name their export by its absolute path, on the machine that made them.
        moved = {"export": str(tmp_path / "exports" / path.parent.name / "1")}
        path.write_text(json.dumps(json.loads(path.read_text()) | moved))
    return json.loads(Path("answers.json").read_text())


each_format = pytest.mark.parametrize("number", SURFACES)


def assert_predicts_as(version, released_version, stored, tolerance=1e-4):
    model = keras_attr.load(version)
    found = model.predict(stored["images"])
    for new, old in zip(found, stored["predictions"][released_version], strict=True):
        assert new.labels[0] == old["labels"][0]
        if new.unknown != old["unknown"]:  # Training again moves a threshold a little.
            assert new.unknown_score == pytest.approx(model.unknown_threshold, rel=5 * tolerance)
        np.testing.assert_allclose(new.probabilities, old["probabilities"], atol=tolerance)
        for field in old.keys() & {"review", "present", "answers", "defect"}:
            assert getattr(new, field) == old[field], field
        if old.get("defect_score") is not None:
            assert new.defect_score == pytest.approx(old["defect_score"], rel=10 * tolerance)


def rerun(task, stored, **more):
    return api.train(**{"task": task} | stored["runs"][task], **more)


@each_format
def test_every_keras_model_opens_and_scores_the_same(stored, number):
    pixels = np.stack([load_image(path, 32 if number == 1 else 16) for path in stored["images"]])
    for path, expected in stored["scores"].items():
        model = keras.saving.load_model(path)
        inputs = (
            pixels if hasattr(model, "backbone") else pixels.reshape(len(pixels), -1)[:, :6] / 255
        )
        np.testing.assert_allclose(model(inputs), expected, atol=1e-4, err_msg=path)


@each_format
def test_every_export_predicts_the_same(stored, number):
    assert len(stored["predictions"]) == {1: 5, 2: 9, 3: 14}[number]
    for version in stored["predictions"]:
        assert_predicts_as(version, version, stored)


@each_format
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


@pytest.mark.parametrize("number", [2])
def test_thumbnails_leave_with_a_lesson_or_a_copy_and_explanations_keep_them(stored):
    def has_pictures(version):
        files = (p for p in version.rglob("*") if p.is_file() and "warmup" not in p.name)
        return any(b"JFIF" in one or b"0-0.png" in one for p in files for one in unpacked(p))

    photo, dodos = stored["images"][0], stored["images"][-3:]
    assert has_pictures(Path("exports/fsl/1"))
    taught = keras_attr.load("exports/fsl/1").teach(examples={"dodo": dodos})
    assert_predicts_as(taught.path, "exports/fsl/2", stored)
    copies = [versions.use("exports/fsl", 1), export.export("exports/fsl", "exports/fsl")]
    for version in (taught.path, *copies):
        assert not has_pictures(version)
        assert keras_attr.load(version).explain(photo).nearest[0].name.endswith("0-0.png")
    assert_predicts_as(copies[1], "exports/fsl/1", stored)


@pytest.mark.parametrize("number", [2])
def test_an_export_without_kept_examples_weighs_its_classes_as_one_with_them(stored):
    lesson, images = {"fox": stored["images"][-1:]}, stored["images"]
    with_them, without = (
        keras_attr.load(f"exports/{name}/1").teach(examples=lesson)
        for name in ("fsl", "no_examples")
    )
    for one, other in zip(with_them.predict(images), without.predict(images), strict=True):
        np.testing.assert_allclose(one.probabilities, other.probabilities, atol=1e-4)


@pytest.mark.parametrize("number", [3])
def test_every_kind_of_model_of_format_3_is_taught(stored):
    images, dodos = stored["images"], stored["images"][-3:]
    for name in ("gzsl_closed", "pinned", "estimator", "tags"):
        taught = keras_attr.load(f"exports/{name}").teach(examples={"dodo": dodos}, force=True)
        assert "dodo" in taught.classes and all(taught.trained_on(dodos)), name
    columns = keras_attr.load("exports/columns").teach(examples={"colour: grey": dodos}, force=True)
    assert columns.predict(dodos[0])[0].answers["colour"] == "grey"
    defects, good = keras_attr.load("exports/defects"), draw_class(Path("more"), 0, 2, seed=2)
    taught = defects.teach(examples={"good": good}, force=True)
    assert all(taught.trained_on(good)) and taught.predict(images[-1])[0].defect


@pytest.mark.parametrize("number", [3])
def test_a_promise_and_miss_costs_open_and_outlast_a_lesson(stored):
    model = keras_attr.load("exports/promise")
    assert "80%" in model.promise
    taught = model.teach(examples={"dodo": stored["images"][-3:]}, force=True)
    for version in (model.path, taught.path):
        policy = Manifest.read(version).policy
        assert (policy.min_accuracy, dict(policy.miss_costs)) == (80, {"red": 5})


@pytest.mark.parametrize("number", [3])
def test_a_workbenchs_labels_are_read_as_they_were(stored):
    answers = Answers(Path("pile"), [path.name for path in Path("pile").glob("*.png")])
    assert answers.read().columns == stored["pile"]
    assert answers.drawn() == {"0-0.png", "0-1.png"}


@pytest.mark.parametrize("number", [2, 3])
def test_an_export_with_words_is_taught_a_name(stored, monkeypatch):
    # It names its SigLIP by an absolute path, on the machine that made it.
    locate = presets.locate
    monkeypatch.setattr(presets, "locate", lambda name, **own: locate(Path(name).name, **own))
    assert "emu" in keras_attr.load("exports/words").teach(names="emu").classes


@pytest.mark.parametrize(("number", "name"), [(1, "transfer"), (2, "transfer"), (2, "tags")])
def test_a_model_of_tags_can_be_taught_once_its_run_is_exported_again(name, stored):
    images = stored["images"]
    with pytest.raises(keras_attr.UsageError, match="keras-attr export RUN_FOLDER"):
        keras_attr.load(f"exports/{name}").teach(examples={"dodo": images[-3:]})
    model = keras_attr.load(export.export(f"finished/{name}"))
    taught = model.teach(examples={"dodo": images[-3:]}, absent={"dodo": images[:-3]})
    assert taught.classes == [*model.classes, "dodo"]
    for new, old in zip(taught.predict(images), model.predict(images), strict=True):
        assert set(new.present) - {"dodo"} == set(old.present)


@pytest.mark.parametrize(("number", "task"), RUNS)
def test_a_finished_run_is_not_trained_again_and_can_be_exported(number, task, stored):
    before = json.loads(Path("finished", task, "results.json").read_text())
    assert rerun(task, stored, out=f"finished/{task}").results == before
    if task in (("defects", "pinned") if number == 3 else ("gzsl", "transfer", "words")):
        again = export.export(f"finished/{task}", "elsewhere")
        # The release ran those with int8 weights.
        tolerance = 0.01 if task in ("words", "defects") else 1e-4
        assert_predicts_as(again, f"exports/{task}/1", stored, tolerance)
        trained_on = sorted(Path("parts/good").glob("*")) if task == "defects" else stored["images"]
        assert all(keras_attr.load(again).trained_on(trained_on[:3]))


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
    # Its episodes were among the classes that it trained on, and are no longer reported.
    assert before.keys() - {"baseline"} <= result.results.keys()
    for name, value in before["metrics"].items():
        if "shot" not in name:
            assert result.metrics[name] == pytest.approx(value, abs=0.01, rel=0.01), name
    if task == "transfer":  # Its decisions stay, and its probabilities are now calibrated.
        new, old = (
            keras_attr.load(v).predict(stored["images"])
            for v in (result.export, "exports/transfer/1")
        )
        assert [set(p.present) for p in new] == [set(p.present) for p in old]
    else:
        assert_predicts_as(result.export, f"exports/{task}/1", stored, tolerance=0.01)

    signatures = tf.saved_model.load(str(result.export)).signatures
    for name, outputs in SURFACES[1]["signatures"][task].items():
        found = signatures[name].structured_outputs
        assert {key: [found[key].dtype.name, found[key].shape.rank] for key in outputs} == outputs


def test_a_finished_run_whose_export_is_gone_is_calibrated_before_it_exports_again(stored):
    shutil.rmtree("exports/gzsl")
    with pytest.raises(InputError, match="Repeat the run's own command"):
        export.export("finished/gzsl", "bare")
    assert not Path("bare").exists()

    checkpoints = {path: path.read_bytes() for path in Path("finished/gzsl").glob("*/*.npz")}
    assert_predicts_as(
        rerun("gzsl", stored, out="finished/gzsl").export, "exports/gzsl/1", stored, 1e-3
    )
    assert checkpoints == {path: path.read_bytes() for path in checkpoints}


@each_format
def test_every_public_name_and_argument_stays(number):
    for path, released in SURFACES[number]["names"].items():
        if path in NEVER_DOCUMENTED:
            continue
        module, names = path.split(":")
        value = importlib.import_module(module)
        assert names.split(".")[0] in getattr(value, "__all__", vars(value))
        for name in names.split("."):
            value = getattr(value, name)
        if released is not None:
            assert_takes_the_same_calls(inspect.signature(value).parameters, released, path)


def assert_takes_the_same_calls(now, released, path):
    for at, (name, kind, default) in enumerate(released):
        assert now[name].kind.name == kind, path
        assert kind != "POSITIONAL_OR_KEYWORD" or list(now)[at] == name, path
        assert default in (None, repr(now[name].default)) or (path, name) in CHANGED_DEFAULTS, path
    added = [now[name] for name in now.keys() - {name for name, *_ in released}]
    assert all(p.default is not p.empty or p.kind is p.VAR_KEYWORD for p in added), path


@pytest.mark.parametrize(
    ("number", "command"), [(n, c) for n in SURFACES for c in SURFACES[n]["flags"]]
)
def test_every_flag_and_choice_stays(number, command, monkeypatch):
    def stop(parser, *_):
        raise StopIteration(parser)

    for method in ("parse_args", "parse_intermixed_args"):
        monkeypatch.setattr(argparse.ArgumentParser, method, stop)
    with pytest.raises(StopIteration) as stopped:
        importlib.import_module(f"train.{command}").main([])
    actions = stopped.value.value._option_string_actions
    for flag, choices in SURFACES[number]["flags"][command].items():
        assert set(choices) <= set(actions[flag].choices or choices)


@each_format
@pytest.mark.parametrize("task", TASKS)
def test_every_setting_stays(number, task):
    recipe = tasks()[task].recipes.tuned(Situation("demo"))
    assert set(SURFACES[number]["settings"][task]) <= {
        field.name for field in dataclasses.fields(recipe)
    }


@pytest.mark.parametrize("number", [2])
def test_pruning_runs_a_version_that_has_no_checksums_before_it_counts(stored):
    Path("exports/fsl/2/assets.extra/litert/backbone.tflite").write_bytes(b"cut short")
    assert versions.keep("exports/fsl", 1) == []
    with pytest.raises(keras_attr.UsageError, match="2 is damaged"):
        export.export("exports/fsl/2", "copy")
