"""The Keras callbacks that the loop drives."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np
from tqdm import tqdm

from train.reporting.board import Board


class Resumable(keras.callbacks.Callback):
    """A callback whose memory goes into the checkpoint."""

    def state(self) -> dict[str, np.ndarray]:
        raise NotImplementedError

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        raise NotImplementedError


class Measure(keras.callbacks.Callback):
    """Adds what `measure(epoch)` gives to each epoch's logs."""

    def __init__(self, measure: Callable[[int], Mapping[str, float]]) -> None:
        super().__init__()
        self.measure = measure

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        logs.update(self.measure(epoch))


class KeepBest(Resumable):
    """Remembers the best epoch's weights, and stops after `patience` epochs that are no better."""

    def __init__(self, score: Callable[[], float], patience: int) -> None:
        super().__init__()
        self.score = score
        self.patience = patience
        self.best, self.best_epoch = -np.inf, 0
        self.weights: list[np.ndarray] = []

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        score = logs["validation/score"] = self.score()
        if score > self.best:
            self.best = score
            self.best_epoch = epoch
            self.weights = self.model.get_weights()
        self.model.stop_training = epoch - self.best_epoch >= self.patience

    def state(self) -> dict[str, np.ndarray]:
        best = np.array([self.best, self.best_epoch, len(self.weights)])
        return {"best": best} | {f"best_{n}": weight for n, weight in enumerate(self.weights)}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.best = float(arrays["best"][0])
        self.best_epoch = int(arrays["best"][1])
        self.weights = [arrays[f"best_{n}"] for n in range(int(arrays["best"][2]))]


class Scalars(keras.callbacks.Callback):
    """Sends each epoch's logs and throughput to TensorBoard."""

    def __init__(self, board: Board, stage: str, steps: int) -> None:
        super().__init__()
        self.board, self.stage, self.steps = board, stage, steps

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.began = time.monotonic()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.trained_for = time.monotonic() - self.began

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        named = {name if "/" in name else f"train/{name}": value for name, value in logs.items()}
        rate = {"throughput/steps_per_second": self.steps / max(self.trained_for, 1e-6)}
        self.board.scalars(self.stage, named | rate, epoch + 1)


class Progress(keras.callbacks.Callback):
    def __init__(self, bar: tqdm, steps: int) -> None:
        super().__init__()
        self.steps = steps
        self.bar = bar

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.before = epoch * self.steps

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.bar.set_postfix(loss=f"{logs['loss']:.3f}", refresh=False)
        self.bar.update(self.before + batch + 1 - self.bar.n)

    def on_train_end(self, logs: Any = None) -> None:
        self.bar.close()
