"""The paper's protocol: a random search, and then a long fit that keeps its best epoch."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from input_pipelines.batches import Assemble
from keras_attr.metrics.attributes import mean_attribute_scores
from train.commands.console import RunFailed
from train.papers.callbacks import KeepBest
from train.papers.context import TrainingContext
from train.papers.loop import Plan, Trainer
from train.papers.settings import TransferRecipe


@dataclasses.dataclass(frozen=True)
class Choice:
    learning_rate: float
    l2: float
    epochs: int = 0


@dataclasses.dataclass(frozen=True)
class Fitting:
    """A model with an `l2` variable, and its batches."""

    context: TrainingContext[TransferRecipe]
    stage: str
    trainer: Trainer
    plan: Plan
    assemble: Assemble

    def select(
        self,
        predict: Callable[[], np.ndarray],
        labels: np.ndarray,
        learning_rates: tuple[float, ...],
    ) -> Choice:
        """Searches and fits. `predict` tells which attributes the validation images have."""
        context = self.context

        def score() -> float:
            scores = mean_attribute_scores(labels, predict())
            value = scores.get(context.recipe.select_by, scores["accuracy"])
            # Workers must agree on when to stop, even if their rounding differs.
            return float(context.cluster.from_chief(repr(value).encode))

        with context.timed("search"):
            choice = self._search(score, learning_rates)
        with context.timed("train"):
            self._set(choice)
            best = KeepBest(score, context.recipe.patience)
            self.trainer.fit(self.stage, self.plan, self.assemble, context.recipe.epochs, [best])
            self.trainer.model.set_weights(best.weights)
        return dataclasses.replace(choice, epochs=best.best_epoch + 1)

    def repeat(self, choice: Choice) -> None:
        """Fits with values that were chosen before."""
        with self.context.timed(self.stage.partition("-")[0]):
            self._set(choice)
            self.trainer.fit(self.stage, self.plan, self.assemble, choice.epochs)

    def _search(self, score: Callable[[], float], learning_rates: tuple[float, ...]) -> Choice:
        trainer, context = self.trainer, self.context
        recipe, log = context.recipe, f"checkpoints/{self.stage}-trials.json"
        trials: list[dict[str, Any]] = context.folder.read_json(log) or []
        # Every trial starts from the same weights and sees the same batches.
        start = trainer.state()
        dataset, steps = trainer.dataset(
            self.stage, self.plan, self.assemble, range(recipe.trial_epochs)
        )
        with context.progress(f"{self.stage} search", recipe.trials, "trial", len(trials)) as bar:
            for number in range(len(trials), recipe.trials):
                low, high = np.log([learning_rates, recipe.l2_weights]).T
                choice = Choice(*np.exp(context.rng("trial", number).uniform(low, high)).tolist())
                self._set(choice)
                trainer.model.reset_metrics()
                loss = trainer.run(iter(dataset), steps * recipe.trial_epochs)["loss"]
                values = {"learning_rate": choice.learning_rate, "l2": choice.l2}
                trials.append(values | {"score": score() if np.isfinite(loss) else -1.0})
                scores = {"validation/score": trials[-1]["score"]}
                context.board.trial(f"{self.stage}-trials/{number}", values, scores)
                context.folder.write_json(log, trials)
                trainer.restore(start)
                bar.update()
        best = max(trials, key=lambda trial: trial["score"])
        if best["score"] < 0:
            raise RunFailed("The loss is not finite in any trial. Try lower learning rates.")
        return Choice(best["learning_rate"], best["l2"])

    def _set(self, choice: Choice) -> None:
        self.trainer.model.optimizer.learning_rate = choice.learning_rate
        self.trainer.model.l2.assign(choice.l2)
