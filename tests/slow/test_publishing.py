"""What an export may hold, where it goes, and when it is served."""

import itertools
import json
import os
import shutil
import subprocess
from pathlib import Path

import keras
import numpy as np
import pytest

import keras_attr
from tests import support
from tests.support import draw_class
from train import api, export, predict, teach, versions

NAMES = ("cat", "dog", "fox")
WITHOUT_TENSORFLOW = (
    "import sys; sys.modules['tensorflow'] = sys.modules['keras'] = None\n"
    "from train.cli import program; program()"
)
BACKBONE = "tiny/dinov2@0123abc"
RUN = ("run", "pets", "--backbone", BACKBONE, "--set", "image_size=28")


@pytest.fixture(autouse=True)
def downloaded(dinov2, tmp_path, monkeypatch):
    """As if the backbone had come from Hugging Face."""
    shutil.copytree(dinov2, tmp_path / "hub/models--tiny--dinov2/snapshots/0123abc")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))


def write_pets(folder="pets", names=NAMES, first=0):
    for number, name in enumerate(names, first):
        for path in draw_class(Path(folder, name), number, 6):
            path.rename(path.with_name(f"patient-{path.name}"))


def run(folder="pets", settings=None, **arguments):
    settings = {"image_size": 28} | (settings or {})
    return api.train("fsl", folder, backbone=BACKBONE, overrides=settings, **arguments)


@pytest.fixture
def model():
    write_pets()
    return run().export.parent


def files_of(folder):
    return [path for path in Path(folder).rglob("*") if path.is_file()]


def test_an_export_holds_no_picture_name_or_path_of_a_training_image(model, monkeypatch, capsys):
    photo = draw_class(Path("new/dodo"), 40, 1)[0].rename("new/dodo/patient-7.png")
    assert teach.main([str(model), "--examples", "new"]) == 0
    for path in files_of(model):
        content = b"".join(support.unpacked(path))
        assert b"patient" not in content and os.fsencode(Path.cwd()) not in content, path
        assert b"JFIF" not in content or path.name == "tf_serving_warmup_requests", path

    assert keras_attr.load(model).explain(photo).nearest[0].name.endswith("patient-7.png")
    monkeypatch.setenv("KERAS_ATTR_CACHE", "another machine")
    assert predict.main([str(model), str(photo), "--explain", "why"]) == 0
    assert "cache has none" in capsys.readouterr().err


def test_each_model_explains_with_its_own_names_for_files_that_they_share(model):
    shutil.copytree("pets", "other")
    for path in list(Path("other").glob("*/*")):
        path.rename(path.with_name(path.name.replace("patient", "visitor")))
    exports = {"patient": model, "visitor": run("other", export_dir=Path("served")).export}
    for word, own in exports.items():
        nearest = keras_attr.load(own).explain("pets/fox/patient-0-0.png").nearest
        assert nearest and all(word in one.name for one in nearest)


def test_one_example_adds_to_a_known_class_and_a_known_image_counts_once(model):
    foxes, first = sorted(Path("pets/fox").iterdir()), keras_attr.load(model)
    misfiled = draw_class(Path("new/fox"), 40, 1)
    assert teach.main([str(model), "--examples", "new"]) == 0
    taught = keras_attr.load(model)
    assert taught.changes == ["added 1 example to fox"]
    assert [p.labels[0] for p in taught.predict(foxes)] == ["fox"] * 6

    again = taught.teach(examples={"fox": misfiled + foxes})
    assert again.changes == [] and again.predict(foxes) == taught.predict(foxes)
    replaced = first.teach(examples={"fox": misfiled}, append=False)
    assert replaced.changes == ["replaced fox, from 1 example"]


def test_a_removed_class_is_as_strange_as_one_that_was_never_taught():
    write_pets(names=[*NAMES, "gnu"])
    write_pets("fewer")
    gnus = draw_class(Path("new"), 3, 8, seed=1)
    whole, never = (keras_attr.load(run(f).export) for f in ("pets", "fewer"))
    removed = whole.teach(remove="gnu")
    assert removed.unknown_threshold == pytest.approx(never.unknown_threshold, rel=0.1)
    scores = [[p.unknown_score for p in one.predict(gnus)] for one in (whole, removed, never)]
    # The parts and the views' centres were found with the removed class's images in view.
    np.testing.assert_allclose(scores[1], scores[2], atol=0.02)
    assert np.mean(scores[0]) < np.mean(scores[1])


