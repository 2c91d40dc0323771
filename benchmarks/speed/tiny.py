"""A tiny student: its LiteRT file and its ONNX graph, and `predict` from start to exit."""

import concurrent.futures
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter

from benchmarks.internals import worker_count
from benchmarks.speed import timing

_PASSES = 100
_PIXELS = np.zeros((1, timing.IMAGE_SIZE, timing.IMAGE_SIZE, 3), np.uint8)


def on_each_core(calls: list[Callable[[], object]]) -> tuple[Callable[[], object], int]:
    def run() -> None:
        with concurrent.futures.ThreadPoolExecutor(len(calls)) as pool:
            list(pool.map(lambda call: [call() for _ in range(_PASSES)], calls))

    return run, _PASSES * len(calls)


def variants(model: str, frames: str) -> timing.Variants:
    interpreters = [Interpreter(f"{model}.tflite", num_threads=1) for _ in range(worker_count())]
    for interpreter in interpreters:
        interpreter.allocate_tensors()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(f"{model}.onnx", options)
    command = [sys.executable, "-m", "train.predict", model, frames, "--format", "csv"]
    return {
        "LiteRT": on_each_core([interpreter.invoke for interpreter in interpreters]),
        "ONNX": on_each_core([lambda: session.run(None, {"pixels": _PIXELS})] * worker_count()),
        "predict": (
            lambda: subprocess.run(command, capture_output=True, check=True),
            len(list(Path(frames).iterdir())),
        ),
    }


if __name__ == "__main__":
    timing.answer(variants(*sys.argv[1:]))
