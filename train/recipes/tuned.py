"""`--recipe tuned`: the best that we can do on a laptop. Its values may improve."""

from typing import Any

from train.recipes.situation import Situation

_SMALL_IMAGES: dict[str, dict[str, Any]] = {
    "omniglot": {"image_size": 28, "grey": True, "augment": "characters"},
    "digits": {"image_size": 28, "grey": True, "augment": "digits"},
    "drawings": {"image_size": 32, "augment": "drawings"},
}
_KINDS = {
    "omniglot": "omniglot",
    **dict.fromkeys(("mnist", "usps", "svhn", "tfds:mnist", "tfds:svhn_cropped"), "digits"),
    **dict.fromkeys(("demo", "demo_sketch"), "drawings"),
}


def tuned(situation: Situation) -> dict[str, Any]:
    kind = _KINDS.get(situation.dataset) or _KINDS.get(situation.source)
    backbone = situation.backbone or ("convnet" if kind else "dinov2-small")
    values: dict[str, Any] = {"backbone": backbone, "refit": situation.is_folder}
    if situation.task == "transfer":
        values |= {"batch_size": 128, "epochs": 100, "min_steps_per_epoch": 10}
        return values | ({"image_size": 32} if backbone == "convnet" else {})

    values["balance_classes"] = situation.is_folder
    if situation.task == "fsl":
        values["hold_out"] = "images" if situation.is_folder else "classes"
        if situation.dataset == "omniglot":
            values |= {"ways": (5, 20), "episodes": 1000}
    if backbone == "convnet":
        values |= _from_scratch(situation.task, kind)
    return values


def _from_scratch(task: str, kind: str | None) -> dict[str, Any]:
    values = {
        "fine_tune": True,
        "prototypes": 32,
        "dropout": 0.1,
        "compactness_weight": 0.4,
        "diversity_weight": 0.08,
        "epochs": 10,
        "steps_per_epoch": 100,
        **_SMALL_IMAGES.get(kind or "", {"image_size": 64, "augment": "photos"}),
    }
    if kind == "drawings":
        values |= {"steps_per_epoch": 30, "batch_size": 32}
    if kind == "omniglot":
        values |= {"epochs": 8, "steps_per_epoch": 0, "batch_size": 128}
    if kind == "digits" and task == "da":
        values |= {"epochs": 20, "adapt_epochs": 14}
    if task == "fsl":
        # A network that was trained with the code knows nothing that the code lacks.
        values["summary_shares"] = (0.0,)
    return values
