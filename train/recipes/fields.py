"""The settings that a fit in closed form reads; docs/reference/settings.md says what each means.

A new setting's default must be what runs did before it existed. Earlier runs then keep their
identity and resume as they began, and the recipes choose better values for new ones.
"""

import dataclasses
import typing
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

from keras_attr.errors import InputError
from keras_attr.gallery import USUAL_KEPT_IMAGES
from train.recipes.values import checked, within


@dataclasses.dataclass(frozen=True)
class Recipe:
    backbone: str = "dinov2-small"
    weights: str = "pretrained"
    image_size: int = within(224, 8, 2048)
    grey: bool = False
    by_contrast: bool = False
    two_stages: bool = False
    engine: Literal["auto", "onnx", "tensorflow", "litert"] = "tensorflow"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    xla: Literal["auto", "on", "off"] = "auto"
    cache_features: bool = True
    burst_seconds: float = within(2.0, 0)
    join_near_duplicates: bool = False
    refit: bool = False
    closed_form_below: int = within(0, 0)
    words: bool = False
    reader: str = "siglip-base"
    second_backbone: bool = False
    adapter_epochs: int = within(0, 0, 1000)
    kept_examples: int = within(USUAL_KEPT_IMAGES, 0, 100_000)

    def __post_init__(self) -> None:
        kinds = typing.get_type_hints(type(self))
        for field in dataclasses.fields(self):
            value = checked(field, kinds[field.name], getattr(self, field.name))
            object.__setattr__(self, field.name, value)
        self.check()

    def check(self) -> None:
        """Refuses values that cannot go together."""
        is_frozen = self.is_frozen and self.precision != "bfloat16"
        if self.engine not in ("auto", "tensorflow") and not is_frozen:
            raise InputError(
                f"engine={self.engine} encodes each image once, on the CPU. It cannot go with "
                "fine_tune=true, cache_features=false or bfloat16."
            )

    def implied_by(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        """The other values that change along with these."""
        return {}

    @property
    def starts_at_random(self) -> bool:
        return self.weights == "random" or self.backbone == "convnet"

    @property
    def is_frozen(self) -> bool:
        """Whether the run encodes each image once."""
        return True

    def fits_in_closed_form(self, images: int) -> bool:
        return images < self.closed_form_below


AnyRecipe = TypeVar("AnyRecipe", bound=Recipe)
RecipeKind = TypeVar("RecipeKind", bound=Recipe, covariant=True)


@dataclasses.dataclass(frozen=True)
class PartSettings(Recipe):
    parts: int = within(4, 0, 64)


@dataclasses.dataclass(frozen=True)
class ClassSettings(PartSettings):
    summary_shares: tuple[float, ...] = within((0.0, 0.25, 0.5, 0.75, 1.0), 0, 1)
    most_unlabelled: int = within(0, 0)


@dataclasses.dataclass(frozen=True)
class DescriptionSettings(PartSettings):
    class_vectors: Literal["auto", "shares", "signed", "mixed"] = "auto"


@dataclasses.dataclass(frozen=True)
class AdaptationSettings(PartSettings):
    fall_back: bool = False
    source_images: int = within(0, 0)
    target_images: int = within(0, 0)

    def check(self) -> None:
        super().check()
        if self.words:
            raise InputError("Adaptation does not use words.")


@dataclasses.dataclass(frozen=True)
class TagSettings(Recipe):
    word_classifiers: Literal["direct", "attention"] = "direct"


@dataclasses.dataclass(frozen=True)
class DefectSettings(Recipe):
    image_size: int = within(448, 8, 2048)
    false_alarms: float = within(5.0, 0.001, 50)
    find: float = within(0.0, 0, 100)
