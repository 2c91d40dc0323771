"""Fine-tunes the backbone on the sources and then on the target (Oquab et al., 2014)."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from input_pipelines import batches, loaders
from keras_attr.backbones import Backbone
from keras_attr.evaluation.logistic import Linear, logistic_regression, predicted
from keras_attr.features import hardware
from keras_attr.models import AttributePredictor
from train.papers.context import TrainingContext
from train.papers.inputs import pixel_inputs
from train.papers.loop import Trainer
from train.papers.mapper import Mapper
from train.papers.settings import TransferRecipe
from train.papers.transfer.domains import Domains, balancing
from train.papers.transfer.on_features import Member
from train.papers.transfer.search import Choice, Fitting


class FineTuner:
    def __init__(self, context: TrainingContext[TransferRecipe], domains: Domains) -> None:
        self.context = context
        self.load = pixel_inputs(context, domains.images).load
        with context.cluster.strategy.scope():
            self.backbone: Backbone = context.backbones.new()
        self.xla = hardware.use_xla(context.recipe.xla, self.backbone.is_transformer)
        self._mapper = Mapper(context.cluster, self._summary, self.load, 16, self.xla)

        # One rate serves the long source stage: the middle of the range that is searched.
        rate = float(np.sqrt(np.prod(context.recipe.fine_tune_learning_rates)))
        names = [name for _, name in domains.source_columns]
        with context.timed("source"):
            fitting = self._fitting("source", names, domains.source_rows, domains.source_labels)
            fitting.repeat(Choice(rate, 0.0, context.recipe.source_epochs))
        self._after_sources = self.backbone.get_weights()

    def features(self, rows: np.ndarray) -> np.ndarray:
        return self._mapper(rows)["summary"]

    def fit_member(self, domains: Domains, guide: np.ndarray | Choice) -> Member:
        """`guide` is the validation rows to choose by, or a choice to refit with."""
        self.backbone.set_weights(self._after_sources)
        stage = "refit-finetune" if isinstance(guide, Choice) else "finetune"
        fitting = self._fitting(
            stage,
            domains.target_names,
            domains.target_rows,
            domains.target_labels,
            self.context.recipe.balance_attributes,
        )
        model = fitting.trainer.model

        def linear() -> Linear:
            return model.kernel.numpy()[0], model.bias.numpy()[0]

        if isinstance(guide, Choice):
            fitting.repeat(choice := guide)
        else:
            choice = fitting.select(
                lambda: predicted([linear()], self.features(guide)),
                domains.target_labels[guide],
                self.context.recipe.fine_tune_learning_rates,
            )
        return Member(linear(), choice, None)

    def _summary(self, pixels: Any) -> dict[str, Any]:
        return {"summary": self.backbone(pixels, training=False)["summary"]}

    def _fitting(
        self,
        stage: str,
        names: Sequence[str],
        rows: np.ndarray,
        labels: np.ndarray,
        balance: bool = False,
    ) -> Fitting:
        context, size = self.context, self.context.recipe.fine_tune_batch_size
        # A random head would spend the few steps on itself, and wreck the backbone meanwhile.
        start = logistic_regression(self.features(rows), labels[rows], balance=balance)
        with context.cluster.strategy.scope():
            model = AttributePredictor(self.backbone, names)
            model.set_members([start])
            model.compile(keras.optimizers.Adam())
            model.optimizer.build(model.trainable_weights)
        steps = context.recipe.steps_for(len(rows), size)
        label_of = loaders.column(labels)
        weigh = balancing(labels[rows])

        def assemble(batch: Any, _: Any) -> tuple[Any, ...]:
            return self.load(batch), label_of(batch), *[weigh(label_of(batch))] * balance

        return Fitting(
            context,
            stage,
            Trainer(context, model, self.xla),
            lambda rng: batches.shuffled(rows, steps, size, rng),
            assemble,
        )
