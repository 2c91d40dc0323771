"""The one way to fit a model. Runs, the estimators, lessons and the workbench all call it."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from keras_attr.blas import on_one_blas_thread
from keras_attr.core.climbing import Attempt, climb
from keras_attr.core.cross_validation import (
    Evaluation,
    Fit,
    FitResult,
    cross_validate,
    score_split,
)
from keras_attr.core.dataset import Dataset
from keras_attr.core.kind import Kind
from keras_attr.core.lesson import Embed, Lesson, Taught
from keras_attr.core.model import FittedState
from keras_attr.core.training import FitRecipe
from keras_attr.evaluation.folds import Fold


@on_one_blas_thread
def fit(dataset: Dataset, kind: Kind, recipe: FitRecipe) -> FitResult:
    """Encodes the images, cross-validates, scores any test rows, and fits the final model."""
    recipe = dataclasses.replace(recipe, settings=recipe.settings or kind.settings())
    notes: list[str] = []
    with recipe.timed("train"):
        training = kind.encode(dataset, recipe)
        method = kind.make_fit(training)
        validation, groups = _cross_validated(method, dataset, recipe.seed, notes)
        regrouped = dataclasses.replace(dataset, groups=groups)
        first = Attempt(dataclasses.replace(training, dataset=regrouped), method, validation)
        (training, method, validation), steps = climb(first, kind, notes)

    reported = validation
    if len(dataset.test):
        with recipe.timed("score"):
            reported = score_split(method, Fold(dataset.train, dataset.test), dataset.groups)
        if validation and validation.expected and not reported.expected:
            reported = validation
            notes.append(
                "Your test split lacks the classes or labels that this score needs. So the score "
                "comes from cross-validating the other images."
            )

    rows = np.union1d(dataset.train, dataset.test) if recipe.refit else dataset.train
    with recipe.timed("train"):
        state = kind.fitted_state(training, method, rows)
    verdicts, their_groups = validation.verdicts() if validation else (None, np.zeros(0))
    state = state.with_head(policy=state.head.policy.renewed(verdicts, their_groups))
    if scored := validation or reported:
        state = state.with_support(record=scored.record(dataset.digests, dataset.labels.names))
    return FitResult(training, method, state, rows, validation, reported, notes, steps)


@on_one_blas_thread
def teach(state: FittedState, kind: Kind, lesson: Lesson, embed: Embed, cache_dir: Path) -> Taught:
    """Applies a lesson. A model that has stored all its images' views is fitted again."""
    lesson = kind.resolve(lesson, state.head)
    state = lesson.noted_in(state)
    return kind.teach(state, lesson, embed, cache_dir)


def _cross_validated(
    method: Fit[Any], dataset: Dataset, seed: int, notes: list[str]
) -> tuple[Evaluation[Any] | None, np.ndarray]:
    """Returns the evaluation and its groups. Doubtful groups are used if they score worse."""
    doubtful = dataset.doubtful_groups
    if doubtful and method.is_slow:
        notes.append(
            f"Images are kept together by {doubtful.origin}. --group-column none undoes that."
        )
        return cross_validate(method, dataset.train, doubtful.groups, seed), doubtful.groups
    together = doubtful and cross_validate(method, dataset.train, doubtful.groups, seed)
    apart = cross_validate(method, dataset.train, dataset.groups, seed, dataset.folds)
    if not (doubtful and together and together.expected and apart and apart.expected):
        return apart, dataset.groups
    notes.append(
        f"Cross-validation scores {together.expected.value:.0f} if images are kept together by "
        f"{doubtful.origin}, and {apart.expected.value:.0f} if not. The worse score is "
        "reported. Use --group-column to say which images belong together."
    )
    if together.expected.is_better_than(apart.expected):
        return apart, dataset.groups
    # Tuning changes `method`, so the chosen groups must be tuned last.
    return cross_validate(method, dataset.train, doubtful.groups, seed), doubtful.groups
