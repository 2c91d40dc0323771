"""A recipe is a frozen set of values. Nothing outside this package asks which one is in use."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Generic

from keras_attr.errors import InputError, did_you_mean
from train.recipes.fields import AnyRecipe, FewShotRecipe
from train.recipes.situation import Situation

RECIPES = ("tuned", "accurate", "paper")
_READERS_SIZE = 224

# Whoever sets any other setting is asking for training by gradient, which alone reads it.
_READ_IN_CLOSED_FORM = frozenset(
    """
    backbone burst_seconds cache_features class_vectors closed_form_below engine episodes fine_tune
    grey image_size join_near_duplicates kept_examples most_unlabelled parts precision queries
    reader refit shots shrink_episodes summary_shares two_stages ways weights word_classifiers
    words xla
    """.split()  # noqa: SIM905
)


@dataclasses.dataclass(frozen=True)
class Recipes(Generic[AnyRecipe]):
    """A task's values under each `--recipe`. Without its own, `accurate` is `tuned`."""

    tuned: Callable[[Situation], AnyRecipe]
    accurate: Callable[[Situation], AnyRecipe] | None = None
    paper: Callable[[Situation], AnyRecipe] | None = None

    def resolve(self, name: str, situation: Situation, overrides: Mapping[str, Any]) -> AnyRecipe:
        choose = {"tuned": self.tuned, "accurate": self.accurate or self.tuned, "paper": self.paper}
        values = choose[name]
        if values is None:
            raise InputError(f"This task has no recipe {name!r}.")
        if "backbone" in overrides:
            situation = situation._replace(backbone=str(overrides["backbone"]).strip())
        recipe = dataclasses.replace(values(situation), join_near_duplicates=situation.is_folder)
        return _with_words(_overridden(recipe, overrides), situation, overrides)

    def departures(self, recipe: AnyRecipe, situation: Situation) -> list[str]:
        """Each value that differs from the paper's recipe, if the task has one."""
        if self.paper is None:
            return []
        published = dataclasses.asdict(
            self.resolve("paper", situation._replace(backbone=None, has_words=False), {})
        )
        own = dataclasses.asdict(recipe)
        return [f"{key}={value}" for key, value in own.items() if value != published[key]]


def _with_words(recipe: AnyRecipe, situation: Situation, overrides: Mapping[str, Any]) -> AnyRecipe:
    """Words that were given are always used. A recipe's own give way to the other settings."""
    if situation.has_words:
        if "words" in overrides and not recipe.words:
            raise InputError("--names and --descriptions cannot go with words=false.")
        backbone = recipe.backbone if situation.dataset or situation.backbone else recipe.reader
        return dataclasses.replace(recipe, words=True, backbone=backbone)
    is_readable = recipe.image_size == _READERS_SIZE or "reader" in overrides
    if "words" not in overrides and not (is_readable and recipe.fits_in_closed_form(0)):
        return dataclasses.replace(recipe, words=False)
    return recipe


def _overridden(recipe: AnyRecipe, overrides: Mapping[str, Any]) -> AnyRecipe:
    settings = sorted(field.name for field in dataclasses.fields(recipe))
    for key in overrides:
        if key not in settings:
            hint = did_you_mean(key, settings) or f" Settings: {', '.join(settings)}."
            raise InputError(f"This task has no setting {key!r}.{hint}")
    implied: dict[str, Any] = {}
    if isinstance(recipe, FewShotRecipe) and overrides.keys() & {"ways", "shots", "queries"}:
        # Episodes that were asked for are run as asked, or refused.
        implied["shrink_episodes"] = False
    if overrides.keys() - _READ_IN_CLOSED_FORM:
        implied["closed_form_below"] = 0
    if isinstance(recipe, FewShotRecipe) and recipe.turns and "turns" not in overrides:
        # A recipe's own turns give way to a frozen backbone.
        upright = dataclasses.replace(recipe, turns=False)
        implied["turns"] = _overridden(upright, overrides).fine_tune
    return dataclasses.replace(recipe, **implied | dict(overrides))
