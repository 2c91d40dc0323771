"""The baseline without transfer."""

from typing import Any

import keras

from keras_attr._types import Tensor
from keras_attr.models.attribute_model import AttributeModel


@keras.saving.register_keras_serializable(package="keras_attr")
class TargetOnly(AttributeModel):
    """Predicts with P_t of Eq. 2, and never looks at the source batch."""

    def __init__(
        self, target_attributes: int, units: int = 128, l2: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(("target",), target_attributes, units, l2, **kwargs)

    def _terms(self, data: dict[str, Tensor]) -> dict[str, Tensor]:
        loss = self._target_loss(data, self(data["target"]))
        return {"loss": loss, "target": loss}
