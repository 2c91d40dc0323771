"""Turns an encoded image into a model's input.

Pillow decodes for training and `predict`, and TensorFlow ops decode inside the SavedModel. Both
flatten transparency and resize by the same rules, so their pixels all but agree.
"""

from keras_attr.preprocessing.files import load_image
from keras_attr.preprocessing.pixels import resize

__all__ = ["load_image", "resize"]
