"""What a task states about itself. Importing one must not import TensorFlow."""

from __future__ import annotations

import abc
import dataclasses
from typing import TYPE_CHECKING, Generic, Literal

from keras_attr.errors import InputError
from train.recipes import Recipes
from train.recipes.fields import AnyRecipe

if TYPE_CHECKING:
    from input_pipelines.labels import Kind
    from train.experiment.context import RunContext
    from train.experiment.data import Data
    from train.experiment.outcome import Outcome
    from train.experiment.request import Request


@dataclasses.dataclass(frozen=True)
class Needs:
    """The data that a task reads. By default: one class an image, and nothing else."""

    target_classes: Literal["required", "optional", "ignored"] = "required"
    source_classes: Literal["required", "optional", "ignored"] = "required"
    table: Literal["classes", "attributes"] | None = None  # A row a class, or a row an image.
    sources: Literal["none", "one", "any"] = "none"
    published_class_split: bool = False  # A built-in set's split into seen and unseen classes.
    takes_unlabelled: bool = False
    takes_words: bool = False
    methods: tuple[str, ...] = ()  # What `--method` may be.

    @property
    def label_kind(self) -> Kind:
        return "tags" if self.table == "attributes" else "classes"


class Task(abc.ABC, Generic[AnyRecipe]):
    name: str
    recipes: Recipes[AnyRecipe]
    needs: Needs = Needs()

    def complete(self, request: Request) -> None:
        """Fills in this task's defaults for flags that were left out, and checks its own flags."""
        return

    @abc.abstractmethod
    def load(self, request: Request, recipe: AnyRecipe) -> Data:
        """Opens and splits the data, and refuses data that cannot work."""

    @abc.abstractmethod
    def run(self, context: RunContext[AnyRecipe], data: Data) -> Outcome:
        """Trains and scores. This is where a task imports its TensorFlow code."""


def needs_closed_form(what: str) -> InputError:
    return InputError(
        f"{what} needs a fit in closed form: a folder, a frozen backbone, --recipe tuned or "
        "accurate, no --source, and no setting or split that asks for training by gradient."
    )
