"""Turns a trained model into the `Classifier` that a run exports."""

from collections.abc import Collection

import numpy as np

from keras_attr.classify.calibration import Calibration
from keras_attr.classify.class_vectors import ClassVectorTransform
from keras_attr.layers import ClassHead, PartEncoder
from keras_attr.models import LDVA
from keras_attr.models.classifier import Classifier
from train.experiment.context import RunContext
from train.recipes.fields import LdvaRecipe
from train.tasks.ldva.training import objective


def classifier_of(
    context: RunContext[LdvaRecipe],
    trained: LDVA,
    head: ClassHead,
    calibration: Calibration,
    anchors: np.ndarray,
    seen: Collection[str] = (),
    transform: ClassVectorTransform | None = None,
) -> Classifier:
    """A float32 copy with its backbone and the given head, outside any strategy."""
    assert trained.encoder
    encoder = PartEncoder.from_config(trained.encoder.get_config())
    classifier = Classifier(
        encoder,
        head,
        context.backbones.for_export(trained.backbone),
        calibration=calibration,
        seen=seen,
        anchors=anchors,
        transform=transform,
        **objective(context.recipe),
    )
    encoder.set_weights(trained.encoder.get_weights())
    return classifier
