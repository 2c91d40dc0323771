"""What every LDVA head has in common."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attr._types import Config, Tensor
from keras_attr.heads.class_table import ClassTable, similarity
from keras_attr.losses import ClassScoreLoss


def as_views(encoded: Any) -> dict[str, Any]:
    """A plain tensor, or its shape, serves as both the `code` and the `summary`."""
    return encoded if isinstance(encoded, dict) else {"code": encoded, "summary": encoded}


class ClassHead(keras.layers.Layer):
    """The task predictor V: a `PartEncoder`'s dict, or a code `[N, D]`, to scores `[N, classes]`.

    A head embeds the code and compares it with one vector a class, so classes can be added to an
    exported model without training. Subclasses give `embed`, `class_table` and `metric`.
    Scores are float32, and are logits only once they are multiplied by `scale`. So compile a model
    with `loss=head.loss()`.

    >>> class Axes(ClassHead):
    ...     def embed(self, encoded):
    ...         return encoded["code"]
    ...
    ...     def class_table(self):
    ...         return np.eye(2), np.zeros(2)
    >>> Axes()(np.array([[1.0, 0.0]])).numpy().tolist()
    [[1.0, 0.0]]

    Args:
        scale: what the scores are multiplied by in the cross-entropy.
        class_names: the names of the score columns, kept with the saved model.
    """

    metric = "cosine"
    reads_details = False  # What `ImageDetails` gives.

    def __init__(
        self, scale: float = 15.0, class_names: Sequence[str] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.scale = scale
        self.class_names = None if class_names is None else list(class_names)

    def embed(self, encoded: dict[str, Tensor]) -> Tensor:
        """`[N, D]`, in the space of the class vectors."""
        raise NotImplementedError

    def class_table(self) -> tuple[Tensor, Tensor]:
        """The class vectors `[classes, D]` and each class's bias `[classes]`."""
        raise NotImplementedError

    def table(self) -> ClassTable:
        """`class_table` in NumPy."""
        vectors, bias = self.class_table()
        return ClassTable(np.array(vectors), np.array(bias), self.metric)

    def with_table(self, table: ClassTable, class_names: Sequence[str]) -> "ClassHead":
        """A copy that embeds alike and scores other classes. `Classifier` needs it."""
        raise NotImplementedError

    def call(self, encoded: dict[str, Tensor]) -> Tensor:
        embedding = ops.cast(self.embed(as_views(encoded)), "float32")
        vectors, bias = (ops.cast(array, "float32") for array in self.class_table())
        return similarity(embedding, vectors, self.metric, ops) + bias

    def loss(self) -> keras.losses.Loss:
        """Cross-entropy (Eq. 10) on the scaled scores, for integer labels."""
        return ClassScoreLoss(self.scale)

    def task_loss(self, labels: Tensor, scores: Tensor) -> Tensor:
        """`loss` for each image: integer `labels` `[N]` give `[N]`."""
        return self.loss().call(labels, scores)

    def get_config(self) -> Config:
        return super().get_config() | {"scale": self.scale, "class_names": self.class_names}
