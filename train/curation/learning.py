"""Fits the workbench's models, with the same views, groups and fit as a run."""

import abc
import collections
import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_attr._types import Answer
from keras_attr.core.cross_validation import FitResult
from keras_attr.core.dataset import Dataset
from keras_attr.core.fit import fit
from keras_attr.core.labels import Labels
from keras_attr.core.model import FittedState
from keras_attr.core.suspects import review_labels
from keras_attr.core.training import FitRecipe
from keras_attr.curate.choosing import Guesser
from keras_attr.evaluation.expected import Expected, wilson
from keras_attr.heads.embedding import Views, take
from keras_attr.heads.spreading import LabelledRows
from keras_attr.kinds import KINDS
from keras_attr.kinds.tags.fit import FEWEST_IMAGES
from keras_attr.reporting.confidence import Confidence
from keras_attr.rows import numbered, thinned
from train.curation.pile import EncodedPile

_MOST_UNLABELLED = 1500  # For the model that is tried on a new photograph.
_MOST_CONFUSIONS = 5


class KnownLabels(NamedTuple):
    """Rows of the pile. `labels` are the values of `Labels` with these `names`."""

    rows: np.ndarray
    labels: np.ndarray
    names: Sequence[str]

    def take(self, places: np.ndarray) -> "KnownLabels":
        return KnownLabels(self.rows[places], self.labels[places], self.names)


@dataclasses.dataclass(frozen=True)
class Estimate:
    """A score with its 95% interval: the percentage right, an F-measure or a mean error.

    `trivial` is the score of a guess that ignores the image.
    """

    value: float
    low: float
    high: float
    images: int
    trivial: float | None = None

    @classmethod
    def of(cls, expected: Expected | None) -> "Estimate | None":
        if not expected:
            return None
        return cls(expected.value, expected.low, expected.high, expected.images, expected.trivial)


@dataclasses.dataclass(frozen=True)
class DefectEstimate:
    """The percentages of defective and of good images that are flagged, where they are known."""

    found: Estimate | None
    false_alarms: Estimate | None


class Confusion(NamedTuple):
    """How often one of two classes was taken for the other, when it was held out."""

    first: str
    second: str
    mistakes: int


class SuspectLabel(NamedTuple):
    """A label that looks wrong. For a tag, `name` is the tag that should be added or removed."""

    row: int
    name: str
    lead: float


class Likelihood(NamedTuple):
    name: str
    probability: float
    in_words: str
    chosen: bool


class Recognition(NamedTuple):
    likelihoods: list[Likelihood]  # The likeliest first.
    unknown: bool
    lines: Sequence[str] = ()  # In place of likelihoods: the answer, and then what it means.


class Learner(abc.ABC):
    """Learns from the labels in `known`, and from the rows `unlabelled`."""

    kind: str

    def __init__(self, encoded: EncodedPile, known: KnownLabels, unlabelled: np.ndarray) -> None:
        self._encoded, self._known, self._unlabelled = encoded, known, unlabelled
        self._blender = encoded.chooser.blender

    @property
    @abc.abstractmethod
    def can_guess(self) -> bool:
        """Whether there are labels enough to fit. If not, only `review` may be called."""

    @property
    def guesser(self) -> Guesser | None:
        """The classifier that guides the choice of images to label. Tags have none."""
        return None

    @property
    def strata(self) -> np.ndarray:
        return Labels(tuple(self._known.names), self._known.labels).strata

    def choose(self, count: int, open_rows: np.ndarray, answered: np.ndarray) -> np.ndarray:
        """Picks the `count` open rows that are most worth labelling."""
        return self._encoded.chooser.choose(count, open_rows, answered, self.guesser)

    @abc.abstractmethod
    def guesses(self, rows: np.ndarray) -> list[list[str]]:
        """Each image's class, number or tags, as they are written in the table."""

    def tested_on(self, held_out: np.ndarray) -> Estimate | DefectEstimate | None:
        """Scores the known images in the mask `held_out`, with a model fitted on the rest."""
        if not held_out.any():
            return None
        result = self._fit(self._split(held_out))
        return None if result.reported is result.validation else Estimate.of(result.expected)

    @abc.abstractmethod
    def review(self) -> tuple[list[SuspectLabel], list[str]]:
        """The labels that look wrong, the worst first, and the names that cannot be judged."""

    @abc.abstractmethod
    def recognise(self, views: Views, content: bytes) -> Recognition:
        """Answers for one new image, given its views and its file."""

    def confusions(self) -> list[Confusion]:
        return []

    def cross_validated(self) -> Estimate | DefectEstimate | None:
        """Returns the cross-validated score, which is fair only if the labels are a fair sample."""
        return Estimate.of(self._result.expected)

    @functools.cached_property
    def cautious_groups(self) -> np.ndarray:
        """The known images' group numbers, with each doubtful group joined into one."""
        doubtful = self._dataset.doubtful_groups
        return numbered(doubtful.groups if doubtful else self._dataset.groups)

    @functools.cached_property
    def _dataset(self) -> Dataset:
        rows, values, names = self._known
        labels = Labels(tuple(names), values)
        groups, doubtful = self._encoded.groups_of(rows, labels.strata)
        dataset = Dataset.of_views(take(self._encoded.views, rows), labels, groups)
        return dataclasses.replace(dataset, doubtful_groups=doubtful)

    @functools.cached_property
    def _result(self) -> FitResult:
        return self._fit(self._dataset)

    def _split(self, held_out: np.ndarray) -> Dataset:
        train, test = np.flatnonzero(~held_out), np.flatnonzero(held_out)
        return dataclasses.replace(self._dataset, train=train, test=test)

    def _recognition(self, state: FittedState, answer: Answer, chosen: np.ndarray) -> Recognition:
        expected = self._result.expected
        confidence = Confidence.of({"expected": expected and dataclasses.asdict(expected)})
        probabilities = answer["probabilities"][0].tolist()
        words = map(confidence.in_words, probabilities)
        likelihoods = map(Likelihood, state.head.names, probabilities, words, chosen.tolist())
        in_order = sorted(likelihoods, key=lambda likelihood: -likelihood.probability)
        return Recognition(in_order, bool(answer["unknown"][0]))

    def _fit(self, dataset: Dataset) -> FitResult:
        # The views are centred on the whole pile.
        projections = (self._blender.unweighed,)
        embedder = dataclasses.replace(self._encoded.embedder, projections=projections)
        return fit(dataset, KINDS[self.kind], FitRecipe(embedder=embedder))


