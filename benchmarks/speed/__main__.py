import argparse
import csv
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

from benchmarks import speed
from benchmarks.speed.timing import Probe, in_turns

_CUB_IMAGES = 11_788
_SECONDS_BETWEEN_TURNS = 40


def best(rates: dict[str, float]) -> float:
    return max(rates.values())


def show(measure: str, ratio: float) -> None:
    print(f"{measure}: {ratio:.2f} ×", flush=True)


def timed_run(
    folder: Path, name: str, *flags: str, rival: Probe | None = None
) -> tuple[float, float]:
    """Seconds, and peak resident GiB. The run and its clock stop for the rival's turns."""
    command = [sys.executable, "-m", "train.run", "--task", "gzsl", "--dataset", "cub", *flags]
    places = ["--out", str(folder / name), "--export-dir", str(folder / f"{name}-model")]
    began, peak, turns = time.monotonic(), 0.0, 0
    process = psutil.Popen([*command, *places], stdout=sys.stderr)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss / 2**30)
        if rival and (paused := time.monotonic()) - began >= turns * _SECONDS_BETWEEN_TURNS:
            process.suspend()
            rival.take_turn()
            process.resume()
            began, turns = began + time.monotonic() - paused, turns + 1
        time.sleep(0.1)
    if process.returncode:
        sys.exit(process.returncode)
    seconds = time.monotonic() - began
    print(f"  {name} run: {seconds:.0f} s, peak {peak:.2f} GiB", flush=True)
    return seconds, peak


def runs(folder: Path) -> None:
    backbone = Probe("ours", "backbone", "dinov2-small")
    first, peak = timed_run(folder, "first", rival=backbone)
    bare = _CUB_IMAGES / best(backbone.finish())
    show("First CUB run, against the bare backbone's pass", first / bare)
    second, _ = timed_run(folder, "second", "--set", "whole_image=false")
    show("Second run, against the first", second / first)

    with (folder / "first/splits.csv").open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    with (folder / "tenth.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows[::10]])
    flags = ["--splits", str(folder / "tenth.csv"), "--cache-dir", str(folder / "tenth-cache")]
    tenth, tenth_peak = timed_run(folder, "tenth", *flags)
    show("Ten times the images, time", first / tenth)
    show("Ten times the images, peak memory", peak / tenth_peak)


def encoding(_: Path) -> None:
    for name in ("dinov2-small", "resnet18"):
        rivals = (("ours", "backbone"), ("ours", "encoding"), ("pytorch", "backbone"))
        bare, ours, theirs = map(best, in_turns(*(Probe(*rival, name) for rival in rivals)))
        show(f"Encoding with {name}, against the bare backbone", ours / bare)
        show(f"Encoding with {name}, against PyTorch's bare forward pass", ours / theirs)


def head(_: Path) -> None:
    ours, theirs = map(best, in_turns(Probe("ours", "head"), Probe("pytorch", "head")))
    show("Training the head, against PyTorch", ours / theirs)


def serving(folder: Path) -> None:
    (rates,) = in_turns(Probe("ours", "serving", str(folder / "first-model/1")))
    for size in (1, 16):
        ratio = rates[f"served {size}"] / rates[f"bare {size}"]
        show(f"The SavedModel at batch {size}, against the float32 backbone", ratio)


def help(_: Path) -> None:
    for name in ("run", "predict", "teach", "evaluate", "study"):
        command, began = [sys.executable, "-m", f"train.{name}", "--help"], time.monotonic()
        subprocess.run(command, check=True, capture_output=True)
        print(f"train.{name} --help: {time.monotonic() - began:.2f} s")


def main() -> None:
    parts = {part.__name__: part for part in (runs, encoding, head, serving, help)}
    parser = argparse.ArgumentParser(description=speed.__doc__)
    parser.add_argument("folder", type=Path, help="receives the cache, the runs and the exports")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    flags = parser.parse_args()
    if "runs" in flags.only and any(flags.folder.glob("*")):
        parser.error(f"{flags.folder} is not empty, so this would be no first run")
    if "runs" not in flags.only and not (flags.folder / "first").is_dir():
        parser.error(f"{flags.folder} holds no first run: add runs to --only")
    flags.folder.mkdir(parents=True, exist_ok=True)
    os.environ["KERAS_ATTR_CACHE"] = str(flags.folder / "cache")
    for name, part in parts.items():
        if name in flags.only:
            part(flags.folder)


if __name__ == "__main__":
    main()
