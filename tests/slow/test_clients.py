"""The exports for other programs, each in its real client and without this package."""

import base64
import dataclasses
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import requests
from PIL import Image
from playwright.sync_api import expect

import keras_attr
from keras_attr.evaluation.policy import Policy
from keras_attr.preprocessing import load_image
from keras_attr.store.manifest import Manifest
from keras_attr.store.version import Version, write_state
from tests import clients
from tests.accessibility import findings
from tests.served import shared_model
from tests.slow.test_serve_page import User
from tests.support import CLASSES, draw_class, encoded, pattern
from tests.washers import washer
from train import export
from train.bundles import browser_runtime, web_page

expect.set_options(timeout=30_000)

SIZE = 28


@pytest.fixture(scope="module")
def pets(dinov2):
    return shared_model(dinov2)


@pytest.fixture(scope="module")
def photos(pets):
    """One a class, and a strange one, at the model's size, where no client resizes."""
    sources = [pets.parent / f"{number}/0-0.png" for number in range(len(CLASSES))]
    (folder := pets.with_name("at size")).mkdir()
    for at, source in enumerate([*sources, encoded(pattern(0))]):
        Image.fromarray(load_image(source, SIZE)).save(folder / f"{at:02} <b>.png")
    return sorted(folder.iterdir())


@pytest.fixture
def open_page(browser):
    """Gives a user of a model's page. It must ask only for its own files, and raise no error."""
    errors, asked, urls = [], [], []
    with clients.hosted(Path.cwd(), asked) as address, browser.new_context() as context:

        def opened(model, hands="mouse"):
            folder = export.export(model, "site/under a path", format="web")
            page = context.new_page()
            page.set_viewport_size({"width": 390, "height": 750})
            page.on("pageerror", lambda error: errors.append(error))
            page.on("filechooser", lambda _: None)
            page.goto(f"{address}{folder}/")
            return User(page, hands)

        context.on("request", lambda request: urls.append(request.url))
        yield opened
    assert not errors and all(url.removeprefix("blob:").startswith(address) for url in urls)
    own = r"GET /site/under%20a%20path/([a-z.]*|model\.onnx\?[0-9a-f]{32}) HTTP/1.1"
    assert asked and all(re.fullmatch(own, line) for line in asked)


def test_onnxruntime_gives_the_predictions_fields(pets, photos):
    file = export.export(pets, format="onnx")
    found, wanted = clients.in_onnxruntime(file, photos), keras_attr.load(pets).predict(photos, 99)
    assert file == Path("pets.onnx") and wanted[-1].unknown and not wanted[3].unknown
    for outputs, one in zip(found, wanted, strict=True):
        by_label = dict(zip(outputs["labels"], outputs["probabilities"], strict=True))
        assert [by_label[label] for label in one.labels] == pytest.approx(
            one.probabilities, abs=1e-3
        )
        assert (outputs["unknown"], outputs["review"]) == (one.unknown, one.review)
        assert outputs["unknown_score"] == pytest.approx(one.unknown_score, abs=1e-3)


def test_a_run_folder_exports_and_leaves_no_version(zero_shot):
    before = sorted(zero_shot.export.parent.iterdir())
    own = export.export(zero_shot.export, format="onnx").read_bytes()
    assert export.export(zero_shot.out, format="onnx").read_bytes() == own
    assert sorted(map(str, Path().iterdir())) == ["model-1.onnx", "out.onnx"]
    assert sorted(zero_shot.export.parent.iterdir()) == before


def test_mediapipe_shows_the_class_names(pets, photos, mediapipe):
    found = clients.in_mediapipe(export.export(pets, format="litert"), photos, mediapipe)
    wanted = keras_attr.load(pets).predict(photos)
    assert list(found[0]) == ["probabilities", "review", "unknown", "unknown_score"]
    assert sorted(name for name, _ in found[0]["probabilities"]) == sorted(CLASSES)
    for heads, one in zip(found[:-1], wanted, strict=False):
        assert heads["probabilities"][0] == [
            one.labels[0],
            pytest.approx(one.probabilities[0], 0.2),
        ]
    assert [found[at]["unknown"] for at in (3, -1)] == [[["unknown", 0]], [["unknown", 1]]]


def test_mediapipes_first_head_has_the_answer_that_costs_least(pets, photos, mediapipe):
    version = Version(shutil.copytree(pets / "1", Path("costly/1")))
    head = dataclasses.replace(version.state.head, policy=Policy(miss_costs={"jay": 1e6}))
    state = dataclasses.replace(version.state, head=head)
    write_state(version.path, state, version.manifest.with_head(head))
    found = clients.in_mediapipe(export.export("costly", format="litert"), photos, mediapipe)
    wanted = [one.labels[0] for one in keras_attr.load("costly").predict(photos)]
    assert [next(iter(heads.values()))[0][0] for heads in found] == wanted
    assert [heads["probabilities"][0][0] for heads in found] != wanted


