"""The one training loop. Keras's `fit` fails under multi-worker, so this drives `train_step`."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from input_pipelines import batches
from keras_attr.models.tracked import TrackedModel
from train.commands.console import RunFailed
from train.papers.callbacks import Progress, Resumable, Scalars
from train.papers.checkpoints import by_name, named_variables
from train.papers.context import TrainingContext
from train.papers.settings import TrainingRecipe

# Gives one epoch's rows, `[steps, batch]`, or a tuple of such arrays.
Plan = Callable[[np.random.Generator], Any]

_CHECKPOINT_SECONDS = 2.0
_CALL_SECONDS = 0.5


class Trainer:
    """Traces a model's step once, however often it is run or restarted."""

    def __init__(
        self, context: TrainingContext[TrainingRecipe], model: TrackedModel, xla: bool
    ) -> None:
        self.context = context
        self.model = model
        self._variables = named_variables(model)
        strategy = context.cluster.strategy
        # XLA cannot compile the replicas' exchange of gradients.
        compiled = xla and context.cluster.replicas == 1
        # The steps have no Python control flow on tensors, and converting them takes seconds.
        step = tf.autograph.experimental.do_not_convert(model.train_step)
        step = tf.function(step, jit_compile=True) if compiled else step

        @tf.function
        def run_steps(iterator: Any, steps: Any) -> None:
            for _ in tf.range(steps):
                logs = strategy.run(step, (next(iterator),))
                # Stop at once, while only the term at fault is not finite.
                if not tf.math.is_finite(strategy.reduce("SUM", logs["loss"], axis=None)):
                    break

        self._run_steps = run_steps

    def state(self) -> dict[str, np.ndarray]:
        return {name: np.array(variable.numpy()) for name, variable in self._variables.items()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        for name, variable in self._variables.items():
            variable.assign(state[name])

    def dataset(
        self, stage: str, plan: Plan, assemble: batches.Assemble, epochs: range
    ) -> tuple[Any, int]:
        """The batches of these epochs, and the steps in each."""
        planned = [plan(self.context.rng(stage, epoch)) for epoch in epochs]
        steps = len(tf.nest.flatten(planned[0])[0])
        rows = tf.nest.map_structure(lambda *epoch_rows: np.concatenate(epoch_rows), *planned)
        strategy = self.context.cluster.strategy
        seed = self.context.seed(stage)
        return batches.distribute(strategy, rows, assemble, seed, epochs.start * steps), steps

    def run(self, iterator: Any, steps: int) -> dict[str, float]:
        """The running means of the model's metrics, after that many more steps."""
        self._run_steps(iterator, tf.constant(steps))
        return {metric.name: float(metric.result()) for metric in self.model.metrics}

    def fit(
        self,
        stage: str,
        plan: Plan,
        assemble: batches.Assemble,
        epochs: int,
        callbacks: Sequence[keras.callbacks.Callback] = (),
    ) -> None:
        """Trains from the stage's checkpoint, if it has one; a finished stage is only loaded."""
        keepers = [callback for callback in callbacks if isinstance(callback, Resumable)]
        first = self._resume(stage, keepers)
        if first >= epochs:
            return
        dataset, steps = self.dataset(stage, plan, assemble, range(first, epochs))
        iterator = iter(dataset)
        saved_at = time.monotonic()
        reporters = [
            Scalars(self.context.board, stage, steps),
            Progress(self.context.progress(stage, epochs * steps, "step", first * steps), steps),
        ]
        hooks = keras.callbacks.CallbackList([*callbacks, *reporters], model=self.model)
        self.model.stop_training = False
        hooks.on_train_begin()
        for epoch in range(first, epochs):
            hooks.on_epoch_begin(epoch)
            logs = self._epoch(stage, iterator, steps, hooks)
            hooks.on_epoch_end(epoch, logs)
            finished = self.model.stop_training or epoch + 1 == epochs
            if finished or time.monotonic() - saved_at >= _CHECKPOINT_SECONDS:
                self._save(stage, epochs if finished else epoch + 1, keepers)
                saved_at = time.monotonic()
            if finished:
                break
        hooks.on_train_end()

    def _epoch(self, stage: str, iterator: Any, steps: int, hooks: Any) -> dict[str, float]:
        self.model.reset_metrics()
        done, stride = 0, 10
        while done < steps:
            stride = min(stride, steps - done)
            start = time.monotonic()
            logs = self.run(iterator, stride)
            broken = [name for name, value in logs.items() if not np.isfinite(value)]
            if broken:
                terms = [name for name in broken if name != "loss"] or broken
                raise _diverged(stage, f"the loss term {', '.join(terms)}")
            done += stride
            hooks.on_train_batch_end(done - 1, logs)
            # Workers must agree on the length of a call, so only a lone one adapts it.
            if not self.context.cluster.has_peers:
                stride = max(1, int(stride * _CALL_SECONDS / (time.monotonic() - start + 1e-6)))
        return logs

    def _save(self, stage: str, epoch: int, keepers: Sequence[Resumable]) -> None:
        state = self.state()
        if not all(np.isfinite(value).all() for value in state.values()):
            raise _diverged(stage, "a weight")
        arrays = {"epoch": np.array(epoch)} | state
        for keeper in keepers:
            arrays |= keeper.state()
        self.context.folder.write_arrays(f"checkpoints/{stage}.npz", arrays)

    def _resume(self, stage: str, keepers: Sequence[Resumable]) -> int:
        name = f"checkpoints/{stage}.npz"
        arrays = self.context.folder.read_arrays(name)
        if not arrays:
            return 0
        try:
            self.restore(by_name(arrays, list(self._variables)))
            for keeper in keepers:
                keeper.restore(arrays)
        except (KeyError, ValueError) as error:
            raise self.context.folder.damaged(
                name, f"it does not fit the model: {error}"
            ) from error
        return int(arrays["epoch"])


def _diverged(stage: str, what: str) -> RunFailed:
    return RunFailed(
        f"In stage {stage!r}, {what} is not finite. The last good checkpoint is kept. "
        "Try a lower learning rate."
    )
