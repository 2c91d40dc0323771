"""Makes the runs behind docs/results.md, and prints their scores. Finished runs are not repeated.

python -m benchmarks.scores [NAME ...] [--seeds 0 1 2]
"""

import argparse
import contextlib
import statistics
import sys
from collections.abc import Iterator
from typing import Any
from unittest import mock

from train import api
from train.commands import console
from train.experiment.request import Request

_CUB = {"task": "gzsl", "dataset": "cub"}
_RESNET = _CUB | {"backbone": "resnet18"}
_WITH_PLAIN = {
    "gzsl-cub": _CUB,
    "gzsl-cub-resnet18": _RESNET,
    "gzsl-cub-resnet18-accurate": _RESNET | {"recipe": "accurate"},
    "fsl-omniglot": {"task": "fsl", "dataset": "omniglot"},
    "da-mnist-usps": {"task": "da", "source": "mnist", "dataset": "usps"},
    "da-usps-mnist": {"task": "da", "source": "usps", "dataset": "mnist"},
    "da-svhn-mnist": {"task": "da", "source": "svhn", "dataset": "mnist"},
}


def _plain(flags: dict[str, Any]) -> dict[str, Any]:
    """Two slots, one part and the summary, whose code is as wide as the recipe's."""
    source = (flags["source"],) if "source" in flags else ()
    recipe: Any = Request(**{**flags, "source": source}).settings
    prototypes = recipe.prototypes * (recipe.parts + 1) // 2
    no_part_losses = {"compactness_weight": 0, "diversity_weight": 0}
    return flags | {"overrides": {"parts": 1, "prototypes": prototypes, **no_part_losses}}


RUNS: dict[str, dict[str, Any]] = {
    **_WITH_PLAIN,
    **{f"{name}-plain": _plain(flags) for name, flags in _WITH_PLAIN.items()},
    "gzsl-cub-parts": {**_CUB, "overrides": {"whole_image": False}},
    "fsl-cub": {"task": "fsl", "dataset": "cub"},
    "fsl-mini_imagenet": {"task": "fsl", "dataset": "mini_imagenet"},
}


@contextlib.contextmanager
def without_attention() -> Iterator[None]:
    """The plain baseline: the one part is the mean of the whole map."""
    from keras_attr.layers import PartAttention

    attend = PartAttention.call

    def evenly(layer: PartAttention, maps: Any, grouping: Any) -> tuple[Any, Any]:
        return attend(layer, maps, 0 * grouping)

    with mock.patch.object(PartAttention, "call", evenly):
        yield


def run(name: str, seed: int) -> dict[str, Any]:
    if not name.endswith("-plain"):
        return api.train(**RUNS[name], seed=seed, export=False).results
    console.import_tensorflow()
    with without_attention():
        # A run's identity knows nothing of the patch, so it gets a folder of its own.
        return api.train(**RUNS[name], seed=seed, out=f"runs/{name}/{seed}", export=False).results


def report(names: list[str], seeds: list[int]) -> None:
    for name in names:
        runs = [run(name, seed) for seed in seeds]
        print(f"{name}: {statistics.mean(one['seconds']['total'] for one in runs):.0f} s a run")
        for section in ("metrics", "baseline"):
            for key in runs[0].get(section, ()):
                values = [one[section][key] for one in runs]
                spread = f" ± {statistics.stdev(values):.3f}" if len(values) > 1 else ""
                print(f"  {section}/{key}: {statistics.mean(values):.3f}{spread}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {', '.join(RUNS)}")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    flags = parser.parse_args()
    if unknown := set(flags.names) - RUNS.keys():
        parser.error(f"no such run: {', '.join(unknown)}")
    return console.run_command(lambda: report(flags.names or list(RUNS), flags.seeds))


if __name__ == "__main__":
    sys.exit(main())
