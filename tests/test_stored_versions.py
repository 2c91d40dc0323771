"""A model's folder loses nothing, finds its damage, and hands on only what answering needs."""

import dataclasses
import json
import os
import shutil
import stat
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

import keras_attr
from keras_attr.errors import InputError, UsageError
from keras_attr.names import content_digest
from keras_attr.store.manifest import MANIFEST, Manifest
from tests.support import ROOT, unpacked
from train import export, predict, versions
from train.bundles.folder import check_free
from train.experiment.run_folder import RunFolder
from train.experiment.workers import Workers

FITTED, MEMORY = "assets/fitted.safetensors", "assets.extra/memory.npz"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """Models that are ready made, so that these tests need no TensorFlow."""
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(ROOT / "tests/released/format_3.tar.xz") as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture
def photo(released):
    return released / "zoo/images/fox/0-0.png"


@pytest.fixture
def model(released):
    """Two versions, of which only the second knows the dodo."""
    for number in "12":
        export.export(released / "exports/fsl" / number, "model")
    return Path("model")


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def numbers_in(folder):
    return sorted(path.name for path in Path(folder).glob("[0-9]*"))


def write(path, text="mine"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def damage(path, how, seed=0):
    """As a new file, so that versions which link to the old one stay sound."""
    content = bytearray(path.read_bytes())
    path.unlink()
    if how == "cut":
        path.write_bytes(content[: len(content) // 2 + 1])
    elif how == "changed":
        places = np.flatnonzero(np.frombuffer(content, np.uint8) > ord(" "))
        content[np.random.default_rng(seed).choice(places)] ^= 1
        path.write_bytes(content)


def test_pruning_and_publishing_spare_what_others_wrote(model):
    names = ("2023/tax.txt", "2024/saved_model.pb", "0/a.txt", ".partial/a", ".partial-draft/a")
    for name in (*names, "1/notes.txt"):
        write(model / name)
    assert export.export(model / "2", model).name == "2025"
    assert [path.name for path in versions.keep(model, 1)] == ["2"]
    assert all((model / name).read_text() == "mine" for name in (*names, "1/notes.txt"))
    assert [one.path.name for one in versions.versions(model) if not one.error] == ["1", "2025"]
    assert not (export.export(model / "1", "copy") / "notes.txt").exists()


@pytest.mark.parametrize("name", [FITTED, MANIFEST, "assets.extra/backbone.onnx"])
@pytest.mark.parametrize("how", ["cut", "gone"])
def test_the_newest_version_that_answers_is_kept_and_used(model, name, how, photo, capsys):
    damage(export.export(model, model) / name, how)
    assert versions.main([str(model), "--keep", "1"]) == 0
    listing = capsys.readouterr().out
    assert numbers_in(model) == ["2", "3"] and "damaged" in listing
    assert [line[0] for line in listing.splitlines() if "(served)" in line] == ["2"]
    assert predict.main([str(model), str(photo)]) == 0
    assert "Version 2 is used, and 3 is skipped" in capsys.readouterr().err


def test_nothing_is_deleted_if_no_version_answers(model):
    for number in "12":
        damage(model / number / FITTED, "cut")
    before = files_in(model)
    assert versions.keep(model, 1) == [] and files_in(model) == before


@pytest.mark.parametrize("how", ["changed", "cut", "gone"])
def test_damage_to_any_file_is_found_on_opening_and_before_a_copy(model, how):
    names = sorted(path.relative_to(model / "2") for path in files_in(model / "2"))
    assert len(names) >= 8
    for seed, name in enumerate(names):
        copy = shutil.copytree(model / "2", Path(f"copy-{seed}/1"))
        damage(copy / name, how, seed)
        with pytest.raises(UsageError, match="is damaged"):
            keras_attr.load(copy.parent)
        for format in ("saved-model", "onnx"):
            with pytest.raises(UsageError, match="is damaged"):
                export.export(copy, "out", format=format)
        assert not Path("out").exists()


@pytest.mark.parametrize("how", ["cut", "gone"])
def test_format_3_is_checked_as_far_as_it_can_be(released, how):
    source = released / "exports/fsl/1"
    for seed, path in enumerate(files_in(source)):
        copy = shutil.copytree(source, Path(f"copy-{seed}/1"))
        damage(copy / path.relative_to(source), how)
        with pytest.raises(UsageError, match="is damaged"):
            export.export(copy.parent, "out")


@pytest.mark.slow
def test_the_advised_repair_works_and_a_damaged_run_names_its_own(released, photo, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(released / "hub"))
    run = shutil.copytree(released / "finished/pinned", Path("run"))
    for name in (MEMORY, FITTED, "variables/variables.index"):
        damage(export.export(run, "model") / name, "changed")
        assert export.export(run, "model") == keras_attr.load("model").path
        assert keras_attr.load("model").predict(photo)[0].labels[0] == "fox"
    damage(run / "training" / MEMORY, "cut")
    with pytest.raises(InputError, match="memory.npz.*Delete results.json"):
        export.export(run, "model")


def test_a_read_only_model_gives_an_ordinary_copy(model):
    paths = [model, *model.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    try:
        copies = [export.export(model, "copy") for _ in range(2)]
    finally:
        for path in paths:
            path.chmod(0o755)
    assert all(path.stat().st_mode & stat.S_IWUSR for path in Path("copy").rglob("*"))
    assert sorted(Path("copy").glob("*/")) == copies


@pytest.mark.parametrize("options", [{"format": "container"}, {"answers_only": True}])
def test_a_copy_for_handing_on_answers_and_holds_no_record_of_images(model, options, photo):
    export.export(model, "out", **options)
    (copy,) = (path.parents[1] for path in Path("out").rglob(MANIFEST.name))
    owned = Manifest.read(model / "2")
    secrets = [content_digest(photo.read_bytes()), owned.identity, *owned.run["origin"]]
    for path in files_in(copy):
        content = b"".join(unpacked(path))
        assert path.suffix != ".npz" and not any(one.encode() in content for one in secrets), path
    assert keras_attr.load(copy).predict(photo) == keras_attr.load(model).predict(photo)
    with pytest.raises(UsageError, match="cannot be taught"):
        keras_attr.load(copy).teach(remove="fox")
    assert "fox" not in keras_attr.load(model).teach(remove="fox").classes


def test_a_copy_that_only_answers_never_takes_the_owners_folder(model):
    assert export.main([str(model), "--out", str(model), "--answers-only"]) == 2
    assert numbers_in(model) == ["1", "2"]


def test_every_export_repeats_the_warning(released, capsys):
    import onnx

    unreliable = str(released / "exports/gzsl")
    for format in ("saved-model", "onnx", "container"):
        assert export.main([unreliable, "--format", format, "--out", format]) == 0
        assert "DO NOT RELY" in capsys.readouterr().err
    metadata = {entry.key: entry.value for entry in onnx.load("onnx").metadata_props}
    assert json.loads(metadata["warning"]).startswith("DO NOT RELY")
    for folder in ("saved-model", "container/models/gzsl"):
        assert versions.main([folder]) == 0
        assert "DO NOT RELY" in capsys.readouterr().out
    assert export.main([str(released / "exports/promise"), "--out", "sound"]) == 0
    assert "DO NOT RELY" not in capsys.readouterr().err


@pytest.mark.slow
def test_the_file_for_phones_has_the_warning(released):
    file = export.export(released / "exports/gzsl", format="litert")
    assert zipfile.ZipFile(file).read("warning.txt").startswith(b"DO NOT RELY")


def test_no_export_replaces_what_only_resembles_one(model):
    write("theirs.tflite", "....TFL3 and another program's model")
    with pytest.raises(InputError, match="is no LiteRT file of an export"):
        export.export(model, "theirs.tflite", format="litert")
    write("out/train/__pycache__/notes.txt")
    with pytest.raises(InputError, match="notes.txt, which no export wrote"):
        check_free(Path("out"))


def test_overwriting_a_run_spares_what_others_put_there(released):
    run = shutil.copytree(released / "finished/transfer", Path("run"))
    theirs = ["checkpoints/best.npz", "training/notes.txt", "tensorboard/a.png", ".partial-draft"]
    for name in (*theirs, "tensorboard/train/events.out.tfevents.1.2"):
        write(run / name)
    with RunFolder(run, Workers()).claim({"identity": "new"}, overwrite=True):
        left = {path.relative_to(run).as_posix() for path in files_in(run)}
    assert left == {*theirs, "config.json", ".lock"}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fsl", "defects"])
def test_a_saved_model_with_slightly_wrong_weights_is_not_published(released, name):
    from keras_attr.core.model import Model
    from keras_attr.export.writing import write_model
    from keras_attr.features.encoder import Encoder
    from keras_attr.store.version import Version

    stored = Version(released / "exports" / name / "1")
    size = stored.pipeline.backbone.image_size
    encoder = Encoder.named(str(released / "tiny_dinov2"), size, engine="onnx")
    model = Model(dataclasses.replace(stored.pipeline, backbone=encoder), stored.state)
    rng = np.random.default_rng(0)
    for weight in encoder.keras_backbone().weights:
        weight.assign(weight * rng.normal(1, 0.1, weight.shape))
    with pytest.raises(UsageError, match="does not answer as its model does"):
        write_model(model, stored.manifest, Path("model"), Path("cache"))
    assert not os.path.exists("model/1")
