"""The methods that train on a frozen backbone's features."""

import dataclasses
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from input_pipelines import loaders
from keras_attr.evaluation.logistic import Linear, Scaler
from keras_attr.features import hardware
from keras_attr.models import AttentionTransfer, DomainConfusion, TargetOnly
from train.papers.context import TrainingContext
from train.papers.loop import Trainer
from train.papers.settings import TransferRecipe
from train.papers.transfer.domains import Domains
from train.papers.transfer.search import Choice, Fitting


@dataclasses.dataclass(frozen=True)
class Member:
    linear: Linear
    choice: Choice
    attention: np.ndarray | None


def fit_member(
    context: TrainingContext[TransferRecipe],
    kind: str,
    domains: Domains,
    features: np.ndarray,
    steps: int,
    guide: np.ndarray | Choice,
) -> Member:
    """`guide` is the validation rows to choose by, or a choice to refit with."""
    recipe, with_source = context.recipe, kind != "target-only"
    stage = f"refit-{kind}" if isinstance(guide, Choice) else kind
    on_all = with_source and recipe.standardize_on == "trained"
    scaler = Scaler.fit(features[domains.trained_rows if on_all else domains.target_rows])
    raw = loaders.column(features)

    def scaled(rows: Any) -> Any:
        return scaler(tf.cast(raw(rows), tf.float32))

    keras.utils.set_random_seed(context.seed(kind))
    with context.cluster.strategy.scope():
        model = _new_model(kind, recipe, domains)
        model(scaled(tf.constant([0])))
        model.compile(keras.optimizers.Adam())
        model.optimizer.build(model.trainable_weights)
    trainer = Trainer(context, model, hardware.use_xla(recipe.xla, pays_on_cpu=True))
    plan = domains.plan(steps, recipe.batch_size, with_source)
    assemble = domains.assemble(scaled, recipe.dropout, recipe.balance_attributes)
    fitting = Fitting(context, stage, trainer, plan, assemble)
    if isinstance(guide, Choice):
        fitting.repeat(choice := guide)
    else:
        validation = scaled(tf.constant(guide))
        present = tf.function(lambda: model(validation) > 0, autograph=False)
        labels = domains.target_labels[guide]
        choice = fitting.select(lambda: present().numpy(), labels, recipe.learning_rates)
    attention = np.asarray(model.attention_weights()) if hasattr(model, "attention") else None
    return Member(scaler.absorbed(model.fold()), choice, attention)


def _new_model(kind: str, recipe: TransferRecipe, domains: Domains) -> Any:
    targets = len(domains.target_names)
    sources = len(domains.source_columns)
    units, side_weight = recipe.embedding_units, recipe.side_weight
    if kind == "target-only":
        return TargetOnly(targets, units)
    if kind == "confusion":
        return DomainConfusion(targets, sources, units, side_weight)
    uniform = kind == "uniform"
    return AttentionTransfer(targets, sources, units, domains.own_columns, uniform, side_weight)
