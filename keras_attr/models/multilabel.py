"""What the models of binary attributes share: a penalty, and metrics that skip unknown labels."""

from typing import Any

import keras
import tensorflow as tf
from keras import ops

from keras_attr._types import Tensor
from keras_attr.losses.multilabel import cell_weights
from keras_attr.models.tracked import TrackedModel


class VariableL2(keras.Regularizer):
    """An L2 penalty whose weight a search can assign, without tracing the step again."""

    def __init__(self, weight: keras.Variable) -> None:
        self.weight = weight

    def __call__(self, kernel: Tensor) -> Tensor:
        return self.weight * ops.sum(ops.square(kernel))


class MultilabelModel(TrackedModel):
    def compute_metrics(
        self, x: Any, y: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None
    ) -> dict[str, Tensor]:
        """The metrics see the annotated cells, as one column."""
        if len(self.metrics) == len(self.trackers):
            return self.get_metrics_result()
        known = cell_weights(y, None) > 0
        cells = (ops.cast(y, "float32"), y_pred, cell_weights(y, sample_weight))
        labels, outputs, weights = (tf.boolean_mask(values, known) for values in cells)
        results = super().compute_metrics(x, labels[:, None], outputs[:, None], weights)
        for metric in getattr(self.metrics[1], "metrics", ()):
            if getattr(metric, "multi_label", isinstance(metric, keras.metrics.FBetaScore)):
                raise ValueError(
                    f"{metric.name} needs a label in every cell, and this model's metrics see only "
                    "the annotated ones. Use keras_attr.metrics.attribute_scores on predictions."
                )
        return results
