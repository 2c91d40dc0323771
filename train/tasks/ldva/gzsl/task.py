"""The zero-shot task and its data."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from input_pipelines import splits
from input_pipelines.image_set import TEST, TRAIN, VALIDATION
from train.experiment.data import Data, open_target
from train.experiment.request import Request
from train.recipes import Recipes, accurate, paper, tuned
from train.recipes.fields import ZeroShotRecipe
from train.tasks.ldva.gzsl.classes import DescribedClasses
from train.tasks.task import Needs, Task

if TYPE_CHECKING:
    from train.experiment.context import RunContext
    from train.experiment.outcome import Outcome

_LOG = logging.getLogger(__name__)


class ZeroShot(Task[ZeroShotRecipe]):
    name = "gzsl"
    recipes = Recipes(tuned.zero_shot, accurate.zero_shot, paper.zero_shot)
    needs = Needs(table="classes", published_class_split=True)

    def load(self, request: Request, recipe: ZeroShotRecipe) -> Data:
        images = open_target(request)
        if (
            request.attributes
            and not request.splits
            and not len(splits.novel_classes(images, TEST))
        ):
            # A plain classification set, whose own split holds out no class.
            images = splits.cleared(images)
        data = Data(splits.for_zero_shot(images, request.seed))
        for known in ((TRAIN,), (TRAIN, VALIDATION)):
            # Applying it shows a table's faults before any training.
            classes = DescribedClasses.fit(
                data.listed, data.listed.rows(*known), recipe.class_vectors
            )
        _LOG.info("Class vectors: %s.", classes.transform.describe())
        return data

    def run(self, context: RunContext[ZeroShotRecipe], data: Data) -> Outcome:
        from train.tasks.ldva.gzsl.run import run

        return run(context, data)
