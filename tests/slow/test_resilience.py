import collections
import errno
import json
import shutil
import signal
import sys
from pathlib import Path

import filelock
import numpy as np
import pytest

from keras_attr.errors import InputError
from keras_attr.store import versions
from tests.support import (
    assert_same_weights,
    checkpoint,
    quick,
    quick_flags,
    start_python,
    wait_for,
)
from train import api, run

LONG = {"epochs": 4, "steps_per_epoch": 12, "fine_tune": True, "augment": "drawings"}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send these signals")
def test_a_run_killed_at_every_stage_ends_as_an_undisturbed_one(sketches, zoo, tmp_path):
    flags = [
        *quick_flags("da", sketches, **LONG),
        "--source",
        zoo,
        "--out",
        "out",
        "--cache-dir",
        "cache",
    ]
    for pattern, how in (
        ("cache/features/*", signal.SIGKILL),
        ("out/checkpoints/source.npz", signal.SIGINT),
        ("out/tensorboard/adapt", signal.SIGTERM),
        ("saved_models/*/.partial-*", signal.SIGKILL),
    ):
        process = start_python("-m", "train.run", *flags)
        wait_for(process, pattern)
        process.send_signal(how)
        _, errors = process.communicate(timeout=60)
        assert process.returncode == (-how if how == signal.SIGKILL else 130)
        assert "Traceback" not in errors and "absl" not in errors and "oneDNN" not in errors
        assert not Path("out/results.json").exists() and not any(Path().glob("saved_models/*/1"))
    assert run.main(list(map(str, flags))) == 0

    undisturbed = quick("da", sketches, tmp_path / "calm", source=zoo, **LONG)
    assert_same_weights(checkpoint("out", "adapt"), checkpoint(undisturbed.out, "adapt"))
    assert json.loads(Path("out/results.json").read_text("utf-8"))["metrics"] == undisturbed.metrics
    assert [path.name for path in Path().glob("saved_models/*/*/")] == ["1"]


def test_an_interrupted_search_and_fit_resume_to_the_same_weights(
    zoo, sketches, tmp_path, monkeypatch
):
    from train.papers import loop

    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
    options = {"source": sketches, "method": "confusion-dd", "trials": 3, "epochs": 4}
    undisturbed = quick("transfer", zoo, tmp_path / "calm", **options)
    calls, original = iter(range(99)), loop.Trainer.run

    def interrupted(self, *arguments):
        if next(calls) in (2, 6):  # In the third trial, and then in the third epoch.
            raise KeyboardInterrupt
        return original(self, *arguments)

    monkeypatch.setattr(loop.Trainer, "run", interrupted)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            quick("transfer", zoo, tmp_path, **options)
    resumed = quick("transfer", zoo, tmp_path, **options)
    assert next(calls) == 3 + 4 + 2
    assert_same_weights(
        checkpoint(resumed.out, "confusion"), checkpoint(undisturbed.out, "confusion")
    )


@pytest.fixture
def finished(zero_shot, tmp_path):
    return shutil.copytree(zero_shot.out, tmp_path / "out")


def test_a_run_killed_after_its_export_does_not_export_twice(finished, zero_shot, zoo, tmp_path):
    shutil.copytree(zero_shot.export.parent, tmp_path / "model")
    (finished / "results.json").unlink()
    again = quick("gzsl", zoo, tmp_path, export=True, steps_per_epoch=45)
    assert (again.metrics, again.export.name) == (zero_shot.metrics, "1")


@pytest.mark.parametrize("name", ["convnet", "pretrained"])
def test_a_folder_named_like_a_built_in_is_not_taken_for_weights(finished, zoo, tmp_path, name):
    Path(name).mkdir()
    Path(name, "notes.txt").write_text("mine")
    before = json.loads((finished / "results.json").read_text("utf-8"))
    assert quick("gzsl", zoo, tmp_path, steps_per_epoch=45).results == before


def test_another_runs_folder_is_refused_and_overwriting_spares_the_users_files(
    finished, zoo, tmp_path
):
    (finished / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="steps_per_epoch was 45, is 3"):
        quick("gzsl", zoo, tmp_path)
    assert quick("fsl", zoo, tmp_path, overwrite=True).results["task"] == "fsl"
    assert (finished / "notes.txt").exists()
    assert not (finished / "checkpoints/calibrate.npz").exists()


def test_a_folder_with_someone_elses_files_is_never_overwritten(zoo, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/config.json").write_text("{}")
    with pytest.raises(InputError, match="which no run wrote"):
        quick("gzsl", zoo, tmp_path, overwrite=True)


def test_two_live_runs_in_one_folder_are_refused(finished, zoo, tmp_path):
    with filelock.FileLock(finished / ".lock"), pytest.raises(InputError, match="Another live run"):
        quick("gzsl", zoo, tmp_path, overwrite=True)
    assert (finished / "results.json").exists()


def test_a_newer_run_format_is_refused(finished, zoo, tmp_path):
    (finished / "config.json").write_text('{"format": 99, "identity": "x"}')
    with pytest.raises(InputError, match="has format 99"):
        quick("gzsl", zoo, tmp_path)


def test_a_loss_that_is_not_finite_names_its_term_and_keeps_the_checkpoint(
    zoo, tmp_path, monkeypatch
):
    from keras_attr.layers import ClassHead
    from train.papers import loop

    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
    original = loop.Trainer._save

    def poisoning(self, *arguments):
        original(self, *arguments)
        head = next(layer for layer in self.model.layers if isinstance(layer, ClassHead))
        head.class_bias.assign(head.class_bias * np.nan)

    monkeypatch.setattr(loop.Trainer, "_save", poisoning)
    with pytest.raises(api.RunFailed, match="the loss term task is not finite"):
        quick("fsl", zoo, tmp_path)
    kept = checkpoint(tmp_path / "out", "train")
    assert kept["epoch"] == 1 and all(np.isfinite(value).all() for value in kept.values())


def test_features_that_do_not_fit_are_streamed(zoo, tmp_path, monkeypatch, logged):
    usage = collections.namedtuple("usage", "free")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage(10))
    result = quick("fsl", zoo, tmp_path, cache_dir=tmp_path / "cache", kept_examples=0)
    assert "computed again in every epoch" in logged()
    assert not any((tmp_path / "cache").rglob("*.rows"))
    assert result.metrics["all_classes"] > 50


def test_a_full_disk_leaves_earlier_files_whole_and_no_half_version(tmp_path):
    from keras_attr import atomic

    def fail(path):
        (path / "saved_model.pb" if path.is_dir() else path).write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    atomic.write_bytes(tmp_path / "file", b"whole")
    with pytest.raises(OSError), atomic.replacing(tmp_path / "file") as partial:
        fail(partial)
    with pytest.raises(OSError):
        versions.publish(tmp_path, fail)
    assert {path.name for path in tmp_path.iterdir()} - {".lock"} == {"file"}
    assert (tmp_path / "file").read_bytes() == b"whole"
