"""Models that own their training step, so `model.fit` and the command line train alike."""

from keras_attr.models.attention_transfer import AttentionTransfer
from keras_attr.models.attribute_predictor import AttributePredictor
from keras_attr.models.domain_confusion import DomainConfusion
from keras_attr.models.ldva import LDVA
from keras_attr.models.self_training import SelfTraining
from keras_attr.models.target_only import TargetOnly

__all__ = [
    "LDVA",
    "AttentionTransfer",
    "AttributePredictor",
    "DomainConfusion",
    "SelfTraining",
    "TargetOnly",
]
