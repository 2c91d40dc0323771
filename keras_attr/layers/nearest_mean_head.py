"""The few-shot head."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from keras_attr._types import Config, Shape, Tensor
from keras_attr.heads.class_table import ClassTable
from keras_attr.heads.whitening import within_class_whitening
from keras_attr.layers._norms import unit_length
from keras_attr.layers.class_head import ClassHead, as_views


@keras.saving.register_keras_serializable(package="keras_attr")
class NearestMeanHead(ClassHead):
    """Scores each class by nearness to the mean embedding of its examples, held in `class_means`.

    `adapt` sets its weights, and gradients do not.

    >>> head = NearestMeanHead(2)
    >>> codes = np.eye(2, dtype="float32")
    >>> head.adapt(codes, labels=np.array([1, 0]))
    >>> np.argmax(head(codes), axis=1).tolist()
    [1, 0]

    Args:
        classes: how many classes there are.
        metric: `"euclidean"`, as in the paper, or `"cosine"`.
        summary_share: under cosine, the share of the score that comes from the backbone's own
            summary, and not from the code. A code that was trained on few classes forgets some
            of what a pre-trained backbone knows about others.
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
        widths = [as_views(encoded_shape)[name][-1] for name in self.shares()]
        self.class_means = self.add_weight((self.classes, sum(widths)), "zeros", trainable=False)
        self.centres = [self.add_weight((w,), "zeros", trainable=False) for w in widths]
        self.whitenings = [self.add_weight((w, w), "identity", trainable=False) for w in widths]

    def adapt(self, encoded: dict[str, np.ndarray], labels: np.ndarray) -> None:
        """Learns from labelled images to centre its inputs, and to whiten them within classes.

        If the labels are this head's classes, numbered from 0, it takes their means too.
        """
        encoded = as_views(encoded)
        if not self.built:
            self.build({name: value.shape for name, value in encoded.items()})
        for index, name in enumerate(self.shares()):
            self.centres[index].assign(encoded[name].mean(axis=0))
            self.whitenings[index].assign(within_class_whitening(encoded[name], labels))
        if np.array_equal(np.unique(labels), np.arange(self.classes)):
            embeddings = np.asarray(self.embed(encoded), np.float32)
            self.class_means.assign(ClassTable.of_means(embeddings, labels, self.metric).vectors)

    def call(self, encoded: dict[str, Tensor], training: bool | None = None) -> Tensor:
        if training:
            message = "NearestMeanHead has no class means to train against. Call adapt first."
            tf.debugging.Assert(ops.any(ops.not_equal(self.class_means, 0)), [message])
        return super().call(encoded)

    def embed(self, encoded: dict[str, Tensor]) -> Tensor:
        pieces = []
        for index, (name, share) in enumerate(self.shares().items()):
            piece = ops.matmul(
                ops.subtract(encoded[name], self.centres[index]), self.whitenings[index]
            )
            pieces.append(unit_length(piece) * share**0.5 if self.metric == "cosine" else piece)
        return ops.concatenate(pieces, axis=-1)

    def shares(self) -> dict[str, float]:
        shares = {"code": 1 - self.summary_share, "summary": self.summary_share}
        return {name: share for name, share in shares.items() if share}

    def class_table(self) -> tuple[Tensor, Tensor]:
        means = ops.convert_to_tensor(self.class_means)
        vectors = unit_length(means) if self.metric == "cosine" else means
        return vectors, ops.zeros((self.classes,), means.dtype)

    def with_table(self, table: ClassTable, class_names: Sequence[str]) -> "NearestMeanHead":
        if table.bias.any():
            raise ValueError(f"The nearest mean has no biases. Received: {table.bias}")
        head = NearestMeanHead(
            len(class_names),
            self.metric,
            self.summary_share,
            scale=self.scale,
            class_names=class_names,
        )
        widths = [centre.shape[0] for centre in self.centres]
        head.build({name: (None, w) for name, w in zip(self.shares(), widths, strict=True)})
        head.set_weights([table.vectors, *self.get_weights()[1:]])
        return head

    def get_config(self) -> Config:
        return super().get_config() | {
            "classes": self.classes,
            "metric": self.metric,
            "summary_share": self.summary_share,
        }
