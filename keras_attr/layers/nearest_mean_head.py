"""The few-shot head."""

from typing import Any

import keras
from keras import ops

from keras_attr._types import Config, Shape, Tensor
from keras_attr.layers._norms import unit_length
from keras_attr.layers.class_head import ClassHead


@keras.saving.register_keras_serializable(package="keras_attr")
class NearestMeanHead(ClassHead):
    """Scores each class by nearness to the mean embedding of its examples, held in `class_means`.

    Args:
        classes: how many classes there are.
        metric: `"euclidean"`, as in the paper, or `"cosine"`.
        summary_share: under cosine, the share of the score that comes from the backbone's own
            summary, less `summary_mean`, and not from the code. A code that was trained on few
            classes forgets some of what a pre-trained backbone knows about others.
    """

    def __init__(
        self, classes: int, metric: str = "cosine", summary_share: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if metric not in ("cosine", "euclidean"):
            raise ValueError(f"metric must be 'cosine' or 'euclidean'. Received: {metric!r}")
        if not 0 <= summary_share <= (metric == "cosine"):
            raise ValueError(
                f"summary_share must lie in [0, 1], and needs cosine. Received: {summary_share}"
            )
        self.classes = classes
        self.metric = metric
        self.summary_share = summary_share

    def build(self, encoded_shape: dict[str, Shape]) -> None:
        summary_width = encoded_shape["summary"][-1]
        width = encoded_shape["code"][-1] + (summary_width if self.summary_share else 0)
        self.class_means = self.add_weight((self.classes, width), "zeros", trainable=False)
        self.summary_mean = self.add_weight((summary_width,), "zeros", trainable=False)

    def embed(self, encoded: dict[str, Tensor]) -> Tensor:
        if self.metric == "euclidean":
            return ops.convert_to_tensor(encoded["code"])
        code = unit_length(encoded["code"])
        if not self.summary_share:
            return code
        summary = unit_length(ops.subtract(encoded["summary"], self.summary_mean))
        share = self.summary_share
        return ops.concatenate([code * (1 - share) ** 0.5, summary * share**0.5], axis=-1)

    def class_table(self) -> tuple[Tensor, Tensor]:
        means = ops.convert_to_tensor(self.class_means)
        vectors = unit_length(means) if self.metric == "cosine" else means
        return vectors, ops.zeros((self.classes,), means.dtype)

    def get_config(self) -> Config:
        return super().get_config() | {
            "classes": self.classes,
            "metric": self.metric,
            "summary_share": self.summary_share,
        }
