"""Validates adaptation on a labelled slice of the target's training split, never on its test split.

python -m benchmarks.adaptation usps mnist [--ablate] [--unequal] [--set KEY=VALUE ...]
"""

import argparse
import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from input_pipelines.split_table import format_split_table
from train import api, console
from train.flags import add_settings_flag
from train.request import Request

_SLICE = 3000


def write_split(source: str, target: str, unequal: bool, path: Path) -> None:
    """With `unequal`, each digit is two thirds as common as the one before."""
    from train.data import open_target

    images, rng = open_target(Request("da", target, (source,))), np.random.default_rng(0)
    rows = rng.permutation(images.rows("train"))
    if unequal:
        rows = rows[rng.random(len(rows)) < (2 / 3) ** images.labels[rows]]
    splits = np.where(np.arange(len(rows)) < min(_SLICE, len(rows) // 4), "test", "train")
    path.write_text(format_split_table(images.take(rows).with_splits(splits)), "utf-8")


@contextlib.contextmanager
def separate_passes() -> Iterator[None]:
    """Each domain is normalised by its own batch statistics, and guessed at with their mean."""
    import keras

    from keras_attr.models import LDVA

    joint = LDVA._features

    def apart(model: LDVA, inputs: Any, training: bool | None = None) -> Any:
        if not training:
            return joint(model, inputs, training)
        halves = [joint(model, half, training) for half in keras.ops.split(inputs, 2)]
        return keras.tree.map_structure(lambda *both: keras.ops.concatenate(both), *halves)

    with mock.patch.object(LDVA, "_features", apart):
        yield


@contextlib.contextmanager
def balance_term() -> Iterator[None]:
    """Adds a loss that pulls each target batch's mean prediction towards equal shares."""
    from keras import ops

    from keras_attr.layers import ClassHead

    plain = ClassHead.task_loss

    def balanced(head: ClassHead, labels: Any, scores: Any) -> Any:
        shares = ops.mean(ops.softmax(ops.split(scores, 2)[1] * head.scale), axis=0)
        unevenness = ops.sum(shares * ops.log(shares * scores.shape[-1] + 1e-8))
        return plain(head, labels, scores) + unevenness

    with mock.patch.object(ClassHead, "task_loss", balanced):
        yield


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("target")
    parser.add_argument("--ablate", action="store_true", help="also adapt in two other ways")
    parser.add_argument("--unequal", action="store_true", help="make the target's classes unequal")
    add_settings_flag(parser, "--set", "overrides", "override fields of the recipe")
    flags = parser.parse_args()
    console.import_tensorflow()
    out = Path("runs", f"validate-{flags.source}-{flags.target}" + "-unequal" * flags.unequal)
    out.mkdir(parents=True, exist_ok=True)
    write_split(flags.source, flags.target, flags.unequal, out / "slice.csv")
    shutil.rmtree(out / "run", ignore_errors=True)

    variants: list[Any] = [contextlib.nullcontext, *[separate_passes, balance_term] * flags.ablate]
    for variant in variants:
        # Every variant resumes from the same source-only checkpoint.
        for name in ("results.json", "checkpoints/adapt.npz"):
            (out / "run" / name).unlink(missing_ok=True)
        with variant():
            result = api.train(
                "da",
                flags.target,
                source=flags.source,
                overrides=dict(flags.overrides),
                splits=out / "slice.csv",
                out=out / "run",
                export=False,
            )
        label = "as built" if variant is contextlib.nullcontext else variant.__name__
        recalls = [round(row["recall"] or 0) for row in result.results["classes"]]
        scores = "{source_only:.2f} -> {adapted:.2f}".format(**result.metrics)
        print(f"{out.name}, {label}: {scores}; recall by class {recalls}", flush=True)


if __name__ == "__main__":
    main()
