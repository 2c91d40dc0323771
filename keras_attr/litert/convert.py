"""TensorFlow functions to LiteRT models."""

from collections.abc import Callable, Mapping

import tensorflow as tf

from keras_attr._types import Shape, Tensor
from keras_attr.errors import NotConvertible, first_line
from keras_attr.litert import notices
from keras_attr.litert.flatbuffer import with_signature

Tensors = dict[str, Tensor]


def convert(
    function: Callable[[Tensors], Tensors],
    shapes: Mapping[str, Shape],
    int8: bool = False,
) -> bytes:
    """Converts a function of one image's inputs. `pixels` is uint8, and the others float32."""
    specs = [
        tf.TensorSpec((1, *shape), tf.uint8 if name == "pixels" else tf.float32, name)
        for name, shape in shapes.items()
    ]
    traced = tf.function(
        lambda *inputs: function(dict(zip(shapes, inputs, strict=True))), autograph=False
    ).get_concrete_function(*specs)
    with notices.hidden():
        converter = tf.lite.TFLiteConverter.from_concrete_functions([traced])
        converter.optimizations = [tf.lite.Optimize.DEFAULT] if int8 else []
        try:
            content = converter.convert()
        except Exception as error:  # The converter's own error class is not public.
            raise NotConvertible(f"LiteRT cannot run this model: {first_line(error)}") from error
    # TensorFlow lays a dict out in the order of its keys.
    return with_signature(content, list(shapes), sorted(traced.structured_outputs))
