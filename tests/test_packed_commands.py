"""Each command takes archives, boxes and clips."""

import csv
import io
import json
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests
from PIL import Image

import keras_attr
from input_pipelines import shots
from keras_attr.export import writing
from keras_attr.store.integrity import GRAPH
from tests.support import read_csv
from tests.tool_formats import WRITERS, Photo, class_folders, clip, coco, voc, write, zipped
from tests.workbench import class_of, coarse, paint, serving, workbench
from train import api, audit, label, predict, teach
from train.curation.answers import Change
from train.curation.pile import Pile
from train.curation.run_arguments import run_arguments

HERE = Path()


def painted(folder, widths):
    paths = map(Path, paint(folder, widths))
    return [Photo.of_class(path.name, path.read_bytes(), class_of(path)) for path in paths]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return painted(tmp_path_factory.mktemp("painted"), range(100, 112))


@pytest.fixture(scope="module")
def trained(photos, dinov2, tmp_path_factory):
    """From a zip. Its SavedModel is empty: one takes long to write, and ONNX Runtime answers."""
    folder = write(tmp_path_factory.mktemp("run"), {"pets.zip": zipped(class_folders(photos))})
    write(folder, {GRAPH: b""})
    template = SimpleNamespace(path=folder, checksums={GRAPH: writing.checksum(folder / GRAPH)})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writing, "_template", lambda *_: template)
        places = {"out": folder / "out", "export_dir": folder / "model"}
        return api.train(dataset=folder / "pets.zip", backbone=coarse(dinov2), **places)


def test_boxes_score_as_a_zip_of_class_folders_does(trained, photos, dinov2):
    result = api.train(
        "classes", write(HERE / "a", coco(photos)), backbone=coarse(dinov2), export=False
    )
    assert result.results["expected"] == trained.results["expected"]


def test_a_model_is_taught_evaluated_and_compared(trained):
    new = painted("new", range(112, 118))
    hens = [Photo.of_class(one.name, one.content, "hen") for one in new[:1]]
    write(HERE, {"new.zip": zipped(voc(new)), "hens.zip": zipped(class_folders(hens))})
    assert teach.main([str(trained.export), "--examples", "hens.zip", "--export-dir", "m"]) == 0
    assert "hen" in keras_attr.load("m").classes
    wanted = api.evaluate(trained.export, write(HERE / "plain", class_folders(new)))
    assert api.evaluate(trained.export, "new.zip")["metrics"] == wanted["metrics"]
    assert api.compare("m", "new.zip", versions=[trained.export, 1])["images"] == 5


def test_predict_gives_a_clips_times_and_an_archives_names(trained, photos, capsys, monkeypatch):
    monkeypatch.setattr(shots, "BATCH_BYTES", 1)
    scenes = [Image.open(io.BytesIO(one.content)).resize((96, 96)) for one in photos[:3]]
    film = clip([scene for scene in scenes for _ in range(5)])
    write(HERE, {"a.mp4": film, "b.zip": zipped({"100.png": photos[0].content})})
    command = [str(trained.export), "a.mp4", "b.zip", "--every", "0.5", "--top-k", "1"]
    assert predict.main([*command, "--format", "csv"]) == 0
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert [(row["image"], row["seconds"], row["label"]) for row in rows] == [
        ("a.mp4#t=0.00", "0.0", "dog"),
        ("a.mp4#t=0.50", "0.5", "fox"),
        ("a.mp4#t=1.00", "1.0", "cat"),
        (str(Path("b.zip/100.png")), "", "dog"),
    ]
    assert predict.main([*command, "--format", "json"]) == 0
    assert json.loads(capsys.readouterr().out)[1]["seconds"] == 0.5
    assert predict.main([*command, "--sort-into", "sorted"]) == 2
    assert predict.main([*command, "--every", "-1"]) == 2


def test_audit_says_why_an_archives_member_is_unreadable(photos, dinov2):
    write(HERE, {"a.zip": zipped(class_folders(photos) | {"cat/empty.png": b""})})
    findings = audit.audit("a.zip", backbone=coarse(dinov2), out="report")
    (finding,) = (one for one in findings if one.image == "cat/empty.png")
    assert "empty" in finding.note


@pytest.mark.parametrize("name", ["A zip a class", "Label Studio JSON", "Parquet", "YOLO"])
def test_label_starts_from_the_labels_in_an_archive_and_writes_beside_it(name, photos):
    write(HERE, {"a.zip": zipped(WRITERS[name](photos))})
    answers = label._answers(Pile(Path("a.zip"), may_be_empty=True), ())
    label._take_class_folders(Path("a.zip"), answers)
    rows = read_csv("a.zip.labels.csv")
    assert sorted(row["label"] for row in rows) == sorted(one.label for one in photos)
    answers.change([Change(rows[0]["image"], rows[0]["label"], "hen")])
    arguments = run_arguments(Path("a.zip"), answers.read(), "label")
    assert "12 images, 4 classes" in json.dumps(api.train(**arguments, dry_run=True).results)


def test_the_page_shows_boxes_and_adds_no_image_that_would_be_lost(photos, dinov2):
    write(HERE / "pile", voc(photos))
    with workbench(dinov2) as bench, serving(bench) as address:
        name = "JPEGImages/100.png#xywh=0,0,100,100"
        assert requests.get(f"{address}/image", {"name": name}).content.startswith(b"\xff\xd8")
        refusal = requests.post(f"{address}/images?name=new.png", photos[0].content)
        assert refusal.status_code == 400 and "cannot be added" in refusal.text
