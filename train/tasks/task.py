"""What a task states about itself. Importing one must not import TensorFlow."""

import abc
import dataclasses
from typing import Any, Generic

from input_pipelines import splits
from input_pipelines.for_fitting import dataset_of
from keras_attr.core.kind import Kind
from keras_attr.errors import InputError
from train.experiment.context import RunContext
from train.experiment.data import Data, open_target
from train.experiment.outcome import Outcome
from train.experiment.request import Needs, Request
from train.fitting import closed_form
from train.recipes import Recipes
from train.recipes.fields import AnyRecipe, PartSettings, Recipe
from train.tasks import tuned


class Task(abc.ABC, Generic[AnyRecipe]):
    """`closed_form_settings` are those that a run reads where `load` says `Data.closed_form`."""

    name: str
    recipes: Recipes[AnyRecipe]
    needs: Needs = Needs()
    closed_form_settings: type[Recipe] = Recipe

    def complete(self, request: Request) -> None:
        """Fills in this task's defaults for flags that were left out, and checks its own flags."""
        return

    @abc.abstractmethod
    def load(self, request: Request, recipe: AnyRecipe) -> Data:
        """Opens and splits the data, and refuses data that cannot work."""

    @abc.abstractmethod
    def run(self, context: RunContext[AnyRecipe], data: Data) -> Outcome:
        """Trains and scores. This is where a task imports any TensorFlow code."""


def needs_closed_form(what: str) -> InputError:
    return InputError(
        f"{what} needs a fit in closed form, which is the usual one for a folder of images. "
        "This run trains by gradient instead. The cause may be a built-in data set, --recipe "
        "paper, --source, or a setting or split that asks for it."
    )


class KindTask(Task[Any]):
    """The task of a kind of model that is only ever fitted in closed form."""

    def __init__(self, kind: Kind) -> None:
        self.kind, self.name = kind, kind.task
        self.needs = Needs(kind=kind.id)
        self.closed_form_settings = _with_settings_of(kind.settings)
        self.recipes = Recipes(tuned.closed_form(self.closed_form_settings))

    def load(self, request: Request, recipe: Any) -> Data:
        return Data(splits.for_cross_validation(open_target(request)), closed_form=True)

    def run(self, context: RunContext[Any], data: Data) -> Outcome:
        return closed_form.run(context, self.kind, dataset_of(data.target, self.kind.labels))


def _with_settings_of(settings: type) -> type[Recipe]:
    return dataclasses.make_dataclass("Settings", [], bases=(settings, PartSettings), frozen=True)
