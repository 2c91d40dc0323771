"""What a layer hands down to the layers that it makes."""

import keras

from keras_attr._types import Config


def inherited(parent: keras.Layer) -> Config:
    """Without these, a frozen or mixed-precision layer would not be so after reloading."""
    return {"dtype": parent.dtype_policy, "trainable": parent.trainable}