def test_the_page_answers_as_predict_does_from_a_drop_and_the_camera(pets, photos, open_page):
    hostile = "<img src=x onerror=alert(1)>"
    taught = keras_attr.load(pets).teach(
        examples={hostile: draw_class(Path("new"), 40, 4)}, export_dir="pets", force=True
    )
    user = open_page("pets")
    page, decisions = user.page, user.page.locator(".decision")
    rows, wanted = clients.saved_table(page, photos), taught.predict(photos)
    assert [row["label"].lstrip("'") for row in rows] == [one.labels[0] for one in wanted]
    assert [row["decision"] == "unknown" for row in rows] == [one.unknown for one in wanted]
    confidence = [float(row["probability"]) for row in rows]
    assert confidence == pytest.approx([one.probabilities[0] for one in wanted], abs=0.05)
    expect(page.locator(".file").first).to_have_text("00 <b>.png")
    user.press("Clear")

    Path("notes.jpg").write_text("no image")
    user.drop(files=[str(Path(name).resolve()) for name in ("new/0-0.png", "notes.jpg")])
    expect(decisions).to_have_text([hostile, "No answer"])
    user.press("Use the camera")
    expect(page.locator("#camera-problem")).to_be_visible()
    page.context.grant_permissions(["camera"])
    user.press("Use the camera")
    user.press("Take a picture")
    expect(decisions.first).to_have_text("Unknown")
    expect(decisions.first).to_be_in_viewport()
    assert findings(page) == [] and page.evaluate("document.body.scrollWidth") <= 390
    track = page.evaluate_handle("document.querySelector('video').srcObject.getTracks()[0]")
    user.press("Turn the camera off")
    assert track.evaluate("(track) => track.readyState") == "ended"
    assert_it_sees_the_same_pixels(page)


def assert_it_sees_the_same_pixels(page):
    sideways, clear = Image.Exif(), pattern(2).convert("RGBA")
    sideways[0x0112] = 6
    clear.paste((9, 9, 9, 0), (0, 0, 80, 60))
    script = """async (text) => {
      const { pixelsOf } = await import("./alone.pixels.js");
      const file = new Blob([Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0))]);
      return [...(await pixelsOf(file, 28))].join();
    }"""
    for content, most in [
        (encoded(pattern(0)), 0),
        (encoded(clear), 0),
        (encoded(pattern(1).resize((20, 90))), 1),
        (encoded(pattern(3), "JPEG", exif=sideways), 1),
        (encoded(pattern(4).resize((1600, 1200)), "JPEG"), 5),
    ]:
        seen = np.array(page.evaluate(script, base64.b64encode(content).decode()).split(","), int)
        assert abs(seen - load_image(content, SIZE).ravel()).max() <= most


def test_the_page_answers_each_column(dinov2, untraced, open_page):
    import pandas

    images = [path for number in range(4) for path in draw_class(Path(str(number)), number, 6)]
    kinds = [int(path.parent.name) for path in images]
    table = pandas.DataFrame(
        {"größe": ["ab"[n % 2] for n in kinds], "kind": [CLASSES[-n] for n in kinds]}
    )
    model = keras_attr.ImageClassifier(dinov2, SIZE).fit(images, table).save("columns")
    rows = clients.saved_table(open_page("columns").page, images[::6])
    found = [{column: row[column].lstrip("'") for column in table} for row in rows]
    assert found == [one.answers for one in model.predict(images[::6])]


def test_the_page_shows_where_a_defect_is(dinov2, untraced, open_page):
    good = [washer(seed, False, 96)[0] for seed in range(12)]
    model = keras_attr.DefectDetector(dinov2, 32).fit(good).save("washers")
    washer(30, True, 96)[0].save("flawed.png")
    user = open_page("washers", "keyboard")
    ((row,), (wanted,)) = (
        clients.saved_table(user.page, ["flawed.png"]),
        model.predict("flawed.png"),
    )
    assert (row["label"], wanted.defect) == ("defect", True)
    assert float(row["defect_score"]) == pytest.approx(wanted.defect_score, rel=0.05)
    user.press("Show where")
    expect(user.page.locator(".heat canvas")).to_be_visible()

    os.truncate("site/under a path/model.onnx", 1000)
    os.utime("site/under a path/model.onnx", (2e9, 2e9))
    user.page.route("**/*", lambda route: route.continue_())  # It turns the browser's cache off.
    user.page.reload()
    expect(user.page.locator("#loading")).to_contain_text("could not be loaded")


def test_a_page_that_is_opened_as_a_file_says_what_to_do(pets, browser):
    with browser.new_page() as page:
        page.goto((export.export(pets, format="web").resolve() / "index.html").as_uri())
        expect(page.get_by_text("python -m http.server")).to_be_visible()


