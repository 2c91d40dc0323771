"""Runs an export on image files as TF Serving does: in a bare graph, by each `SignatureDef`.

It needs TensorFlow alone, so it can try an export under a server's version of TensorFlow.

python benchmarks/by_signature.py saved_models/fsl-birds/1 photo.jpg ...
"""

import argparse
import csv
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

Outputs = dict[str, np.ndarray]


def run_signatures(export: Path, images: list[bytes]) -> dict[str, Outputs]:
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        model = tf.compat.v1.saved_model.load(session, ["serve"], str(export))
        return {
            name: session.run(
                {key: output.name for key, output in signature.outputs.items()},
                {signature.inputs["image_bytes"].name: images},
            )
            for name, signature in model.signature_def.items()
            if "image_bytes" in signature.inputs
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export", type=Path, help="one version's folder")
    parser.add_argument("images", type=Path, nargs="+")
    flags = parser.parse_args()
    answers = run_signatures(flags.export, [path.read_bytes() for path in flags.images])
    print(f"TensorFlow {tf.__version__} ran {', '.join(sorted(answers))}.", file=sys.stderr)

    default = answers["serving_default"]
    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(["image", "valid", "label", "probability"])
    for row, path in enumerate(flags.images):
        best = default["probabilities"][row].argmax()
        label, probability = default["labels"][row, best], default["probabilities"][row, best]
        table.writerow([path, default["valid"][row], label.decode(), f"{probability:.6f}"])


if __name__ == "__main__":
    main()
