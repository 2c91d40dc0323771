"""Each export in its real client, without this package, against `predict`. It needs Linux.

python -m benchmarks.clients MODEL PHOTOS [--enlarge 6] [--formats onnx litert web container]

`--enlarge` first saves each photograph that many times as large, so that clients must shrink it.
"""

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from PIL import Image

import keras_attr
from tests import clients
from train.export import export


def _best(outputs: Sequence[clients.Fields]) -> list[str]:
    ranks = (row.get("priorities") or row["probabilities"] for row in outputs)
    return [outputs[0]["labels"][row.index(max(row))] for row in ranks]


Report = Callable[[str, Callable[[], list[str]]], None]


def _onnx(file: Path, photos: list[Path], report: Report) -> None:
    report("onnxruntime", lambda: _best(clients.in_onnxruntime(file, photos)))


def _litert(file: Path, photos: list[Path], report: Report) -> None:
    from ai_edge_litert.interpreter import Interpreter

    report("LiteRT's Interpreter", lambda: _best(clients.in_interpreter(file, photos)))
    installed = clients.install_mediapipe(file.with_name("mediapipe"))

    def answers(size: int | None) -> list[str]:
        found = clients.in_mediapipe(file, photos, installed, size)
        return [next(iter(heads.values()))[0][0] for heads in found]

    report("MediaPipe", lambda: answers(None))
    size = int(Interpreter(str(file)).get_input_details()[0]["shape"][1])
    if any(Image.open(photo).size != (size, size) for photo in photos):
        report("MediaPipe, shrunk first", lambda: answers(size))


def _web(folder: Path, photos: list[Path], report: Report) -> None:
    from playwright.sync_api import sync_playwright

    print(f"Its runtime: {sum(map(clients.megabytes, folder.glob('onnxruntime.*'))):.1f} MB")
    with clients.hosted(folder) as address, sync_playwright() as playwright:
        program = shutil.which("chromium") or shutil.which("google-chrome")
        page = playwright.chromium.launch(executable_path=program).new_page()
        page.goto(address)
        report("Chromium", lambda: [row["label"] for row in clients.saved_table(page, photos)])


def _container(folder: Path, photos: list[Path], report: Report) -> None:
    with clients.started(folder) as server:
        installed = clients.megabytes(server.installed)
        print(f"It installs {installed:.0f} MB, and runs as user {server.user}.")
        report(
            "serve", lambda: [clients.ask(server.address, photo)["labels"][0] for photo in photos]
        )


_CLIENTS = {"onnx": _onnx, "litert": _litert, "web": _web, "container": _container}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("photos", type=Path, help="a folder of JPEG files")
    parser.add_argument("--enlarge", type=int, default=1)
    parser.add_argument("--formats", nargs="+", choices=_CLIENTS, default=list(_CLIENTS))
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        photos = sorted(flags.photos.rglob("*.jpg"))
        for row, photo in enumerate(photos if flags.enlarge > 1 else ()):
            picture, photos[row] = Image.open(photo), Path(scratch, f"{row}.jpg")
            width, height = (side * flags.enlarge for side in picture.size)
            picture.resize((width, height), Image.Resampling.LANCZOS).save(photos[row], quality=92)
        wanted = keras_attr.load(flags.model).predict(photos, progress=False)

        def report(client: str, answers: Callable[[], list[str]]) -> None:
            start = time.monotonic()
            pairs = zip(answers(), wanted, strict=True)
            others = sorted(one.probabilities[0] for label, one in pairs if label != one.labels[0])
            same, seconds = len(photos) - len(others), time.monotonic() - start
            print(
                f"{client}: the same for {same} of {len(photos)} ({same / len(photos):.1%}), "
                f"{1000 * seconds / len(photos):.0f} ms an image. Of the others, predict was this "
                f"sure: {[round(one, 2) for one in others]}",
                flush=True,
            )

        for format in flags.formats:
            path = export(flags.model, Path(scratch, format), format=format)
            print(f"\n{format}: {clients.megabytes(path):.1f} MB")
            _CLIENTS[format](path, photos, report)


if __name__ == "__main__":
    main()
