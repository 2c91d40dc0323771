"""Whole runs in closed form, and updating what they export."""

import dataclasses
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import keras_attr
from keras_attr.metrics.attributes import mean_attribute_scores
from keras_attr.store.manifest import Manifest
from tests import support
from tests.support import (
    ATTRIBUTES,
    CLASSES,
    closed,
    draw_class,
    quick,
    read_csv,
    requested,
    traits,
)
from train import api, predict, teach, versions
from train.runner import load_data


@pytest.fixture(scope="module")
def few_shot(zoo, tmp_path_factory):
    return closed("fsl", zoo, tmp_path_factory.mktemp("fsl"), export=True)


@pytest.fixture
def folder(few_shot, tmp_path):
    return shutil.copytree(few_shot.export.parent, tmp_path / "model")


def assert_has_the_keys_of_the_release(result, task):
    released = support.released_results(task)
    assert released.keys() - {"attention_by_domain", "baseline"} <= result.results.keys()
    of_training = re.compile("shot|part_overlap|attention_peak")
    assert {n for n in released["metrics"] if not of_training.search(n)} <= result.metrics.keys()
    assert result.results["fit"] == "closed form" and not list(result.out.glob("*/*[!s].npz"))


@pytest.mark.parametrize(
    ("overrides", "is_closed"),
    [
        ({}, True),
        ({"parts": 2}, True),
        ({"batch_size": 64}, True),
        ({"fit": "gradient"}, False),
        ({"fine_tune": True}, False),
    ],
)
def test_a_folder_is_fitted_in_closed_form_unless_training_is_asked_for(overrides, is_closed, zoo):
    for task in ("gzsl", "fsl"):
        assert load_data(requested(task, str(zoo), overrides=overrides)).closed_form == is_closed
    assert not requested("gzsl", "cub").settings.fits_in_closed_form(100)


@pytest.mark.parametrize("task", ["fsl", "gzsl", "transfer"])
def test_a_setting_that_the_fit_does_not_read_is_refused_with_the_way_to_ask(task, zoo):
    with pytest.raises(ValueError, match="not read batch_size.*add fit=gradient"):
        api.train(task, zoo, overrides={"batch_size": 64})
    assert not list(Path().iterdir())


def test_every_image_is_scored_and_new_ones_score_as_expected(few_shot, tmp_path):
    assert_has_the_keys_of_the_release(few_shot, "fsl")
    expected = few_shot.results["expected"]
    assert (expected["images"], expected["trivial"]) == (100, 10)
    assert expected["method"] == "10-fold cross-validation" and expected["plain"] > 20
    # Episodes among classes that the embedding was fitted to would flatter it.
    assert not [name for name in few_shot.metrics if "shot" in name]
    for number, name in enumerate(CLASSES):
        draw_class(tmp_path / "new" / name, number, 6, seed=number + 1)
    real = api.evaluate(few_shot.export, "new")["metrics"]["class_average"]
    assert 60 < expected["low"] <= round(real, 6) <= expected["high"]
    assert not few_shot.results["warnings"] and len(few_shot.results["learning_curve"]) == 4


def test_a_users_test_split_is_scored_as_given_and_chooses_nothing(tmp_path):
    def run(name, test_classes):
        for number, shown in enumerate(test_classes):
            draw_class(tmp_path / name / "train" / str(number), number, 3)
            draw_class(tmp_path / name / "val" / str(number), number, 2, seed=9)
            draw_class(tmp_path / name / "test" / str(number), shown, 4, seed=shown + 1)
        return closed("fsl", tmp_path / name, tmp_path / f"{name} run", refit=False)

    right, swapped = run("right", [0, 1, 2]), run("swapped", [1, 2, 0])
    assert right.results["expected"]["images"] == 12 and right.metrics["all_classes"] > 80
    assert right.results["learning_curve"][-1]["images"] == 5
    for key in ("validation", "summary_share"):
        assert right.results[key] == swapped.results[key]

    (warning,) = swapped.results["warnings"]
    page = (swapped.out / "report.html").read_text("utf-8")
    assert "DO NOT RELY" in warning and "likely cause" in warning and "DO NOT RELY" in page
    # With nearly half of the labels wrong, the model is not shown to be right about any.
    assert not swapped.results["suspects"] and "could not be checked" in page
    assert page.count('class="mistake"') == 12 and page.count("data:image/jpeg") == 48
    assert "Confusion matrix" in page and "all_classes" not in page