@pytest.mark.skipif(sys.platform != "linux", reason="runs what a Linux image would")
def test_the_container_serves_with_only_what_it_installs(pets, photos):
    shutil.copytree(pets / "1", "my 'pets'/7")
    folder = export.export("my 'pets'", format="container")
    pins = (folder / "requirements.txt").read_text().split()
    assert all(re.fullmatch(r"[\w-]+==[\w.]+", pin) for pin in pins)
    assert not [pin for pin in pins if pin.startswith(("tensorflow", "keras"))]
    dockerfile = (folder / "Dockerfile").read_text()
    assert re.search(r"^USER [1-9]", dockerfile, re.MULTILINE)
    with clients.started(folder, with_pip=False) as server:
        assert clients.megabytes(server.installed) < 350
        for photo, wanted in zip(photos, keras_attr.load(pets).predict(photos), strict=True):
            found = clients.ask(server.address, photo)
            assert (found["labels"], found["review"]) == (wanted.labels, wanted.review)
        for route in ("", "serve.page.js", "stats", "metrics", "v1/models/my 'pets'/metadata"):
            assert requests.get(f"{server.address}/{route}").ok
        assert requests.get(f"{server.address}/healthz").json()["version"] == 7
        _, *check = json.loads(re.search(r"HEALTHCHECK CMD (.*)", dockerfile)[1])
        port = server.address.rpartition(":")[2]
        subprocess.check_call([sys.executable, *(one.replace("8501", port) for one in check)])


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_folder_is_replaced_only_while_it_is_as_an_export_left_it(pets, capsys, monkeypatch):
    flags = [str(pets), "--out", "out", "--format"]
    assert export.main([*flags, "container"]) == export.main([*flags, "web"]) == 0
    first = files_in("out")
    assert not Path("out/Dockerfile").exists() and Path("out/index.html") in first
    with monkeypatch.context() as patch:
        patch.setattr(web_page, "onnx_file", lambda _: Path("/no/such/file").read_bytes())
        assert export.main([*flags, "web"]) == export.main([str(pets), "--format", "web"]) == 1
    assert files_in("out") == first and os.listdir() == ["out"]
    for name in ("CNAME", "index.html"):
        Path("out", name).write_text("mine")
        before = files_in("out")
        assert export.main([*flags, "web"]) == 2 and files_in("out") == before
        assert f"out holds {name}" in capsys.readouterr().err
        Path("out", name).unlink()


def test_an_onnx_file_replaces_only_an_export(pets, capsys):
    theirs = Path(shutil.copy(pets / "1/assets.extra/backbone.onnx", "."))
    assert export.main([str(pets), "--format", "onnx", "--out", str(theirs)]) == 2
    assert "is no ONNX file of an export" in capsys.readouterr().err
    assert export.export(pets, format="onnx") == export.export(pets, ".", format="onnx")


def test_a_scale_of_its_own_is_refused_by_the_web_and_told_to_onnx(pets, photos, capsys):
    version = shutil.copytree(pets / "1", Path("thermal/1"))
    dataclasses.replace(Manifest.read(version), levels=[28000, 52000]).write(version)
    assert export.main(["thermal", "--format", "web"]) == 2 and os.listdir() == ["thermal"]
    assert "A browser reads only 8 bits" in capsys.readouterr().err
    assert export.main(["thermal", "--format", "onnx"]) == 0
    assert "28000 is black and 52000 is white" in capsys.readouterr().err
    assert clients.in_onnxruntime(Path("thermal.onnx"), photos[:1])[0]["levels"] == [28000, 52000]


@pytest.mark.parametrize("format", ["onnx", "web", "container"])
def test_an_earlier_releases_export_is_refused_before_anything_is_written(pets, format, capsys):
    version = shutil.copytree(pets / "1", Path("old/1"))
    dataclasses.replace(Manifest.read(version), encoders={}, format=2).write(version)
    assert export.main(["old", "--format", format]) == 2 and os.listdir() == ["old"]
    assert "Export its run's folder" in capsys.readouterr().err


def test_the_runtime_needs_npm_and_its_checksum(pets, monkeypatch, capsys, tmp_path_factory):
    monkeypatch.setenv("KERAS_ATTR_CACHE", str(tmp_path_factory.mktemp("empty")))
    monkeypatch.setenv("PATH", "")
    assert export.main([str(pets), "--format", "web"]) == 2
    assert "comes with Node.js" in capsys.readouterr().err
    monkeypatch.setattr(browser_runtime, "_download", lambda to: (to / "other.tgz").touch())
    assert export.main([str(pets), "--format", "web"]) == 1 and not os.listdir()
    assert "wrong checksum" in capsys.readouterr().err
