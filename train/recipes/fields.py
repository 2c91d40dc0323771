"""Every setting of a run; docs/recipes.md says what each means.

A new setting's default must be what runs did before it existed. Earlier runs then keep their
identity and resume as they began, and the recipes choose better values for new ones.
"""

import dataclasses
import math
import typing
from typing import Literal, TypeVar

from keras_attr.errors import InputError
from keras_attr.features.choice import uses_litert
from keras_attr.features.filling import MAPS_AND_SUMMARY, SUMMARY
from keras_attr.presets import READER
from train.recipes.values import checked, within

Distortion = Literal["none", "photos", "drawings", "characters", "digits", "restyled_digits"]

# An epoch's rows are planned in memory, at eight bytes each.
_MOST_PLANNED_ROWS = 500_000_000


@dataclasses.dataclass(frozen=True)
class Recipe:
    backbone: str = "dinov2-small"
    weights: str = "pretrained"
    image_size: int = within(224, 8, 2048)
    grey: bool = False
    two_stages: bool = False
    engine: Literal["auto", "litert", "tensorflow"] = "tensorflow"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    xla: Literal["auto", "on", "off"] = "auto"
    cache_features: bool = True
    batch_size: int = within(64, 1, 65_536)
    epochs: int = within(15, 1, 100_000)
    steps_per_epoch: int = within(0, 0, 1_000_000)
    min_steps_per_epoch: int = within(5, 1, 1_000_000)
    burst_seconds: float = within(2.0, 0)
    join_near_duplicates: bool = False
    refit: bool = False
    closed_form_below: int = within(0, 0)
    words: bool = False
    reader: str = READER

    def __post_init__(self) -> None:
        kinds = typing.get_type_hints(type(self))
        for field in dataclasses.fields(self):
            value = checked(field, kinds[field.name], getattr(self, field.name))
            object.__setattr__(self, field.name, value)
        self.check()

    def check(self) -> None:
        """Refuses values that cannot go together."""
        if self.engine == "litert" and (self.precision != "auto" or not self.frozen_features):
            raise InputError(
                "engine=litert encodes each image once, with int8 weights. It cannot go with "
                "fine_tune=true, cache_features=false or a precision."
            )
        steps = self.steps_per_epoch or self.min_steps_per_epoch
        if self.epochs * steps * self.batch_size > _MOST_PLANNED_ROWS:
            raise InputError(
                f"epochs × steps_per_epoch × batch_size must be at most {_MOST_PLANNED_ROWS:,}. "
                f"Received: {self.epochs} × {steps} × {self.batch_size}"
            )

    @property
    def starts_at_random(self) -> bool:
        return self.weights == "random" or self.backbone == "convnet"

    @property
    def frozen_features(self) -> tuple[str, ...]:
        """What the run keeps of each image, if it encodes them once."""
        return SUMMARY

    def uses_litert(self) -> bool:
        """On one device."""
        is_frozen = bool(self.frozen_features)
        return is_frozen and uses_litert(self.engine, self.precision, not self.starts_at_random)

    def fits_in_closed_form(self, images: int) -> bool:
        return images < self.closed_form_below

    def steps_for(self, examples: int, batch_size: int | None = None) -> int:
        """The steps in an epoch over that many examples."""
        one_pass = math.ceil(examples / (batch_size or self.batch_size))
        return self.steps_per_epoch or max(one_pass, self.min_steps_per_epoch)


AnyRecipe = TypeVar("AnyRecipe", bound=Recipe)
RecipeKind = TypeVar("RecipeKind", bound=Recipe, covariant=True)


@dataclasses.dataclass(frozen=True)
class LdvaRecipe(Recipe):
    fine_tune: bool = False
    augment: Distortion = "none"
    balance_classes: bool = False
    parts: int = within(4, 0, 64)
    prototypes: int = within(64, 1, 4096)
    whole_image: bool = True
    attention_norm: Literal["standardize", "none"] = "standardize"
    code_softmax: bool = False
    dropout: float = within(0.2, 0, 0.99)
    hidden_units: int = within(0, 0, 16_384)
    scale: float = within(15.0, 1e-6)
    compactness_weight: float = within(1.25, 0)
    diversity_weight: float = within(0.25, 0)
    diversity_margin: float = 0.02
    reconstruction_weight: float = within(0.06, 0)
    prototype_l2: float = within(0.0, 0)
    alternate: bool = False
    learning_rate: float = within(3e-3, 0)
    grouping_learning_rate: float = within(1e-3, 0)
    weight_decay: float = within(0.05, 0)
    schedule: Literal["one_cycle", "constant"] = "one_cycle"
    kept_examples: int = within(500, 0, 100_000)

    @property
    def frozen_features(self) -> tuple[str, ...]:
        return MAPS_AND_SUMMARY if self.cache_features and not self.fine_tune else ()

    def fits_in_closed_form(self, images: int) -> bool:
        return not self.fine_tune and super().fits_in_closed_form(images)

    def check(self) -> None:
        super().check()
        if self.backbone == "alexnet" and self.whole_image:
            raise InputError("alexnet's fc7 is wider than its maps: add --set whole_image=false.")
        if self.augment != "none" and not self.fine_tune:
            raise InputError(
                "A frozen backbone sees each image once: augment needs fine_tune=true."
            )


