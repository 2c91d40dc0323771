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

from input_pipelines.tables.table import to_csv
from train.commands import console
from train.experiment.request import Request

_SHOTS = 5


def teach(model: Path | str, into: Path, *flags: str) -> None:
    began = time.monotonic()
    command = [sys.executable, "-m", "train.teach", str(model), "--export-dir", str(into), *flags]
    subprocess.run(command, check=True, capture_output=True)
    print(f"teach {flags[0]}: {time.monotonic() - began:.0f} s, start-up included", flush=True)


def test_embeddings(run: Path, images: Any) -> np.ndarray:
    """From the cached features, which is minutes faster than through the SavedModel."""
    import keras

    from keras_attr import FeatureExtractor

    model, extractor, embeddings = (
        keras.saving.load_model(run / "model.keras"),
        FeatureExtractor(),
        [],
    )
    for rows in np.array_split(np.arange(len(images)), 5):
        features = extractor.extract([images.read(row) for row in rows], maps=True)
        embeddings.append(model.head.embed(model.encode(features._asdict())))
    return np.concatenate(embeddings)


def predictions(export: Path | str, embeddings: np.ndarray) -> np.ndarray:
    import keras_attr

    model = keras_attr.load(export)
    table = model._runtime.classes().table.shifted(-np.array(model._manifest.penalties()))
    return np.array(model.classes)[table.best(embeddings)[0]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="of `--task gzsl --dataset cub` with the defaults")
    run = parser.parse_args().run
    console.import_tensorflow()
    from keras_attr.metrics import class_average_accuracy
    from train.experiment.data import open_target

    results, request = json.loads((run / "results.json").read_text("utf-8")), Request("gzsl", "cub")
    cub, unseen = open_target(request), results["zsl_classes"]
    test, table = cub.take(cub.rows("test")), cub.class_attributes or {}
    truth, embeddings = np.array(cub.classes)[test.labels], test_embeddings(run, test)

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        teach(results["export"], scratch / "removed", "--remove", *unseen)
        rows: Any = [
            ["class", *table[unseen[0]]],
            *([bird, *table[bird].values()] for bird in unseen),
        ]
        (scratch / "unseen.csv").write_text(to_csv(rows), "utf-8")
        teach(scratch / "removed", scratch / "again", "--attributes", str(scratch / "unseen.csv"))
        same = predictions(scratch / "again", embeddings) == predictions(
            results["export"], embeddings
        )
        print(f"From attributes: {same.sum()} of {len(same)} predictions are the original's")

        shown, rng = np.zeros(len(test), bool), np.random.default_rng(0)
        for bird in unseen:
            (scratch / "examples" / bird).mkdir(parents=True)
            for row in rng.choice(np.flatnonzero(truth == bird), _SHOTS, replace=False):
                (scratch / "examples" / test.images[row]).write_bytes(test.read(row))
                shown[row] = True
        teach(scratch / "removed", scratch / "shown", "--examples", str(scratch / "examples"))
        guesses, taught = predictions(scratch / "shown", embeddings), np.isin(truth, unseen)
        for label, mask in (("taught", taught & ~shown), ("seen", ~taught)):
            accuracy = class_average_accuracy(truth[mask], guesses[mask])
            print(f"From {_SHOTS} images each: {accuracy:.1f} on the {label} classes")


if __name__ == "__main__":
    main()
