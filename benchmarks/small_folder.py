"""Trains on a folder of three CUB species with five images each, and scores their other images.

python -m benchmarks.small_folder DATA_DIR
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=0, help="draws the species and the images")
    flags = parser.parse_args()
    rng = np.random.default_rng(flags.seed)
    species = sorted((flags.data / "cub/CUB_200_2011/images").iterdir())

    with tempfile.TemporaryDirectory() as name:
        for bird in (species[at] for at in rng.choice(len(species), 3, replace=False)):
            photos = sorted(bird.iterdir())
            for rank, at in enumerate(rng.permutation(len(photos))):
                folder = Path(name, "birds" if rank < 5 else "others", bird.name)
                folder.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(photos[at], folder / photos[at].name)
        began = time.monotonic()
        run = ["train.run", "--task", "fsl", "--dataset", "birds", "--cache-dir", "cache"]
        subprocess.run([sys.executable, "-m", *run], check=True, cwd=name)
        print(f"Training took {time.monotonic() - began:.0f} s", flush=True)
        evaluate = ["train.evaluate", "saved_models/fsl-birds", "others"]
        subprocess.run([sys.executable, "-m", *evaluate], check=True, cwd=name)


if __name__ == "__main__":
    main()
