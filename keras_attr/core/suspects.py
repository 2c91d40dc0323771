"""Finds labels that are likely wrong, and images that belong to no class."""

import collections
import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from keras_attr.core.labels import UNKNOWN, Labels, columns_of
from keras_attr.errors import first_few
from keras_attr.heads.blending import Blender
from keras_attr.heads.embedding import Views
from keras_attr.neighbours import NeighbourIndex
from keras_attr.rows import unit_rows

LEAD_OF_WRONG = 0.5  # From here on, a suspect label is likely wrong.
_RIDGE = 1.0
_ROWS_AT_ONCE = 4096
_CLEAR_LEAD = 0.25  # With less, an image is mostly just hard.
# What the model's held-out answers must show before it may contradict a label.
_LEAST_RECALL = 0.7
_LEAST_PAIR_ACCURACY = 0.85
_LEAST_PRECISION = 0.8
_FEWEST_ANSWERS = 20  # For a precision.
_PRIOR_IMAGES = 4  # A small class's figures lean on the average class's, by this many images.
_NEIGHBOURS = 3
_STRANGE_BELOW = 0.45  # Of the typical image's likeness to its neighbours.


class Suspect(NamedTuple):
    row: int
    suggested: int
    lead: float  # Of the suggested class over the image's own label. 1 is a whole label's worth.


class Review(NamedTuple):
    suspects: list[Suspect]  # The clearest first.
    unjudged: np.ndarray  # The rows that the model disagrees with, but is too unreliable on.


class Outlier(NamedTuple):
    row: int
    strangeness: float  # 1 if it is like no other image, and 0 if as much as is typical.


class WrongLabel(NamedTuple):
    row: int
    label: str
    suggested: str
    lead: float


def wrong_labels(labels: Labels, views: Views, groups: np.ndarray) -> tuple[list[WrongLabel], str]:
    """Returns likely wrong labels, clearest first, and a sentence on any unchecked ones.

    Each question is checked under the weights of the views that suit it.
    """
    found, unjudged, blender = [], [], Blender(views)
    for question in _questions(labels):
        rows = np.flatnonzero(question.values != UNKNOWN)
        given = question.values[rows]
        if len(np.unique(given)) < 2:
            continue
        features = blender.compact(blender.weights(rows, given, groups[rows]))
        review = review_labels(features[rows], given, groups[rows])
        found += [
            WrongLabel(int(rows[place]), question.text(rows[place]), question.names[better], lead)
            for place, better, lead in review.suspects
        ]
        unjudged += [question.text(row) for row in rows[review.unjudged]]
    if labels.kind == "tags":
        unjudged = [
            name if name in labels.names else name.removeprefix("not ") for name in unjudged
        ]
    return sorted(found, key=lambda wrong: -wrong.lead), cannot_judge(unjudged)


def cannot_judge(unjudged_labels: Iterable[str]) -> str:
    names = [name for name, _ in collections.Counter(unjudged_labels).most_common()]
    if not names:
        return ""
    return (
        f"Some labels of {first_few(names)} could not be checked. The model makes too many "
        "mistakes on them to tell a wrong label from its own mistake."
    )


def _questions(labels: Labels) -> list[Labels]:
    """Splits labels into single-label problems: the classes, each column, or each tag."""
    if labels.kind != "tags":
        return [labels] if labels.kind == "classes" else []
    if not (columns := columns_of(labels)):
        flags = zip(labels.names, labels.values.T, strict=True)
        return [Labels((f"not {tag}", tag), values) for tag, values in flags]
    questions = []
    for column in dict.fromkeys(columns):
        tags = np.array(columns) == column
        given = labels.values[:, tags] == 1
        values = np.where(given.any(axis=1), given.argmax(axis=1), UNKNOWN)
        questions.append(Labels(tuple(itertools.compress(labels.names, tags)), values))
    return questions


