"""The interface of a kind of model. Code outside `kinds` never branches on the kind."""

import abc
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from PIL import Image

from keras_attr._types import Answer
from keras_attr.answers import Prediction
from keras_attr.core.cross_validation import Fit, FitResult
from keras_attr.core.dataset import Dataset
from keras_attr.core.head import Head, HeadMetadata
from keras_attr.core.labels import Labels
from keras_attr.core.lesson import Embed, Lesson, Taught
from keras_attr.core.model import FittedState, Model
from keras_attr.core.support_set import SupportImages
from keras_attr.core.training import FitRecipe, Training
from keras_attr.evaluation.expected import Expected
from keras_attr.evaluation.gate import ACCURACY, Metric
from keras_attr.heads.embedding import Views
from keras_attr.names import name_key, rounded
from keras_attr.reporting.findings import Findings
from keras_attr.words.text_encoder import TextEncoder

# The forms in which a folder's labels can be read.
LabelForm = Literal["classes", "tags", "columns", "good_or_defect", "numbers", "boxes", "masks"]


def option(default: float, low: float, high: float, metavar: str, help: str) -> Any:
    """Declares a setting that has a flag of its own. Giving that flag chooses the kind."""
    metadata = {"range": (low, high), "metavar": metavar, "help": help}
    return dataclasses.field(default=default, metadata=metadata)


def flag_for(option: dataclasses.Field[Any]) -> str:
    return f"--{option.name.replace('_', '-')}"


@dataclasses.dataclass(frozen=True)
class NoSettings:
    pass


class MetricName(NamedTuple):
    name: str
    meaning: str = ""
    is_percent: bool = True


class Scored(NamedTuple):
    """What `evaluate` gives. `right` says for each image whether its whole answer was right."""

    results: dict[str, Any]
    right: np.ndarray | None = None


class Graded(NamedTuple):
    """One answer for a labelled image. Losses are averaged within each `name` first."""

    row: int
    name: str
    truth: str
    answer: str
    loss: float

    @classmethod
    def exact(cls, row: int, truth: str, answer: str) -> "Graded":
        return cls(row, truth, truth, answer, float(name_key(truth) != name_key(answer)))


