"""Runs each export in its real client, without this package. It needs Linux."""

import contextlib
import csv
import ctypes.util
import functools
import http.server
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import requests

Fields = dict[str, Any]

_MEDIAPIPE = "mediapipe==1.5.0"
# MediaPipe's library has the address of a usage log.
_WITHOUT_NETWORK = ("unshare", "--map-root-user", "--net")
# Each client runs apart, and prints one line of JSON an image.
_START = """
import json, sys
sys.modules["keras_attr"] = sys.modules["tensorflow"] = None
import numpy as np
from PIL import Image

file, *photos = sys.argv[1:]

def pixels(photo, size):
    image = Image.open(photo).convert("RGB")
    return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR))[None]
"""
_ONNXRUNTIME = """
import onnxruntime
model = onnxruntime.InferenceSession(file)
names = [output.name for output in model.get_outputs()]
facts = {k: json.loads(v) for k, v in model.get_modelmeta().custom_metadata_map.items()}
for photo in photos:
    outputs = model.run(None, {"pixels": pixels(photo, model.get_inputs()[0].shape[1])})
    print(json.dumps(facts | {name: own[0].tolist() for name, own in zip(names, outputs)}))
"""
_INTERPRETER = """
import zipfile
from ai_edge_litert.interpreter import Interpreter
facts = {"labels": json.loads(zipfile.ZipFile(file).read("labels.json"))}
model = Interpreter(file).get_signature_runner()
for photo in photos:
    outputs = model(pixels=pixels(photo, model.get_input_details()["pixels"]["shape"][1]))
    print(json.dumps(facts | {name: own[0].tolist() for name, own in outputs.items()}))
"""
_IMAGE_CLASSIFIER = """
sys.path.append({folder!r})
sys.modules["cv2"] = type(sys)("cv2")  # It is large, and MediaPipe only draws with it.
import mediapipe
from mediapipe.tasks.python.vision import ImageClassifier
with ImageClassifier.create_from_model_path(file) as model:
    for photo in photos:
        image = mediapipe.Image.create_from_file(photo)
        if {size}:
            image = mediapipe.Image(mediapipe.ImageFormat.SRGB, pixels(photo, {size})[0].copy())
        heads = model.classify(image).classifications
        named = lambda head: [(one.category_name, one.score) for one in head.categories]
        print(json.dumps({{head.head_name: named(head) for head in heads}}))
"""


def in_onnxruntime(file: Path, photos: Sequence[Path]) -> list[Fields]:
    return _run_apart(_ONNXRUNTIME, file, photos)


def in_interpreter(file: Path, photos: Sequence[Path]) -> list[Fields]:
    return _run_apart(_INTERPRETER, file, photos)


def can_run_mediapipe() -> bool:
    if not (shutil.which("unshare") and all(map(ctypes.util.find_library, ("EGL", "GLESv2")))):
        return False
    return subprocess.run([*_WITHOUT_NETWORK, "true"], capture_output=True).returncode == 0


def install_mediapipe(folder: Path) -> Path:
    """Into a folder of its own, since it asks for an older `flatbuffers` than TensorFlow's."""
    _uv_install("--python", sys.executable, "--no-deps", "--target", str(folder), _MEDIAPIPE)
    return folder


def in_mediapipe(
    file: Path, photos: Sequence[Path], installed: Path, size: int | None = None
) -> list[Fields]:
    """By head, its names and scores, best first. With `size`, Pillow shrinks each image first."""
    program = _IMAGE_CLASSIFIER.format(folder=str(installed), size=size)
    return _run_apart(program, file, photos, _WITHOUT_NETWORK)


@contextlib.contextmanager
def hosted(folder: Path, asked: list[str] | None = None) -> Iterator[str]:
    """As a plain static host does. It gives the address, and notes each request in `asked`."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_: Any) -> None:
            if asked is not None:
                asked.append(self.requestline)

    handler = functools.partial(Handler, directory=str(folder))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def saved_table(page: Any, photos: Sequence[Path]) -> list[dict[str, str]]:
    """Chooses the photographs on a page, and reads what "Save as CSV" then gives."""
    page.locator("#files").set_input_files(photos)
    page.get_by_role("heading", name=re.compile(rf"^{len(photos)} images?$")).wait_for(timeout=9e5)
    with page.expect_download() as download:
        page.get_by_role("button", name="Save as CSV").first.click()
    with open(download.value.path(), encoding="utf-8-sig", newline="") as table:
        return list(csv.DictReader(table))


class Started(NamedTuple):
    address: str
    installed: Path
    user: int


@contextlib.contextmanager
def started(folder: Path, with_pip: bool = True) -> Iterator[Started]:
    """Does what the Dockerfile says, in a clean environment, and listens on loopback alone.

    Only root can take the Dockerfile's user. Without `with_pip`, uv installs, which is quicker.
    """
    lines = dict(line.split(" ", 1) for line in (folder / "Dockerfile").read_text().splitlines())
    # The system's own Python, since another user may not read one in a home folder.
    name = "python" + lines["FROM"].removeprefix("python:").removesuffix("-slim")
    base = shutil.which(name, path=os.defpath)
    user = int(lines["USER"].partition(":")[0]) if base and os.getuid() == 0 else os.getuid()
    with tempfile.TemporaryDirectory() as scratch:
        os.chmod(scratch, 0o755)
        app, python = shutil.copytree(folder, Path(scratch, "app")), Path(scratch, "env/bin/python")
        for pattern in re.findall(r"^[^#\n].*", (app / ".dockerignore").read_text(), re.MULTILINE):
            for ignored in app.glob(pattern):
                shutil.rmtree(ignored)
        without_pip = [] if with_pip else ["--without-pip"]
        subprocess.check_call(
            [base or sys.executable, "-m", "venv", *without_pip, python.parents[1]]
        )
        install = shlex.split(lines["RUN"])
        if with_pip:
            subprocess.check_call([python, "-m", *install, "--quiet"], cwd=app)
        else:
            flags = [flag for flag in install[2:] if flag != "--no-cache-dir"]
            _uv_install("--python", str(python), *flags, cwd=app)
        command = [python, *json.loads(lines["CMD"])[1:], "--host", "127.0.0.1", "--port", "0"]
        variables = dict(pair.split("=") for pair in lines["ENV"].split())
        with subprocess.Popen(
            command, cwd=app, env=variables, user=user, stdout=subprocess.PIPE, text=True
        ) as server:
            try:
                assert server.stdout
                address = re.search(r"http://[\d.:]+", server.stdout.readline())
                assert address, "The server did not start."
                yield Started(address[0], python.parents[1], user)
            finally:
                server.terminate()


def ask(address: str, photo: Path) -> Fields:
    reply = requests.post(f"{address}/predict", photo.read_bytes(), timeout=60)
    return reply.json()["predictions"][0]


def megabytes(path: Path) -> float:
    return sum(one.lstat().st_size for one in (path, *path.rglob("*")) if not one.is_dir()) / 1e6


def _uv_install(*arguments: str, cwd: Path | None = None) -> None:
    command = [sys.executable, "-m", "uv", "pip", "install", "--quiet", *arguments]
    subprocess.check_call(command, cwd=cwd)


def _run_apart(
    program: str, file: Path, photos: Sequence[Path], before: Sequence[str] = ()
) -> list[Fields]:
    command = [*before, sys.executable, "-I", "-c", _START + program, *map(str, [file, *photos])]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]
