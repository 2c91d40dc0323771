"""Closed form against training by gradient, on the same frozen features and the same test images.

python -m benchmarks.closed_form [NAME ...]
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.small_sets import data_folder, small_sets
from input_pipelines.tables.writing import to_csv
from train import api
from train.experiment.data import open_target
from train.experiment.request import Request
from train.tasks.registry import prepare

_PLACE = Path("runs", "closed-form")
_SCORED_A_CLASS = 10


def waste(images_a_class: int) -> dict[str, Any]:
    """Some of its training images a class, and the rest as the test split."""
    small, rng, folder = (
        small_sets()["waste"],
        np.random.default_rng(0),
        data_folder() / "field/waste",
    )
    rows = [("image", "split")]
    for label in range(len(small.classes)):
        for rank, at in enumerate(rng.permutation(np.flatnonzero(small.labels == label))):
            name = small.paths[at].relative_to(folder).as_posix()
            rows.append((name, "train" if rank < images_a_class else "test"))
    return {"task": "fsl", "dataset": folder, "splits": _table(f"waste-{images_a_class}", rows)}


def birds(classes: int, images_a_class: int) -> dict[str, Any]:
    """Some of CUB's training classes, against its validation classes. No test image is used."""
    cub, rows = open_target(prepare(Request("gzsl", "cub"))), [("image", "split")]
    seen = np.random.default_rng(0).permutation(cub.classes_in(cub.rows("train")))[:classes]
    for label in (*seen, *cub.classes_in(cub.rows("validation"))):
        names = cub.images[(cub.labels == label) & (cub.splits != "test")]
        rows += [(name, "test") for name in names[:_SCORED_A_CLASS]]
        if label in seen:
            rows += [(name, "train") for name in names[_SCORED_A_CLASS:][:images_a_class]]
    table = _table(f"birds-{classes}-{images_a_class}", rows)
    return {"task": "gzsl", "dataset": "cub", "splits": table}


def _table(name: str, rows: list[tuple[str, str]]) -> Path:
    _PLACE.mkdir(parents=True, exist_ok=True)
    (table := _PLACE / f"{name}.csv").write_text(to_csv(rows), "utf-8")
    return table


def main() -> None:
    cases = {
        "waste-10": lambda: waste(10),
        "waste-50": lambda: waste(50),
        "birds-20-10": lambda: birds(20, 10),
        "birds-100-10": lambda: birds(100, 10),
        "birds-100-30": lambda: birds(100, 30),
        "cub": lambda: {"task": "gzsl", "dataset": "cub"},
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {', '.join(cases)}")
    for name in parser.parse_args().names or cases:
        for below in (10**6, 0):
            overrides = {"closed_form_below": below, "refit": False}
            results = api.train(**cases[name](), overrides=overrides, export=False).results
            seconds = results["seconds"]["total"] - results["seconds"]["encode"]
            score = results["expected"]["value"]
            print(f"{name}, {results['fit']}: {score:.1f} in {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
