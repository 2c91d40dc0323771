"""Keeps ONNX graphs in the cache, and runs them with ONNX Runtime."""

import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import xxhash

from keras_attr import parallel
from keras_attr.errors import UsageError, first_line
from keras_attr.features.cache import CachedFolder, cached_folder
from keras_attr.features.stored import Arrays, SelectFeatures

GRAPH = "graph.onnx"

# A graph ends in a checksum of all before it, so that a copy can be checked wherever it goes.
# These bytes make that a valid entry of the model's metadata, with 32 hex digits to follow.
_SEAL = b"\x72\x2c\x0a\x08checksum\x12\x20"


def cached_graph(cache_dir: Path, key: str, write: Callable[[], bytes]) -> CachedFolder:
    def make(folder: Path) -> None:
        content = write()
        with (folder / GRAPH).open("wb") as file:
            file.write(content)
            file.write(_SEAL + xxhash.xxh3_128_hexdigest(content).encode())

    return cached_folder(cache_dir, "onnx", key, make)


def check_seal(graph_file: Path) -> None:
    try:
        content = memoryview(graph_file.read_bytes())
    except OSError as error:
        raise UsageError(f"Cannot read {graph_file}: {error.strerror}") from error
    graph, stated = content[: -len(_SEAL) - 32], content[-len(_SEAL) - 32 :]
    if stated != _SEAL + xxhash.xxh3_128_hexdigest(graph).encode():
        raise UsageError(f"{graph_file} is damaged: it does not match its checksum.")


class OnnxEngine:
    """Runs a graph on one input at a time, from any number of threads, which share its weights.

    A call that is alone spreads over the cores. When there are many, each does its own work.
    """

    def __init__(self, graph_file: Path) -> None:
        import onnxruntime  # Those who use TensorFlow do without it.

        self.workers = parallel.worker_count()
        self._cores = threading.Semaphore(self.workers)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.workers
        # Threads that spin while they wait would take the cores from other calls.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 4  # Errors are raised, and need not be printed as well.
        try:
            self._session = onnxruntime.InferenceSession(
                graph_file, options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # Its error classes have no base of their own.
            raise UsageError(f"Cannot run {graph_file}: {first_line(error)}") from error
        (self._input,) = self._session.get_inputs()
        self.input_shape = tuple(self._input.shape[1:])
        self.shapes = {out.name: tuple(out.shape[1:]) for out in self._session.get_outputs()}

    def __call__(self, values: np.ndarray) -> Arrays:
        """Runs the graph on one input. No array has a batch axis."""
        with self._cores:
            outputs = self._session.run(None, {self._input.name: values[None]})
        return {name: output[0] for name, output in zip(self.shapes, outputs, strict=True)}

    def stream(
        self, pixels: Callable[[int], np.ndarray], rows: Iterable[int], keep: SelectFeatures
    ) -> Iterator[Arrays]:
        def encode(row: int) -> Arrays:
            image = pixels(row)
            return keep({name: values[None] for name, values in self(image).items()}, image[None])

        # The thread to spare reads and decodes while every core encodes.
        return parallel.in_order(encode, rows, self.workers + 1)
