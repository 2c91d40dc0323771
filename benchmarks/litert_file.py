"""The file for devices against the SavedModel, on a CUB run's test images.

python -m benchmarks.litert_file RUN_FOLDER [--every 1]
"""

import argparse
import csv
import json
import tempfile
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

import keras_attr
from benchmarks.small_sets import data_folder
from keras_attr import parallel
from keras_attr.litert.graph import Graph
from keras_attr.metrics import class_average_accuracy, harmonic_mean
from train.export import export


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--every", type=int, default=1, help="take only every Nth image")
    flags = parser.parse_args()
    results = json.loads((flags.run / "results.json").read_bytes())
    with (flags.run / "splits.csv").open(encoding="utf-8", newline="") as table:
        names = [row["image"] for row in csv.DictReader(table) if row["split"] == "test"]
    by_name = {path.name: path for path in data_folder().glob("cub/CUB_200_2011/images/*/*")}
    paths = [by_name[Path(name).name] for name in names[:: flags.every]]
    with tempfile.TemporaryDirectory() as scratch:
        file = export(results["export"], scratch, format="litert")
        graph, labels = (
            Graph(file.read_bytes()),
            json.loads(zipfile.ZipFile(file).read("labels.json")),
        )

    def on_device(path: Path) -> str:
        """With Pillow's resizing, as the manual's example has."""
        pixels = Image.open(path).convert("RGB").resize((224, 224), Image.Resampling.BILINEAR)
        return labels[graph({"pixels": np.asarray(pixels)})["probabilities"].argmax()]

    saved = keras_attr.load(results["export"], engine="tensorflow")
    answers = {
        "LiteRT file": np.array(list(parallel.in_order(on_device, paths, parallel.worker_count()))),
        "SavedModel": np.array([one.labels[0] for one in saved.predict(paths, 1)]),
    }
    # The folders are numbered in the order of the classes.
    truth = np.array([labels[int(path.parent.name[:3]) - 1] for path in paths])
    unseen = np.isin(truth, results["zsl_classes"])
    print(f"{len(paths)} images; the file has {len(graph.content) / 1e6:.1f} MB")
    for name, own in answers.items():
        h = harmonic_mean(*(class_average_accuracy(truth[r], own[r]) for r in (unseen, ~unseen)))
        print(f"{name}: H {h:.2f}")
    print(f"The same top answer: {np.mean(np.equal(*answers.values())):.1%}")


if __name__ == "__main__":
    main()
