"""`--recipe tuned`: the best that we can do on a laptop. Its values may improve."""

from collections.abc import Callable
from dataclasses import replace

from train.papers.settings import (
    AdaptationRecipe,
    AnyLdvaRecipe,
    FewShotRecipe,
    TransferRecipe,
    ZeroShotRecipe,
)
from train.recipes import ANY_SIZE
from train.recipes.fields import AnyRecipe
from train.recipes.situation import Situation

# Data whose images are too small and plain for a pre-trained backbone to help.
_KINDS = {
    "omniglot": "characters",
    **dict.fromkeys(("mnist", "usps", "svhn", "tfds:mnist", "tfds:svhn_cropped"), "digits"),
    **dict.fromkeys(("demo", "demo_sketch"), "drawings"),
}

# In images. docs/results.md compares the two ways of fitting by size.
_ZERO_SHOT_GRADIENT_PAYS_FROM = 5000


def zero_shot(situation: Situation) -> ZeroShotRecipe:
    recipe = _ldva(ZeroShotRecipe(penalty_tolerance=0.01), situation)
    if situation.is_folder and not recipe.fine_tune:
        recipe = replace(recipe, closed_form_below=_ZERO_SHOT_GRADIENT_PAYS_FROM)
    return recipe


def few_shot(situation: Situation) -> FewShotRecipe:
    recipe = _ldva(FewShotRecipe(), situation)
    if situation.is_folder:
        recipe = replace(recipe, hold_out="images", most_unlabelled=5000)
    if situation.is_folder and not recipe.fine_tune:
        recipe = replace(recipe, closed_form_below=ANY_SIZE)
    if situation.dataset == "omniglot":
        recipe = replace(recipe, ways=(5, 20), episodes=1000)
    if recipe.backbone == "convnet":
        # A network that was trained with the code knows nothing that the code lacks.
        recipe = replace(recipe, summary_shares=(0.0,))
    return recipe


def adaptation(situation: Situation) -> AdaptationRecipe:
    recipe = _ldva(AdaptationRecipe(debias=1.0, neighbours=7, fall_back=True), situation)
    if recipe.backbone == "convnet" and _kind(situation) == "digits":
        recipe = replace(
            recipe,
            augment="restyled_digits",
            batch_size=32,
            epochs=20,
            adapt_epochs=14,
            settle_epochs=3,
        )
        # Colour tells nothing in the built-in digits, and a user's may be inked in any.
        recipe = replace(recipe, by_contrast=situation.is_folder)
    if situation.is_folder and not recipe.fine_tune:
        recipe = replace(recipe, closed_form_below=ANY_SIZE)
    return recipe


def transfer(situation: Situation) -> TransferRecipe:
    recipe = TransferRecipe(
        backbone=_backbone(situation),
        engine="auto",
        refit=situation.is_folder,
        standardize_on="target",
        batch_size=128,
        epochs=100,
        min_steps_per_epoch=10,
    )
    if situation.is_folder and not situation.source:
        recipe = replace(recipe, closed_form_below=ANY_SIZE)
    return replace(recipe, image_size=32) if recipe.backbone == "convnet" else recipe


def closed_form(kind: type[AnyRecipe]) -> Callable[[Situation], AnyRecipe]:
    """For a task that is never trained by gradient."""
    return lambda situation: kind(
        backbone=_backbone(situation),
        engine="auto",
        refit=True,
        closed_form_below=ANY_SIZE,
    )


def _kind(situation: Situation) -> str:
    return _KINDS.get(situation.dataset) or _KINDS.get(situation.source) or "photos"


def _backbone(situation: Situation) -> str:
    return situation.backbone or ("dinov2-small" if _kind(situation) == "photos" else "convnet")


def _ldva(recipe: AnyLdvaRecipe, situation: Situation) -> AnyLdvaRecipe:
    backbone = _backbone(situation)
    recipe = replace(
        recipe,
        backbone=backbone,
        engine="auto",
        whole_image=backbone != "alexnet",
        refit=situation.is_folder,
        balance_classes=situation.is_folder,
    )
    return _from_scratch(recipe, _kind(situation)) if backbone == "convnet" else recipe


def _from_scratch(recipe: AnyLdvaRecipe, kind: str) -> AnyLdvaRecipe:
    recipe = replace(
        recipe,
        fine_tune=True,
        prototypes=32,
        dropout=0.1,
        compactness_weight=0.4,
        diversity_weight=0.08,
        epochs=10,
        steps_per_epoch=100,
    )
    if kind == "characters":
        recipe = replace(recipe, epochs=8, steps_per_epoch=0, batch_size=128)
        return replace(recipe, image_size=28, grey=True, augment="characters")
    if kind == "digits":
        return replace(recipe, image_size=28, grey=True, augment="digits")
    if kind == "drawings":
        return replace(recipe, image_size=32, augment="drawings", steps_per_epoch=30, batch_size=32)
    return replace(recipe, image_size=64, augment="photos")