def test_zero_shot_rotates_its_classes_keeps_them_and_can_be_taught(zoo, tmp_path):
    result = closed("gzsl", zoo, tmp_path, export=True)
    assert_has_the_keys_of_the_release(result, "gzsl")
    assert result.results["zsl_classes"] == CLASSES and result.results["expected"]["metric"] == "h"
    model, photos = keras_attr.load(result.export), sorted(zoo.glob("images/*/0-[01].png"))
    assert (
        np.mean(
            [
                p.labels[0] == f.parent.name
                for p, f in zip(model.predict(photos), photos, strict=True)
            ]
        )
        > 0.7
    )

    table = {row.pop("class"): row for row in read_csv(zoo / "classes.csv")}
    for photo in photos[::4]:
        why = model.explain(photo)
        assert why.reasons and why.nearest[0].name == photo.relative_to(zoo).as_posix()
        assert all(table[why.winner][a] != table[why.runner_up][a] for a, *_ in why.reasons)

    rows = {name: {a: float(cell) for a, cell in row.items()} for name, row in table.items()}
    rows["roc"] = dict(zip(ATTRIBUTES, traits(41), strict=True))
    assert model.teach(attributes=rows).changes == ["added roc, from its attributes"]


def test_tags_need_no_source_and_each_has_its_own_threshold(zoo, tmp_path):
    result = closed("transfer", zoo, tmp_path, export=True)
    assert_has_the_keys_of_the_release(result, "transfer")
    expected, rows = result.results["expected"], result.results["attributes"]
    assert expected["images"] == 100 and expected["low"] > expected["trivial"] > 0
    assert result.metrics["average_precision"] > 60
    assert len({row["threshold"] for row in rows}) > 5

    fresh = [p for n in range(10) for p in draw_class(tmp_path / str(n), n, 5, seed=n + 1)]
    answers = keras_attr.load(result.export).predict(fresh)
    present = np.array([[name in answer.present for name in ATTRIBUTES] for answer in answers])
    real = mean_attribute_scores(np.repeat([traits(n) for n in range(10)], 5, axis=0), present)
    assert real["f1"] == pytest.approx(expected["value"], abs=7)


@pytest.mark.slow
def test_departures_from_the_paper_are_listed_only_where_one_would_compare(zoo, tmp_path, logged):
    quick("fsl", zoo, tmp_path / "own")
    assert "Departures" not in logged()
    quick("fsl", zoo, tmp_path / "paper", recipe="paper")
    assert "Departures from the paper: attention is normalised, backbone=convnet" in logged()


@pytest.mark.slow
def test_a_run_that_began_under_earlier_defaults_keeps_them_with_its_out(zoo, tmp_path, logged):
    first = quick("fsl", zoo, tmp_path)
    config = json.loads((first.out / "config.json").read_text("utf-8"))
    # As the release stored a run on `--backbone convnet` whose defaults were these values.
    config["overrides"] = {}
    del config["settings"]["closed_form_below"]
    (first.out / "config.json").write_text(json.dumps(config))
    (first.out / "results.json").unlink()
    again = api.train("fsl", zoo, backbone="convnet", out=first.out, export=False)
    assert again.metrics == first.metrics and "earlier defaults" in logged()


def test_unknown_has_a_score_and_predict_can_move_the_threshold(few_shot, zoo, tmp_path, capsys):
    noise = np.random.default_rng(0).integers(0, 2, (16, 16, 3), "uint8") * 255
    Path("noise.png").write_bytes(support.encoded(noise))
    model, images = keras_attr.load(few_shot.export), [zoo / "images/fox/0-0.png", "noise.png"]
    fox, stranger = model.predict(images)
    assert fox.unknown_score < model.unknown_threshold < stranger.unknown_score
    assert (fox.unknown, stranger.unknown) == (False, True)
    flags = ["--format", "json", "--unknown-threshold", "0"]
    assert predict.main([str(few_shot.export), str(images[0]), *flags]) == 0
    assert json.loads(capsys.readouterr().out)[0]["unknown"]


