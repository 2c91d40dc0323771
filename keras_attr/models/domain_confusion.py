"""The domain-confusion baseline (Tzeng et al., 2015)."""

from typing import Any

import keras
from keras import ops

from keras_attr._replicas import share_of_mean
from keras_attr._types import Config, Shape, Tensor
from keras_attr.layers import AttributeClassifiers
from keras_attr.losses import confusion_loss, masked_multilabel_loss
from keras_attr.models.attribute_model import AttributeModel

_TERMS = ("target", "source", "domain", "confusion")


@keras.saving.register_keras_serializable(package="keras_attr")
class DomainConfusion(AttributeModel):
    """Learns an embedding in which a classifier cannot tell source batches from target batches.

    The domain loss moves only that classifier, and the confusion loss only the embedding. The
    target's loss has weight 1 and the others `side_weight`. There is no attention.
    """

    def __init__(
        self,
        target_attributes: int,
        source_attributes: int,
        units: int = 128,
        side_weight: float = 0.1,
        l2: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(_TERMS, target_attributes, units, l2, **kwargs)
        self.source = AttributeClassifiers(source_attributes)
        self.side_weight = side_weight

    def build(self, features_shape: Shape) -> None:
        super().build(features_shape)
        self.domain_kernel = self.add_weight((self.embedding.units, 2), "glorot_uniform")
        self.domain_bias = self.add_weight((2,), "zeros")

    def _terms(self, data: dict[str, Tensor]) -> dict[str, Tensor]:
        source = self.embedding(data["source"])
        target = self.embedding(data["target"])
        both = ops.concatenate([source, target])
        is_target = ops.concatenate([ops.zeros_like(source[:, 0]), ops.ones_like(target[:, 0])])
        kernel, bias, fixed = self.domain_kernel, self.domain_bias, ops.stop_gradient
        guessed = ops.log_softmax(ops.matmul(fixed(both), kernel) + bias)
        terms = {
            "target": self._target_loss(data, self.target(target)),
            "source": masked_multilabel_loss(data["source_labels"], self.source(source)),
            "domain": share_of_mean(-ops.where(is_target > 0, guessed[:, 1], guessed[:, 0])),
            "confusion": share_of_mean(
                confusion_loss(ops.matmul(both, fixed(kernel)) + fixed(bias))
            ),
        }
        sides = terms["source"] + terms["domain"] + terms["confusion"]
        return terms | {"loss": terms["target"] + self.side_weight * sides}

    def get_config(self) -> Config:
        return super().get_config() | {
            "source_attributes": self.source.attributes,
            "side_weight": self.side_weight,
        }
