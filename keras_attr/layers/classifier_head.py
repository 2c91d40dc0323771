"""The head that few-shot training and domain adaptation use."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_attr._types import Config, Shape, Tensor
from keras_attr.heads.class_table import ClassTable
from keras_attr.layers._norms import unit_length
from keras_attr.layers._sublayers import inherited
from keras_attr.layers.class_head import ClassHead, as_views


@keras.saving.register_keras_serializable(package="keras_attr")
class ClassifierHead(ClassHead):
    """V of Eq. 10–11: one learned vector a class.

    >>> head = ClassifierHead(3)
    >>> model = keras.Sequential([PartEncoder(), head])
    >>> model.compile("adam", head.loss())
    >>> model(np.ones((2, 7, 7, 8))).shape
    TensorShape([2, 3])

    Args:
        classes: how many classes there are.
        hidden_units: the width of a ReLU layer before the class vectors; 0 for none.
        cosine: score by cosine. `False` makes the last layer a plain dense one; give it `scale=1`.
    """

    def __init__(
        self, classes: int, hidden_units: int = 0, cosine: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if classes < 1:
            raise ValueError(f"classes must be at least 1. Received: {classes}")
        self.classes = classes
        self.hidden_units = hidden_units
        self.cosine = cosine
        self.metric = "cosine" if cosine else "dot"
        if hidden_units:
            self.hidden = keras.layers.Dense(hidden_units, "relu", **inherited(self))

    def build(self, encoded_shape: dict[str, Shape]) -> None:
        code_shape = as_views(encoded_shape)["code"]
        if self.hidden_units:
            self.hidden.build(code_shape)
        width = self.hidden_units or code_shape[-1]
        self.class_vectors = self.add_weight((self.classes, width), "glorot_uniform")
        self.class_bias = self.add_weight((self.classes,), "zeros", trainable=not self.cosine)

    def embed(self, encoded: dict[str, Tensor]) -> Tensor:
        embedding = self.hidden(encoded["code"]) if self.hidden_units else encoded["code"]
        return unit_length(embedding) if self.cosine else embedding

    def class_table(self) -> tuple[Tensor, Tensor]:
        vectors = ops.convert_to_tensor(self.class_vectors)
        return unit_length(vectors) if self.cosine else vectors, self.class_bias

    def with_table(self, table: ClassTable, class_names: Sequence[str]) -> "ClassifierHead":
        head = ClassifierHead(
            len(class_names),
            self.hidden_units,
            self.cosine,
            scale=self.scale,
            class_names=class_names,
        )
        width = self.hidden.kernel.shape[0] if self.hidden_units else table.vectors.shape[1]
        head.build({"code": (None, width)})
        if self.hidden_units:
            head.hidden.set_weights(self.hidden.get_weights())
        head.class_vectors.assign(table.vectors)
        head.class_bias.assign(table.bias)
        return head

    def get_config(self) -> Config:
        return super().get_config() | {
            "classes": self.classes,
            "hidden_units": self.hidden_units,
            "cosine": self.cosine,
        }
