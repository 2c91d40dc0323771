"""Closed form against training by gradient, on the same frozen features and the same test images.

python -m benchmarks.closed_form [NAME ...]
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.small_sets import data_folder, small_sets
from input_pipelines.tables.table import to_csv
from train import api

_PLACE = Path("runs", "closed-form")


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
    table = _PLACE / f"waste-{images_a_class}.csv"
    table.parent.mkdir(parents=True, exist_ok=True)
    table.write_text(to_csv(rows), "utf-8")
    return {"task": "fsl", "dataset": folder, "splits": table}


def main() -> None:
    cases = {
        "waste-10": lambda: waste(10),
        "waste-50": lambda: waste(50),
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
