"""Fits the bank of good patches, and the threshold from each good image's held-out score."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from keras_attr._types import Answer
from keras_attr.core.cross_validation import Fit
from keras_attr.core.dataset import Dataset
from keras_attr.core.head import Fitted
from keras_attr.core.model import FeaturePipeline, FittedState, Model
from keras_attr.core.support_set import SupportImages, SupportSet
from keras_attr.evaluation.expected import HeldOut
from keras_attr.evaluation.folds import Fold
from keras_attr.evaluation.gate import Losses
from keras_attr.heads.embedding import PATCHES, Views
from keras_attr.heads.novelty import NEVER_UNKNOWN, Anchors, NoveltyScorer
from keras_attr.kinds.defects.bank import Placed, empty_bank, filled, find_foreground
from keras_attr.kinds.defects.head import DEFECT, GOOD, DefectAnswers, Defects, PatchBank
from keras_attr.kinds.defects.learning import (
    Example,
    check_count,
    held_out_scores,
    none_known,
    with_defects,
)
from keras_attr.kinds.defects.points import at_point
from keras_attr.kinds.defects.survey import SURVEYED_IMAGES, survey, views_of
from keras_attr.kinds.defects.threshold import USUAL_FALSE_ALARMS, GoodScores
from keras_attr.preprocessing.framing import Framing, turned, varied
from keras_attr.progress import SECONDS_UNSHOWN, progress_bar
from keras_attr.rows import numbered, thinned, unit_rows

USUAL_SIZE = 448
# In passes of the backbone.
MOST_PASSES, _MOST_TURNED_PASSES, _MOST_VARIED_PASSES, _PASSES_AT_ONCE = 400, 56, 24, 8
_TURNS, _BETWEEN_TURNS = np.arange(45.0, 360, 45), np.arange(22.5, 360, 45)
# An image needs this share of the likeness, and of the area, that the least of the good ones has.
_STRANGE_SHARE = 0.5
_OUTPUTS = ("defect", "defect_score", "heat_map", "unknown", "probabilities")


class DefectPredictions(NamedTuple):
    """Answers for held-out images. Without a good one, `good_scores` are the training images'."""

    is_defect: np.ndarray
    answers: Answer
    good_scores: np.ndarray

    def losses(self, names: Sequence[str]) -> Losses:
        """The share of good images that score above each defect, which no threshold changes."""
        places = np.flatnonzero(self.is_defect)
        outscored = self.good_scores >= self.answers["defect_score"][places, None]
        return Losses(places, np.full(len(places), DEFECT), outscored.mean(axis=1))

    def verdicts(self) -> None:
        return None


