"""Zero-shot on CUB in closed form and by gradient, on the same features and test images."""

from pathlib import Path

import numpy as np

from benchmarks.internals import built_in
from input_pipelines.tables.writing import to_csv
from train import api

_PLACE = Path("runs", "closed-form")
_SCORED_A_CLASS = 10


def write_split(classes: int, images_a_class: int) -> Path:
    """Some of CUB's training classes, against its validation classes. No test image is used."""
    cub, rows = built_in("gzsl", "cub"), [("image", "split")]
    seen = np.random.default_rng(0).permutation(cub.classes_in(cub.rows("train")))[:classes]
    for label in (*seen, *cub.classes_in(cub.rows("validation"))):
        names = cub.images[(cub.labels == label) & (cub.splits != "test")]
        rows += [(name, "test") for name in names[:_SCORED_A_CLASS]]
        if label in seen:
            rows += [(name, "train") for name in names[_SCORED_A_CLASS:][:images_a_class]]
    _PLACE.mkdir(parents=True, exist_ok=True)
    table = _PLACE / f"birds-{classes}-{images_a_class}.csv"
    table.write_text(to_csv(rows), "utf-8")
    return table


def main() -> None:
    for size in ((20, 10), (100, 10), (100, 30), None):
        splits = write_split(*size) if size else None
        for below in (10**6, 0):
            overrides = {"closed_form_below": below, "refit": False}
            run = api.train("gzsl", "cub", splits=splits, overrides=overrides, export=False)
            score = run.results["expected"]["value"]
            print(f"{size or 'All'}, {run.results['fit']}: H {score:.1f}", flush=True)


if __name__ == "__main__":
    main()
