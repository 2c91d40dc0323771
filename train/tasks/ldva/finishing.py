"""Turns a trained model into the `Classifier` that a run exports."""

import dataclasses
from collections.abc import Collection

import numpy as np

from keras_attr.backbones import Backbone
from keras_attr.classify.calibration import Calibration
from keras_attr.classify.class_vectors import ClassVectorTransform
from keras_attr.layers import ClassHead, PartEncoder
from keras_attr.models import LDVA
from keras_attr.models.classifier import Classifier
from keras_attr.words.trust import Trust
from train.experiment.context import RunContext
from train.recipes.fields import LdvaRecipe
from train.tasks.ldva.training import objective


@dataclasses.dataclass(frozen=True)
class Finish:
    """All that a `Classifier` holds beside its encoder and its first backbone."""

    head: ClassHead
    calibration: Calibration
    anchors: np.ndarray
    seen: Collection[str] = ()
    transform: ClassVectorTransform | None = None
    reader: Backbone | None = None
    trust: Trust | None = None


def classifier_of(context: RunContext[LdvaRecipe], trained: LDVA, finish: Finish) -> Classifier:
    """A float32 copy with its backbone and the given head, outside any strategy."""
    assert trained.encoder
    encoder = PartEncoder.from_config(trained.encoder.get_config())
    classifier = Classifier(
        encoder,
        finish.head,
        context.backbones.for_export(trained.backbone),
        calibration=finish.calibration,
        seen=finish.seen,
        anchors=finish.anchors,
        transform=finish.transform,
        reader=finish.reader,
        trust=finish.trust,
        **objective(context.recipe),
    )
    encoder.set_weights(trained.encoder.get_weights())
    return classifier