class Kind(abc.ABC):
    """Fits, answers, scores and teaches one kind of model.

    Attributes:
        id: is stored with each model, so it never changes.
        task: its name for `--task`, and in the names of its folders.
        title, purpose: for people. The second completes "--task NAME …".
        noun: what its head's names are. Empty if its answers have no labels.
        settings: a frozen dataclass of what `--set` may change.
        metric, expected: how its losses, and its headline, are judged and worded.
        outputs: of an answer, beside `review`, `unknown` and `unknown_score`.
        keras_output: the one that calling its `model.keras` gives.
        top_k: how many labels an answer lists by default. None lists all, in a fixed order.
        climbs: whether the recipes `tuned` and `accurate` may add their steps to its fit. Such a
            fit works on any views, so its models can also be shrunk.
        teaches_options: whether a lesson can change its options, of which one holds at a time.
        joins_alike: whether images that look like copies, or follow each other, are one group.
        amounts: the output that has a number for each class, if its answers say where things lie.
        wording: for an answer without labels, a title and a sentence, with outputs in braces.
        metric_names: by key of its results.
    """

    id: str
    task: str
    title: str
    purpose: str
    noun = "classes"
    labels: LabelForm = "classes"
    settings: type[Any] = NoSettings
    metric: Metric = ACCURACY
    expected: type[Expected] = Expected
    outputs: tuple[str, ...] = ("labels", "probabilities", "priorities")
    keras_output = "probabilities"
    top_k: int | None = 5
    shows_attention = True
    takes_policy = False
    teaches_options = False
    joins_alike = True
    climbs = True
    amounts = ""
    wording: tuple[str, ...] = ()
    metric_names: ClassVar[Mapping[str, MetricName]] = {}

    @property
    def options(self) -> list[dataclasses.Field[Any]]:
        return [field for field in dataclasses.fields(self.settings) if "help" in field.metadata]

    # Fitting.

    def encode(self, dataset: Dataset, recipe: FitRecipe) -> Training:
        return Training.on_all_views(dataset, recipe)

    def text_vectors(self, encoder: TextEncoder, names: Sequence[str]) -> np.ndarray | None:
        """Returns a vector for each name, if its fit can use the names' words."""
        return None

    def targets(self, dataset: Dataset, settings: Any) -> np.ndarray:
        """Returns the labels as `[N, K]`, for tuning a backbone on."""
        return dataset.labels.as_tags().values

    def recipe_of(self, state: FittedState, names: Sequence[str], cache_dir: Path) -> FitRecipe:
        """Returns the recipe that fits a model's `names` again, from its support set."""
        return FitRecipe(embedder=state.embedder, policy=state.head.policy)

    def as_labels(self, answer: Answer, names: Sequence[str], wanted: Sequence[str]) -> np.ndarray:
        """Turns the answer of a head with these `names` into the values of `wanted` labels."""
        return np.array(list(map(wanted.index, names)))[answer["probabilities"].argmax(axis=1)]

    @abc.abstractmethod
    def make_fit(self, training: Training) -> Fit[Any]: ...

    @abc.abstractmethod
    def fitted_state(self, training: Training, fit: Any, rows: np.ndarray) -> FittedState:
        """Returns the model that is trained on `rows`. `fit` must be tuned already."""

    @abc.abstractmethod
    def report(self, result: FitResult, findings: Findings) -> None:
        """Adds its own part to what a run reports."""

    # Answering.

    @abc.abstractmethod
    def head_from(self, metadata: HeadMetadata, answers: Any) -> Head:
        """The head whose `metadata` and `answers` these are."""

    def views(self, model: Model, dataset: Dataset) -> Views:
        """Returns the images' views and embedding, using the feature cache."""
        embedder = model.state.embedder
        encoded = dataset.encode(
            model.pipeline, details=embedder.details, maps=not embedder.details
        )
        views = encoded.views(embedder)
        return views | {"embedding": embedder.embed(views)}

    def answer(self, model: Model, dataset: Dataset) -> Answer:
        """Asks any second backbone only about the images that the first is not sure of."""
        graph, pipeline = model.state.inference_graph, model.pipeline
        if not graph.first_opinion:
            return graph.answers(self.views(model, dataset))
        encoded = dataset.encode(pipeline.without_reader, details=True)
        blank = pipeline.blank_reading(len(dataset))
        views = encoded._replace(image_vectors=blank).views(graph.embedder)
        if len(doubtful := np.flatnonzero(~graph.first_opinion(views).is_sure)):
            with_both = self.views(model, dataset.take(doubtful))
            for name in views:
                views[name][doubtful] = with_both[name]
        return model.state.answer(views)

    def describe(self, prediction: Prediction) -> list[str]:
        """The lines in which `predict` states an answer, above the `ranked` labels."""
        fields = vars(prediction).items()
        texts = {name: rounded(value) for name, value in fields if isinstance(value, float)}
        return [line.format_map(texts) for line in self.wording]

    def ranked(self, prediction: Prediction) -> list[tuple[str, float]]:
        """The labels that `predict` lists with their probabilities."""
        return list(zip(prediction.labels, prediction.probabilities, strict=True))

    def caption_colours(self, prediction: Prediction) -> list[str]:
        """The colours of the first lines of a caption, if they are a legend for `annotate`."""
        return []

    def annotate(self, picture: Image.Image, prediction: Prediction) -> Image.Image:
        """Draws what has a place in the image, such as boxes. `picture` is upright and whole."""
        return picture

    def why_no_drift(self, metadata: HeadMetadata, images: SupportImages) -> str | None:
        """Returns the reason why this model cannot be watched for drift, if there is one."""
        return None

    @abc.abstractmethod
    def score(
        self, metadata: HeadMetadata, labels: Labels, predictions: Sequence[Prediction]
    ) -> Scored: ...

    def grade(
        self, metadata: HeadMetadata, labels: Labels, predictions: Sequence[Prediction]
    ) -> list[Graded]:
        """Returns each answer's loss, for `compare`. By default it grades the best label."""
        return [
            Graded.exact(row, labels.text(row), prediction.labels[0])
            for row, prediction in enumerate(predictions)
        ]

    # Teaching.

    @abc.abstractmethod
    def check_lesson(self, lesson: Lesson, head: Any) -> None:
        """Refuses what this kind cannot be taught, before any image is encoded."""

    @abc.abstractmethod
    def teach(
        self, state: FittedState, lesson: Lesson, embed: Embed, cache_dir: Path
    ) -> Taught: ...

    def resolve(self, lesson: Lesson, head: Any) -> Lesson:
        """Returns the lesson in the head's terms, with each known name spelled as it spells it."""
        spelling = {name_key(name): name for name in head.names}
        return lesson.renamed(lambda name: spelling.setdefault(name_key(name), name))

    def lesson_of(self, earlier: FittedState, new: FittedState, cache_dir: Path) -> Lesson | None:
        """Returns what `new` lacks of the earlier lessons, unless their examples say that."""
        return None

    def photographed(self, head: Any) -> list[str]:
        """Returns the names that were learned from more than their words."""
        return head.names

    def labelled_images(self, state: FittedState, name: str) -> set[str]:
        """Returns the digests whose label in the data overrides an earlier lesson of `name`."""
        return {digest for digest, label in state.support.trained_on.items() if label}