@pytest.mark.parametrize("settings", [{}, {"engine": "onnx", "precision": "float32"}])
def test_lessons_carry_over_until_the_folder_has_their_class(model, settings):
    dodos = draw_class(Path("new"), 40, 4)
    keras_attr.load(model).teach(examples={"dodo": dodos[1:]})
    draw_class(Path("pets/cat"), 0, 1, seed=1)
    later = keras_attr.load(run(settings=settings).export)
    assert (later.path, later.predict(dodos[0])[0].labels[0]) == (model / "3", "dodo")
    assert later.explain(dodos[1]).nearest[0].name.endswith(dodos[1].name)

    own = draw_class(Path("pets/dodo"), 41, 4)
    latest = keras_attr.load(run(settings=settings).export)
    assert latest.classes.count("dodo") == 1 and latest.changes == []
    assert latest.trained_on([own[0], dodos[1]]) == [True, False]


def test_a_lesson_that_cannot_carry_over_stops_the_export(model):
    keras_attr.load(model).teach(examples={"dodo": draw_class(Path("new"), 40, 2)})
    with pytest.raises(keras_attr.UsageError, match="was taught dodo.*cannot carry over.*--force"):
        run(settings={"image_size": 24})
    assert keras_attr.load(model).path.name == "2"
    assert keras_attr.load(run(settings={"image_size": 24}, force=True).export).classes == [*NAMES]


def test_different_data_never_shares_a_default_folder():
    write_pets("a/photos")
    write_pets("b/photos", ["glass", "paper"], first=5)
    first, other = run("a/photos").export, run("b/photos").export
    assert first.parent != other.parent and first.name == other.name == "1"

    shutil.move("b", "moved")
    for folder, name, earlier in (("a/photos", "cat", first), ("moved/photos", "glass", other)):
        draw_class(Path(folder, name), 0 if name == "cat" else 5, 1, seed=1)
        assert run(folder).export == earlier.with_name("2")


def shuffle_labels():
    for at, path in enumerate(sorted(Path("pets").glob("*/*"))):
        path.rename(Path("pets", NAMES[at % 3], f"{at}.png"))


def test_an_unreliable_model_is_kept_but_not_served_unless_forced(model):
    shuffle_labels()
    results = run().results
    assert "DO NOT RELY" in results["warnings"][0] and results["export"] is None
    assert keras_attr.load(model).path.name == "1"
    assert keras_attr.load(results["held_back"]["path"]).classes == [*NAMES]
    assert run(force=True).export == model / "2"


def test_a_first_model_is_written_however_poor():
    write_pets()
    shuffle_labels()
    result = run()
    assert result.results["warnings"] and result.export.name == "1"


def test_whatever_is_damaged_in_the_cache_is_made_again():
    write_pets()
    first, photos = run(cache_dir="cache"), sorted(Path("pets").glob("*/*"))
    kinds = ("graphs/*/saved_model.pb", "onnx/*/*.onnx", "features/*/*.rows")
    damaged = [list(Path("cache").glob(pattern)) for pattern in kinds]
    for path in itertools.chain(*damaged):
        content = bytearray(path.read_bytes())
        third = len(content) // 3
        content[third : 2 * third] = bytes(third)
        path.write_bytes(content)
    again = run(cache_dir="cache", overwrite=True, export_dir="again")
    assert all(damaged) and again.results["expected"] == first.results["expected"]
    found = keras_attr.load("again", engine="tensorflow").predict(photos)
    assert [p.labels[0] for p in found] == [photo.parent.name for photo in photos]


def test_a_model_works_under_a_folder_whose_name_is_a_pattern(model):
    moved = shutil.copytree(model, Path("photos[v2]*/model").absolute())
    taught = keras_attr.load(moved).teach(remove="dog")
    served = keras_attr.load(taught.path, engine="tensorflow")
    assert served.predict("pets/fox/patient-0-0.png")[0].labels == ["fox", "cat"]
    assert export.export(moved, format="litert").is_file()


