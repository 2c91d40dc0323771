"""Validates adaptation on a labelled slice of the target's training split, never on its test split.

python -m benchmarks.adaptation usps mnist [--ablate NAME ...] [--unequal] [--set KEY=VALUE ...]
"""

import argparse
import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from input_pipelines.tables.split_table import format_split_table
from train import api
from train.commands import console
from train.commands.flags import add_settings_flag
from train.experiment.request import Request

_SLICE = 3000


def write_split(source: str, target: str, unequal: bool, path: Path) -> None:
    """With `unequal`, each digit is two thirds as common as the one before."""
    from train.experiment.data import open_target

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
    ablations = {ablation.__name__: ablation for ablation in (separate_passes, balance_term)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("target")
    parser.add_argument("--ablate", nargs="+", choices=ablations, default=[])
    parser.add_argument("--unequal", action="store_true", help="make the target's classes unequal")
    add_settings_flag(parser, "--set", "overrides", "override fields of the recipe")
    flags = parser.parse_args()
    console.import_tensorflow()

    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        write_split(flags.source, flags.target, flags.unequal, scratch / "slice.csv")
        for name in flags.ablate:
            stack.enter_context(ablations[name]())
        result = api.train(
            "da",
            flags.target,
            source=flags.source,
            overrides=dict(flags.overrides),
            splits=scratch / "slice.csv",
            out=scratch / "run",
            export=False,
        )
    recalls = [round(row["recall"] or 0) for row in result.results["classes"]]
    scores = "{source_only:.2f} -> {adapted:.2f}".format(**result.metrics)
    print(f"Accuracy {scores}; recall by class {recalls}")


if __name__ == "__main__":
    main()
