"""Times commands beside rivals. It needs the `benchmarks` extra and a quiet Linux machine.

FOLDER receives the caches, the runs and the exports, and a later run uses its caches again.
Without an earlier release, the comparisons with it are left out.
"""

import argparse
import os
from pathlib import Path

from benchmarks.internals import worker_count
from benchmarks.speed import inputs
from benchmarks.speed.commands import Bench
from benchmarks.speed.serving import serving
from benchmarks.speed.timing import Probe, in_turns, show

_PARTS = ("small", "tuned", "encoding", "teach", "huge", "predict", "serving", "tiny")


def has_vnni() -> bool:
    return "vnni" in Path("/proc/cpuinfo").read_text()


def encoding(bench: Bench, turns: int) -> None:
    probes = [Probe(bench.folder, "ours"), Probe(bench.folder, "pytorch")]
    # The release converts its backbone anew, which is slow. Only with VNNI might it be ahead.
    if bench.release and has_vnni():
        arguments = ("encoding", "dinov2-small")
        probes.append(Probe(bench.folder, "ours", *arguments, code=bench.release.code))
    bare, pytorch, *released = in_turns(*probes, turns=turns)
    ours, measure = bare.pop("auto"), "Encoding JPEG files, against"
    show(f"{measure} PyTorch's bare forward pass", ours / max(pytorch.values()))
    show(f"{measure} the bare engine", ours / max(bare.values()))
    for rates in released:
        show(f"{measure} the release", ours / rates["auto"])


def tiny(bench: Bench, turns: int) -> None:
    """The student's speed does not depend on how long it was trained."""
    model, frames = bench.folder / "tiny", inputs.camera_frames(bench.folder, 3000)
    if not model.exists():
        flags = ("--to", "tiny", "--steps", 5, "--out", model)
        bench.ours.command("train.shrink", bench.small_model(bench.ours), *flags)
        for name in ("litert", "onnx"):
            bench.ours.command("train.export", model, "--format", name, "--out", bench.folder)
    show("The LiteRT file", model.with_suffix(".tflite").stat().st_size / 1e6, "MB")
    probes = Probe(bench.folder, "tiny", str(model), str(frames)), Probe(bench.folder, "pytorch")
    ours, pytorch = in_turns(*probes, turns=turns)
    for name, rate in ours.items():
        show(f"tiny by {name}, against DINOv2-small in PyTorch", rate / max(pytorch.values()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path)
    add("--release", type=Path, metavar="CHECKOUT", help="of an earlier release, such as 15ac941")
    add("--only", nargs="+", choices=_PARTS, default=_PARTS)
    add("--turns", type=int, default=3, help="of a command; encoding takes two more")
    flags = parser.parse_args()
    if flags.release and not (flags.release / "train" / "run.py").is_file():
        parser.error(f"{flags.release} is no checkout of this project")
    release = flags.release and flags.release.resolve()
    bench = Bench(flags.folder.resolve(), release, flags.turns)
    os.environ["KERAS_ATTR_CACHE"] = str(bench.ours.folder / "cache")
    parts = {
        "small": bench.small_folder,
        "tuned": bench.tuned,
        "encoding": lambda: encoding(bench, flags.turns + 2),
        "tiny": lambda: tiny(bench, flags.turns),
        "teach": bench.teach,
        "huge": bench.huge_images,
        "predict": bench.predict,
        "serving": lambda: serving(bench.small_model(bench.ours), bench.photographs()),
    }
    print(f"Cores: {worker_count()}. VNNI: {has_vnni()}.", flush=True)
    for name in dict.fromkeys(flags.only):
        parts[name]()


if __name__ == "__main__":
    main()
