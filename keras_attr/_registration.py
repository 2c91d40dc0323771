"""Tells Keras where this package's saved classes live, without importing either."""

import dataclasses
import importlib
from types import ModuleType
from typing import Any

import wrapt

SAVED_CLASSES = {
    "keras_attr.backbones": ["Backbone"],
    "keras_attr.export.keras_file": ["SmallFile"],
    "keras_attr.layers": [
        "AttributeClassifiers",
        "ChannelGrouping",
        "ClassifierHead",
        "CombinedClassifier",
        "CosineReluAttention",
        "ImageDetails",
        "NearestMeanHead",
        "PartAttention",
        "PartAutoencoder",
        "PartEncoder",
        "SemanticHead",
        "SharedEmbedding",
        "TransferClassifier",
        "ViewBlend",
        "ViewsHead",
        "WordsHead",
    ],
    "keras_attr.losses": ["ClassScoreLoss", "MaskedMultilabelLoss"],
    "keras_attr.models.classifier": ["Classifier"],
    "keras_attr.models.fitted_model": ["DefectFinder"],
    "keras_attr.models": [
        "AttentionTransfer",
        "AttributePredictor",
        "DomainConfusion",
        "LDVA",
        "SelfTraining",
        "TargetOnly",
    ],
}
# Files keep the name under which a class was first saved.
_RENAMED = {"DefectFinder": "FittedModel"}


@dataclasses.dataclass(frozen=True)
class _StandIn:
    """Holds a class's place in Keras's registry until importing the class takes it over."""

    module: str
    name: str

    def from_config(self, config: dict[str, Any]) -> Any:
        return getattr(importlib.import_module(self.module), self.name).from_config(config)


def register_with_keras() -> None:
    """Acts now if Keras is imported already, and otherwise as soon as it is."""
    wrapt.register_post_import_hook(_add_stand_ins, "keras")


def _add_stand_ins(keras: ModuleType) -> None:
    registry = keras.saving.get_custom_objects()
    for module, names in SAVED_CLASSES.items():
        for name in names:
            registry.setdefault(f"keras_attr>{name}", _StandIn(module, _RENAMED.get(name, name)))
