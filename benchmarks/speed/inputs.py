"""The images that the commands are timed on."""

import shutil
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.sets import birds_folder, classified

_HUGE_SIZE, _HUGE_IMAGES = (8000, 6000), 8


def sixty(place: Path) -> Path:
    return _waste(place / "sixty", 10)


def hundred(place: Path) -> Path:
    return _waste(place / "hundred", 17)


def lesson(place: Path, number: int) -> Path:
    """Five photographs of one bird."""
    bird = sorted(birds_folder().iterdir())[number]
    return _copied(place / f"lesson-{number}", ((bird.name, p) for p in sorted(bird.iterdir())[:5]))


def huge(place: Path) -> list[Path]:
    """Baseline JPEGs of 48 megapixels. Grain makes their files as large as a camera's."""
    folder, rng = place / "huge", np.random.default_rng(0)
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{number}.jpg" for number in range(_HUGE_IMAGES)]
    for path, small in zip(paths, sorted(sixty(place).glob("*/*")), strict=False):
        if not path.exists():
            pixels = np.array(Image.open(small).convert("RGB").resize(_HUGE_SIZE))
            pixels ^= rng.integers(0, 16, (*pixels.shape[:2], 1), np.uint8)
            Image.fromarray(pixels).save(path, quality=90)
    return paths


def camera_frames(place: Path, count: int) -> Path:
    """Different JPEGs of 640 × 480, with as much grain as makes them about 80 kB."""
    folder, rng = place / "frames", np.random.default_rng(0)
    folder.mkdir(exist_ok=True)
    for number, bird in enumerate(sorted(birds_folder().glob("*/*.jpg"))[:count]):
        if not (path := folder / f"{number}.jpg").exists():
            pixels = np.array(Image.open(bird).convert("RGB").resize((640, 480)))
            pixels ^= rng.integers(0, 8, (*pixels.shape[:2], 1), np.uint8)
            Image.fromarray(pixels).save(path, quality=90)
    return folder


def _waste(folder: Path, each: int) -> Path:
    """So many of each class of `waste`, in class folders."""
    waste = classified("waste")
    rows = [np.flatnonzero(waste.labels == label)[:each] for label in range(len(waste.names))]
    files = ((waste.names[waste.labels[row]], waste.paths[row]) for row in np.concatenate(rows))
    return _copied(folder, files)


def _copied(folder: Path, files: Iterable[tuple[str, Path]]) -> Path:
    for name, path in files:
        (folder / name).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / name / path.name)
    return folder
