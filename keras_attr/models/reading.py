"""What models see beside a backbone's maps and summary: an image's details, and a reader's view."""

import numpy as np
from keras import ops

from keras_attr._types import Shape, Tensor
from keras_attr.backbones import Backbone
from keras_attr.heads.details import DETAILS, details_of


def feature_shapes(
    backbone: Backbone, reader: Backbone | None, details: bool = False
) -> dict[str, Shape]:
    """`maps`, `summary`, any details, and with a reader its summary as `reading`."""
    pixels = (None, backbone.image_size, backbone.image_size, 3)
    shapes = backbone.compute_output_shape(pixels)
    if details:
        maps = np.zeros((1, *shapes["maps"][1:]), "float32")
        image = np.zeros((1, *pixels[1:]), "float32")
        for name, detail in details_of({"maps": maps}, image).items():
            shapes[name] = (None, *detail.shape[1:])
    if reader:
        shapes["reading"] = reader.compute_output_shape(pixels)["summary"]
    return shapes


def detailed(backbone: Backbone, inputs: Tensor | dict[str, Tensor]) -> dict[str, Tensor]:
    """The summary and the details, with the maps in which the parts are found as `maps`."""
    if not isinstance(inputs, dict):
        features = backbone.with_earlier_maps(inputs)
        inputs = features | details_of(features, ops.cast(inputs, "float32"), ops)
    if lacking := [name for name in DETAILS if name not in inputs]:
        raise ValueError(f"This model needs pixels, or also what ImageDetails gives: {lacking}")
    features = inputs | {"maps": inputs["late_maps"]}
    return {name: ops.cast(value, "float32") for name, value in features.items()}


def read(reader: Backbone | None, pixels: Tensor) -> dict[str, Tensor]:
    return {"reading": reader(pixels, training=False)["summary"]} if reader else {}
