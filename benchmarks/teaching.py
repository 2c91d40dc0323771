"""Removes a CUB export's unseen classes, and teaches them again from attributes and from images.

python -m benchmarks.teaching RUN_FOLDER
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from input_pipelines.image_set import ImageSet
from input_pipelines.tables.writing import to_csv
from keras_attr.heads.embedding import Views
from keras_attr.metrics import class_average_accuracy
from keras_attr.store import versions
from keras_attr.store.version import Version
from train.commands import console
from train.experiment.data import open_target
from train.experiment.request import Request
from train.tasks.registry import prepare

_SHOTS = 5


def teach(model: Path | str, into: Path, *flags: str) -> None:
    began = time.monotonic()
    command = [sys.executable, "-m", "train.teach", str(model), "--export-dir", str(into), *flags]
    subprocess.run(command, check=True, capture_output=True)
    print(f"teach {flags[0]}: {time.monotonic() - began:.0f} s, start-up included", flush=True)


def predictions(export: Path | str, views: Views) -> np.ndarray:
    version = Version(versions.resolve(Path(export)))
    embedder, answers = version.maths
    probabilities = answers(views | {"embedding": embedder.embed(views)})["probabilities"]
    return np.array(version.manifest.classes)[probabilities.argmax(axis=1)]


def views_of(export: str, images: ImageSet) -> Views:
    """From the cached features, which is minutes faster than through the SavedModel."""
    version = Version(Path(export))
    encoded = version.sight.encode(images.digests, images.read, maps=True)
    return encoded.views(version.maths.embedder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="of `--task gzsl --dataset cub` with the defaults")
    run = parser.parse_args().run
    console.quieten_tensorflow()
    results = json.loads((run / "results.json").read_text("utf-8"))
    cub, unseen = open_target(prepare(Request("gzsl", "cub"))), results["zsl_classes"]
    test, table = cub.take(cub.rows("test")), cub.class_attributes or {}
    truth, views = np.array(cub.classes)[test.labels], views_of(results["export"], test)

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        teach(results["export"], scratch / "removed", "--remove", *unseen)
        rows: Any = [
            ["class", *table[unseen[0]]],
            *([bird, *table[bird].values()] for bird in unseen),
        ]
        (scratch / "unseen.csv").write_text(to_csv(rows), "utf-8")
        teach(scratch / "removed", scratch / "again", "--attributes", str(scratch / "unseen.csv"))
        same = predictions(scratch / "again", views) == predictions(results["export"], views)
        print(f"From attributes: {same.sum()} of {len(same)} predictions are the original's")

        shown, rng = np.zeros(len(test), bool), np.random.default_rng(0)
        for bird in unseen:
            (scratch / "examples" / bird).mkdir(parents=True)
            for row in rng.choice(np.flatnonzero(truth == bird), _SHOTS, replace=False):
                (scratch / "examples" / test.images[row]).write_bytes(test.read(row))
                shown[row] = True
        teach(scratch / "removed", scratch / "shown", "--examples", str(scratch / "examples"))
        guesses, taught = predictions(scratch / "shown", views), np.isin(truth, unseen)
        for label, mask in (("taught", taught & ~shown), ("seen", ~taught)):
            accuracy = class_average_accuracy(truth[mask], guesses[mask])
            print(f"From {_SHOTS} images each: {accuracy:.1f} on the {label} classes")


if __name__ == "__main__":
    main()
