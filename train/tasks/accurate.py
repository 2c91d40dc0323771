"""`--recipe accurate`: `tuned`, plus what scores higher but takes longer. Values may improve."""

from dataclasses import replace

from keras_attr.presets import DEFAULT_BACKBONE
from train.papers.settings import (
    AdaptationRecipe,
    AnyLdvaRecipe,
    FewShotRecipe,
    TransferRecipe,
    ZeroShotRecipe,
)
from train.recipes.situation import Situation
from train.tasks import tuned

# At 224 px a ResNet's map is 7 by 7, too coarse for parts. DINOv2's is fine enough already.
_COARSE_BACKBONES = ("resnet18", "resnet34", "resnet50")


def zero_shot(situation: Situation) -> ZeroShotRecipe:
    recipe = _with_finer_maps(tuned.zero_shot(situation))
    if situation.is_folder or recipe.fine_tune:
        return recipe
    # Many small parts pick up the patches of colour that attributes describe. All is chosen on
    # CUB's validation classes, where training G gained nothing.
    recipe = replace(
        recipe,
        parts=16,
        attention_threshold=3.5,
        grouping_by_image=False,
        grouping_learning_rate=0.0,
        epochs=6,
        hubness=0.25,
    )
    if recipe.two_stages:
        recipe = replace(recipe, last_stage_epochs=3, align_weight=10.0)
        return replace(recipe, prototypes=160, even_channels=True, epochs=3)
    return recipe


def few_shot(situation: Situation) -> FewShotRecipe:
    recipe = tuned.few_shot(situation)
    # A folder spends that time on a second backbone, which reads its classes' names.
    if recipe.backbone == DEFAULT_BACKBONE and not (situation.backbone or situation.is_folder):
        recipe = replace(recipe, backbone="dinov2-base")
    if recipe.augment == "characters":
        recipe = replace(recipe, image_size=36, scale=10.0, turns=True)
    return replace(_with_finer_maps(recipe), words=situation.is_folder)


def transfer(situation: Situation) -> TransferRecipe:
    return replace(tuned.transfer(situation), words=situation.is_folder)


def adaptation(situation: Situation) -> AdaptationRecipe:
    return _with_finer_maps(tuned.adaptation(situation))


def _with_finer_maps(recipe: AnyLdvaRecipe) -> AnyLdvaRecipe:
    if recipe.backbone in _COARSE_BACKBONES:
        return replace(recipe, image_size=448, two_stages=True)
    return recipe
