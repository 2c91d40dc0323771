"""The baseline without transfer."""

from typing import Any

import keras

from keras_attr._types import Tensor
from keras_attr.models.attribute_model import AttributeModel


@keras.saving.register_keras_serializable(package="keras_attr")
class TargetOnly(AttributeModel):
    """Predicts with P_t of Eq. 2, and never looks at the source batch.

    >>> model = TargetOnly(3)
    >>> model.compile("sgd")
    >>> list(model.train_on_batch(np.ones((4, 5)), np.ones((4, 3)), return_dict=True))
    ['loss', 'target']
    """

    trains_on_source = False

    def __init__(
        self, target_attributes: int, units: int = 128, l2: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(("target",), target_attributes, units, l2, **kwargs)

    def _terms(self, data: dict[str, Tensor]) -> dict[str, Tensor]:
        logits = self(data["target"])
        loss = self._target_loss(data, logits)
        return {"loss": loss, "target": loss, "logits": logits}
