"""The settings that training by gradient adds to those of `train.recipes.fields`."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

from keras_attr.errors import InputError
from keras_attr.heads.embedding import ATTENTION_THRESHOLD
from train.recipes import ANY_SIZE
from train.recipes.fields import (
    AdaptationSettings,
    ClassSettings,
    DescriptionSettings,
    PartSettings,
    Recipe,
    TagSettings,
)
from train.recipes.values import within

Distortion = Literal[
    "none", "gentle", "photos", "drawings", "characters", "digits", "restyled_digits"
]

# An epoch's rows are planned in memory, at eight bytes each.
_MOST_PLANNED_ROWS = 500_000_000


@dataclasses.dataclass(frozen=True)
class TrainingRecipe(Recipe):
    batch_size: int = within(64, 1, 65_536)
    epochs: int = within(15, 1, 100_000)
    steps_per_epoch: int = within(0, 0, 1_000_000)
    min_steps_per_epoch: int = within(5, 1, 1_000_000)

    def check(self) -> None:
        super().check()
        steps = self.steps_per_epoch or self.min_steps_per_epoch
        if self.epochs * steps * self.batch_size > _MOST_PLANNED_ROWS:
            raise InputError(
                f"epochs × steps_per_epoch × batch_size must be at most {_MOST_PLANNED_ROWS:,}. "
                f"Received: {self.epochs} × {steps} × {self.batch_size}"
            )

    def steps_for(self, examples: int, batch_size: int | None = None) -> int:
        """The steps in an epoch over that many examples."""
        one_pass = math.ceil(examples / (batch_size or self.batch_size))
        return self.steps_per_epoch or max(one_pass, self.min_steps_per_epoch)


TrainingKind = TypeVar("TrainingKind", bound=TrainingRecipe, covariant=True)


@dataclasses.dataclass(frozen=True)
class LdvaRecipe(TrainingRecipe, PartSettings):
    fine_tune: bool = False
    augment: Distortion = "none"
    balance_classes: bool = False
    prototypes: int = within(64, 1, 4096)
    whole_image: bool = True
    attention_norm: Literal["standardize", "none"] = "standardize"
    attention_threshold: float = within(ATTENTION_THRESHOLD, 0, 10)
    even_channels: bool = False
    grouping_by_image: bool = True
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

    @property
    def is_frozen(self) -> bool:
        return self.cache_features and not self.fine_tune

    def implied_by(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        """Asking for the closed form at any size leaves the backbone as it is."""
        is_closed = overrides.get("closed_form_below") == ANY_SIZE
        return {"fine_tune": False, "augment": "none"} if is_closed else {}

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
class ZeroShotRecipe(LdvaRecipe, DescriptionSettings):
    loss: Literal["cross_entropy", "hinge"] = "cross_entropy"
    margin: float = within(0.3, 0)
    start_scale: float = within(1.0, 1e-6)
    align: bool = True
    align_weight: float = within(1.0, 0)
    penalty_tolerance: float = within(0.0, 0, 0.5)
    hubness: float = within(0.0, 0, 1)
    last_stage_epochs: int = within(0, 0, 100_000)
    last_stage_learning_rate: float = within(2e-4, 0)
    last_stage_batch_size: int = within(32, 1, 65_536)
    last_stage_crop: float = within(0.57, 0.1, 1)

    def implied_by(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        """A recipe's own training of the last stage gives way to the other settings."""
        implied = super().implied_by(overrides)
        without = dataclasses.replace(self, **{**implied, **overrides, "last_stage_epochs": 0})
        return implied if without.is_frozen else implied | {"last_stage_epochs": 0}

    def check(self) -> None:
        super().check()
        if self.last_stage_epochs and not self.is_frozen:
            raise InputError(
                "last_stage_epochs trains from stored features, so it cannot go with "
                "fine_tune=true or cache_features=false."
            )


@dataclasses.dataclass(frozen=True)
class ClassifierRecipe(LdvaRecipe):
    classifier: Literal["cosine", "dense"] = "cosine"


@dataclasses.dataclass(frozen=True)
class FewShotRecipe(ClassifierRecipe, ClassSettings):
    hold_out: Literal["classes", "images"] = "classes"
    train_on_validation: bool = False
    pretrain_epochs: int = within(0, 0, 100_000)
    pretrain_learning_rate: float = within(1e-3, 0)
    distance: Literal["cosine", "euclidean"] = "cosine"
    whiten: bool = True
    turns: bool = False
    ways: tuple[int, ...] = within((5,), 2, 10_000)
    shots: tuple[int, ...] = within((1, 5), 1, 10_000)
    queries: int = within(15, 1, 10_000)
    episodes: int = within(600, 2, 100_000)
    shrink_episodes: bool = True

    def implied_by(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        implied = super().implied_by(overrides)
        if overrides.keys() & {"ways", "shots", "queries"}:
            # Episodes that were asked for are run as asked, or refused.
            implied["shrink_episodes"] = False
        if self.turns:
            # A recipe's own turns give way to a frozen backbone.
            upright = dataclasses.replace(self, **{**implied, **overrides, "turns": False})
            implied["turns"] = upright.fine_tune
        return implied

    def check(self) -> None:
        super().check()
        if self.distance == "euclidean" and any(self.summary_shares):
            raise InputError("distance=euclidean compares codes alone: add --set summary_shares=0.")
        if self.pretrain_epochs and not self.fine_tune:
            raise InputError("pretrain_epochs trains the backbone, so it needs fine_tune=true.")
        if self.turns and not self.fine_tune:
            raise InputError("A frozen backbone sees each image once: turns needs fine_tune=true.")


@dataclasses.dataclass(frozen=True)
class AdaptationRecipe(ClassifierRecipe, AdaptationSettings):
    adapt_epochs: int = within(8, 1, 100_000)
    adapt_learning_rate: float = within(1e-3, 0)
    settle_epochs: int = within(0, 0, 100_000)
    threshold: float = within(0.9, 0, 1)
    protection: float = within(3.0, 0)
    teacher_momentum: float = within(0.97, 0, 1)
    debias: float = within(0.0, 0)
    neighbours: int = within(0, 0, 100)
    weigh_domains: Literal["equally", "by_size"] = "equally"


@dataclasses.dataclass(frozen=True)
class TransferRecipe(TrainingRecipe, TagSettings):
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
