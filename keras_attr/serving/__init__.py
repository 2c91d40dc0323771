"""Write a SavedModel; load one, predict with it and teach it classes."""

from keras_attr.serving.exported_model import Explanation, ExportedModel, Prediction, load

__all__ = ["Explanation", "ExportedModel", "Prediction", "load"]
