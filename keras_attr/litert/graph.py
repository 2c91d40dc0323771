"""Runs a LiteRT model that has one signature."""

import queue
from collections.abc import Mapping
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from keras_attr.litert import notices


class Graph:
    """Takes one image at a time, from any number of threads.

    Each thread gets an interpreter of its own, on one core. That is faster than sharing the cores
    out within an image.
    """

    def __init__(self, content: bytes) -> None:
        self.content = content
        self._idle = queue.SimpleQueue[Any]()
        with notices.hidden():
            runner = self._new_runner()
        self._inputs = list(runner.get_input_details())
        self.output_shapes: dict[str, tuple[int, ...]] = {
            name: tuple(output["shape"][1:].tolist())
            for name, output in runner.get_output_details().items()
        }
        self._idle.put(runner)

    def __call__(self, values: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Reads its inputs from `values` by name. No array has a batch axis."""
        try:
            runner = self._idle.get_nowait()
        except queue.Empty:
            runner = self._new_runner()
        outputs = runner(**{name: values[name][None] for name in self._inputs})
        self._idle.put(runner)
        return {name: output[0] for name, output in outputs.items()}

    def _new_runner(self) -> Any:
        interpreter = Interpreter(model_content=self.content, num_threads=1)
        interpreter.allocate_tensors()
        return interpreter.get_signature_runner()
