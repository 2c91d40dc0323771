"""Runs `--recipe paper` on CUB, cut down: ResNet-18, 224 px, 2 epochs, a sixth of the images.

python -m benchmarks.paper_cut
"""

import sys
from pathlib import Path

from input_pipelines.tables.split_table import format_split_table
from train import run
from train.commands import console
from train.experiment.request import Request


def main() -> int:
    console.import_tensorflow()
    import numpy as np

    from train.experiment.data import open_target

    cub, table = open_target(Request("gzsl", "cub")), Path("runs", "cub-sixth.csv")
    table.parent.mkdir(exist_ok=True)
    table.write_text(format_split_table(cub.take(np.arange(0, len(cub), 6))), "utf-8")
    flags = "--task gzsl --dataset cub --recipe paper --backbone resnet18 --no-export"
    return run.main([*flags.split(), "--splits", str(table), "--set", "image_size=224", "epochs=2"])


if __name__ == "__main__":
    sys.exit(main())
