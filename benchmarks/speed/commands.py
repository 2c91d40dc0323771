"""Whole commands, timed from start to exit."""

import functools
import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.speed import inputs
from benchmarks.speed.timing import ROOT, show
from train.versions import versions

_DINOV2, _SIGLIP = "facebook/dinov2-small", "google/siglip2-base-patch16-224"


class Cost(NamedTuple):
    seconds: float
    gigabytes: float  # Of memory, at the peak.


class Checkout:
    """The commands of one checkout. They work in `folder`, which holds their cache and log."""

    def __init__(self, code: Path, folder: Path) -> None:
        self.code, self.folder = code, folder
        folder.mkdir(parents=True, exist_ok=True)

    def command(self, module: str, *arguments: object) -> Cost:
        meter = [sys.executable, "-I", "-S", str(Path(__file__).with_name("meter.py"))]
        variables = {"PYTHONPATH": str(self.code), "KERAS_ATTR_CACHE": str(self.folder / "cache")}
        with (self.folder / "log.txt").open("ab") as log:
            done = subprocess.run(
                [*meter, sys.executable, "-m", module, *map(str, arguments)],
                cwd=self.folder,
                env=os.environ | variables,
                stdout=subprocess.PIPE,
                stderr=log,
                check=False,
            )
        if done.returncode:
            sys.exit(f"{module} failed. See {log.name}.")
        seconds, peak = map(float, done.stdout.split())
        return Cost(seconds, peak / 1e9)

    def run(self, name: str, *flags: object) -> Cost:
        """Into the new folders `name` and `name-run`."""
        for folder in (name, f"{name}-run"):
            shutil.rmtree(self.folder / folder, ignore_errors=True)
        return self.command("train.run", *flags, "--out", f"{name}-run", "--export-dir", name)


class Bench:
    def __init__(self, folder: Path, release: Path | None, turns: int) -> None:
        self.folder, self._turns = folder, turns
        self.ours = Checkout(ROOT, folder / "ours")
        self.release = Checkout(release, folder / "release") if release else None
        self._plain = Checkout(ROOT, folder / "plain")
        self._both = [self.ours, self.release] if self.release else [self.ours]
        self.small_model = functools.cache(self._small_model)

    def photographs(self) -> list[Path]:
        return sorted(inputs.sixty(self.folder).glob("*/*"))

    def small_folder(self) -> None:
        """The backbone's weights and their conversion are on disk, and the features are not."""
        self.small_model(self.ours)
        script = ("benchmarks.speed.plain", inputs.sixty(self.folder), _DINOV2)
        self._plain.command(*script)  # Its first run may download, and compiles what it imports.
        turns = [
            (self._small_run(self.ours, "again"), self._plain.command(*script))
            for _ in range(self._turns)
        ]
        _compare("60 photographs to a scored export", turns, "the plain script")
        _show_peak("That run's peak memory", turns)

    def tuned(self) -> None:
        """As `small_folder`, with the default recipe and a script on both backbones."""
        folder = inputs.hundred(self.folder)

        def turn() -> tuple[Cost, Cost]:
            shutil.rmtree(self.ours.folder / "cache/features", ignore_errors=True)
            ours = self.ours.run("tuned", folder)
            return ours, self._plain.command("benchmarks.speed.plain", folder, _DINOV2, _SIGLIP)

        first = self.ours.run("tuned", folder)
        print(f"The first run: {first.seconds:.0f} s, {first.gigabytes:.2f} GB")
        turns = [turn() for _ in range(self._turns)]
        _compare("102 photographs to a scored export, by tuned", turns, "the plain script")
        _show_peak("That run's peak memory", turns)

    def teach(self) -> None:
        """Each turn teaches the first version a new class, from images that are new too."""
        turns, added = [], dict[Checkout, float]()
        for turn in range(self._turns):
            examples, costs = inputs.lesson(self.folder, turn), []
            for checkout in self._both:
                model = self.small_model(checkout)
                before = _megabytes(model)
                costs.append(checkout.command("train.teach", model, "--examples", examples))
                added[checkout] = _megabytes(model) - before
                _, taught = versions(model)
                shutil.rmtree(taught.path)
            turns.append(costs)
        _compare("teach with five images", turns)
        if self.release:
            print(f"  {added[self.ours]:.2f} MB against {added[self.release]:.2f} MB")
        show("Disk that a further version takes", added[self.ours], "MB")

    def predict(self) -> None:
        photograph = self.photographs()[0]
        _compare(
            "predict on one image", [self._predict(photograph) for _ in range(3 * self._turns)]
        )

    def huge_images(self) -> None:
        paths = inputs.huge(self.folder)
        measure = f"Peak memory of predict on {len(paths)} JPEGs of 48 megapixels"
        _show_peak(measure, [self._predict(*paths)])

    def _small_model(self, checkout: Checkout) -> Path:
        """Making it also fills the cache with whatever this code has yet to convert or trace."""
        self._small_run(checkout, "model")
        return checkout.folder / "model"

    def _small_run(self, checkout: Checkout, name: str) -> Cost:
        shutil.rmtree(checkout.folder / "cache/features", ignore_errors=True)
        recipe = ("--recipe", "fast") if checkout is self.ours else ()
        return checkout.run(name, "--task", "fsl", "--dataset", inputs.sixty(self.folder), *recipe)

    def _predict(self, *paths: Path) -> list[Cost]:
        return [
            each.command("train.predict", self.small_model(each), *paths) for each in self._both
        ]


def _megabytes(folder: Path) -> float:
    """Hard links to one file count once."""
    files = (path.lstat() for path in folder.rglob("*") if path.is_file())
    return sum({(file.st_dev, file.st_ino): file.st_size for file in files}.values()) / 1e6


def _compare(measure: str, turns: Sequence[Sequence[Cost]], rival: str = "the release") -> None:
    """Each turn has our cost, and then any rival's."""
    seconds = [[cost.seconds for cost in each] for each in zip(*turns, strict=True)]
    medians = list(map(statistics.median, seconds))
    spreads = (
        f"{statistics.median(each):.2f} s ({min(each):.2f} to {max(each):.2f})" for each in seconds
    )
    print("  " + " against ".join(spreads))
    if len(medians) == 1:
        show(measure, medians[0], "s")
    else:
        show(f"{measure}, against {rival}", medians[0] / medians[1])


def _show_peak(measure: str, turns: Sequence[Sequence[Cost]]) -> None:
    peaks = [max(cost.gigabytes for cost in each) for each in zip(*turns, strict=True)]
    print(f"{measure}:", " against ".join(f"{peak:.2f} GB" for peak in peaks))
