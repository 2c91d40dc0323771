"""Times a run on ten images of a set, and answering beside the backbone's bare pass.

FOLDER receives the images, a new cache and the model. It needs a quiet Linux machine.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

import keras_attr
from benchmarks.internals import backbone, tiling_of, worker_count
from benchmarks.regions.data import OF_MASKS, Annotated, drawn, train_and_test

_ANSWERED, _TURNS = 20, 3


def write(folder: Path, images: Annotated, has_masks: bool, times: int, scale: float) -> None:
    """Each further copy of an image is rolled sideways with its labels, so that it is new."""
    (folder / "images").mkdir(parents=True)
    for copy, row in np.ndindex(times, len(images.paths)):
        picture, name = Image.open(images.paths[row]).convert("RGB"), f"{copy}-{row}"
        width, shift = picture.width, copy * picture.width // times
        size = [round(scale * side) for side in picture.size]
        picture = Image.fromarray(np.roll(np.asarray(picture), shift, axis=1)).resize(size)
        picture.save(folder / f"images/{name}.jpg", quality=95)
        if has_masks:
            (folder / "masks").mkdir(exist_ok=True)
            mask = Image.fromarray(np.roll(images.truths[row], shift, axis=1))
            mask.resize(size, Image.Resampling.NEAREST).save(folder / f"masks/{name}.png")
            continue
        shapes = []
        for label, x0, y0, x1, y1 in images.truths[row]:
            left = (x0 + shift) % width
            corners = scale * np.array([[left, y0], [min(left + x1 - x0, width), y1]])
            shapes.append({"label": label, "shape_type": "rectangle", "points": corners.tolist()})
        content = {"shapes": shapes, "imagePath": f"{name}.jpg"}
        (folder / f"images/{name}.json").write_text(json.dumps(content))


def timed(name: str, *arguments: object) -> None:
    began = time.monotonic()
    command = subprocess.Popen([sys.executable, "-m", *map(str, arguments)], stdout=sys.stderr)
    _, status, usage = os.wait4(command.pid, 0)
    assert status == 0
    print(f"{name}: {time.monotonic() - began:.1f} s, {usage.ru_maxrss / 1e6:.2f} GB", flush=True)


def answering(folder: Path, paths: list[Path]) -> None:
    model, paths, ratios = keras_attr.load(folder), (paths * _ANSWERED)[:_ANSWERED], []
    side, tiles = tiling_of(model)
    encode, blanks = backbone(side), [np.zeros((side, side, 3), np.uint8)] * tiles * len(paths)
    for _ in range(_TURNS):
        began = time.monotonic()
        model.predict(paths, progress=False)
        between = time.monotonic()
        with ThreadPoolExecutor(worker_count()) as pool:
            sum(map(len, pool.map(encode, blanks)))
        ratios.append((between - began) / (time.monotonic() - between))
    each = (between - began) / len(paths)
    print(f"Answering {tiles} tiles of {side}: {each:.2f} s, {np.median(ratios):.2f} of the pass")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", help="such as boxes/cars")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--times", type=int, default=1, help="as many images")
    parser.add_argument("--megapixels", type=float, help="enlarge the images to this")
    flags = parser.parse_args()
    os.environ["KERAS_ATTR_CACHE"] = str(flags.folder / "cache")
    images, data = drawn(train_and_test(flags.set)[0], 10, 0), flags.folder / "data"
    pixels = np.prod(Image.open(images.paths[0]).size)
    scale = np.sqrt(flags.megapixels * 1e6 / pixels) if flags.megapixels else 1.0
    write(data, images, flags.set in OF_MASKS, flags.times, scale)
    model, paths = flags.folder / "model", sorted(data.glob("images/*.jpg"))
    timed("The run", "train.run", data, "--out", flags.folder / "run", "--export-dir", model)
    timed("Predicting for one image", "train.predict", model, paths[0], "--draw", flags.folder)
    answering(model, paths)


if __name__ == "__main__":
    main()
