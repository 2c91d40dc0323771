"""Image recognition when labels are scarce: layers, losses, models and exported models.

Importing the package registers its layers, so that `keras.saving.load_model` finds them.
"""

from keras_attr import backbones, layers, losses, metrics, models, preprocessing
from keras_attr.errors import UsageError
from keras_attr.serving import Explanation, ExportedModel, Prediction, load

__all__ = [
    "Explanation",
    "ExportedModel",
    "Prediction",
    "UsageError",
    "backbones",
    "layers",
    "load",
    "losses",
    "metrics",
    "models",
    "preprocessing",
]
