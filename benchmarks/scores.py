"""Makes the runs behind docs/results.md, and prints their scores. Finished runs are not repeated.

python -m benchmarks.scores [NAME ...] [--seeds 0 1 2]
"""

import argparse
import sys

from train import run

_CUB = "--task gzsl --dataset cub"
_RESNET = f"{_CUB} --backbone resnet34 --recipe accurate"
_FROZEN = f"{_RESNET} --set last_stage_epochs=0 hubness=0 align_weight=1"
RUNS = {
    "gzsl-cub": f"{_CUB} --with-plain",
    "gzsl-cub-parts": f"{_CUB} --set whole_image=false",
    "gzsl-cub-accurate": f"{_CUB} --recipe accurate",
    "gzsl-cub-resnet34": _RESNET,
    "gzsl-cub-resnet34-frozen": f"{_FROZEN} --with-plain",
    "gzsl-cub-resnet34-plain": f"{_FROZEN} parts=0 prototypes=1360 epochs=15",
    "fsl-omniglot": "--task fsl --dataset omniglot --with-plain",
    "fsl-omniglot-accurate": "--task fsl --dataset omniglot --recipe accurate",
    "fsl-cub": "--task fsl --dataset cub",
    "fsl-cub-accurate": "--task fsl --dataset cub --recipe accurate",
    "fsl-mini_imagenet": "--task fsl --dataset mini_imagenet",
    "da-mnist-usps": "--task da --source mnist --dataset usps",
    "da-usps-mnist": "--task da --source usps --dataset mnist",
    "da-svhn-mnist": "--task da --source svhn --dataset mnist",
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {', '.join(RUNS)}")
    parser.add_argument("--seeds", nargs="+", default=["0"])
    flags = parser.parse_args()
    if unknown := set(flags.names) - RUNS.keys():
        parser.error(f"no such run: {', '.join(unknown)}")
    commands = (RUNS[name].split() for name in flags.names or RUNS)
    return max(run.main([*given, "--no-export", "--seeds", *flags.seeds]) for given in commands)


if __name__ == "__main__":
    sys.exit(main())
