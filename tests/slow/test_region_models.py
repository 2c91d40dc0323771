"""Models of boxes and of masks, from a folder through each command and export."""

import base64
import io
import json
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter
from PIL import Image, ImageOps
from playwright.sync_api import expect

import keras_attr
from input_pipelines.folders import read_folder
from keras_attr import ObjectDetector, Segmenter
from tests import clients
from tests.served import running, upload
from tests.spots import spotted, write_spots
from tests.support import board_tags, read_csv, unpacked
from train import api, export, predict, teach

TILE, SIZE = 64, (150, 90)
ENGINES = {"boxes": "onnx", "masks": "tensorflow"}  # The second is the default on a GPU.


class Run(NamedTuple):
    kind: str
    result: Any
    folder: Path
    new: list[Path]
    wanted: list


@pytest.fixture(scope="module", autouse=True)
def few_steps():
    from keras_attr.kinds.boxes.fit import BoxFit
    from keras_attr.kinds.masks.fit import MaskFit

    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(BoxFit, "usual_steps", 300)
        patched.setattr(BoxFit, "batch_patches", 600)
        patched.setattr(MaskFit, "usual_steps", 200)
        yield


@pytest.fixture(scope="module", params=["boxes", "masks"])
def run(request, dinov2, tmp_path_factory, few_steps):
    folder, kind = tmp_path_factory.mktemp("spots"), request.param
    write_spots(folder / "train", kind, range(8))
    new = write_spots(folder / "new", kind, range(20, 24))
    result = api.train(
        dataset=folder / "train",
        backbone=dinov2,
        recipe="fast",
        overrides={"image_size": TILE, "engine": ENGINES[kind], "precision": "float32"},
        out=folder / "out",
        export_dir=folder / "model",
    )
    return Run(kind, result, folder, new, keras_attr.load(result.export).predict(new))


def amounts(prediction):
    return list((prediction.counts or prediction.areas).values())


def edges(prediction):
    return np.reshape([box["box"] for box in prediction.boxes or ()], (-1, 4))


def on_canvas(path, height, width):
    canvas = Image.new("RGB", (width, height), (114,) * 3)
    canvas.paste(ImageOps.contain(Image.open(path), canvas.size, Image.Resampling.BILINEAR))
    return np.asarray(canvas)[None]


def test_the_data_chooses_the_task_and_it_scores_well_on_new_images(run):
    results, metric = run.result.results, {"boxes": "ap50", "masks": "miou"}[run.kind]
    assert results["task"] == run.kind and results["canvas"]["tiles"] > 1
    score = api.evaluate(run.result.export, run.folder / "new")["metrics"][metric]
    assert score > 85 and results["expected"]["low"] < score
    report = (run.result.out / "report.html").read_text("utf-8")
    assert run.kind == "boxes" or "Held-out images with mistakes" in report  # Boxes may make none.
    assert any("loss" in tag for tags in board_tags(run.result.out).values() for tag in tags)


def test_answers_are_in_the_upright_image_at_any_size(run):
    picture, exif = Image.open(run.new[0]).resize((450, 270)), Image.Exif()
    exif[0x0112] = 6
    picture.transpose(Image.Transpose.ROTATE_90).save("turned.jpg", exif=exif, quality=98)
    (found,), wanted = keras_attr.load(run.result.export).predict("turned.jpg"), run.wanted[0]
    assert list(found.size) == [450, 270]
    assert amounts(found) == pytest.approx(amounts(wanted), abs=0.01)
    np.testing.assert_allclose(np.sort(edges(found), 0), 3 * np.sort(edges(wanted), 0), atol=6)


def test_predict_writes_rows_drawings_and_labels_that_a_run_reads_back(run, capsys):
    def printed(*flags):
        assert predict.main([str(run.result.export), "back/images", *flags]) == 0
        return capsys.readouterr().out

    shutil.copytree(run.new[0].parent, "back/images", ignore=shutil.ignore_patterns("*.json"))
    Path("rows.csv").write_text(printed("--format", "csv", "--draw", "drawn"), "utf-8")
    rows, column = read_csv("rows.csv"), {"boxes": "count: red", "masks": "area: red"}[run.kind]
    reds = [(one.counts or one.areas)["red"] for one in run.wanted]
    assert [float(row[column]) for row in rows] == pytest.approx(reds, abs=1e-3)
    assert len(list(Path("drawn").rglob("*.*"))) == len(rows)

    Path("back/images/_annotations.coco.json").write_text(printed("--format", "coco"))
    assert api.evaluate(run.result.export, "back")["metrics"].get("found", 100) == 100
    if run.kind == "masks":
        assert api.evaluate(run.result.export, "back")["metrics"]["miou"] > 99.9
        Path("back/images/_annotations.coco.json").unlink()
        printed("--masks", "back/masks")
        read = read_folder(Path("back"))
        assert read.classes == tuple(run.wanted[0].areas)
        np.testing.assert_array_equal(read.regions[np.argmin(read.images)], run.wanted[0].mask)


def test_the_saved_model_and_the_keras_file_agree(run):
    found = keras_attr.load(run.result.export, engine="tensorflow").predict(run.new)
    for one, wanted in zip(found, run.wanted, strict=True):
        assert amounts(one) == pytest.approx(amounts(wanted), abs=0.003)
        np.testing.assert_allclose(np.sort(edges(one), 0), np.sort(edges(wanted), 0), atol=0.6)
    model = keras.saving.load_model(run.result.out / "model.keras")
    output = np.asarray(model(on_canvas(run.new[0], *run.result.results["canvas"]["size"][::-1])))
    if run.kind == "masks":
        output = np.bincount(output.ravel())[:3] / output.size
        assert 0.3 < output[1] / amounts(run.wanted[0])[1] < 1.1  # The padding counts here.
    else:
        assert output[0].tolist() == amounts(run.wanted[0])


