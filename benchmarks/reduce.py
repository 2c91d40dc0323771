"""Makes the reduced CUB, SVHN and miniImageNet of docs/results.md from the whole data sets.

python -m benchmarks.reduce DATA_DIR NEW_DATA_DIR

`DATA_DIR` holds them unpacked. The data sets that are used whole are linked.
"""

import argparse
import collections
import csv
import shutil
from pathlib import Path

import numpy as np
import scipy.io
from PIL import Image

from input_pipelines.datasets.builder import lines, numbered

_CUB_SIDE, _CUB_QUALITY = 224, 65
_SVHN_IMAGES = {"train_32x32.mat": 5500, "test_32x32.mat": 1000}
_MINI_IMAGES_A_CLASS = {"train.csv": 25, "val.csv": 20, "test.csv": 40}


def reduce_cub(whole: Path, reduced: Path) -> None:
    """Every image, smaller. The keypoints move with it."""
    shutil.copytree(whole, reduced, ignore=shutil.ignore_patterns("*.jpg", "*.tgz"))
    whole, reduced, scales = whole / "CUB_200_2011", reduced / "CUB_200_2011", []
    for name in numbered(whole / "images.txt"):
        with Image.open(whole / "images" / name) as image:
            scales.append(min(_CUB_SIDE / min(image.size), 1))
            size = round(image.width * scales[-1]), round(image.height * scales[-1])
            smaller = image.resize(size, Image.Resampling.LANCZOS)
        smaller.save(reduced / "images" / name, quality=_CUB_QUALITY)
    parts = np.loadtxt(whole / "parts/part_locs.txt")
    parts[:, 2:4] *= np.array(scales)[parts[:, :1].astype(int) - 1]
    np.savetxt(reduced / "parts/part_locs.txt", parts, "%d %d %.1f %.1f %d")


def reduce_svhn(whole: Path, reduced: Path) -> None:
    """The first images, resampled through 28 px."""
    reduced.mkdir()
    for name, count in _SVHN_IMAGES.items():
        arrays = scipy.io.loadmat(whole / name)
        images = [
            Image.fromarray(pixels).resize((28, 28)).resize((32, 32))
            for pixels in np.moveaxis(arrays["X"], -1, 0)[:count]
        ]
        pixels = np.stack([np.asarray(image) for image in images], axis=-1)
        scipy.io.savemat(reduced / name, {"X": pixels, "y": arrays["y"][:count]})


def reduce_mini_imagenet(whole: Path, reduced: Path) -> None:
    """The first images of each class, at 84 px."""
    (reduced / "images").mkdir(parents=True)
    for table, most in _MINI_IMAGES_A_CLASS.items():
        counts, kept = collections.Counter[str](), ["filename,label"]
        for row in csv.DictReader(lines(whole / table)):
            counts[row["label"]] += 1
            if counts[row["label"]] <= most:
                kept.append(f"{row['filename']},{row['label']}")
                with Image.open(whole / "images" / row["filename"]) as image:
                    image.convert("RGB").resize((84, 84)).save(reduced / "images" / row["filename"])
        (reduced / table).write_text("\n".join(kept), "utf-8")


_REDUCTIONS = {"cub": reduce_cub, "svhn": reduce_svhn, "mini_imagenet": reduce_mini_imagenet}


def reduce(whole: Path, reduced: Path) -> None:
    folders = [path for path in whole.resolve().iterdir() if path.is_dir()]
    reduced.mkdir(parents=True)
    for folder in folders:
        if folder.name in _REDUCTIONS:
            _REDUCTIONS[folder.name](folder, reduced / folder.name)
        else:
            (reduced / folder.name).symlink_to(folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("whole", type=Path)
    parser.add_argument("reduced", type=Path)
    reduce(**vars(parser.parse_args()))
