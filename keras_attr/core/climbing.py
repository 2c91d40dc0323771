"""Tries a recipe's steps in turn, and keeps those that help.

The model that ships has the steps that all folds choose. Its score comes from each fold under the
steps that the other folds choose, so that choosing cannot flatter it.
"""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from keras_attr.core.cross_validation import Evaluation, Fit, cross_validate
from keras_attr.core.dataset import Dataset
from keras_attr.core.kind import Kind
from keras_attr.core.steps import Step, StepResult, leaves_room
from keras_attr.core.training import FitRecipe, Training
from keras_attr.errors import NoNetwork
from keras_attr.evaluation.expected import Expected
from keras_attr.evaluation.gate import Record
from keras_attr.rows import floats, numbered

_TRIAL_IMAGES = 400
_FEWEST_OF_A_CLASS = 4


class Attempt(NamedTuple):
    """A tuned fit under one recipe."""

    training: Training
    method: Fit[Any]
    validation: Evaluation[Any] | None

    @classmethod
    def of(cls, dataset: Dataset, kind: Kind, recipe: FitRecipe) -> "Attempt":
        training = kind.encode(dataset, recipe)
        method = kind.make_fit(training)
        validation = cross_validate(method, dataset.train, dataset.groups, recipe.seed)
        return cls(training, method, validation)

    @property
    def expected(self) -> Expected | None:
        return self.validation.expected if self.validation else None

    @property
    def score(self) -> float | None:
        return self.expected.value if self.expected else None

    def record(self, without_fold: int | None = None) -> Record:
        if not self.validation:
            return Record.none()
        held_out, names = self.validation.held_out, self.training.dataset.labels.names
        texts = self.training.recipe.texts
        places, classes, losses = self.validation.predictions.losses(
            texts.names if texts else names
        )
        groups = numbered(held_out.groups)[places]
        record = Record(held_out.rows[places], classes, floats(losses), groups)
        return record.take(_fold_of(self.validation)[places] != without_fold)


def climb(first: Attempt, kind: Kind, notes: list[str]) -> tuple[Attempt, list[StepResult]]:
    """Returns the best attempt, with its honest validation, and what each step bought."""
    dataset, best = first.training.dataset, first
    tried, results = list[tuple[Step, Attempt]](), list[StepResult]()
    for step in first.training.recipe.steps:
        if not (step.is_required or leaves_room(best.expected)):
            continue
        try:
            recipe = step.apply(dataset, best.training.recipe)
        except NoNetwork as error:
            if step.is_required:
                raise
            notes.append(f"It could not try {step.name}. {error}")
            continue
        if recipe is None:
            continue
        if failed := _failed_trial(step, best.training, kind, recipe):
            results.append(failed)
            continue
        attempt = Attempt.of(dataset, kind, recipe)
        is_kept = step.is_worth_it(best.record(), attempt.record(), kind.metric)
        results.append(StepResult(step.name, is_kept, best.score, attempt.score, step.cost))
        tried.append((step, attempt))
        best = attempt if is_kept else best
    return best._replace(validation=_nested(first, tried, best, kind)), results


def _failed_trial(step: Step, known: Training, kind: Kind, recipe: FitRecipe) -> StepResult | None:
    """Tries a costly step on a sample of a large set. Returns the result if it does not help."""
    dataset = known.dataset
    if not step.encodes_again or step.is_required or len(dataset.train) < 2 * _TRIAL_IMAGES:
        return None
    strata, chosen = dataset.labels.strata, []
    rows = np.random.default_rng(recipe.seed).permutation(dataset.train)
    classes = list(dict.fromkeys(strata[rows].tolist()))[: _TRIAL_IMAGES // _FEWEST_OF_A_CLASS]
    for label in classes:
        chosen.append(rows[strata[rows] == label][: _TRIAL_IMAGES // len(classes)])
    sample = dataclasses.replace(dataset, unlabelled=None).take(np.sort(np.concatenate(chosen)))
    without, with_it = (Attempt.of(sample, kind, option) for option in (known.recipe, recipe))
    if step.is_worth_it(without.record(), with_it.record(), kind.metric):
        return None
    return StepResult(step.name, False, without.score, with_it.score, step.cost, len(sample))


def _nested(
    first: Attempt, tried: list[tuple[Step, Attempt]], best: Attempt, kind: Kind
) -> Evaluation[Any] | None:
    if not (tried and best.validation):
        return best.validation
    attempts, choices = [first, *(attempt for _, attempt in tried)], []
    for fold in range(len(best.validation.folds)):
        records, chosen = [attempt.record(fold) for attempt in attempts], 0
        for number, (step, _) in enumerate(tried, 1):
            if step.is_worth_it(records[chosen], records[number], kind.metric):
                chosen = number
        choices.append(chosen)
    options = [attempt.validation.predictions for attempt in attempts if attempt.validation]
    predictions = best.method.merged(options, np.array(choices)[_fold_of(best.validation)])
    expected = best.method.expected(predictions, best.validation.held_out)
    return dataclasses.replace(best.validation, predictions=predictions, expected=expected)


def _fold_of(validation: Evaluation[Any]) -> np.ndarray:
    sizes = [len(fold.held_out) for fold in validation.folds]
    return np.repeat(np.arange(len(sizes)), sizes)
