"""Name to feature-map model."""

from keras_attr.backbones.backbone import Backbone
from keras_attr.backbones.catalogue import load_backbone

__all__ = ["Backbone", "load_backbone"]
