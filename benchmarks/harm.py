"""Adapts to shifted copies of digits and photographs, and shows what the export gains or loses.

python -m benchmarks.harm DATA_DIR [NAME ...] [--seeds 0 1 2] [--set KEY=VALUE ...]

The copies are written to `shifts/`. Finished runs are not repeated.
"""

import argparse
import gzip
import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import shifts
from benchmarks.shifts import Shift
from train import api
from train.commands import console
from train.commands.flags import add_settings_flag

_FOLDER = Path("shifts")


def digit_shifts(data: Path) -> dict[str, Shift]:
    def pictures(domain: str) -> list[Path]:
        return sorted((data / "attribute_domains" / domain).rglob("*.jpg"))

    return {
        "digits-photographs": shifts.over_photographs(pictures("animals")),
        "digits-textures": shifts.over_textures(pictures("textures")),
        "digits-coloured": shifts.coloured,
        "digits-inverted": shifts.inverted,
        "digits-blurred": shifts.blurred,
        "digits-cluttered": shifts.cluttered,
        "digits-turned": shifts.turned,
    }


PHOTOGRAPH_SHIFTS: dict[str, Shift] = {
    "scenes-outlined": shifts.outlined,
    "scenes-low-resolution": shifts.low_resolution,
    "scenes-grey": shifts.grey,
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
    for at, (pixels, digit) in enumerate(zip(images, labels, strict=True)):
        split = "train" if at % 10 < 7 else "test"
        yield f"{split}/{digit}/{at}", Image.fromarray(pixels)


def scenes(data: Path, half: int) -> Iterable[tuple[str, Image.Image]]:
    """One half is the source and the other the target, of which every second image is scored."""
    paths = sorted((data / "attribute_domains/scenes").rglob("*.jpg"))[half::2]
    for at, path in enumerate(paths):
        split = "test" if half and at % 2 else "train"
        with Image.open(path) as image:
            yield f"{split}/{path.parent.name}/{path.stem}", image


def report(data: Path, names: list[str], seeds: list[int], overrides: dict[str, object]) -> None:
    for name in names:
        source: str | Path = "mnist"
        if name in PHOTOGRAPH_SHIFTS:
            source = write(_FOLDER / "scenes", scenes(data, 0), None)
            target = write(_FOLDER / name, scenes(data, 1), PHOTOGRAPH_SHIFTS[name])
        else:
            target = write(_FOLDER / name, digits(data), digit_shifts(data)[name])
        for seed in seeds:
            # A refit comes after scoring, so it would change no figure.
            settings = {"refit": False} | overrides
            result = api.train(
                "da",
                target,
                source=source,
                overrides=settings,
                seed=seed,
                data_dir=data,
                export=False,
            )
            scores = "{source_only:.1f} -> {adapted:.1f}, exported {exported:.1f}"
            reason = result.results["adaptation"]["reason"]
            print(f"{name}, seed {seed}: {scores.format(**result.metrics)}. {reason}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: every shift")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    add_settings_flag(parser, "--set", "overrides", "override fields of the recipe")
    flags = parser.parse_args()
    known = [*digit_shifts(flags.data), *PHOTOGRAPH_SHIFTS]
    if set(flags.names) - set(known):
        parser.error(f"the shifts are {', '.join(known)}")
    return console.run_command(
        lambda: report(flags.data, flags.names or known, flags.seeds, dict(flags.overrides))
    )


if __name__ == "__main__":
    sys.exit(main())
