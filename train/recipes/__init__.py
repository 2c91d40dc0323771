"""A recipe is a frozen set of values. Nothing outside this package asks which one is in use."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Generic

from keras_attr import presets, recipes
from keras_attr.errors import InputError, did_you_mean
from train.recipes.fields import AnyRecipe
from train.recipes.situation import Situation

RECIPES = (*recipes.RECIPES, "paper")
ANY_SIZE = 1_000_000  # In images.
_READERS_SIZE = 224
_FITS: dict[str, dict[str, int]] = {
    "auto": {},
    "gradient": {"closed_form_below": 0},
    "closed_form": {"closed_form_below": ANY_SIZE},
}


@dataclasses.dataclass(frozen=True)
class Recipes(Generic[AnyRecipe]):
    """A task's values under each `--recipe`. By default `fast` and `accurate` have `tuned`'s.

    They differ in the steps that a fit in closed form may add, which `_with_steps` sets.
    """

    tuned: Callable[[Situation], AnyRecipe]
    accurate: Callable[[Situation], AnyRecipe] | None = None
    paper: Callable[[Situation], AnyRecipe] | None = None

    def resolve(self, name: str, situation: Situation, overrides: Mapping[str, Any]) -> AnyRecipe:
        values = {"accurate": self.accurate or self.tuned, "paper": self.paper}.get(
            name, self.tuned
        )
        if values is None:
            raise InputError(f"This task has no recipe {name!r}.")
        if "backbone" in overrides:
            situation = situation._replace(backbone=str(overrides["backbone"]).strip())
        recipe = dataclasses.replace(values(situation), join_near_duplicates=situation.is_folder)
        recipe = _with_words(_overridden(recipe, overrides), situation, overrides)
        return _with_steps(name, recipe, situation, overrides)

    def departures(self, recipe: AnyRecipe, situation: Situation) -> list[str]:
        """Each value that differs from the paper's recipe, if the task has one."""
        if self.paper is None:
            return []
        published = dataclasses.asdict(
            self.resolve("paper", situation._replace(backbone=None, has_words=False), {})
        )
        settings = dataclasses.asdict(recipe)
        return [f"{key}={value}" for key, value in settings.items() if value != published[key]]


def _with_steps(
    name: str, recipe: AnyRecipe, situation: Situation, overrides: Mapping[str, Any]
) -> AnyRecipe:
    values: dict[str, Any] = {}
    if situation.is_folder and recipe.fits_in_closed_form(0) and recipe.weights == "pretrained":
        has_reader = recipes.is_usual(recipe.backbone, recipe.image_size) or "reader" in overrides
        values["second_backbone"] = has_reader and name in ("tuned", "accurate")
        values["adapter_epochs"] = recipes.ADAPTER_EPOCHS if name == "accurate" else 0
    if recipe.words or recipe.second_backbone or values.get("second_backbone"):
        values["reader"] = presets.READER
    return dataclasses.replace(recipe, **{k: v for k, v in values.items() if k not in overrides})


def _with_words(recipe: AnyRecipe, situation: Situation, overrides: Mapping[str, Any]) -> AnyRecipe:
    """Words that were given are always used. A recipe's own give way to the other settings."""
    if situation.has_words:
        if "words" in overrides and not recipe.words:
            raise InputError("--names and --descriptions cannot go with words=false.")
        reader = recipe.reader if "reader" in overrides else presets.READER
        backbone = recipe.backbone if situation.dataset or situation.backbone else reader
        return dataclasses.replace(recipe, words=True, backbone=backbone)
    is_readable = recipe.image_size == _READERS_SIZE or "reader" in overrides
    if "words" not in overrides and not (is_readable and recipe.fits_in_closed_form(0)):
        return dataclasses.replace(recipe, words=False)
    return recipe


def _overridden(recipe: AnyRecipe, overrides: Mapping[str, Any]) -> AnyRecipe:
    settings = sorted(field.name for field in dataclasses.fields(recipe))
    for key in overrides.keys() - settings:
        hint = did_you_mean(key, settings) or " docs/reference/settings.md lists them."
        raise InputError(f"This task has no setting {key!r}.{hint}")
    return dataclasses.replace(recipe, **recipe.implied_by(overrides) | dict(overrides))


def spelled_out(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """`fit` is short for a `closed_form_below` that no data, or all data, lies under."""
    spelled, fit = dict(overrides), str(overrides.get("fit", "auto")).strip().lower()
    if fit not in _FITS:
        raise InputError(f"fit must be one of {', '.join(_FITS)}. Received: {fit!r}")
    spelled.pop("fit", None)
    return _FITS[fit] | spelled
