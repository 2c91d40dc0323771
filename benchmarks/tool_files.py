"""Other tools' files: the score in each format, and on Linux how reading grows with their size."""

import io
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.sets import data_folder
from input_pipelines.folders import read_folder
from tests.tool_formats import OF_BOXES, WRITERS, Photo, write
from train import api

_A_CLASS = 10
_READ = """
import pathlib, re, sys, time
from input_pipelines.folders import read_folder
start = time.process_time()
count = len(read_folder(pathlib.Path(sys.argv[1])))
peak = re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]
print(count, time.process_time() - start, int(peak) / 1024)
"""


def scores() -> None:
    waste = read_folder(data_folder() / "field/waste/test")
    photos = [
        Photo.of_class(f"{row}.jpg", waste.read(row), name)
        for label, name in enumerate(waste.classes)
        for row in np.flatnonzero(waste.labels == label)[:_A_CLASS]
    ]
    print("| Format | Images | Classes | Groups | Score |")
    for name, writer in WRITERS.items():
        with tempfile.TemporaryDirectory() as scratch:
            folder = write(Path(scratch, "data"), writer(photos))
            images = read_folder(folder)
            result = api.train(
                dataset=folder, recipe="fast", out=Path(scratch, "out"), export=False
            )
            counts = f"{len(images)} | {len(images.classes)} | {len(set(images.groups))}"
            print(f"| {name} | {counts} | {result.results['expected']['value']:.2f} |", flush=True)


def growth() -> None:
    """Of reading, up to where the backbone starts. The quickest of three processes counts."""
    rng, photos = np.random.default_rng(0), []
    boxes = [("ab"[n % 2], 30 * n, 20 * n, 30 * n + 40, 20 * n + 40) for n in range(10)]
    for number in range(2000):
        picture = Image.fromarray(rng.integers(0, 256, (30, 40, 3), np.uint8)).resize((320, 240))
        picture.save(buffer := io.BytesIO(), "JPEG", quality=90)
        photos.append(Photo(f"{number}.jpg", buffer.getvalue(), boxes[:: 1 - number % 2 * 2]))
    print("| Format | Examples | CPU seconds | Peak MiB |")
    for name in ("A zip", "A tar.gz", "Parquet", *OF_BOXES):
        found = []
        for count in (40, 400) if name in OF_BOXES else (200, 2000):
            with tempfile.TemporaryDirectory() as scratch:
                write(Path(scratch), WRITERS[name](photos[:count]))
                command = [sys.executable, "-c", _READ, scratch]
                tries = [subprocess.check_output(command).split() for _ in range(3)]
            found.append(min(list(map(float, printed)) for printed in tries))
        cells = (f"{a:.4g} → {b:.4g} ({b / a:.1f} ×)" for a, b in zip(*found, strict=True))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    scores()
    growth()
