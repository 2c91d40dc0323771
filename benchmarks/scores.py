"""Makes the runs behind docs/results.md, and prints their scores. Finished runs are not repeated.

python -m benchmarks.scores [NAME ...] [--seeds 0 1 2]
"""

import argparse
import statistics
import sys
from typing import Any

from train import api, console

RUNS: dict[str, dict[str, Any]] = {
    "gzsl-cub": {"task": "gzsl", "dataset": "cub"},
    "gzsl-cub-parts": {"task": "gzsl", "dataset": "cub", "overrides": {"whole_image": False}},
    "gzsl-cub-resnet18": {"task": "gzsl", "dataset": "cub", "backbone": "resnet18"},
    "fsl-omniglot": {"task": "fsl", "dataset": "omniglot"},
    "fsl-cub": {"task": "fsl", "dataset": "cub"},
    "fsl-mini_imagenet": {"task": "fsl", "dataset": "mini_imagenet"},
    "da-mnist-usps": {"task": "da", "source": "mnist", "dataset": "usps"},
    "da-usps-mnist": {"task": "da", "source": "usps", "dataset": "mnist"},
    "da-svhn-mnist": {"task": "da", "source": "svhn", "dataset": "mnist"},
}


def report(names: list[str], seeds: list[int]) -> None:
    for name in names:
        runs = [api.train(**RUNS[name], seed=seed, export=False).results for seed in seeds]
        print(f"{name}: {statistics.mean(run['seconds']['total'] for run in runs):.0f} s a run")
        for section in ("metrics", "baseline"):
            for key in runs[0].get(section, ()):
                values = [run[section][key] for run in runs]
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
