"""A small student of each kind, on backbones with random weights. `slow/` has the tiny one."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import keras_attr
from keras_attr import ImageClassifier, ImageRegressor, UsageError, presets
from keras_attr.shrinking.students import SmallStudent
from keras_attr.store.manifest import Manifest
from tests import tiny_dinov2
from tests.support import pattern
from train import shrink, teach

SIZE = 16
COLOURS = {"red": (200, 40, 40), "green": (40, 200, 40), "=blue": (40, 40, 200)}


@pytest.fixture(autouse=True)
def small_backbone(dinov2, monkeypatch, untraced):
    monkeypatch.setattr(presets, "DEFAULT_BACKBONE", dinov2)
    monkeypatch.setattr(presets, "DEFAULT_IMAGE_SIZE", SIZE)
    monkeypatch.setattr(SmallStudent, "fewest_images", 50)


def tinted(folder, count, seed):
    """Returns the files, each one's colour, and how strong that is."""
    Path(folder).mkdir()
    names = [list(COLOURS)[number % 3] for number in range(count)]
    strengths = np.random.default_rng(seed).uniform(0.4, 0.8, count)
    files = [Path(folder, f"{number}.png") for number in range(count)]
    for number, file in enumerate(files):
        busy = pattern([seed, number]).resize((40, 30))
        colour = Image.new("RGB", busy.size, COLOURS[names[number]])
        Image.blend(busy, colour, strengths[number]).save(file)
    return files, names, strengths


def saved(files, labels, estimator=ImageClassifier, backbone=None, **options):
    model = estimator(backbone or presets.DEFAULT_BACKBONE, SIZE, recipe="fast", **options)
    return model.fit(files, labels).save("teacher")


def best(model, files):
    return [prediction.labels[0] for prediction in model.predict(files)]


def test_the_command_writes_a_student_beside_its_teacher_and_says_what_it_lost(capsys):
    files, names, _ = tinted("labelled", 30, 0)
    teacher, (new, truth, _) = saved(files, names, min_accuracy=80), tinted("new", 30, 2)
    pile = tinted("pile", 160, 1)[0]
    assert shrink.main(["teacher", "pile"]) == 0
    printed, student = capsys.readouterr().out, keras_attr.load("teacher-small")
    assert "On 30 labelled images that neither had learned from" in printed
    assert "If the teacher's answers" in printed and "The pile has 160 new" in printed
    assert student.promise in printed and student.promise.startswith("It answers")
    assert np.mean(np.array(best(student, new)) == truth) > 0.9
    assert student.trained_on([files[0], pile[0], new[0]]) == [True, True, False]
    assert student.drift_watch().verdict().state == "waiting"
    assert keras_attr.load("teacher").path == teacher.path

    assert teach.main(["teacher-small", "--remove", "red"]) == 2
    assert "lessons go to its teacher. Teach teacher," in capsys.readouterr().err


def test_a_student_cannot_score_by_what_its_teacher_has_memorised():
    files, _, _ = tinted("labelled", 60, 0)
    arbitrary = np.random.default_rng(0).permutation(60) % 15
    teacher = saved(files, arbitrary)
    assert np.mean(np.array(best(teacher, files), int) == arbitrary) > 0.25
    copies = [Image.open(file).resize((36, 27)) for file in files]
    student = teacher.shrink(copies)
    assert Manifest.read(student.path).run["expected"]["value"] < 15
    assert student.warning


@pytest.mark.parametrize("kind", ["tags", "columns", "numbers"])
def test_each_kind_has_a_student_that_follows_it(kind):
    import pandas as pd

    files, names, strengths = tinted("labelled", 45, 0)
    depth = np.where(strengths > 0.6, "deep", "pale")
    labels = {
        "tags": [
            [name] + ["deep"] * int(s > 0.6) for name, s in zip(names, strengths, strict=True)
        ],
        "columns": pd.DataFrame({"colour": names, "depth": depth}),
        "numbers": 100 * strengths,
    }[kind]
    estimator = ImageRegressor if kind == "numbers" else ImageClassifier
    student = saved(files, labels, estimator).shrink(tinted("pile", 90, 1)[0])
    new, truth, strengths = tinted("new", 30, 2)
    answers = student.predict(new)
    assert "On 45 labelled images" in " ".join(student.report)
    if kind == "numbers":
        assert np.mean(abs(np.array([one.value for one in answers]) - 100 * strengths)) < 6
    else:
        found = [set(one.answers.values() if one.answers else one.present) for one in answers]
        assert np.mean([f & set(COLOURS) == {t} for f, t in zip(found, truth, strict=True)]) > 0.8


def test_another_backbone_needs_the_labelled_pictures_and_says_so_without_them(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("KERAS_ATTR_CACHE", str(tmp_path / "cache"))
    files, names, _ = tinted("labelled", 30, 0)
    other = str(tiny_dinov2.write(tmp_path / "other", seed=1))
    teacher, pile = saved(files, names, backbone=other, min_accuracy=80), tinted("pile", 60, 1)[0]
    without_pile = " ".join(teacher.shrink(out="first").report)
    assert "On 30 labelled images" in without_pile and "learned from 20 crops" in without_pile

    shutil.rmtree("cache")
    unscored = teacher.shrink(pile, out="second")
    assert "its accuracy is not known" in " ".join(unscored.report)
    assert unscored.promise.startswith("It cannot promise")
    assert "On 30 labelled images" in " ".join(teacher.shrink(pile + files, out="third").report)
    with pytest.raises(UsageError, match="too few images"):
        teacher.shrink(out="fourth")


def test_mistakes_are_refused_and_the_teacher_is_never_replaced():
    files, names, _ = tinted("labelled", 15, 0)
    teacher = saved(files, names)
    for options, cause in [
        ({"out": "teacher"}, "may not replace"),
        ({"out": "teacher/1/assets"}, "may not replace"),
        ({"to": "huge"}, "small or tiny"),
        ({"to": "tiny", "steps": 0}, "from 1 to"),
    ]:
        with pytest.raises(UsageError, match=cause):
            teacher.shrink(files, **options)
    with pytest.raises(UsageError, match="student already"):
        teacher.shrink().shrink()
    assert keras_attr.load("teacher").path == teacher.path