def test_appending_gives_the_mean_of_all_images(folder, zoo, tmp_path, logged):
    old, new = sorted(zoo.glob("images/fox/*")), draw_class(tmp_path / "new", 3, 2, seed=9)
    model = keras_attr.load(folder)
    appended = model.teach(examples={"FOX": new})
    assert appended.changes == ["added 2 examples to fox"] and "replaced" not in logged()
    replaced = model.teach(examples={"fox": old + new}, append=False)
    assert replaced.changes == ["replaced fox, from 12 examples"]
    assert "up to version 2, is not in the new" in logged()
    np.testing.assert_allclose(
        appended._version.state.head.table.vectors,
        replaced._version.state.head.table.vectors,
        atol=2e-3,
    )


def test_two_lessons_at_once_both_count_and_a_version_can_be_brought_back(folder, capsys):
    lessons = [
        support.start_python("-m", "train.teach", folder, "--remove", n) for n in ("fox", "gnu")
    ]
    assert [lesson.wait(timeout=300) for lesson in lessons] == [0, 0]
    assert not {"fox", "gnu"} & set(keras_attr.load(folder).classes)

    assert versions.main([str(folder), "--use", "1"]) == 0
    listing = capsys.readouterr().out
    assert "a copy of version 1" in listing and "removed gnu" in listing and "8 classes" in listing
    assert keras_attr.load(folder).path.name == "4" and keras_attr.load(folder).classes == CLASSES
    assert versions.main([str(folder), "--use", "9"]) == 2


def test_a_rerun_says_when_its_version_is_not_served_and_another_model_says_what_it_hides(
    few_shot, folder, zoo, tmp_path, logged
):
    shutil.copytree(few_shot.out, tmp_path / "out")
    shutil.copytree(folder / "1", folder / "2")
    dataclasses.replace(Manifest.read(folder / "2"), changes=["a lesson"]).write(folder / "2")
    assert closed("fsl", zoo, tmp_path, export=True).export.name == "1"
    assert "version 2 is the one that is served" in logged()

    for number in range(2):
        draw_class(tmp_path / "other" / str(number), number, 1, seed=5)
    result = closed("fsl", tmp_path / "other", tmp_path, export=True, overwrite=True)
    assert "holds a model of other data" in logged()
    assert result.results["expected"] is None and "has no score" in result.results["headline"]


def test_a_renamed_version_is_not_taught_into_its_parent(folder, tmp_path, capsys):
    (folder / "1").rename(tmp_path / "best")
    assert teach.main(["best", "--remove", "fox"]) == 2
    assert "--export-dir" in capsys.readouterr().err and not (tmp_path / "1").exists()


def test_evaluate_counts_the_images_of_a_class_that_the_model_lacks(folder, zoo):
    whole = api.evaluate(folder, zoo)
    without = api.evaluate(keras_attr.load(folder).teach(remove="fox").path, zoo, split="all")
    assert without["images"] == 100 and without["lacking"]["images"] == 10
    assert without["metrics"]["accuracy"] <= 90 < whole["metrics"]["accuracy"]
    assert 0 <= without["lacking"]["flagged_unknown"] <= 10


def test_a_column_in_doubt_is_scored_both_ways_and_the_lower_stands(tmp_path):
    rows = [("image", "label", "batch")]
    for number in range(16):
        for path in draw_class(Path("things", "images"), number, 4, seed=number):
            rows.append((f"images/{path.name}", "ab"[number % 2], f"b{number}"))
    support.write_csv("things/labels.csv", rows)
    doubtful, apart = (
        closed("fsl", "things", tmp_path / str(column), group_column=column).results
        for column in (None, "none")
    )
    assert doubtful["expected"]["value"] < apart["expected"]["value"] - 10
    assert any("The worse score is reported" in note for note in doubtful["notes"])


def test_images_that_differ_only_in_temperature_are_told_apart_by_the_export(tmp_path):
    def write(folder, seed):
        rng, paths = np.random.default_rng(seed), []
        for name, level in (("cold", 29000), ("hot", 30000)):
            Path(folder, name).mkdir(parents=True)
            for at in range(6):
                paths.append(Path(folder, name, f"{at}.png"))
                paths[-1].write_bytes(support.encoded(np.uint16(rng.normal(level, 60, (16, 16)))))
        return paths

    write("thermal", 0)
    result, new = closed("fsl", "thermal", tmp_path, export=True), write("new", 1)
    for engine in ("auto", "tensorflow"):
        answers = keras_attr.load(result.export, engine=engine).predict(new)
        assert [p.labels[0] for p in answers] == [path.parent.name for path in new]
