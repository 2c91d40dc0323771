"""`--recipe paper`: every value that the two papers state.

docs/equations.md lists the values that they leave open, and each departure.
"""

from typing import Any

from train.recipes.situation import Situation

_LDVA = {
    "backbone": "resnet34",
    "fine_tune": True,
    "parts": 4,
    "prototypes": 16,
    "whole_image": False,
    "dropout": 0.0,
    "compactness_weight": 1.0,
    "diversity_weight": 2.0,
    "diversity_margin": 0.02,
    "reconstruction_weight": 1.0,
    "prototype_l2": 1e-4,
    "alternate": True,
    "grouping_learning_rate": 1e-6,
    "learning_rate": 1e-5,
    "weight_decay": 0.0,
    "schedule": "constant",
    "batch_size": 32,
    "min_steps_per_epoch": 1,
}


def paper(situation: Situation) -> dict[str, Any]:
    values = {"gzsl": _zero_shot, "fsl": _few_shot, "da": _adaptation, "transfer": _transfer}
    chosen = {"backbone": situation.backbone} if situation.backbone else {}
    return values[situation.task](situation) | chosen


def _zero_shot(situation: Situation) -> dict[str, Any]:
    return _LDVA | {
        "image_size": 448,
        "diversity_weight": 5.0,
        "hidden_units": 32,
        "loss": "hinge",
        "align": False,
        "epochs": {"awa2": 100, "apy": 110}.get(situation.dataset, 120),
    }


def _few_shot(situation: Situation) -> dict[str, Any]:
    values = _LDVA | {
        "classifier": "dense",
        "distance": "euclidean",
        "whiten": False,
        "summary_shares": (0.0,),
        "epochs": 30,
    }
    if situation.dataset == "omniglot":
        return values | {
            "epochs": 80,
            "learning_rate": 1e-4,
            "ways": (5, 20),
            "episodes": 1000,
            "train_on_validation": True,
        }
    if situation.dataset == "mini_imagenet":
        return values | {"weights": "random", "pretrain_epochs": 60}
    return values


def _adaptation(situation: Situation) -> dict[str, Any]:
    return _LDVA | {
        "classifier": "dense",
        "hidden_units": 32,
        "epochs": 20 if situation.source == "usps" else 40,
        "adapt_epochs": 10,
        "adapt_learning_rate": 1e-6,
        "threshold": 0.0,
        "protection": 0.0,
        "teacher_momentum": 0.0,
    }


def _transfer(_: Situation) -> dict[str, Any]:
    return {
        "backbone": "alexnet",
        "target_split": (0.4, 0.1, 0.1, 0.4),
        "side_weight": 0.1,
        "dropout": 0.0,
        "balance_attributes": False,
        "trials": 70,
        "trial_epochs": 5,
        "epochs": 150,
        "select_by": "accuracy",
        "batch_size": 128,
        "min_steps_per_epoch": 1,
    }