class DefectFit(Fit[DefectPredictions]):
    """Each good image and each known defect is scored without its group as it is added.

    Labels above 0 are kinds of defect.
    """

    def __init__(
        self, dataset: Dataset, pipeline: FeaturePipeline, false_alarms: float, find: float
    ) -> None:
        self._dataset, is_good = dataset, dataset.labels.values[dataset.train] == 0
        self._known = dataset.train[~is_good]
        check_count(len(self._known))
        self.good = dataset.take(dataset.train[is_good])
        self.bank = fit_bank(pipeline, self.good)
        self.pipeline, state = self.bank.model.pipeline, self.bank.model.state
        state = self._with_known(state) if len(self._known) else state
        assert isinstance(state.head, Defects)
        self.head = at_point(state.head, false_alarms, find)
        self.model = Model(self.pipeline, dataclasses.replace(state, head=self.head))
        self.threshold = self.bank.scores.threshold(self.head.false_alarms)
        self.good_scores = np.array(self.bank.scores.scores) / self.threshold.value

    def make_folds(self, rows: np.ndarray, groups: np.ndarray, seed: int) -> list[Fold]:
        """One fold stands for leaving out each group of defects in turn."""
        return [Fold(np.setdiff1d(rows, self._known), self._known)] if len(self._known) else []

    def tune(self, folds: list[Fold]) -> DefectPredictions | None:
        if not folds:
            return None
        scores = held_out_scores(self.head.finder)
        return DefectPredictions(scores >= 0, {"defect_score": scores}, self.good_scores)

    def predict_fold(self, fold: Fold) -> DefectPredictions:
        test = self._dataset.take(fold.held_out)
        answers, is_defect = inspected(self.model, test), test.labels.values > 0
        good_scores = self.good_scores if is_defect.all() else answers["defect_score"][~is_defect]
        return DefectPredictions(is_defect, answers, good_scores)

    def expected(self, predictions: DefectPredictions, held_out: HeldOut) -> None:
        return None

    def plain(self, folds: Sequence[Fold]) -> None:
        return None

    def fitted(self, rows: np.ndarray) -> Fitted:
        return PATCHES, self.head

    def _with_known(self, state: FittedState) -> FittedState:
        known, head, pipeline = (
            self._dataset.take(self._known),
            state.head,
            self.bank.model.pipeline,
        )
        assert isinstance(head, Defects)
        kinds, examples, summaries = list(map(known.labels.text, range(len(known)))), [], []
        pictures = (pipeline.pixels(known.read(row)) for row in range(len(known)))
        for row, views in enumerate(_each_views(pipeline, pictures, len(known))):
            mask = known.masks.get(row)
            examples.append(Example.of(head.finder, views, kinds[row], known.groups[row], mask))
            summaries.append(views["summary"][0])
        more = SupportImages.of(known.digests, np.array(kinds), {"summary": np.array(summaries)})
        return FittedState(PATCHES, with_defects(head, examples), with_images(state.support, more))


class FittedBank(NamedTuple):
    """`scores` are the held-out ones of the `rows` that were used."""

    model: Model
    rows: np.ndarray
    scores: GoodScores
    turns: bool


def with_images(support: SupportSet, more: SupportImages) -> SupportSet:
    labels = dict(zip(more.digests.tolist(), more.labels.tolist(), strict=True))
    return dataclasses.replace(
        support, trained_on={**support.trained_on, **labels}, images=support.images.joined(more)
    )


