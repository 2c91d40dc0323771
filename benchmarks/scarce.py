"""Compares attribute transfer with logistic regression when 10% or 2% of a target is labelled.

python -m benchmarks.scarce FOLDER FOLDER ... [--backbone NAME] [--seeds 0 1 2] [--validate]

A quarter of the labelled images validate. Two fifths of each domain, the same for every seed, are
the test images; `--validate` scores the unlabelled rest in their place, to choose settings on.
"""

import argparse
from pathlib import Path

import numpy as np

from input_pipelines.splits import draw
from input_pipelines.tables.split_table import format_split_table
from train import api
from train.commands import console
from train.commands.flags import add_settings_flag
from train.experiment.request import Request

_SCORES = {
    "attention-dd": ("attention-dd", "metrics", "f1"),
    "target-only": ("target-only", "metrics", "f1"),
    "balanced logistic regression": ("target-only", "baseline", "balanced_logistic_f1"),
    "tuned logistic regression": ("target-only", "baseline", "tuned_logistic_f1"),
}


def write_split(target: Path, share: float, seed: int, validate: bool) -> Path:
    from train.experiment.data import open_target

    images = open_target(Request("transfer", str(target), method="target-only"))
    held_out = np.array([draw(group, -1) < 0.4 for group in images.groups])
    pool = np.random.default_rng(seed).permutation(np.flatnonzero(~held_out))
    labelled, rest = np.split(pool, [round(share * len(images))])
    scored = rest if validate else np.flatnonzero(held_out)
    splits = np.where(np.arange(len(labelled)) % 4 == 3, "validation", "train").tolist()
    chosen = images.take(np.concatenate([labelled, scored]))
    path = Path("runs", "scarce", f"{target.name}-{share}-{seed}{'-validate' * validate}.csv")
    path.parent.mkdir(parents=True, exist_ok=True)
    table = format_split_table(chosen.with_splits(np.array(splits + ["test"] * len(scored))))
    path.write_text(table, "utf-8")
    return path


def f_measures(flags: argparse.Namespace, target: Path, share: float, seed: int) -> list[float]:
    table = write_split(target, share, seed, flags.validate)
    runs = {
        method: api.train(
            "transfer",
            target,
            source=[domain for domain in flags.domains if domain != target],
            method=method,
            backbone=flags.backbone,
            splits=table,
            seed=seed,
            overrides={"refit": False} | dict(flags.overrides),
            export=False,
        ).results
        for method in ("attention-dd", "target-only")
    }
    return [runs[method][section][key] for method, section, key in _SCORES.values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("domains", nargs="+", type=Path)
    parser.add_argument("--backbone")
    parser.add_argument("--shares", nargs="+", type=float, default=[0.1, 0.02])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--validate", action="store_true")
    add_settings_flag(parser, "--set", "overrides", "override fields of the recipe")
    flags = parser.parse_args()
    console.import_tensorflow()
    for share in flags.shares:
        grid = [[f_measures(flags, d, share, seed) for d in flags.domains] for seed in flags.seeds]
        for name, means in zip(_SCORES, np.mean(grid, axis=1).T, strict=True):
            spread = f" ± {means.std(ddof=1):.1f}" if len(means) > 1 else ""
            print(f"{share:.0%} labelled, {name}: F {means.mean():.1f}{spread}", flush=True)


if __name__ == "__main__":
    main()
