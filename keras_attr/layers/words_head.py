"""The head that weighs a class's name beside its example images."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_attr._types import Config, Shape, Tensor
from keras_attr.heads.class_table import ClassTable
from keras_attr.layers._norms import unit_length
from keras_attr.layers.class_head import ClassHead, as_views


@keras.saving.register_keras_serializable(package="keras_attr")
class WordsHead(ClassHead):
    """Embeds as `looks` does, and appends SigLIP's summary of the image at unit length.

    That summary is the `reading` where a `Classifier` has a `reader`, and else the `summary`.

    >>> head = WordsHead(SemanticHead(np.eye(3)), table_shape=(5, 3 + 4))
    >>> head({"code": np.ones((2, 6)), "summary": np.ones((2, 4))}).shape
    TensorShape([2, 5])

    Args:
        looks: a built head that scores by cosine. Its own classes are not used.
        table_shape: `[classes, D]`, where D is the width of both parts together.
    """

    def __init__(self, looks: ClassHead, table_shape: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.looks = looks
        self.reads_details = looks.reads_details
        self.class_vectors = self.add_weight(tuple(table_shape), "glorot_uniform")
        self.class_bias = self.add_weight(tuple(table_shape[:1]), "zeros", trainable=False)

    def build(self, encoded_shape: dict[str, Shape]) -> None:
        if not self.looks.built:
            self.looks.build(as_views(encoded_shape))

    def embed(self, encoded: dict[str, Tensor]) -> Tensor:
        reading = encoded["reading"] if "reading" in encoded else encoded["summary"]
        return ops.concatenate([self.looks.embed(encoded), unit_length(reading)], axis=-1)

    def class_table(self) -> tuple[Tensor, Tensor]:
        return ops.convert_to_tensor(self.class_vectors), ops.convert_to_tensor(self.class_bias)

    def with_table(self, table: ClassTable, class_names: Sequence[str]) -> "WordsHead":
        return WordsHead.of(self.looks, table, class_names)

    @classmethod
    def of(cls, looks: ClassHead, table: ClassTable, class_names: Sequence[str]) -> "WordsHead":
        if looks.class_table()[0].shape[0] > 1:
            unused = ClassTable(
                ops.convert_to_numpy(looks.class_table()[0][:1]), table.bias[:1] * 0
            )
            looks = looks.with_table(unused, [""])
        head = cls(looks, table.vectors.shape, scale=looks.scale, class_names=class_names)
        head.class_vectors.assign(table.vectors)
        head.class_bias.assign(table.bias)
        return head

    def get_config(self) -> Config:
        return super().get_config() | {
            "looks": keras.saving.serialize_keras_object(self.looks),
            "table_shape": list(self.class_vectors.shape),
        }

    @classmethod
    def from_config(cls, config: Config) -> "WordsHead":
        return cls(**config | {"looks": keras.saving.deserialize_keras_object(config["looks"])})
