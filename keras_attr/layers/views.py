"""An image's views, and the few-shot head that weighs them."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
from keras import ops

from keras_attr._types import Config, Shape, Tensor
from keras_attr.heads.class_table import ClassTable
from keras_attr.heads.details import details_of
from keras_attr.heads.embedding import Blend, Scaling
from keras_attr.heads.whitening import Whitening
from keras_attr.layers.class_head import ClassHead


@keras.saving.register_keras_serializable(package="keras_attr")
class ImageDetails(keras.layers.Layer):
    """An image's `contents`, `texture`, `layout` and `colour`, and the `late_maps` for its parts.

    It has no weights, and always computes in float32. Pixels lie in 0–255.

    >>> pixels = np.zeros((2, 16, 16, 3))
    >>> features = load_backbone("convnet", 16).with_earlier_maps(pixels)
    >>> ImageDetails()(features, pixels)["colour"].shape
    TensorShape([2, 512])
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs | {"dtype": "float32"})

    def call(self, features: dict[str, Tensor], pixels: Tensor) -> dict[str, Tensor]:
        return details_of(features, ops.cast(pixels, "float32"), ops)


@keras.saving.register_keras_serializable(package="keras_attr")
class ViewBlend(keras.layers.Layer):
    """A dict of views to one vector `[N, D]`: each centred and at unit length, side by side.

    Its weights are fitted in closed form, and start as those that change nothing. It always
    computes in float32.

    >>> views = {"code": np.ones((2, 6)), "summary": np.ones((2, 4))}
    >>> ViewBlend({"code": 6, "summary": 4})(views).shape
    TensorShape([2, 10])

    Args:
        widths: of each view, in their order.
        axes: if not 0, the views are then weighed, whitened along this many axes, and brought to
            unit length together.
    """

    def __init__(self, widths: Mapping[str, int], axes: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})
        self.widths = dict(widths)
        self.axes = axes
        self.width = sum(widths.values())
        starts: list[tuple[tuple[int, ...], str]] = []
        for width in widths.values():
            starts += [((width,), "zeros"), ((width,), "ones")]
        if axes:
            starts += [((self.width,), "ones"), ((self.width,), "zeros")]
            starts += [((self.width, axes), "zeros"), ((axes,), "ones")]
        self.arrays = [self.add_weight(shape, start, trainable=False) for shape, start in starts]
        self.built = True

    @classmethod
    def of(cls, blend: Blend) -> "ViewBlend":
        widths = {scaling.view: len(scaling.centre) for scaling in blend.scalings}
        layer = cls(widths, len(blend.whitening.factors) if blend.whitening else 0)
        weighing = [blend.factors, *blend.whitening] if blend.whitening else []
        layer.set_weights(
            [*(array for scaling in blend.scalings for array in scaling[1:]), *weighing]
        )
        return layer

    def call(self, views: dict[str, Tensor]) -> Tensor:
        arrays = (weight.value for weight in self.arrays)
        scalings = tuple(Scaling(view, next(arrays), next(arrays)) for view in self.widths)
        if not self.axes:
            return Blend(scalings)(views, ops)
        return Blend(scalings, next(arrays), Whitening(*arrays), unit=True)(views, ops)

    def get_config(self) -> Config:
        return super().get_config() | {"widths": self.widths, "axes": self.axes}


@keras.saving.register_keras_serializable(package="keras_attr")
class ViewsHead(ClassHead):
    """Scores each of `classes` by the cosine of its vector with the `blend` of an image's views.

    Training by gradient may take the vectors off unit length, and the scores are then products.

    >>> ViewsHead(ViewBlend({"code": 6}), classes=3)({"code": np.ones((2, 6))}).shape
    TensorShape([2, 3])
    """

    def __init__(self, blend: ViewBlend, classes: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.blend = blend
        self.reads_details = "texture" in blend.widths
        self.class_vectors = self.add_weight((classes, blend.width), "glorot_uniform")
        self.class_bias = self.add_weight((classes,), "zeros", trainable=False)

    def build(self, encoded_shape: dict[str, Shape]) -> None:
        """It has all its weights from the start."""

    def embed(self, encoded: dict[str, Tensor]) -> Tensor:
        return self.blend({view: encoded[view] for view in self.blend.widths})

    def class_table(self) -> tuple[Tensor, Tensor]:
        return ops.convert_to_tensor(self.class_vectors), ops.convert_to_tensor(self.class_bias)

    def with_table(self, table: ClassTable, class_names: Sequence[str]) -> "ViewsHead":
        head = ViewsHead(self.blend, len(class_names), scale=self.scale, class_names=class_names)
        head.class_vectors.assign(table.vectors)
        head.class_bias.assign(table.bias)
        return head

    def get_config(self) -> Config:
        blend = keras.saving.serialize_keras_object(self.blend)
        return super().get_config() | {"blend": blend, "classes": self.class_bias.shape[0]}

    @classmethod
    def from_config(cls, config: Config) -> "ViewsHead":
        return cls(**config | {"blend": keras.saving.deserialize_keras_object(config["blend"])})
