"""A model keeps its rules, removals, lessons and warning, and takes nothing for good unasked."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import keras_attr
from keras_attr import DefectDetector, ImageClassifier, UsageError
from keras_attr.errors import InputError
from keras_attr.features.encoder import Encoder
from keras_attr.gallery import Gallery
from keras_attr.store.manifest import MANIFEST
from keras_attr.store.version import Version
from tests.support import draw_class, pattern
from train import api, predict, teach

pytestmark = pytest.mark.usefixtures("untraced")
NAMES = ["ant", "bee", "cat"]


@pytest.fixture
def run(dinov2):
    for number, name in enumerate(NAMES):
        draw_class(Path("photos", name), number, 12)

    def train(dataset="photos", task=None, overrides=(), **flags):
        settings = {"image_size": 28} | dict(overrides)
        return api.train(
            task, dataset, backbone=dinov2, overrides=settings, export_dir="model", **flags
        )

    return train


@pytest.fixture(autouse=True)
def no_keras_file(monkeypatch):
    """A backbone from a folder would go into it through TensorFlow."""
    monkeypatch.setattr("train.experiment.finishing.write_keras_file", lambda *_: None)


def policy():
    return Version(keras_attr.load("model").path).manifest.policy


def add_image(seed):
    draw_class(Path("photos/ant"), 0, 1, seed=seed)


def test_rules_stay_until_they_are_changed_by_name(run):
    run(min_accuracy=80, miss_cost={"bee": 5})
    add_image(1)
    assert run().results["promise"]["accuracy"] == 80
    assert policy().rules == (80, {"bee": 5}) and policy().answered
    run(miss_cost={"cat": 2})
    assert policy().rules == (80, {"bee": 5, "cat": 2})
    run(min_accuracy=0, miss_cost={"bee": 1})
    add_image(2)
    run()
    assert policy().rules == (0, {"cat": 2}) and keras_attr.load("model").promise is None


def test_an_estimator_that_is_saved_over_a_model_takes_on_its_rule(run, dinov2):
    run(min_accuracy=80)
    files = sorted(Path("photos").glob("*/*"))
    saved = ImageClassifier(dinov2, 28).fit(files, [f.parent.name for f in files]).save("model")
    assert saved.path == Path("model/2") and "at least 80%" in saved.promise


def test_a_removed_class_stays_away_until_it_is_taught(run):
    keras_attr.load(run().export).teach(remove="bee")
    for seed in (1, 2):
        add_image(seed)
        assert keras_attr.load(run().export).classes == ["ant", "cat"]
    keras_attr.load("model").teach(examples={"Bee": draw_class(Path("more"), 1, 3, seed=5)})
    add_image(3)
    assert sorted(keras_attr.load(run().export).classes) == NAMES


def test_lessons_carry_over_from_the_last_sound_version(run, logged):
    run()
    for number, name in ((5, "dodo"), (6, "emu")):
        keras_attr.load("model").teach(examples={name: draw_class(Path(name), number, 5)})
    (Path("model/3") / MANIFEST).write_text("{")
    add_image(1)
    assert keras_attr.load(run().export).classes == [*NAMES, "dodo"]
    assert (
        "model/3" in logged() and "does not carry over. The lessons up to version 2 do" in logged()
    )


@pytest.mark.parametrize("name", ["assets.extra/memory.npz", "assets.extra/backbone.onnx"])
def test_the_same_command_repairs_its_damaged_version(run, name, monkeypatch):
    first = run()
    model = ImageClassifier.load("model").model_
    monkeypatch.setattr(
        "train.experiment.stored_model.named_encoders",
        lambda *_: {"backbone": Encoder.named(str(model.pipeline.backbone.origin), 28)},
    )
    (first.export / name).write_bytes(b"gone")
    assert keras_attr.load(run().export).classes == NAMES
    assert keras_attr.load("model").path.name == "2"


def test_a_lesson_keeps_no_pixels_for_a_model_that_keeps_no_examples(run, monkeypatch):
    monkeypatch.setenv("KERAS_ATTR_CACHE", str(Path("cache").absolute()))
    monkeypatch.setattr(Gallery, "keep_pixels", lambda *_: pytest.fail("pixels were kept"))
    model = keras_attr.load(run(overrides={"kept_examples": 0}).export)
    assert "dodo" in model.teach(examples={"dodo": draw_class(Path("dodo"), 5, 3)}).classes


def test_a_warning_reaches_every_command(run, capsys):
    for seed in range(30):
        Path("noise", "ab"[seed % 2]).mkdir(parents=True, exist_ok=True)
        pattern(seed).save(f"noise/{'ab'[seed % 2]}/{seed}.png")
    assert "DO NOT RELY" in keras_attr.load(run("noise").export).warning
    assert predict.main(["model", "noise/a/0.png"]) == 0
    assert "DO NOT RELY" in capsys.readouterr().err
    assert teach.main(["model", "--examples", "noise"]) == 0
    assert "DO NOT RELY" in capsys.readouterr().out


def test_the_everyday_names_of_tasks_are_taken(run):
    assert run(task="classes", export=False).results["task"] == "fsl"
    assert run(task="tags", labels_from_folders=True, export=False).results["task"] == "transfer"


@pytest.fixture
def defects(run):
    draw_class(Path("parts/good"), 0, 8)
    return run("parts", false_alarms=10)


@pytest.mark.parametrize(
    "folders", [["defect"], ["new"], ["new/good", "new/defect"], ["new/scratched"]]
)
def test_nothing_is_taught_as_good_unless_it_is_named_so(defects, folders, capsys):
    for seed, folder in enumerate(folders, 1):
        draw_class(Path(folder), 0, 3, seed=seed)
    code = teach.main(["model", "--examples", folders[0].split("/")[0]])
    assert code == 2 * ("nothing was taught" in capsys.readouterr().err) == 2 * (folders == ["new"])
    labels = list(keras_attr.load("model")._version.support.trained_on.values())
    assert labels.count("good") == 8 + 3 * ("new/good" in folders)


def test_a_detector_refuses_an_image_as_both_good_and_defective(defects):
    detector, images = DefectDetector.load("model"), draw_class(Path("new"), 0, 5, seed=1)
    assert detector.false_alarms == 10
    assert len(detector.partial_fit(images).model_.state.support.trained_on) == 13
    with pytest.raises(UsageError, match="both good and defective"):
        detector.partial_fit(images, [1] * 5)


def test_one_unnamed_class_is_not_taken_for_good(run):
    draw_class(Path("parts/scratched"), 0, 8)
    with pytest.raises(InputError, match="--task defects"):
        run("parts")


def test_the_rate_of_false_alarms_stays(run, defects):
    draw_class(Path("parts/good"), 0, 1, seed=1)
    assert run("parts").results["threshold"]["false_alarms"] == 10


def test_a_model_of_defects_that_finds_fewer_is_held_back(run):
    def draw(folder, seeds, stained):
        Path(folder).mkdir(parents=True, exist_ok=True)
        for seed in seeds:
            pixels = np.random.default_rng(seed).integers(100, 130, (28, 28, 3), np.uint8)
            pixels[7:21, 7:21, 0] += 120 * stained
            Image.fromarray(pixels).save(f"{folder}/{seed}.png")

    draw("parts/good", range(10), False)
    draw("parts/defect", range(100, 160), True)
    assert run("parts", "defects").metrics["auroc"] > 90
    draw("parts/good", range(30, 40), True)  # Someone files defects as good.
    spoiled = run("parts", "defects")
    assert spoiled.export is None and "defect" in spoiled.results["held_back"]["reason"]
