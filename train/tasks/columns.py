"""The task that gives one answer for each of several label columns."""

import dataclasses

import numpy as np

from input_pipelines import splits
from input_pipelines.columns import by_column
from input_pipelines.for_fitting import dataset_of
from input_pipelines.image_set import TEST
from keras_attr.core.labels import columns_of
from keras_attr.errors import InputError, first_few
from keras_attr.kinds import KINDS
from train.experiment.context import RunContext
from train.experiment.data import Data, open_target
from train.experiment.outcome import Outcome
from train.experiment.request import Needs, Request
from train.fitting import closed_form
from train.recipes import Recipes
from train.recipes.fields import PartSettings
from train.tasks import tuned
from train.tasks.task import Task

_FEWEST_IMAGES = 4


class Columns(Task[PartSettings]):
    name = "columns"
    recipes = Recipes(tuned.closed_form(PartSettings))
    needs = Needs("ignored", table="attributes", kind="columns")
    closed_form_settings = PartSettings

    def load(self, request: Request, recipe: PartSettings) -> Data:
        images = by_column(open_target(request, keep_splits=False), request.label_column)
        assert images.attributes is not None
        labelled = (images.attributes == 1).any(axis=1) & (images.splits != TEST)
        if len(np.unique(images.groups[labelled])) < _FEWEST_IMAGES:
            raise InputError(
                f"{images.name} has too few labelled images: {first_few(images.attribute_names)} "
                f"need {_FEWEST_IMAGES} distinct ones."
            )
        return Data(splits.for_cross_validation(images), closed_form=True)

    def run(self, context: RunContext[PartSettings], data: Data) -> Outcome:
        dataset = dataset_of(data.target, "columns")
        columns = columns_of(dataset.labels, context.request.label_column) or ()
        return closed_form.run(
            context, KINDS["columns"], dataclasses.replace(dataset, columns=columns)
        )
