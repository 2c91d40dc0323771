"""The task that finds defects, from good images alone."""

import dataclasses
from pathlib import Path

import numpy as np

from input_pipelines.defects import as_good_or_defect, by_kind_of_defect, good_classes, masks_of
from input_pipelines.for_fitting import dataset_of
from input_pipelines.image_set import TEST, TRAIN, VALIDATION
from keras_attr.errors import InputError
from keras_attr.kinds import KINDS
from train.curation.spot_checks import with_spot_checks
from train.experiment.context import RunContext
from train.experiment.data import Data, open_target
from train.experiment.outcome import Outcome
from train.experiment.request import Needs, Request
from train.fitting import closed_form
from train.recipes import Recipes
from train.recipes.fields import DefectSettings
from train.recipes.situation import Situation
from train.tasks import tuned
from train.tasks.task import Task


def _tuned(situation: Situation) -> DefectSettings:
    # On a line, shots that follow each other show different parts.
    recipe = tuned.closed_form(DefectSettings)(situation)
    return dataclasses.replace(recipe, burst_seconds=0, refit=False)


class Defects(Task[DefectSettings]):
    name = "defects"
    recipes = Recipes(_tuned)
    needs = Needs("optional", kind="defects", joins_near_copies=False)
    closed_form_settings = DefectSettings

    def load(self, request: Request, recipe: DefectSettings) -> Data:
        if recipe.find and "false_alarms" in request.overrides:
            raise InputError("Give --false-alarms or --find, and not both.")
        listed = open_target(request)
        good = good_classes(listed)
        images = by_kind_of_defect(listed, good)
        if not request.splits and len(images) < len(listed):
            # The images that still wait for an answer show that `label` chose the others.
            waiting = listed.take(np.flatnonzero(~np.isin(listed.images, images.images)))
            images = dataclasses.replace(images, unlabelled=waiting)
            images = with_spot_checks(images, request.dataset, request.read_options)
        is_test = np.isin(images.splits, (VALIDATION, TEST))
        if is_test[images.labels == 0].all():
            raise InputError(
                f"{images.name} has no good image to learn from, outside its test split."
            )
        if not images.labels[~is_test].any():  # Their kinds do not matter to a test.
            images = as_good_or_defect(images)
        images = images.with_splits(np.where(is_test, TEST, TRAIN))
        return Data(images, closed_form=True, good_names=tuple(good))

    def run(self, context: RunContext[DefectSettings], data: Data) -> Outcome:
        images = data.target
        masks = masks_of(Path(context.request.dataset), images)
        dataset = dataclasses.replace(dataset_of(images), masks=masks, doubtful_groups=None)
        return closed_form.run(context, KINDS["defects"], dataset)
