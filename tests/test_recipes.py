import dataclasses

import pytest

from keras_attr.errors import InputError
from tests.support import requested
from train.experiment.identity import stored_recipe
from train.papers.settings import ZeroShotRecipe
from train.recipes.situation import Situation
from train.tasks.registry import tasks


def resolve(name, situation, overrides):
    task, *facts = situation
    return tasks()[task].recipes.resolve(name, Situation(*facts), overrides)


SHARED = {
    "backbone": "resnet34",
    "fine_tune": True,
    "parts": 4,
    "prototypes": 16,
    "alternate": True,
}
SHARED |= {"diversity_margin": 0.02, "grouping_learning_rate": 1e-6, "whole_image": False}
ZERO_SHOT = SHARED | {
    "image_size": 448,
    "diversity_weight": 5,
    "hidden_units": 32,
    "learning_rate": 1e-5,
    "loss": "hinge",
}
OTHERS = SHARED | {"image_size": 224, "diversity_weight": 2}
ADAPTATION = OTHERS | {
    "learning_rate": 1e-5,
    "adapt_epochs": 10,
    "adapt_learning_rate": 1e-6,
    "threshold": 0,
}


@pytest.mark.parametrize(
    ("situation", "stated"),
    [
        (("gzsl", "cub"), ZERO_SHOT | {"epochs": 120}),
        (("gzsl", "awa2"), ZERO_SHOT | {"epochs": 100}),
        (("gzsl", "apy"), ZERO_SHOT | {"epochs": 110}),
        (
            ("fsl", "omniglot"),
            OTHERS | {"epochs": 80, "learning_rate": 1e-4, "episodes": 1000, "ways": (5, 20)},
        ),
        (
            ("fsl", "mini_imagenet"),
            OTHERS | {"epochs": 30, "learning_rate": 1e-5, "weights": "random", "episodes": 600},
        ),
        (("da", "usps", "mnist"), ADAPTATION | {"epochs": 40}),
        (("da", "mnist", "usps"), ADAPTATION | {"epochs": 20}),
        (("da", "mnist", "svhn"), ADAPTATION | {"epochs": 40}),
        (
            ("transfer", "sun"),
            {
                "backbone": "alexnet",
                "trials": 70,
                "trial_epochs": 5,
                "epochs": 150,
                "target_split": (0.4, 0.1, 0.1, 0.4),
            },
        ),
        (
            ("fsl", "pets", "", None, True),
            {"refit": False, "hold_out": "classes", "balance_classes": False},
        ),
    ],
)
def test_the_paper_recipe_holds_the_papers_values(situation, stated):
    values = dataclasses.asdict(resolve("paper", situation, {}))
    assert {key: values[key] for key in stated} == stated


def test_one_set_of_adaptation_settings_serves_every_direction():
    pairs = [("usps", "mnist"), ("mnist", "usps"), ("mnist", "svhn")]
    assert len({resolve("tuned", ("da", *pair), {}) for pair in pairs}) == 1


SMALL_PARTS = {"parts": 16, "attention_threshold": 3.5}
SMALL_PARTS |= {"grouping_by_image": False, "grouping_learning_rate": 0}


@pytest.mark.parametrize(
    ("situation", "changes"),
    [
        (("gzsl", "cub"), SMALL_PARTS | {"epochs": 6, "hubness": 0.25}),
        (("fsl", "cub"), {"backbone": "dinov2-base"}),
        (("fsl", "cub", "", "dinov2-small"), {}),
        (("fsl", "pets", "", None, True), {"words": True, "adapter_epochs": 8}),
        (
            ("fsl", "pets", "", "resnet18", True),
            {"image_size": 448, "two_stages": True, "adapter_epochs": 8},
        ),
        (("fsl", "omniglot"), {"image_size": 36, "scale": 10, "turns": True}),
        (("fsl", "omniglot", "", "dinov2-small"), {}),
        (("transfer", "sun", "awa2", "resnet18"), {}),
    ],
)
def test_accurate_is_tuned_with_a_few_changes(situation, changes):
    tuned = resolve("tuned", situation, changes)
    assert resolve("accurate", situation, {}) == tuned


@pytest.mark.parametrize(
    ("earlier", "recorded", "asked", "taken"),
    [
        ("dinov2-small", {}, None, "dinov2-small"),
        ("dinov2-small", {"backbone_was_named": False}, None, "dinov2-small"),
        ("dinov2-small", {"backbone_was_named": True}, None, "dinov2-base"),
        ("dinov2-small", {}, "dinov2-base", "dinov2-base"),
        ("resnet18", {}, None, "dinov2-base"),
    ],
)
def test_a_stored_run_keeps_a_backbone_that_its_recipe_chose(earlier, recorded, asked, taken):
    settings = dataclasses.asdict(resolve("tuned", ("fsl", "cub", "", earlier), {}))
    stored = {"task": "fsl", "dataset": "cub", "source": [], "method": None, "seed": 0}
    stored |= {"recipe": "accurate", "overrides": {}, "settings": settings} | recorded
    request = requested("fsl", "cub", recipe="accurate", backbone=asked)
    assert (stored_recipe(request, request.settings, stored) or request.settings).backbone == taken


def test_turns_need_a_backbone_that_trains_and_a_recipes_own_give_way():
    omniglot, frozen = ("fsl", "omniglot"), {"fine_tune": "false", "augment": "none"}
    assert resolve("accurate", omniglot, {"fine_tune": "true"}).turns
    assert not resolve("accurate", omniglot, frozen).turns
    with pytest.raises(InputError, match="turns needs fine_tune"):
        resolve("accurate", omniglot, frozen | {"turns": "true"})


def test_overrides_are_typed_and_a_backbone_brings_its_settings():
    given = {
        "ways": "5, 10",
        "whole_image": "False",
        "learning_rate": "1e-2",
        "backbone": "resnet18",
    }
    recipe = resolve("tuned", ("fsl", "omniglot"), given)
    assert (recipe.ways, recipe.whole_image, recipe.learning_rate) == ((5, 10), False, 0.01)
    assert (recipe.image_size, recipe.fine_tune, recipe.shrink_episodes) == (224, False, False)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"epoch": "3"}, "Did you mean 'epochs'"),
        ({"epochs": "2.5"}, "a whole number"),
        ({"epochs": "0"}, "at least 1"),
        ({"parts": "600"}, "parts must be at most 64"),
        ({"epochs": 10**5, "steps_per_epoch": 10**5}, "must be at most 500,000,000"),
        ({"dropout": "1"}, "at most"),
        ({"learning_rate": "nan"}, "a number"),
        ({"whole_image": "maybe"}, "true or false"),
        ({"attention_norm": "softmax"}, "one of standardize, none"),
        ({"augment": "photos"}, "needs fine_tune"),
    ],
)
def test_a_wrong_setting_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        resolve("tuned", ("gzsl", "cub"), given)
    if "epoch" not in given:
        with pytest.raises(InputError, match=message):
            ZeroShotRecipe(**given)
