"""Every setting of a run. The defaults are `tuned`'s for photographs; docs/recipes.md has more."""

import dataclasses
from typing import Any, Literal

Distortion = Literal["none", "photos", "drawings", "characters", "digits"]


def _within(default: Any, low: float, high: float = float("inf")) -> Any:
    return dataclasses.field(default=default, metadata={"range": (low, high)})


@dataclasses.dataclass(frozen=True)
class Recipe:
    backbone: str = "dinov2-small"
    weights: str = "pretrained"
    image_size: int = _within(224, 8)
    grey: bool = False
    two_stages: bool = False
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    xla: Literal["auto", "on", "off"] = "auto"
    cache_features: bool = True
    batch_size: int = _within(64, 1)
    epochs: int = _within(15, 1)
    steps_per_epoch: int = _within(0, 0)
    min_steps_per_epoch: int = _within(5, 1)
    burst_seconds: float = _within(2.0, 0)
    refit: bool = False


@dataclasses.dataclass(frozen=True)
class LdvaRecipe(Recipe):
    fine_tune: bool = False
    augment: Distortion = "none"
    balance_classes: bool = False
    parts: int = _within(4, 1)
    prototypes: int = _within(64, 1)
    whole_image: bool = True
    attention_norm: Literal["standardize", "none"] = "standardize"
    code_softmax: bool = False
    dropout: float = _within(0.2, 0, 0.99)
    hidden_units: int = _within(0, 0)
    scale: float = _within(15.0, 1e-6)
    compactness_weight: float = _within(1.25, 0)
    diversity_weight: float = _within(0.25, 0)
    diversity_margin: float = 0.02
    reconstruction_weight: float = _within(0.06, 0)
    prototype_l2: float = _within(0.0, 0)
    alternate: bool = False
    learning_rate: float = _within(3e-3, 0)
    grouping_learning_rate: float = _within(1e-3, 0)
    weight_decay: float = _within(0.05, 0)
    schedule: Literal["one_cycle", "constant"] = "one_cycle"


@dataclasses.dataclass(frozen=True)
class ZeroShotRecipe(LdvaRecipe):
    loss: Literal["cross_entropy", "hinge"] = "cross_entropy"
    margin: float = _within(0.3, 0)
    class_vectors: Literal["auto", "shares", "signed", "mixed"] = "auto"
    align: bool = True


@dataclasses.dataclass(frozen=True)
class ClassifierRecipe(LdvaRecipe):
    classifier: Literal["cosine", "dense"] = "cosine"


@dataclasses.dataclass(frozen=True)
class FewShotRecipe(ClassifierRecipe):
    hold_out: Literal["classes", "images"] = "classes"
    train_on_validation: bool = False
    pretrain_epochs: int = _within(0, 0)
    pretrain_learning_rate: float = _within(1e-3, 0)
    distance: Literal["cosine", "euclidean"] = "cosine"
    whiten: bool = True
    summary_shares: tuple[float, ...] = _within((0.0, 0.25, 0.5, 0.75, 1.0), 0, 1)
    ways: tuple[int, ...] = _within((5,), 2)
    shots: tuple[int, ...] = _within((1, 5), 1)
    queries: int = _within(15, 1)
    episodes: int = _within(600, 2)
    shrink_episodes: bool = True


@dataclasses.dataclass(frozen=True)
class AdaptationRecipe(ClassifierRecipe):
    adapt_epochs: int = _within(8, 1)
    adapt_learning_rate: float = _within(1e-3, 0)
    threshold: float = _within(0.9, 0, 1)
    protection: float = _within(3.0, 0)
    teacher_momentum: float = _within(0.97, 0, 1)


@dataclasses.dataclass(frozen=True)
class TransferRecipe(Recipe):
    target_split: tuple[float, ...] = _within((0.0, 0.7, 0.15, 0.15), 0, 1)
    embedding_units: int = _within(128, 1)
    side_weight: float = _within(0.1, 0)
    dropout: float = _within(0.5, 0, 0.99)
    balance_attributes: bool = True
    trials: int = _within(20, 1)
    trial_epochs: int = _within(5, 1)
    learning_rates: tuple[float, ...] = _within((3e-4, 1e-1), 1e-12)
    l2_weights: tuple[float, ...] = _within((1e-7, 1e-2), 1e-12)
    patience: int = _within(30, 1)
    select_by: Literal["f1", "accuracy"] = "f1"
    fine_tune_learning_rates: tuple[float, ...] = _within((3e-6, 3e-4), 1e-12)
    fine_tune_batch_size: int = _within(32, 1)
    source_epochs: int = _within(5, 1)