def review_labels(summaries: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> Review:
    """Finds the images that a model of all the others clearly takes for another class.

    A poor model is confident too, above all in the commonest class. So on the other images it must
    recognise the label's class, tell the two classes apart, and be right when it is that sure.
    A class with one group cannot be checked.
    """
    labels_present, class_of = np.unique(labels, return_inverse=True)
    if len(labels_present) < 2:
        return Review([], np.zeros(0, int))
    group_of = np.unique(groups, return_inverse=True)[1]
    groups_of_class = np.bincount(np.unique(np.column_stack([class_of, group_of]), axis=0)[:, 0])
    answers = _HeldOutAnswers(summaries, class_of, group_of)
    rows = np.flatnonzero((answers.leads > 0) & (groups_of_class[class_of] > 1))
    rows = rows[np.argsort(-answers.leads[rows], kind="stable")]

    is_clear = answers.leads[rows] > _CLEAR_LEAD
    recalls_class = answers.recall(rows) >= _LEAST_RECALL
    tells_apart = answers.pair_accuracy(rows) >= _LEAST_PAIR_ACCURACY
    is_reliable = answers.precision(rows) >= _LEAST_PRECISION
    accused = is_clear & recalls_class & tells_apart & is_reliable
    suspects = [
        Suspect(int(row), int(labels_present[answers.guesses[row]]), float(answers.leads[row]))
        for row in rows[accused]
    ]
    return Review(suspects, rows[~accused & (is_clear | ~recalls_class)])


def find_outliers(summaries: np.ndarray, groups: np.ndarray) -> list[Outlier]:
    """The images that are far less like their neighbours than is typical, the worst first."""
    _, firsts, group_of = np.unique(groups, return_index=True, return_inverse=True)
    if len(firsts) <= 2 * _NEIGHBOURS:
        return []
    # One image of each group, or a stranger's own copies would vouch for it.
    index = NeighbourIndex(unit_rows(summaries[firsts].astype(np.float32)))
    likeness = index.of_indexed_rows(_NEIGHBOURS).cosines.clip(0).mean(axis=1)
    relative = (likeness / (np.median(likeness) + 1e-9))[group_of]
    strange = np.flatnonzero(relative < _STRANGE_BELOW)
    strangers = (Outlier(int(row), float(1 - relative[row])) for row in strange)
    return sorted(strangers, key=lambda stranger: -stranger.strangeness)


def _batches(group_of: np.ndarray) -> list[np.ndarray]:
    """Splits the rows into batches, in which each group is whole and contiguous."""
    order = np.argsort(group_of, kind="stable")
    cuts = np.searchsorted(group_of[order], group_of[order[_ROWS_AT_ONCE::_ROWS_AT_ONCE]])
    return [rows for rows in np.split(order, cuts) if len(rows)]


class _HeldOutAnswers:
    """Each image's answer from a model that was fitted without its group.

    The methods take rows whose answer differs from the label, and judge each by the other images.
    """

    def __init__(self, summaries: np.ndarray, labels: np.ndarray, group_of: np.ndarray) -> None:
        self._labels, self._sizes = labels, np.bincount(labels)
        self.guesses = np.zeros_like(labels)
        self.leads, self._confidence = np.zeros((2, len(labels)))
        # [a, b]: how many images of class a score higher for class b.
        self._mixed_up = np.zeros((len(self._sizes), len(self._sizes)), int)
        ridge = _Ridge(summaries, labels)
        for rows in _batches(group_of):
            scores = ridge.left_out(rows, group_of[rows])
            of_label = scores[np.arange(len(rows)), labels[rows]]
            second, best = np.sort(scores, axis=1)[:, -2:].T
            self.guesses[rows] = scores.argmax(axis=1)
            self.leads[rows], self._confidence[rows] = best - of_label, best - second
            np.add.at(self._mixed_up, labels[rows], scores > of_label[:, None])
        self._right = self.guesses == labels
        self._hits = np.bincount(labels, self._right)

    def recall(self, rows: np.ndarray) -> np.ndarray:
        """Returns the recall of each row's labelled class."""
        labels = self._labels[rows]
        return self._share(self._hits[labels], self._sizes[labels] - 1)

    def pair_accuracy(self, rows: np.ndarray) -> np.ndarray:
        """Returns how well the labelled and the predicted class are told apart."""
        labels, guesses = self._labels[rows], self.guesses[rows]
        images = self._sizes[labels] + self._sizes[guesses]
        mistakes = self._mixed_up[labels, guesses] + self._mixed_up[guesses, labels]
        return self._share(images - mistakes, images - 1)

    def precision(self, rows: np.ndarray) -> np.ndarray:
        """Returns the accuracy of the answers that are at least as confident as each row's."""
        surest_first = np.argsort(-self._confidence, kind="stable")
        places = np.argsort(surest_first)[rows]
        others = np.maximum(places, min(_FEWEST_ANSWERS, len(surest_first) - 1))
        return np.cumsum(self._right[surest_first])[others] / others

    def _share(self, hits: np.ndarray, images: np.ndarray) -> np.ndarray:
        average_recall = np.mean(self._hits / self._sizes)
        return (hits + _PRIOR_IMAGES * average_recall) / (images + _PRIOR_IMAGES)


class _Ridge:
    """A ridge regression, whose answers without any one group follow from a single fit."""

    def __init__(self, summaries: np.ndarray, labels: np.ndarray) -> None:
        self._features = unit_rows(summaries.astype(np.float32))
        self._features -= self._features.mean(axis=0)
        # On one scale, whether the images are varied or all much alike.
        self._features /= np.sqrt(np.square(self._features).sum(axis=1).mean()) + 1e-9
        self._labels, self._classes = labels, np.arange(labels.max() + 1)
        width = summaries.shape[1]
        gram = np.float64(self._features.T @ self._features) + _RIDGE * np.eye(width)
        self._inverse = np.linalg.inv(gram).astype(np.float32)
        sums = np.zeros((len(self._classes), width), np.float32)
        np.add.at(sums, labels, self._features)
        self._kernel = self._inverse @ sums.T
        self._frequencies = np.bincount(labels) / len(labels)

    def left_out(self, rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Each row's scores, had its group not been fitted on. `groups` is sorted."""
        features, count = self._features[rows], len(self._labels)
        targets, pulls = self._labels[rows, None] == self._classes, features @ self._inverse
        errors = targets - (features @ self._kernel + self._frequencies)
        without = errors / (1 - np.sum(pulls * features, axis=1) - 1 / count)[:, None]
        _, starts, sizes = np.unique(groups, return_index=True, return_counts=True)
        for start, size in zip(starts[sizes > 1], sizes[sizes > 1], strict=True):
            members = slice(start, start + size)
            influence = pulls[members] @ features[members].T + 1 / count
            system = (1 + 1e-6) * np.eye(size) - influence
            without[members] = np.linalg.solve(system, errors[members])
        return targets - without
