"""Image recognition when labels are scarce: layers, losses, models and exported models.

Importing the package lets `keras.saving.load_model` find its layers. TensorFlow itself is imported
only when something needs it, since that takes seconds.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

from keras_attr import _registration
from keras_attr.errors import UsageError

if TYPE_CHECKING:
    from keras_attr import backbones, layers, losses, metrics, models, preprocessing
    from keras_attr.answers import Explanation, Prediction
    from keras_attr.estimators.classifier import ImageClassifier
    from keras_attr.estimators.detector import DefectDetector
    from keras_attr.estimators.regions import ObjectDetector, Segmenter
    from keras_attr.estimators.regressor import ImageRegressor
    from keras_attr.exported_model import ExportedModel, load
    from keras_attr.features.extractor import FeatureExtractor, Features
    from keras_attr.heads.calibration import Calibration
    from keras_attr.models.classifier import Classifier

__all__ = [
    "Calibration",
    "Classifier",
    "DefectDetector",
    "Explanation",
    "ExportedModel",
    "FeatureExtractor",
    "Features",
    "ImageClassifier",
    "ImageRegressor",
    "ObjectDetector",
    "Prediction",
    "Segmenter",
    "UsageError",
    "backbones",
    "layers",
    "load",
    "losses",
    "metrics",
    "models",
    "preprocessing",
]

_PACKAGES = ("backbones", "layers", "losses", "metrics", "models", "preprocessing")
_HOMES = {
    "Calibration": "keras_attr.heads.calibration",
    "Classifier": "keras_attr.models.classifier",
    "DefectDetector": "keras_attr.estimators.detector",
    "Explanation": "keras_attr.answers",
    "ExportedModel": "keras_attr.exported_model",
    "FeatureExtractor": "keras_attr.features.extractor",
    "Features": "keras_attr.features.extractor",
    "ImageClassifier": "keras_attr.estimators.classifier",
    "ImageRegressor": "keras_attr.estimators.regressor",
    "ObjectDetector": "keras_attr.estimators.regions",
    "Prediction": "keras_attr.answers",
    "Segmenter": "keras_attr.estimators.regions",
    "load": "keras_attr.exported_model",
}

_registration.register_with_keras()
# Otherwise ONNX Runtime, once it is imported, reports its use to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# NumPy's threads would spin after each small product, on the cores that the backbone needs. It
# reads this as it is imported.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return importlib.import_module(f"keras_attr.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'keras_attr' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
