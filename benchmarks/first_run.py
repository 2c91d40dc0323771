"""Times a first CUB run, a second with other head settings, and the bare backbone's pass.

python -m benchmarks.first_run EMPTY_FOLDER
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import psutil

_IMAGES = 11_788
_BARE_PASS = """
import time, tensorflow as tf
from keras_attr.backbones import load_backbone
from train import hardware
from train.recipes.fields import Recipe
dtype = "mixed_bfloat16" if hardware.precision(Recipe()) == "bfloat16" else "float32"
forward = tf.function(load_backbone("dinov2-small", dtype=dtype), jit_compile=True)
pixels = tf.random.uniform((16, 224, 224, 3), maxval=255)
forward(pixels)
began = time.monotonic()
for _ in range(15):
    forward(pixels)["summary"].numpy()
print(15 * 16 / (time.monotonic() - began))
"""


def bare_rate() -> float:
    """Images a second, with no decoding and no storing."""
    done = subprocess.run([sys.executable, "-c", _BARE_PASS], capture_output=True, check=True)
    return float(done.stdout)


def timed_run(folder: Path, *flags: str) -> tuple[float, float]:
    """Seconds, and peak resident GiB."""
    command = [sys.executable, "-m", "train.run", "--task", "gzsl", "--dataset", "cub", *flags]
    began, peak = time.monotonic(), 0
    process = psutil.Popen([*command, "--cache-dir", "cache"], cwd=folder)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.1)
    if process.returncode:
        sys.exit(process.returncode)
    return time.monotonic() - began, peak / 2**30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="receives the cache, the runs and the export")
    folder = parser.parse_args().folder
    if any(folder.glob("*")):
        parser.error(f"{folder} is not empty, so this would be no first run")
    folder.mkdir(parents=True, exist_ok=True)
    # Measured on both sides of the run, since a shared machine's speed drifts.
    rates = [bare_rate()]
    first, peak = timed_run(folder)
    rates.append(bare_rate())
    second, _ = timed_run(folder, "--set", "whole_image=false", "--export-dir", "parts-only")
    bare = _IMAGES / max(rates)
    print(f"Bare backbone: {rates[0]:.1f} and {rates[1]:.1f} images/s; at best {bare:.0f} s a pass")
    print(f"First run: {first:.0f} s, {first / bare:.2f} × that pass; peak {peak:.2f} GiB")
    print(f"Second run: {second:.0f} s, {second / first:.2f} × the first")


if __name__ == "__main__":
    main()
