"""Whole commands, timed from start to exit."""

import csv
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.small_sets import small_sets
from benchmarks.speed.timing import show

_ROOT = Path(__file__).parents[2]
_TURNS = 3


class Bench:
    def __init__(self, folder: Path, release: Path) -> None:
        self._folder, self._release, self.cache = folder, release, folder / "cache"
        folder.mkdir(parents=True, exist_ok=True)

    def photographs(self) -> list[Path]:
        """Ten of each class of `waste`, in class folders."""
        if not (self._folder / "sixty").exists():
            waste = small_sets()["waste"]
            for label, name in enumerate(waste.classes):
                (self._folder / "sixty" / name).mkdir(parents=True)
                own = [
                    path for path, of in zip(waste.paths, waste.labels, strict=True) if of == label
                ]
                for path in own[:10]:
                    shutil.copy(path, self._folder / "sixty" / name)
        return sorted(self._folder.glob("sixty/*/*"))

    def small_model(self, code: Path = _ROOT) -> Path:
        model = self._folder / ("ours" if code == _ROOT else "released")
        if not model.exists():
            print(f"  The first run ever of {model.name}: {self._small_run(code, model):.1f} s")
        return model

    def small_folder(self) -> None:
        """The backbone's weights and their conversion are on disk, and the features are not."""
        self.small_model()
        turns = [
            (
                self._small_run(_ROOT, self._folder / "again"),
                self._seconds(_ROOT, "benchmarks.speed.plain", "sixty"),
            )
            for _ in range(_TURNS)
        ]
        _compare("60 photographs to a scored export, against the plain script", turns)

    def predict(self) -> None:
        photograph = self.photographs()[0]
        turns = [
            [
                self._seconds(code, "train.predict", self.small_model(code), photograph)
                for code in (_ROOT, self._release)
            ]
            for _ in range(_TURNS)
        ]
        _compare("predict on one image, against the release", turns)

    def first_cub_run(self, share: float) -> None:
        """Only the weights are on disk: TFDS's records, the conversion and the tracing count."""
        flags: list[object] = ["--task", "gzsl", "--dataset", "cub"]
        if share < 1:
            flags += ["--splits", self._share_of_cub(share)]
        times = {}
        # Ours comes last, so that its features stay for later runs.
        for name, code in (("cub-released", self._release), ("cub-ours", _ROOT)):
            self._forget("records", "features", "litert", "graphs")
            places = ["--out", name, "--overwrite", "--export-dir", f"{name}-model"]
            times[code] = self._seconds(code, "train.run", *flags, *places)
        turn = [times[_ROOT], times[self._release]]
        _compare(f"The first run on {share:.0%} of CUB, against the release", [turn])

    def _share_of_cub(self, share: float) -> Path:
        from input_pipelines.tables.split_table import format_split_table
        from train.experiment.data import load_data
        from train.experiment.request import Request

        header, *rows = csv.reader(
            format_split_table(load_data(Request("gzsl", "cub")).listed).splitlines()
        )
        table = self._folder / "share.csv"
        with table.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([header, *rows[:: round(1 / share)]])
        return table

    def _small_run(self, code: Path, model: Path) -> float:
        self.photographs()
        self._forget("features")
        places = ["--out", f"{model}-run", "--overwrite", "--export-dir", model]
        return self._seconds(code, "train.run", "--task", "fsl", "--dataset", "sixty", *places)

    def _forget(self, *kinds: str) -> None:
        for kind in kinds:
            shutil.rmtree(self.cache / kind, ignore_errors=True)

    def _seconds(self, code: Path, module: str, *arguments: object) -> float:
        began = time.monotonic()
        subprocess.run(
            [sys.executable, "-m", module, *map(str, arguments)],
            cwd=self._folder,
            env=os.environ | {"PYTHONPATH": str(code)},
            stdout=sys.stderr,
            check=True,
        )
        return time.monotonic() - began


def _compare(measure: str, turns: Sequence[Sequence[float]]) -> None:
    ours, theirs = map(statistics.median, zip(*turns, strict=True))
    print(f"  {ours:.2f} s against {theirs:.2f} s")
    show(measure, ours / theirs)
