"""What makes two runs the same run."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from keras_attr.presets import BUILT_IN, DEFAULT_BACKBONE
from train.experiment.data import Data
from train.experiment.request import Request, short_name
from train.recipes.fields import AnyRecipe, Recipe

Config = dict[str, Any]

# These always count towards the identity. Never add to them: any other setting counts only when
# it is off its default, so that runs from before it existed keep theirs.
_FIRST_SETTINGS = frozenset(
    """
    adapt_epochs adapt_learning_rate align alternate attention_norm augment backbone
    balance_attributes balance_classes batch_size burst_seconds cache_features class_vectors
    classifier code_softmax compactness_weight distance diversity_margin diversity_weight dropout
    embedding_units episodes epochs fine_tune fine_tune_batch_size fine_tune_learning_rates grey
    grouping_learning_rate hidden_units hold_out image_size l2_weights learning_rate learning_rates
    loss margin min_steps_per_epoch parts patience precision pretrain_epochs pretrain_learning_rate
    protection prototype_l2 prototypes queries reconstruction_weight refit scale schedule select_by
    shots shrink_episodes side_weight source_epochs steps_per_epoch summary_shares target_split
    teacher_momentum threshold train_on_validation trial_epochs trials two_stages ways weight_decay
    weights whiten whole_image xla
    """.split()  # noqa: SIM905
)


def config_of(request: Request, recipe: Recipe, data: Data) -> Config:
    """What `config.json` holds."""
    settings = dataclasses.asdict(recipe)
    facts = _what_was_asked(request) | {
        "data": [
            images.fingerprint()
            for images in filter(None, (data.listed, *data.sources, data.unlabelled))
        ],
        "weight_files": _digest_of_files(recipe.backbone, recipe.weights),
    }
    if recipe.words:
        facts["words"] = [request.described, _digest_of_files(recipe.reader)]
    counted = {
        field.name: settings[field.name]
        for field in dataclasses.fields(recipe)
        if field.name in _FIRST_SETTINGS or settings[field.name] != field.default
    }
    decisive = json.dumps(facts | {"settings": counted}, sort_keys=True)
    return {
        "identity": hashlib.sha256(decisive.encode()).hexdigest()[:10],
        "recipe": request.recipe,
        "backbone_was_named": bool(request.backbone),
        "overrides": {key: getattr(request.settings, key) for key in request.overrides},
        **facts,
        "settings": settings,
    }


def stored_recipe(
    request: Request, recipe: AnyRecipe, stored: Mapping[str, Any] | None
) -> AnyRecipe | None:
    """The settings that `--out` began under, if this is the command that began it.

    They differ from `recipe` when its defaults have improved since.
    """
    if stored is None or request.overwrite:
        return None
    asked = _what_was_asked(request) | {
        "recipe": request.recipe,
        "overrides": {key: getattr(recipe, key) for key in request.overrides},
    }
    as_stored = json.loads(json.dumps(asked))
    if any(stored.get(key) != value for key, value in as_stored.items()):
        return None
    known = {field.name for field in dataclasses.fields(recipe)}
    if stored["settings"].keys() - known or not _asks_for_its_backbone(request, recipe, stored):
        return None
    kept = stored["settings"]
    if has_every_setting(stored):
        return type(recipe)(**kept)
    # A setting that the run did not know keeps its default, which is what runs did before it.
    return dataclasses.replace(recipe, **dataclasses.asdict(Recipe()) | kept)


def has_every_setting(stored: Mapping[str, Any]) -> bool:
    """From format 3 on, a run in closed form stores only the settings that it reads."""
    return "epochs" in stored["settings"]


def _asks_for_its_backbone(request: Request, recipe: Recipe, stored: Mapping[str, Any]) -> bool:
    """Whether the command names the stored run's backbone, or both leave it to the recipe."""
    earlier = stored["settings"]["backbone"]
    # A run that does not say dates from when every recipe but `paper` chose the default.
    was_named = stored.get("backbone_was_named", earlier != DEFAULT_BACKBONE)
    return earlier == recipe.backbone or not (was_named or request.backbone)


def _what_was_asked(request: Request) -> Config:
    policy = request.policy
    return {
        "task": request.task,
        "dataset": short_name(request.dataset),
        "source": [short_name(name) for name in request.source],
        "method": request.method,
        "seed": request.seed,
    } | ({} if policy.is_default else {"policy": [policy.min_accuracy, dict(policy.miss_costs)]})


def _digest_of_files(*names: str) -> list[str]:
    """Hashes any local weights among the names, so that changing them makes a new run."""
    digests = []
    # Built-in names win, as in `load_backbone`: `--out resnet18` holds no weights.
    for path in (Path(name) for name in names if name not in (*BUILT_IN, "pretrained", "random")):
        for file in filter(Path.is_file, (path, *sorted(path.rglob("*")))):
            with file.open("rb") as content:
                digests.append(hashlib.file_digest(content, "sha256").hexdigest()[:16])
    return digests
