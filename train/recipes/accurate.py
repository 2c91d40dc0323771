"""`--recipe accurate`: `tuned`, plus what scores higher but takes longer. Values may improve."""

from typing import Any

from train.recipes.situation import Situation
from train.recipes.tuned import tuned

# At 224 px a ResNet's map is 7 by 7, too coarse for parts. DINOv2's is fine enough already.
_COARSE_BACKBONES = ("resnet18", "resnet34", "resnet50")


def accurate(situation: Situation) -> dict[str, Any]:
    values = tuned(situation)
    if situation.task != "transfer" and values["backbone"] in _COARSE_BACKBONES:
        values |= {"image_size": 448, "two_stages": True}
    return values
