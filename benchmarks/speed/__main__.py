import argparse
import os
from pathlib import Path

from benchmarks import speed
from benchmarks.speed import commands
from benchmarks.speed.serving import serving
from benchmarks.speed.timing import Probe, in_turns, show

_PARTS = ("encoding", "small", "predict", "serving", "cub")


def encoding() -> None:
    for name in ("dinov2-small", "resnet18"):
        ours, theirs = in_turns(
            Probe("ours", "encoding", name), Probe("pytorch", "backbone", name), turns=5
        )
        show(
            f"Encoding with {name}, against PyTorch's bare forward pass",
            ours["auto"] / max(theirs.values()),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=speed.__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("release", type=Path)
    parser.add_argument("--only", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--cub-share", type=float, default=1.0, help="of CUB's images")
    parser.add_argument("--requests", type=int, default=5000, help="for serving")
    parser.add_argument("--model", type=Path, help="to serve; default: that of the small folder")
    flags = parser.parse_args()
    bench = commands.Bench(flags.folder.resolve(), flags.release.resolve())
    os.environ["KERAS_ATTR_CACHE"] = str(bench.cache)
    parts = {
        "encoding": encoding,
        "small": bench.small_folder,
        "predict": bench.predict,
        "serving": lambda: serving(
            flags.model or bench.small_model(), bench.photographs(), flags.requests
        ),
        "cub": lambda: bench.first_cub_run(flags.cub_share),
    }
    for name in flags.only:
        parts[name]()


if __name__ == "__main__":
    main()
