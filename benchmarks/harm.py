"""Adapts to shifted copies of digits and photographs, and shows what the export gains or loses.

python -m benchmarks.harm [NAME ...]

The copies are written to `shifts/`. Finished runs are not repeated.
"""

import gzip
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageOps

from benchmarks.sets import data_folder
from train import api

_FOLDER = Path("shifts")

Shift = Callable[[Image.Image, np.random.Generator], Image.Image]


def over_photographs(paths: Sequence[Path]) -> Shift:
    """The difference from a patch of a photograph, which is how MNIST-M is made."""
    return lambda image, rng: ImageChops.difference(_patch(paths, image.width, rng), image)


def over_textures(paths: Sequence[Path]) -> Shift:
    """Ink of a random colour on a patch of a texture."""

    def shift(image: Image.Image, rng: np.random.Generator) -> Image.Image:
        patch = ImageOps.autocontrast(_patch(paths, image.width, rng), preserve_tone=True)
        return Image.composite(_plain(image, rng), patch, image.convert("L"))

    return shift


def coloured(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """One random colour on another."""
    return Image.composite(_plain(image, rng), _plain(image, rng), image.convert("L"))


def inverted(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    return ImageOps.invert(image)


def blurred(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(image.width * rng.uniform(0.06, 0.1)))


def cluttered(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Crossed by two thin lines, and speckled."""
    pixels = np.array(image)
    pixels[rng.random(pixels.shape[:2]) < 0.05] = 255
    image = Image.fromarray(pixels)
    for ends in rng.integers(image.width, size=(2, 4)):
        ImageDraw.Draw(image).line(ends.tolist(), "white")
    return image


def outlined(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Dark edges on white, like a sketch."""
    edges = image.convert("L").filter(ImageFilter.GaussianBlur(0.7)).filter(ImageFilter.FIND_EDGES)
    edges = ImageOps.expand(ImageOps.crop(edges, 1), 1)
    return ImageOps.invert(ImageOps.autocontrast(edges, cutoff=2)).convert("RGB")


def low_resolution(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """A fifth of the side."""
    return image.reduce(5).resize(image.size, Image.Resampling.BILINEAR)


def grey(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    return image.convert("L").convert("RGB")


def turned(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """By 60°, which makes some digits look like others."""
    return image.rotate(60, Image.Resampling.BILINEAR)


def _patch(paths: Sequence[Path], side: int, rng: np.random.Generator) -> Image.Image:
    with Image.open(paths[int(rng.integers(len(paths)))]) as picture:
        left, top = (int(rng.integers(max(length - side, 1))) for length in picture.size)
        return picture.convert("RGB").crop((left, top, left + side, top + side))


def _plain(like: Image.Image, rng: np.random.Generator) -> Image.Image:
    return Image.new("RGB", like.size, tuple(rng.integers(256, size=3).tolist()))


def digit_shifts(data: Path) -> dict[str, Shift]:
    def pictures(domain: str) -> list[Path]:
        return sorted((data / "attribute_domains" / domain).rglob("*.jpg"))

    return {
        "digits-photographs": over_photographs(pictures("animals")),
        "digits-textures": over_textures(pictures("textures")),
        "digits-coloured": coloured,
        "digits-inverted": inverted,
        "digits-blurred": blurred,
        "digits-cluttered": cluttered,
        "digits-turned": turned,
    }


PHOTOGRAPH_SHIFTS: dict[str, Shift] = {
    "scenes-outlined": outlined,
    "scenes-low-resolution": low_resolution,
    "scenes-grey": grey,
}


def write(folder: Path, images: Iterable[tuple[str, Image.Image]], shift: Shift | None) -> Path:
    rng = np.random.default_rng(0)
    for name, image in images:
        path, image = folder / f"{name}.png", image.convert("RGB")
        path.parent.mkdir(parents=True, exist_ok=True)
        (shift(image, rng) if shift else image).save(path)
    return folder


def digits(data: Path) -> Iterable[tuple[str, Image.Image]]:
    """MNIST's test images, which the source model never sees: 7,000 train and 3,000 test."""

    def read(name: str, header: int) -> np.ndarray:
        content = gzip.decompress((data / "mnist" / f"t10k-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    images, labels = read("images-idx3", 16).reshape(-1, 28, 28), read("labels-idx1", 8)
    for row, (pixels, digit) in enumerate(zip(images, labels, strict=True)):
        split = "train" if row % 10 < 7 else "test"
        yield f"{split}/{digit}/{row}", Image.fromarray(pixels)


def scenes(data: Path, half: int) -> Iterable[tuple[str, Image.Image]]:
    """One half is the source and the other the target, of which every second image is scored."""
    paths = sorted((data / "attribute_domains/scenes").rglob("*.jpg"))[half::2]
    for row, path in enumerate(paths):
        split = "test" if half and row % 2 else "train"
        with Image.open(path) as image:
            yield f"{split}/{path.parent.name}/{path.stem}", image


def report(data: Path, name: str) -> None:
    source: str | Path = "mnist"
    if name in PHOTOGRAPH_SHIFTS:
        source = write(_FOLDER / "scenes", scenes(data, 0), None)
        target = write(_FOLDER / name, scenes(data, 1), PHOTOGRAPH_SHIFTS[name])
    else:
        target = write(_FOLDER / name, digits(data), digit_shifts(data)[name])
    # A refit comes after scoring, so it would change no figure.
    settings = {"refit": False}
    run = api.train(
        "da", target, source=source, recipe="fast", overrides=settings, data_dir=data, export=False
    )
    scores = "{source_only:.1f} -> {adapted:.1f}, exported {exported:.1f}".format(**run.metrics)
    print(f"{name}: {scores}. {run.results['adaptation']['reason']}", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or [*digit_shifts(data_folder()), *PHOTOGRAPH_SHIFTS]:
        report(data_folder(), name)
