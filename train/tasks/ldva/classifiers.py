"""The classifiers that few-shot training and adaptation use."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_attr.backbones import Backbone
from keras_attr.layers import ClassifierHead
from keras_attr.models.pooled_classifier import PooledClassifier
from train.engine.loop import Trainer
from train.tasks.ldva.training import Workshop, new_optimizer


def new_classifier(recipe: Any, classes: int, names: Sequence[str] | None = None) -> ClassifierHead:
    cosine = recipe.classifier == "cosine"
    scale = recipe.scale if cosine else 1.0
    return ClassifierHead(classes, recipe.hidden_units, cosine, scale=scale, class_names=names)


def pretrained_backbone(
    workshop: Workshop, stage: str, rows: np.ndarray, labels: np.ndarray
) -> Backbone:
    """A backbone that has first learned the training classes under a plain classifier."""
    job, recipe, stage = workshop.job, workshop.job.recipe, f"pre{stage}"
    with job.timed(stage):
        backbone: Any = workshop.new_backbone()
        steps = job.steps_per_epoch(len(rows))
        keras.utils.set_random_seed(job.seed(stage))
        with job.cluster.strategy.scope():
            model = PooledClassifier(backbone, int(labels[rows].max()) + 1)
            model(keras.ops.zeros((1, recipe.image_size, recipe.image_size, 3)))
            total = steps * recipe.pretrain_epochs
            model.compile(new_optimizer(recipe.pretrain_learning_rate, "one_cycle", total))
            model.optimizer.build(model.trainable_weights)
        trainer = Trainer(job, model, [model.optimizer], workshop.use_xla(backbone))
        plan = workshop.plan(rows, labels, steps)
        trainer.fit(stage, plan, workshop.assemble(labels), recipe.pretrain_epochs)
    return backbone
