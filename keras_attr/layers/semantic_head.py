"""The zero-shot head."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_attr._types import Config, Shape, Tensor
from keras_attr.heads.class_table import ClassTable
from keras_attr.layers._norms import unit_length
from keras_attr.layers._sublayers import inherited
from keras_attr.layers.class_head import ClassHead, as_views
from keras_attr.losses import ClassScoreLoss


@keras.saving.register_keras_serializable(package="keras_attr")
class SemanticHead(ClassHead):
    """Predicts attributes V(π) and scores each class by their cosine with its vector σ_y.

    >>> head = SemanticHead(np.array([[1, 0, 1], [0, 1, 1]]))
    >>> head(np.ones((5, 8))).shape
    TensorShape([5, 2])

    Args:
        class_attributes: `[classes, attributes]`. In training, give the seen classes only.
        hidden_units: the width of a ReLU layer in V; 0 makes V linear.
        margin: train with the hinge of Eq. 9 at this η. `None` trains with cross-entropy.
        reads: `"code"`, or `"summary"` to predict from the backbone's summary alone.
    """

    def __init__(
        self,
        class_attributes: np.ndarray,
        hidden_units: int = 0,
        margin: float | None = None,
        *,
        reads: str = "code",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        shape = np.shape(class_attributes)
        if len(shape) != 2:
            raise ValueError(f"class_attributes must be [classes, attributes]. Received: {shape}")
        self.hidden_units = hidden_units
        self.margin = margin
        self.reads = reads
        self.class_attributes = self.add_weight(shape, "zeros", trainable=False)
        self.class_attributes.assign(np.asarray(class_attributes, np.float32))
        self.class_bias = self.add_weight(shape[:1], "zeros", trainable=False)
        self.projection = [
            keras.layers.Dense(units, activation, **inherited(self))
            for units, activation in ((hidden_units, "relu"), (shape[1], None))
            if units
        ]

    def build(self, encoded_shape: dict[str, Shape]) -> None:
        shape = as_views(encoded_shape)[self.reads]
        for layer in self.projection:
            layer.build(shape)
            shape = layer.compute_output_shape(shape)

    def embed(self, encoded: dict[str, Tensor]) -> Tensor:
        attributes = encoded[self.reads]
        for layer in self.projection:
            attributes = layer(attributes)
        return unit_length(attributes)

    def class_table(self) -> tuple[Tensor, Tensor]:
        return unit_length(self.class_attributes), self.class_bias

    def loss(self) -> keras.losses.Loss:
        return ClassScoreLoss(self.scale, self.margin)

    def with_classes(
        self,
        class_attributes: np.ndarray,
        class_names: Sequence[str] | None = None,
        class_bias: np.ndarray | None = None,
    ) -> "SemanticHead":
        """A copy of this trained head that scores other classes, such as the unseen ones too."""
        head = SemanticHead(
            class_attributes,
            self.hidden_units,
            self.margin,
            reads=self.reads,
            scale=self.scale,
            class_names=class_names,
        )
        head.build({self.reads: (None, self.projection[0].kernel.shape[0])})
        for copy, layer in zip(head.projection, self.projection, strict=True):
            copy.set_weights(layer.get_weights())
        if class_bias is not None:
            head.class_bias.assign(class_bias)
        return head

    def with_table(self, table: ClassTable, class_names: Sequence[str]) -> "SemanticHead":
        return self.with_classes(table.vectors, class_names, table.bias)

    def get_config(self) -> Config:
        return super().get_config() | {
            "table_shape": list(self.class_attributes.shape),
            "hidden_units": self.hidden_units,
            "margin": self.margin,
            "reads": self.reads,
        }

    @classmethod
    def from_config(cls, config: Config) -> "SemanticHead":
        config = dict(config)
        # The table itself is stored with the weights.
        return cls(np.zeros(config.pop("table_shape")), **config)