class ClassLearner(Learner):
    kind = "classes"

    @property
    def can_guess(self) -> bool:
        return len(np.unique(self._known.labels)) > 1

    @functools.cached_property
    def guesser(self) -> Guesser | None:
        rows, labels, _ = self._known
        return self._encoded.chooser.guesser(LabelledRows(rows, labels), self._unlabelled)

    def guesses(self, rows: np.ndarray) -> list[list[str]]:
        assert self.guesser
        labels = self.guesser.guess(self._blender.scaled[rows])
        return [[self._known.names[label]] for label in labels]

    def tested_on(self, held_out: np.ndarray) -> Estimate | None:
        if not held_out.any():
            return None
        tested = self._known.take(held_out)
        learner = ClassLearner(self._encoded, self._known.take(~held_out), self._unlabelled)
        pairs = zip(learner.guesses(tested.rows), tested.labels, strict=True)
        right = [guess == [tested.names[label]] for guess, label in pairs]
        value = float(100 * np.mean(right))
        return Estimate(value, *wilson(value, len(right)), len(right))

    def confusions(self) -> list[Confusion]:
        if not self._result.validation:
            return []
        predictions, names = self._result.validation.predictions, self._known.names
        pairs = np.sort([predictions.labels, predictions.predicted], axis=0).T.tolist()
        counts = collections.Counter((first, second) for first, second in pairs if first != second)
        worst = counts.most_common(_MOST_CONFUSIONS)
        return [Confusion(names[first], names[second], count) for (first, second), count in worst]

    def review(self) -> tuple[list[SuspectLabel], list[str]]:
        rows, labels, names = self._known
        if not self.guesser:
            return [], []
        features = self._blender.compact(self.guesser.weights)
        suspects, unjudged = review_labels(features[rows], labels, self._dataset.groups)
        doubted = [SuspectLabel(rows[s.row], names[s.suggested], s.lead) for s in suspects]
        return doubted, [names[label] for label in labels[unjudged]]

    def recognise(self, views: Views, content: bytes) -> Recognition:
        answer = self._with_unlabelled.answer(views)
        probabilities = answer["probabilities"][0]
        chosen = np.arange(len(probabilities)) == probabilities.argmax()
        return self._recognition(self._with_unlabelled, answer, chosen)

    @functools.cached_property
    def _with_unlabelled(self) -> FittedState:
        if not len(rows := thinned(self._unlabelled, _MOST_UNLABELLED)):
            return self._result.state
        pile = Dataset.of_views(take(self._encoded.views, rows))
        return self._fit(dataclasses.replace(self._dataset, unlabelled=pile)).state


class TagLearner(Learner):
    kind = "tags"

    @property
    def can_guess(self) -> bool:
        labels = self._known.labels
        has_both = ((labels == 1).any(axis=0) & (labels == 0).any(axis=0)).any()
        return len(labels) >= FEWEST_IMAGES and bool(has_both)

    def guesses(self, rows: np.ndarray) -> list[list[str]]:
        names, views = np.array(self._known.names, object), take(self._encoded.views, rows)
        return [names[present].tolist() for present in self._result.state.answer(views)["present"]]

    def review(self) -> tuple[list[SuspectLabel], list[str]]:
        doubted, unjudged = list[SuspectLabel](), list[str]()
        for name, column in zip(self._known.names, self._known.labels.T, strict=True):
            rows, labels = self._known.rows[column >= 0], column[column >= 0]
            if len(np.unique(labels)) < 2:
                continue
            groups = self._dataset.groups[column >= 0]
            features = self._blender.compact(self._blender.weights(rows, labels, groups))
            review = review_labels(features[rows], labels, groups)
            doubted += [SuspectLabel(rows[s.row], name, s.lead) for s in review.suspects]
            unjudged += [name] * len(review.unjudged)
        return sorted(doubted, key=lambda suspect: -suspect.lead), unjudged

    def recognise(self, views: Views, content: bytes) -> Recognition:
        answer = self._result.state.answer(views)
        return self._recognition(self._result.state, answer, answer["present"][0])
