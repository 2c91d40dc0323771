"""The losses of both papers."""

from keras_attr.losses.class_scores import ClassScoreLoss
from keras_attr.losses.confusion import confusion_loss
from keras_attr.losses.margin import margin_loss
from keras_attr.losses.multilabel import MaskedMultilabelLoss, masked_multilabel_loss
from keras_attr.losses.parts import compactness_loss, diversity_loss, part_loss
from keras_attr.losses.reconstruction import reconstruction_loss

__all__ = [
    "ClassScoreLoss",
    "MaskedMultilabelLoss",
    "compactness_loss",
    "confusion_loss",
    "diversity_loss",
    "margin_loss",
    "masked_multilabel_loss",
    "part_loss",
    "reconstruction_loss",
]
