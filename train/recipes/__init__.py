"""A recipe is a frozen set of values. Nothing outside this package asks which one is in use."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from keras_attr.errors import InputError
from train.recipes import fields
from train.recipes.accurate import accurate
from train.recipes.overrides import parse_overrides
from train.recipes.paper import paper
from train.recipes.situation import Situation
from train.recipes.tuned import tuned

RECIPES = {"tuned": tuned, "accurate": accurate, "paper": paper}
TASKS: dict[str, type[fields.Recipe]] = {
    "gzsl": fields.ZeroShotRecipe,
    "fsl": fields.FewShotRecipe,
    "da": fields.AdaptationRecipe,
    "transfer": fields.TransferRecipe,
}


def resolve(name: str, situation: Situation, overrides: Mapping[str, object]) -> fields.Recipe:
    kind = TASKS[situation.task]
    given = parse_overrides(kind, overrides)
    situation = situation._replace(backbone=given.get("backbone", situation.backbone))
    # Episodes that were asked for are run as asked, or refused.
    asked: dict[str, Any] = (
        {"shrink_episodes": False} if given.keys() & {"ways", "shots", "queries"} else {}
    )
    recipe = kind(**RECIPES[name](situation) | asked | given)
    _check(recipe)
    return recipe


def departures(recipe: fields.Recipe, situation: Situation) -> list[str]:
    """Each value that differs from the paper's recipe."""
    published = dataclasses.asdict(resolve("paper", situation._replace(backbone=None), {}))
    return [
        f"{key}={value}"
        for key, value in dataclasses.asdict(recipe).items()
        if value != published[key]
    ]


def _check(recipe: fields.Recipe) -> None:
    if isinstance(recipe, fields.LdvaRecipe):
        if recipe.backbone == "alexnet" and recipe.whole_image:
            raise InputError("alexnet's fc7 is wider than its maps: add --set whole_image=false.")
        if recipe.augment != "none" and not recipe.fine_tune:
            raise InputError(
                "A frozen backbone sees each image once: augment needs fine_tune=true."
            )
    if isinstance(recipe, fields.FewShotRecipe):
        if recipe.distance == "euclidean" and any(recipe.summary_shares):
            raise InputError("distance=euclidean compares codes alone: add --set summary_shares=0.")
        if recipe.pretrain_epochs and not recipe.fine_tune:
            raise InputError("pretrain_epochs trains the backbone, so it needs fine_tune=true.")
    if isinstance(recipe, fields.TransferRecipe):
        shares = recipe.target_split
        if len(shares) != 4 or not math.isclose(sum(shares), 1) or not all(shares[1:]):
            raise InputError(
                "target_split is four shares that add up to 1 (source, train, validation, test), "
                f"of which only the first may be 0. Received: {shares}"
            )
        for key in ("learning_rates", "l2_weights", "fine_tune_learning_rates"):
            if len(bounds := getattr(recipe, key)) != 2 or bounds[0] > bounds[1]:
                raise InputError(f"{key} is a lowest and a highest value. Received: {bounds}")
