"""`--recipe accurate`: `tuned`, plus what scores higher but takes longer. Values may improve."""

from dataclasses import replace

from train.recipes import tuned
from train.recipes.fields import (
    AdaptationRecipe,
    AnyLdvaRecipe,
    FewShotRecipe,
    TransferRecipe,
    ZeroShotRecipe,
)
from train.recipes.situation import Situation

# At 224 px a ResNet's map is 7 by 7, too coarse for parts. DINOv2's is fine enough already.
_COARSE_BACKBONES = ("resnet18", "resnet34", "resnet50")


def zero_shot(situation: Situation) -> ZeroShotRecipe:
    return _with_finer_maps(tuned.zero_shot(situation))


def few_shot(situation: Situation) -> FewShotRecipe:
    return replace(_with_finer_maps(tuned.few_shot(situation)), words=situation.is_folder)


def transfer(situation: Situation) -> TransferRecipe:
    return replace(tuned.transfer(situation), words=situation.is_folder)


def adaptation(situation: Situation) -> AdaptationRecipe:
    return _with_finer_maps(tuned.adaptation(situation))


def _with_finer_maps(recipe: AnyLdvaRecipe) -> AnyLdvaRecipe:
    if recipe.backbone in _COARSE_BACKBONES:
        return replace(recipe, image_size=448, two_stages=True)
    return recipe