AnyLdvaRecipe = TypeVar("AnyLdvaRecipe", bound=LdvaRecipe)


@dataclasses.dataclass(frozen=True)
class ZeroShotRecipe(LdvaRecipe):
    loss: Literal["cross_entropy", "hinge"] = "cross_entropy"
    margin: float = within(0.3, 0)
    start_scale: float = within(1.0, 1e-6)
    class_vectors: Literal["auto", "shares", "signed", "mixed"] = "auto"
    align: bool = True
    penalty_tolerance: float = within(0.0, 0, 0.5)


@dataclasses.dataclass(frozen=True)
class ClassifierRecipe(LdvaRecipe):
    classifier: Literal["cosine", "dense"] = "cosine"


@dataclasses.dataclass(frozen=True)
class FewShotRecipe(ClassifierRecipe):
    hold_out: Literal["classes", "images"] = "classes"
    train_on_validation: bool = False
    pretrain_epochs: int = within(0, 0, 100_000)
    pretrain_learning_rate: float = within(1e-3, 0)
    distance: Literal["cosine", "euclidean"] = "cosine"
    whiten: bool = True
    turns: bool = False
    summary_shares: tuple[float, ...] = within((0.0, 0.25, 0.5, 0.75, 1.0), 0, 1)
    ways: tuple[int, ...] = within((5,), 2, 10_000)
    shots: tuple[int, ...] = within((1, 5), 1, 10_000)
    queries: int = within(15, 1, 10_000)
    episodes: int = within(600, 2, 100_000)
    shrink_episodes: bool = True
    most_unlabelled: int = within(0, 0)

    def check(self) -> None:
        super().check()
        if self.distance == "euclidean" and any(self.summary_shares):
            raise InputError("distance=euclidean compares codes alone: add --set summary_shares=0.")
        if self.pretrain_epochs and not self.fine_tune:
            raise InputError("pretrain_epochs trains the backbone, so it needs fine_tune=true.")
        if self.turns and not self.fine_tune:
            raise InputError("A frozen backbone sees each image once: turns needs fine_tune=true.")


@dataclasses.dataclass(frozen=True)
class AdaptationRecipe(ClassifierRecipe):
    adapt_epochs: int = within(8, 1, 100_000)
    adapt_learning_rate: float = within(1e-3, 0)
    threshold: float = within(0.9, 0, 1)
    protection: float = within(3.0, 0)
    teacher_momentum: float = within(0.97, 0, 1)
    debias: float = within(0.0, 0)
    neighbours: int = within(0, 0, 100)
    fall_back: bool = False
    weigh_domains: Literal["equally", "by_size"] = "equally"
    source_images: int = within(0, 0)
    target_images: int = within(0, 0)

    def check(self) -> None:
        super().check()
        if self.words:
            raise InputError("Adaptation does not use words.")


@dataclasses.dataclass(frozen=True)
class TransferRecipe(Recipe):
    target_split: tuple[float, ...] = within((0.0, 0.7, 0.15, 0.15), 0, 1)
    embedding_units: int = within(128, 1, 16_384)
    side_weight: float = within(0.1, 0)
    dropout: float = within(0.5, 0, 0.99)
    standardize_on: Literal["trained", "target"] = "trained"
    balance_attributes: bool = True
    trials: int = within(20, 1, 100_000)
    trial_epochs: int = within(5, 1, 100_000)
    learning_rates: tuple[float, ...] = within((3e-4, 1e-1), 1e-12)
    l2_weights: tuple[float, ...] = within((1e-7, 1e-2), 1e-12)
    patience: int = within(30, 1)
    select_by: Literal["f1", "accuracy"] = "f1"
    fine_tune_learning_rates: tuple[float, ...] = within((3e-6, 3e-4), 1e-12)
    fine_tune_batch_size: int = within(32, 1, 65_536)
    source_epochs: int = within(5, 1, 100_000)
    word_classifiers: Literal["direct", "attention"] = "direct"

    def check(self) -> None:
        super().check()
        shares = self.target_split
        if len(shares) != 4 or not math.isclose(sum(shares), 1) or not all(shares[1:]):
            raise InputError(
                "target_split is four shares that add up to 1 (source, train, validation, test), "
                f"of which only the first may be 0. Received: {shares}"
            )
        for key, bounds in (
            ("learning_rates", self.learning_rates),
            ("l2_weights", self.l2_weights),
            ("fine_tune_learning_rates", self.fine_tune_learning_rates),
        ):
            if len(bounds) != 2 or bounds[0] > bounds[1]:
                raise InputError(f"{key} is a lowest and a highest value. Received: {bounds}")
