"""Keeps ONNX graphs in the cache, and runs them with ONNX Runtime."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from keras_attr import parallel
from keras_attr.errors import UsageError, first_line
from keras_attr.features.cache import CachedFolder, cached_folder
from keras_attr.features.stored import Arrays, SelectFeatures

GRAPH = "graph.onnx"
_LONE_CALLS = 8
_LEAST_SPREAD_BYTES = 10**7  # A smaller network is done before its threads have woken.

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

    Each call keeps to one core, which gets the most done. Only where calls keep coming alone, as
    from a camera, does a second session spread each over all cores, so that it ends sooner.
    """

    def __init__(self, graph_file: Path) -> None:
        self.workers, self._graph_file = parallel.worker_count(), graph_file
        self._cores, self._counting = threading.Semaphore(self.workers), threading.Lock()
        self._running = self._lone_calls = 0
        self._session, self._spread_session = _open_session(graph_file, 1), None
        self._may_spread = self.workers > 1 and graph_file.stat().st_size > _LEAST_SPREAD_BYTES
        (self._input,) = self._session.get_inputs()
        self.input_shape = tuple(self._input.shape[1:])
        self.shapes = {out.name: tuple(out.shape[1:]) for out in self._session.get_outputs()}

    def __call__(self, values: np.ndarray) -> Arrays:
        """Runs the graph on one input. No array has a batch axis."""
        with self._turn() as session:
            outputs = session.run(None, {self._input.name: values[None]})
        return {name: output[0] for name, output in zip(self.shapes, outputs, strict=True)}

    def stream(
        self, pixels: Callable[[int], np.ndarray], rows: Iterable[int], keep: SelectFeatures
    ) -> Iterator[Arrays]:
        def encode(row: int) -> Arrays:
            image = pixels(row)
            return keep({name: values[None] for name, values in self(image).items()}, image[None])

        # The thread to spare reads and decodes while every core encodes.
        return parallel.in_order(encode, rows, self.workers + 1)

    @contextlib.contextmanager
    def _turn(self) -> Iterator[Any]:
        with self._counting:
            self._lone_calls = 0 if self._running else self._lone_calls + 1
            self._running += 1
            if self._may_spread and self._lone_calls > _LONE_CALLS:
                self._may_spread = False
                with contextlib.suppress(UsageError):  # Its version may have been deleted since.
                    self._spread_session = _open_session(self._graph_file, self.workers)
            spread = self._spread_session if self._lone_calls > _LONE_CALLS else None
        try:
            with self._cores:
                yield spread or self._session
        finally:
            with self._counting:
                self._running -= 1


def _open_session(graph_file: Path, threads: int) -> Any:
    import onnxruntime  # Those who use TensorFlow do without it.

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Threads that spin while they wait would take the cores from other calls.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = 4  # Errors are raised, and need not be printed as well.
    try:
        return onnxruntime.InferenceSession(graph_file, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # Its error classes have no base of their own.
        raise UsageError(f"Cannot run {graph_file}: {first_line(error)}") from error
