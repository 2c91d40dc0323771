"""Scores a CUB export on the test JPEGs, in a process that cannot import this project.

python benchmarks/saved_model.py RUN_FOLDER DATA_DIR [FOLDER_WITHOUT_BIRDS ...]
"""

import argparse
import csv
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf


def serve(model: Any, paths: list[Path]) -> dict[str, np.ndarray]:
    batches = [
        model.signatures["serving_default"](
            tf.constant([p.read_bytes() for p in paths[at : at + 8]])
        )
        for at in range(0, len(paths), 8)
    ]
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("strangers", type=Path, nargs="*")
    flags = parser.parse_args()
    sys.modules.update(dict.fromkeys(("keras_attr", "keras_hub", "train")))  # type: ignore[arg-type]
    results = json.loads((flags.run / "results.json").read_text("utf-8"))
    model = tf.saved_model.load(results["export"])
    with (flags.run / "splits.csv").open(encoding="utf-8") as file:
        names = [row["image"] for row in csv.DictReader(file) if row["split"] == "test"]

    answers = serve(model, [flags.data / "cub/CUB_200_2011/images" / name for name in names])
    truth = np.array([name.partition("/")[0] for name in names])
    right, sure = answers["labels"][:, 0].astype(str) == truth, answers["probabilities"][:, 0]
    recall = {name: 100 * right[truth == name].mean() for name in set(truth)}
    unseen, seen = (
        np.mean([r for name, r in recall.items() if (name in results["zsl_classes"]) == held_out])
        for held_out in (True, False)
    )
    gaps = np.bincount(np.minimum((sure * 15).astype(int), 14), right - sure)
    served = {
        "unseen": unseen,
        "seen": seen,
        "h": 2 * unseen * seen / (unseen + seen),
        "calibration_error": np.abs(gaps).sum() / len(right),
        "flagged_unknown": 100 * answers["unknown"].mean(),
    }
    for name, value in served.items():
        print(f"{name}: served {value:.3f}, reported {results['metrics'][name]:.3f}", flush=True)
    for folder in flags.strangers:
        unknown = serve(model, sorted(folder.rglob("*.jpg")))["unknown"]
        print(f"{folder.name}: {100 * unknown.mean():.1f}% of {len(unknown)} flagged unknown")


if __name__ == "__main__":
    main()