@pytest.mark.parametrize("form", ["onnx", "litert"])
def test_a_file_agrees_in_its_client(run, form):
    file = str(
        export.export(run.result.export, f"spots.{form.replace('litert', 'tflite')}", format=form)
    )
    width, height = run.result.results["canvas"]["size"]
    for path, wanted in zip(run.new, run.wanted, strict=True):
        inputs = {"pixels": on_canvas(path, height, width), "image_size": np.float32([SIZE])}
        if form == "onnx":
            session = onnxruntime.InferenceSession(file)
            names = [output.name for output in session.get_outputs()]
            found = dict(zip(names, session.run(None, inputs), strict=True))
        else:
            found = Interpreter(file).get_signature_runner()(**inputs)
        assert found.get("counts", found.get("areas"))[0] == pytest.approx(
            amounts(wanted), abs=0.003
        )
        if run.kind == "boxes":
            boxes = found["boxes"][0, : int(found["box_count"][0])]
            np.testing.assert_allclose(np.sort(boxes, 0), np.sort(edges(wanted), 0), atol=0.6)


def test_the_server_and_both_pages_agree(run, browser):
    folder, wanted = export.export(run.result.export, "site", format="web"), run.wanted[0]
    column = {"boxes": "count: red", "masks": "area: red"}[run.kind]
    with running(run.result.export.parent) as server, clients.hosted(folder) as site:
        (reply,) = upload(server, run.new[0].read_bytes())
        assert reply.get("boxes") == json.loads(json.dumps(wanted.boxes))
        if run.kind == "masks":
            mask = Image.open(io.BytesIO(base64.b64decode(reply["mask"])))
            np.testing.assert_array_equal(mask, wanted.mask.picture())
        for address in (server.address, site):
            with browser.new_context() as context:
                page, errors = context.new_page(), []
                page.on("pageerror", errors.append)
                page.goto(address)
                rows = clients.saved_table(page, run.new[:2])
                red = (wanted.counts or wanted.areas)["red"]
                assert float(rows[0][column]) == pytest.approx(red, abs=0.003)
                expect(page.locator(".columns").first).to_contain_text("red")
                assert not errors


def test_a_lesson_adds_images_and_removes_a_class_and_no_version_holds_a_picture(run, untraced):
    shutil.copytree(run.result.export.parent, "model")
    assert teach.main(["model", "--examples", str(run.folder / "new"), "--force"]) == 0
    taught = keras_attr.load("model")
    assert taught.path.name == "2"
    write_spots(Path("more"), run.kind, range(30, 34))
    compared = api.compare("model", "more")
    assert compared["images"] == 4 and min(compared["before"], compared["after"]) > 85
    (found,) = taught.teach(remove=["blue"], force=True).predict(run.new[0])
    assert "blue" not in (found.counts or found.areas) and (found.counts or found.areas)["red"]
    files = [path for path in Path("model").rglob("*") if path.is_file() and path.suffix != ".pb"]
    assert not any(b"\x89PNG" in content for path in files for content in unpacked(path))


def test_clicked_points_are_enough_to_count_and_a_saved_detector_answers_alike(dinov2, untraced):
    scenes = list(map(spotted, range(12)))
    pictures = [scene.picture for scene in scenes]
    points = [[(n, (a + c) / 2, (b + d) / 2) for n, a, b, c, d in s.boxes] for s in scenes]
    model = ObjectDetector(dinov2, TILE, recipe="fast").fit(pictures[:8], points[:8])
    totals = [sum(counts.values()) for counts in model.count(pictures[8:])]
    assert np.abs(np.subtract(totals, list(map(len, points[8:])))).sum() <= 2
    model.save("model")
    assert ObjectDetector.load("model").predict(pictures[8:]) == model.predict(pictures[8:])


def test_a_few_lines_of_labelled_pixels_are_enough_to_outline(dinov2):
    scenes = list(map(spotted, range(9)))
    pictures, masks = [scene.picture for scene in scenes], [scene.mask for scene in scenes]
    lines = [np.where(np.arange(90)[:, None] % 15 == 10, mask, 255) for mask in masks[:5]]
    model = Segmenter(dinov2, TILE, recipe="fast").fit(pictures[:5], lines)
    assert model.score(pictures[5:], masks[5:]) > 0.75
    assert "Only the painted pixels" in model.expected_.sentence()
    assert model.predict(pictures[5:])[0].shape == masks[5].shape


def test_strokes_teach_but_are_not_scored_beside_whole_masks(dinov2, monkeypatch):
    monkeypatch.setattr("keras_attr.kinds.masks.fit.MaskFit.usual_steps", 4)
    images, _, masks = zip(*map(spotted, range(5)), strict=True)
    is_stroke = np.arange(SIZE[1])[:, None] % 9 == 0
    masks = [*masks[:3], *(np.where(is_stroke, mask, 255) for mask in masks[3:])]
    model = Segmenter(dinov2, image_size=TILE, recipe="fast").fit(images, masks)
    assert model.expected_.images == 3 and "painted pixels" not in model.expected_.remark
