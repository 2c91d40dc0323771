"""The domain-confusion baseline (Tzeng et al., 2015)."""

from typing import Any

import keras
from keras import ops

from keras_attr._replicas import share_of_mean
from keras_attr._types import Config, Shape, Tensor
from keras_attr.layers import AttributeClassifiers
from keras_attr.layers._sublayers import inherited
from keras_attr.losses import confusion_loss, masked_multilabel_loss
from keras_attr.models.attribute_model import AttributeModel

_TERMS = ("target", "source", "domain", "confusion")


@keras.saving.register_keras_serializable(package="keras_attr")
class DomainConfusion(AttributeModel):
    """Learns an embedding in which a classifier cannot tell source batches from target batches.

    The domain loss moves only that classifier, and the confusion loss only the embedding. The
    target's loss has weight 1 and the others `side_weight`. There is no attention.

    >>> model = DomainConfusion(target_attributes=3, source_attributes=6)
    >>> model.compile("sgd")
    >>> features = np.ones((4, 5))
    >>> inputs = {"target": features, "source": features, "source_labels": np.ones((4, 6))}
    >>> sorted(model.train_on_batch(inputs, np.ones((4, 3)), return_dict=True))
    ['confusion', 'domain', 'loss', 'source', 'target']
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
        self.source = AttributeClassifiers(source_attributes, **inherited(self))
        self.side_weight = side_weight

    def build(self, features_shape: Shape) -> None:
        super().build(features_shape)
        self.domain_kernel = self.add_weight((self.embedding.units, 2), "glorot_uniform")
        self.domain_bias = self.add_weight((2,), "zeros")

    def call(self, features: Tensor, training: bool | None = None) -> Tensor:
        if training and self.trainable:
            raise ValueError(
                "DomainConfusion needs both domains, so it cannot train inside another model. "
                "Fit it by itself, and set trainable = False."
            )
        return super().call(features)

    def _terms(self, data: dict[str, Tensor]) -> dict[str, Tensor]:
        target = self.embedding(data["target"])
        logits = self.target(target)
        terms = {"target": self._target_loss(data, logits), "logits": logits}
        if "source" not in data:
            return terms | {"loss": terms["target"]}
        source = self.embedding(data["source"])
        both = ops.cast(ops.concatenate([source, target]), "float32")
        is_target = ops.concatenate([ops.zeros_like(source[:, 0]), ops.ones_like(target[:, 0])])
        kernel, bias, fixed = self.domain_kernel, self.domain_bias, ops.stop_gradient
        guessed = ops.log_softmax(ops.matmul(fixed(both), kernel) + bias)
        terms |= {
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
