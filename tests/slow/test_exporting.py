"""Exporting a finished run again, and what damaged files are answered with."""

import dataclasses
import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import keras_attr
from keras_attr.errors import InputError
from tests.support import quick, quick_flags, requested
from train import export, run
from train.experiment import identity
from train.runner import load_data


@pytest.fixture
def finished(zero_shot, tmp_path):
    return shutil.copytree(zero_shot.out, tmp_path / "out")


def rerun(zoo, *flags):
    return run.main([*quick_flags("gzsl", zoo, steps_per_epoch=45), "--out", "out", *flags])


def test_a_run_is_exported_again_from_its_folder_alone(finished, zero_shot, zoo, capsys):
    for checkpoint in finished.glob("checkpoints/*.npz"):
        checkpoint.unlink()
    assert export.main(["out", "--out", "elsewhere"]) == 0
    images = sorted(zoo.glob("images/*/0-0.png"))
    again, first = keras_attr.load("elsewhere"), keras_attr.load(zero_shot.export)
    for new, old in zip(again.predict(images), first.predict(images), strict=True):
        np.testing.assert_allclose(new.probabilities, old.probabilities, atol=1e-5)
    assert again.trained_on(images) == first.trained_on(images)
    manifests = [(m.path / "assets.extra/manifest.json").read_text("utf-8") for m in (again, first)]
    assert manifests[0] == manifests[1]

    results = json.loads((finished / "results.json").read_text("utf-8"))
    (finished / "results.json").write_text(json.dumps(results | {"export": "gone/1"}))
    for _ in range(2):
        assert rerun(zoo) == 0
        assert [path.name for path in Path().glob("saved_models/*/*/")] == ["1"]
    assert not list(finished.glob("checkpoints/*.npz"))
    assert str(Path("saved_models/gzsl-zoo/1")) in capsys.readouterr().out


def test_a_setting_that_is_added_later_counts_only_when_it_is_used(zoo):
    request = requested("fsl", str(zoo))
    data = load_data(request)
    later = dataclasses.make_dataclass(
        "Later", [("novelty", int, 0)], bases=(type(request.settings),), frozen=True
    )
    values = dataclasses.asdict(request.settings)
    now, unused, used = (
        identity.config_of(request, recipe, data)["identity"]
        for recipe in (request.settings, later(**values), later(**values, novelty=1))
    )
    assert now == unused != used


@pytest.mark.parametrize("name", ["results.json", "config.json", "checkpoints/calibrate.npz"])
@pytest.mark.parametrize("length", [0, 100])
def test_a_cut_off_file_is_named_with_the_way_on(name, length, finished, zoo, capsys):
    if name != "results.json":
        (finished / "results.json").unlink()
    os.truncate(finished / name, length)
    assert rerun(zoo) == 2
    message = capsys.readouterr().err.splitlines()[-1]
    assert f"{Path('out', name)} is damaged" in message and "--overwrite" in message


def test_a_damaged_keras_model_is_named(finished):
    os.truncate(finished / "model.keras", 1000)
    with pytest.raises(InputError, match="model.keras is damaged"):
        export.export("out", "elsewhere")


@pytest.mark.parametrize("name", ["saved_model.pb", "variables/variables.data-00000-of-00001"])
def test_a_cut_off_saved_model_is_named(name, zero_shot, zoo, tmp_path):
    os.truncate(shutil.copytree(zero_shot.export, tmp_path / "1") / name, 1000)
    with pytest.raises(keras_attr.UsageError, match="1 is damaged"):
        keras_attr.load(tmp_path, engine="tensorflow").predict(zoo / "images/fox/0-0.png")


def test_a_full_disk_is_named_with_its_file(zoo, monkeypatch, capsys):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    assert rerun(zoo) == 1
    assert "The disk is full" in (printed := capsys.readouterr().err) and "config.json" in printed


def test_the_plain_baseline_is_a_setting_and_exports(zoo, tmp_path):
    result = quick("gzsl", zoo, tmp_path, export=True, parts=0, alternate=True, steps_per_epoch=20)
    assert result.metrics["seen_uncalibrated"] > 50 and "part_overlap" not in result.metrics
    explanation = keras_attr.load(result.export).explain(zoo / "images/fox/0-0.png")
    assert explanation.attention.shape == (0, 4, 4)
