"""Non-semantic attribute transfer."""

from collections.abc import Sequence
from typing import Any

import keras

from keras_attr._types import Config, Tensor
from keras_attr.layers import AttributeClassifiers, CombinedClassifier, CosineReluAttention
from keras_attr.layers._sublayers import inherited
from keras_attr.losses import masked_multilabel_loss
from keras_attr.models.attribute_model import AttributeModel


@keras.saving.register_keras_serializable(package="keras_attr")
class AttentionTransfer(AttributeModel):
    """Predicts target attributes with an attention-weighted mixture of source classifiers.

    Trains on Eq. 5: the combined classifier's loss, plus `side_weight` times the losses of the
    source and of the target classifiers. `AttributeModel` describes inputs and batches.
    Inside another model it has no source labels, so use `TransferClassifier` there for Eq. 5.

    >>> model = AttentionTransfer(target_attributes=3, source_attributes=6)
    >>> model.compile("sgd")
    >>> features = np.ones((4, 5))
    >>> inputs = {"target": features, "source": features, "source_labels": np.ones((4, 6))}
    >>> sorted(model.train_on_batch(inputs, np.ones((4, 3)), return_dict=True))
    ['combined', 'loss', 'source', 'target']

    Args:
        target_attributes: K.
        source_attributes: L.
        units: M, the width of the shared embedding.
        own_columns: see `CosineReluAttention`.
        uniform: see `CosineReluAttention`.
        side_weight: λ2 and λ3.
        l2: the weight of a penalty on W_shared.
    """

    def __init__(
        self,
        target_attributes: int,
        source_attributes: int,
        units: int = 128,
        own_columns: Sequence[int] | None = None,
        uniform: bool = False,
        side_weight: float = 0.1,
        l2: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(("combined", "source", "target"), target_attributes, units, l2, **kwargs)
        self.source = AttributeClassifiers(source_attributes, **inherited(self))
        self.attention = CosineReluAttention(own_columns, uniform, **inherited(self))
        self.combined = CombinedClassifier(**inherited(self))
        self.side_weight = side_weight

    def attention_weights(self) -> Tensor:
        """W_att, `[K, L]`."""
        return self.attention(self.target.classifiers, self.source.classifiers)

    def _classify(self, embedding: Tensor) -> Tensor:
        return self.combined(embedding, self.attention_weights(), self.source.classifiers)

    def _terms(self, data: dict[str, Tensor]) -> dict[str, Tensor]:
        target = self.embedding(data["target"])
        logits = self._classify(target)
        terms = {"combined": self._target_loss(data, logits), "source": 0.0, "logits": logits}
        if "source" in data:
            source = self.source(self.embedding(data["source"]))
            terms["source"] = masked_multilabel_loss(data["source_labels"], source)
        terms["target"] = self._target_loss(data, self.target(target))
        sides = terms["source"] + terms["target"]
        return terms | {"loss": terms["combined"] + self.side_weight * sides}

    def get_config(self) -> Config:
        return super().get_config() | {
            "source_attributes": self.source.attributes,
            "own_columns": self.attention.own_columns,
            "uniform": self.attention.uniform,
            "side_weight": self.side_weight,
        }
