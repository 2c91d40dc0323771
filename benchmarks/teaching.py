"""Scores a CUB run's SavedModel. Then removes its unseen classes, and teaches them again.

python -m benchmarks.teaching RUN_FOLDER
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

import keras_attr
from benchmarks import sets
from benchmarks.internals import built_in
from keras_attr.metrics import class_average_accuracy, harmonic_mean

_SHOTS = 5


def score_saved_model(export: str, files: list[bytes], truth: np.ndarray, unseen: list) -> None:
    model = tf.saved_model.load(export)

    def served(images: list[bytes], output: str) -> np.ndarray:
        batches = tf.data.Dataset.from_tensor_slices(images).batch(8)
        return np.concatenate([model.signatures["serving_default"](b)[output] for b in batches])

    guesses = np.array([labels[0].decode() for labels in served(files, "labels")])
    is_unseen = np.isin(truth, unseen)
    halves = (class_average_accuracy(truth[h], guesses[h]) for h in (is_unseen, ~is_unseen))
    print(f"H {harmonic_mean(*halves):.1f}, and {served(files, 'unknown').mean():.1%} unknown")
    for name in ("scenes", "textures"):
        paths = (sets.data_folder() / "attribute_domains" / name).rglob("*.jpg")
        print(f"{name}: {served([p.read_bytes() for p in paths], 'unknown').mean():.1%} unknown")


def main(run: Path, scratch: Path) -> None:
    results = json.loads((run / "results.json").read_text("utf-8"))
    cub, unseen = built_in("gzsl", "cub"), results["zsl_classes"]
    test, table = cub.take(cub.rows("test")), cub.class_attributes or {}
    files = [test.read(row) for row in range(len(test))]
    truth = np.array(cub.classes)[test.labels]
    score_saved_model(results["export"], files, truth, unseen)

    def predictions(model: keras_attr.ExportedModel) -> np.ndarray:
        return np.array([answer.labels[0] for answer in model.predict(files, top_k=1)])

    original = keras_attr.load(results["export"])
    removed = original.teach(remove=unseen, export_dir=scratch / "removed")
    attributes = {bird: table[bird] for bird in unseen}
    described = removed.teach(attributes=attributes, export_dir=scratch / "described")
    same = predictions(described) == predictions(original)
    print(f"From attributes: {same.sum()} of {len(same)} predictions are the original's")

    is_shown, examples, rng = np.zeros(len(test), bool), {}, np.random.default_rng(0)
    for bird in unseen:
        rows = rng.choice(np.flatnonzero(truth == bird), _SHOTS, replace=False)
        examples[bird] = [files[row] for row in rows]
        is_shown[rows] = True
    guesses = predictions(removed.teach(examples=examples, export_dir=scratch / "shown"))
    is_taught = np.isin(truth, unseen)
    for classes, scored in (("taught", is_taught & ~is_shown), ("seen", ~is_taught)):
        accuracy = class_average_accuracy(truth[scored], guesses[scored])
        print(f"From {_SHOTS} images each: {accuracy:.1f} on the {classes} classes")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