def test_a_later_run_and_a_lesson_need_no_tensorflow_and_share_the_backbone(model):
    draw_class(Path("pets/cat"), 0, 1, seed=1)
    draw_class(Path("new/dodo"), 40, 2)
    for command in (RUN, ("teach", model, "--examples", "new")):
        done = support.python("-c", WITHOUT_TENSORFLOW, *command)
        assert done.returncode == 0, done.stderr
    for name in json.loads((model / "3/assets.extra/manifest.json").read_bytes())["shared"]:
        assert (model / "3" / name).samefile(model / "1" / name)


def test_the_runs_keras_file_names_its_backbone_and_answers_as_the_export_does():
    write_pets()
    result, photo = (
        run(settings={"engine": "onnx", "precision": "float32"}),
        "pets/fox/patient-0-0.png",
    )
    assert b"tiny/dinov2" in b"".join(support.unpacked(result.out / "model.keras"))
    trained = keras.saving.load_model(result.out / "model.keras")
    found = trained.answer(keras_attr.preprocessing.load_image(photo, 28)[None])["probabilities"]
    expected = keras_attr.load(result.export).predict(photo)[0].probabilities
    np.testing.assert_allclose(np.sort(found[0])[::-1], expected, atol=1e-3)


def test_a_version_is_whole_alone_and_on_a_disk_without_hard_links(model, monkeypatch):
    def refuse(*_):
        raise OSError("no links here")

    monkeypatch.setattr(os, "link", refuse)
    alone = shutil.copytree(keras_attr.load(model).teach(remove="dog").path, "elsewhere/2")
    shutil.rmtree(model)
    monkeypatch.setenv("KERAS_ATTR_CACHE", "another machine")
    for engine in ("auto", "tensorflow"):
        (answer,) = keras_attr.load(alone, engine=engine).predict("pets/fox/patient-0-0.png")
        assert answer.labels == ["fox", "cat"]
    assert keras_attr.load(alone).teach(examples={"dog": "pets/dog/patient-0-0.png"}).changes


def test_pruning_keeps_the_served_version_whole(model):
    keras_attr.load(model).teach(remove="dog")
    assert versions.main([str(model), "--keep", "0"]) == 2
    assert versions.main([str(model), "--use", "1", "--keep", "1"]) == 0
    assert [version.path.name for version in versions.versions(model)] == ["3"]
    assert len(keras_attr.load(model).predict("pets/dog/patient-0-0.png")[0].labels) == 3


# Forks a command again and again, and kills it at each change that it makes under saved_models.
KILLER = """
import os, sys
from train import cli
import jinja2, keras_attr.evaluation.baselines, sklearn.cluster, train.run, train.teach

def attempt(left):
    def count(event, arguments):
        nonlocal left
        writes = event in ("os.link", "os.rename") or event == "open" and "w" in str(arguments[1])
        if writes and "saved_models" in str(arguments[:2]):
            left -= 1
            if not left:
                os._exit(9)
    sys.addaudithook(count)
    cli.program()

for step in range(1, 999):
    if not os.fork():
        attempt(step)
    code = os.waitstatus_to_exitcode(os.wait()[1])
    print("ended", code, flush=True)
    if code != 9:
        break
    input()
"""


@pytest.mark.parametrize("command", ["run", "teach"])
def test_killed_at_any_step_the_folder_serves_a_whole_version(model, command):
    draw_class(Path("pets/dodo"), 40, 3)
    arguments = RUN if command == "run" else ("teach", model, "--examples", "pets")
    killer = support.start_python(
        "-c", KILLER, *arguments, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    files, endings = {path.relative_to(model / "1") for path in files_of(model / "1")}, []
    for line in killer.stdout:
        if line.startswith("ended"):
            endings.append(int(line.split()[1]))
            served = keras_attr.load(model)
            assert {path.relative_to(served.path) for path in files_of(served.path)} == files
            assert served.predict("pets/fox/patient-0-0.png")[0].labels[0] == "fox"
            if endings[-1] == 9:
                print(file=killer.stdin, flush=True)
    assert killer.wait() == 0 and len(endings) > 8 and endings[-1] == 0
    assert "dodo" in served.classes
