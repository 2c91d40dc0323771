"""Zero-shot on CUB with a frozen ResNet-34, from the paper's values to `tuned` in steps."""

import dataclasses

from train import api
from train.recipes.situation import Situation
from train.tasks import tuned

_FROZEN = {"fine_tune": False, "image_size": 224, "engine": "auto"}
# Each step takes these settings from `tuned`, and keeps those of the steps before it.
_STEPS = {
    "The paper's values": "",
    "A short, fast schedule": "epochs batch_size schedule learning_rate weight_decay start_scale",
    "G learns fast too": "grouping_learning_rate",
    "Cross-entropy for the hinge": "loss",
    "64 prototypes and a linear V": "prototypes hidden_units",
    "Dropout": "dropout",
    "A slot for the whole image": "whole_image",
    "One joint step, and its weights": (
        "alternate compactness_weight diversity_weight reconstruction_weight prototype_l2"
    ),
    "The head is aligned, and the penalty steadied": "align penalty_tolerance",
}


def show(name: str, overrides: dict[str, object]) -> None:
    run = api.train("gzsl", "cub", recipe="paper", overrides=overrides, export=False)
    keys = ("unseen", "seen", "h", "keypoint_error", "class_spread_codes", "class_spread_features")
    scores = [run.results["validation"]["h"], *(run.metrics[key] for key in keys)]
    print(" | ".join([name, *(f"{score:.1f}" for score in scores)]), flush=True)


def main() -> None:
    overrides = dict(_FROZEN)
    goal = dataclasses.asdict(tuned.zero_shot(Situation("cub", backbone="resnet34")))
    print("Step | Validation H | Unseen | Seen | H | Keypoint error | Spread: codes | features")
    for name, keys in _STEPS.items():
        overrides |= {key: goal[key] for key in keys.split()}
        show(name, overrides)
    show("The paper's values, and V of the usual size", _FROZEN | {"start_scale": 1})


if __name__ == "__main__":
    main()
