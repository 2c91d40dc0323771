"""The server passes on a model's warning, and says when it skips a damaged version."""

import base64
import dataclasses
import shutil
from pathlib import Path

import pytest
import requests

from keras_attr.store.manifest import Manifest
from tests.served import running, shared_model
from tests.support import encoded, pattern
from train import serve
from train.web import hosting

WARNING = "DO NOT RELY ON THIS MODEL. <b>It guesses.</b>"


@pytest.fixture
def pets(dinov2):
    """Version 1 has a warning, and version 2 is cut short."""
    folder = Path(shutil.copytree(shared_model(dinov2), "pets"))
    manifest = Manifest.read(folder / "1")
    dataclasses.replace(manifest, run=manifest.run | {"warnings": [WARNING]}).write(folder / "1")
    shutil.copytree(folder / "1", folder / "2")
    (folder / "2/assets/fitted.safetensors").write_bytes(b"cut")
    return folder.resolve()


def test_the_start_up_lines_give_both(pets, monkeypatch, capsys, logged):
    monkeypatch.setattr(hosting, "run", lambda app, listener: None)
    serve.serve(pets, port=0)
    printed = capsys.readouterr()
    assert "version 1, at" in printed.out and WARNING in printed.out
    assert (printed.err + logged()).count("2 is skipped") == 1


def test_the_status_gives_both_until_the_version_is_whole(pets):
    with running(pets) as server:
        health = requests.get(f"{server.address}/healthz").json()
        assert (health["version"], health["warning"]) == (1, WARNING)
        assert "2 cannot be served" in health["skipped"] and str(pets) not in health["skipped"]
        (status,) = requests.get(f"{server.address}/v1/models/pets").json()["model_version_status"]
        assert status["status"] == {"error_code": "OK", "error_message": WARNING}
        reply = requests.post(f"{server.address}/predict", encoded(pattern(0))).json()
        assert reply["warning"] == WARNING

        shutil.copytree(pets / "1", pets / "2", dirs_exist_ok=True)
        server.model.refresh()
        health = requests.get(f"{server.address}/healthz").json()
        assert health == {"status": "ok", "version": 2, "warning": WARNING}


def test_the_page_gives_both(pets, browser):
    with running(pets) as server, browser.new_page() as page:
        page.goto(server.address)
        assert page.wait_for_selector("#warning").inner_text() == WARNING
        assert "2 cannot be served" in page.wait_for_selector("#skipped").inner_text()


def test_an_image_that_is_asked_about_again_counts_once(pets):
    body = {"inputs": [{"b64": base64.b64encode(encoded(pattern(0))).decode()}]}
    with running(pets) as server:
        address = f"{server.address}/v1/models/pets:predict"
        first, again = (requests.post(address + end, json=body).json() for end in ("", "?again"))
        assert first == again and requests.get(f"{server.address}/stats").json()["images"] == 1