def fit_bank(pipeline: FeaturePipeline, good: Dataset) -> FittedBank:
    groups = numbered(good.groups)
    surveyed = thinned(np.sort(np.unique(groups, return_index=True)[1]), SURVEYED_IMAGES)
    pipeline, turns = survey(pipeline, [good.read(row) for row in surveyed.tolist()])
    assert isinstance(pipeline.framing, Framing)
    passes = pipeline.framing.tiles**2

    def pictures(rows: np.ndarray) -> Iterator[np.ndarray]:
        return (pipeline.pixels(good.read(row)) for row in rows.tolist())

    sample = list(pictures(thinned(surveyed, max(SURVEYED_IMAGES // passes, 2))))
    patches = views_of(pipeline, sample)["patches"]
    channels = pipeline.backbone.shapes["maps"][-1]
    # Earlier layers see more of a fault, and also more of the angle at which a part lies.
    empty = empty_bank(patches, find_foreground(patches, channels), last=channels * turns)
    rows = thinned(np.arange(len(groups)), MOST_PASSES // passes)
    upright, summaries = _placed(pipeline, empty, pictures(rows), groups[rows])
    again, more = np.zeros(0, int), list[Placed]()
    if turns:
        again, angles = _turns(rows, _MOST_TURNED_PASSES // passes)
        more, _ = _placed(pipeline, empty, map(turned, pictures(again), angles), groups[again])

    count = len(set(groups[rows]))
    copied = thinned(rows, _MOST_VARIED_PASSES // passes)[: len(rows) * (count > 1)]
    copies, _ = _placed(pipeline, empty, map(varied, pictures(copied), copied), groups[copied])
    bank, scores, suspects = filled(empty, upright, more, copies)
    scores, of_copies = np.split(scores, [len(rows)])
    odd = GoodScores(scores.tolist(), [], count).threshold(USUAL_FALSE_ALARMS).odd
    learned = np.delete(rows, odd)
    good_scores = GoodScores(scores.tolist(), of_copies[np.isin(copied, learned)].tolist(), count)
    inspected_rows = np.concatenate([rows, copied])
    kept = np.flatnonzero(np.isin(inspected_rows, learned))
    known = none_known(suspects.take(kept), groups[inspected_rows[kept]])
    if odd:
        # A bank accepts all that its images show, so those that look defective stay out of it.
        upright = list(itertools.compress(upright, np.isin(rows, learned)))
        more = list(itertools.compress(more, np.isin(again, learned)))
        summaries = np.delete(summaries, odd, axis=0)
        bank = filled(empty, upright, more, []).bank
    least = np.array([_least_likeness(summaries, groups[learned])], np.float32)
    novelty = NoveltyScorer(Anchors.of_images(summaries).vectors, least)
    area = np.array(
        [_STRANGE_SHARE * min(picture.counts.mean() for picture in upright) + 1e-6], "f"
    )
    threshold = np.array([good_scores.threshold(USUAL_FALSE_ALARMS).value], "f")
    finder = DefectAnswers(bank, threshold, novelty, area, pipeline.framing.window, known)
    support = SupportSet.of_classes(
        good.digests[learned], np.full(len(learned), GOOD), summaries.__getitem__
    )
    model = Model(pipeline, FittedState(PATCHES, Defects(finder, good_scores=good_scores), support))
    return FittedBank(model, rows, good_scores, turns)


def inspected(model: Model, dataset: Dataset) -> Answer:
    """The images' decisions, scores and heat maps, through the cache."""
    count, answers = len(dataset), model.state.head.answers()
    pictures = (model.pipeline.pixels(dataset.read(row)) for row in range(count))
    found = [answers(views) for views in _each_views(model.pipeline, pictures, count)]
    return {name: np.concatenate([answer[name] for answer in found]) for name in _OUTPUTS}


def _each_views(
    pipeline: FeaturePipeline, pictures: Iterable[np.ndarray], count: int
) -> Iterator[Views]:
    """Yields one picture's views at a time."""
    assert pipeline.framing
    remaining, at_once = iter(pictures), max(_PASSES_AT_ONCE // pipeline.framing.tiles**2, 1)
    with progress_bar("inspect", count, "image", delay=SECONDS_UNSHOWN) as bar:
        while batch := list(itertools.islice(remaining, at_once)):
            views = views_of(pipeline, batch)
            for row in range(len(batch)):
                yield {name: values[row : row + 1] for name, values in views.items()}
                bar.update()


def _placed(
    pipeline: FeaturePipeline, bank: PatchBank, pictures: Iterable[np.ndarray], groups: np.ndarray
) -> tuple[list[Placed], np.ndarray]:
    """Returns each picture's patches in the bank's space, and its summary."""
    placed, summaries = [], []
    for views, group in zip(
        _each_views(pipeline, pictures, len(groups)), groups.tolist(), strict=True
    ):
        points, counts = bank.placed(views["patches"])
        placed.append(Placed(points[0], counts[0], group))
        summaries.append(views["summary"][0])
    return placed, np.array(summaries)


def _turns(rows: np.ndarray, most: int) -> tuple[np.ndarray, list[float]]:
    """Picks at most `most` pairs of a row and an angle to rotate it by, coarser angles first."""
    pairs = [
        (place, angles[(place + 3 * step) % len(angles)])
        for angles in (_TURNS, _BETWEEN_TURNS)
        for step in range(len(angles))
        for place in range(len(rows))
    ]
    places, chosen = zip(*pairs[:most], strict=True)
    return rows[list(places)], list(chosen)


def _least_likeness(summaries: np.ndarray, groups: np.ndarray) -> float:
    if len(set(groups)) < 2:
        return NEVER_UNKNOWN
    cosines = unit_rows(summaries) @ unit_rows(summaries).T
    nearest = np.where(groups[:, None] == groups, -1, cosines).max(axis=1)
    return _STRANGE_SHARE * float(nearest.min())
