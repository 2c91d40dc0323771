"""What a few-shot run reports of its episodes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from input_pipelines import splits
from input_pipelines.image_set import TEST, ImageSet
from keras_attr.classify import intervals
from keras_attr.metrics.episodes import confidence_interval, episode_accuracies
from keras_attr.rows import unit_rows
from train.experiment.context import RunContext
from train.experiment.outcome import Findings
from train.recipes.fields import FewShotRecipe
from train.tasks.ldva.fsl.episodes import Episodes, draw_episodes


class Trial(NamedTuple):
    """Images with a test split, as a model that never saw that split embeds them."""

    images: ImageSet
    embeddings: np.ndarray


def mean_accuracies(
    embeddings: np.ndarray, episodes: Mapping[str, Episodes], metric: str
) -> dict[str, float]:
    return {
        name: float(episode_accuracies(embeddings, support, queries, metric).mean())
        for name, (support, queries) in episodes.items()
    }


def add_episodes(
    findings: Findings,
    context: RunContext[FewShotRecipe],
    trials: Sequence[Trial],
    summaries: np.ndarray,
) -> None:
    """The trials share the episodes out. The first one's sizes are reported."""
    recipe, count = context.recipe, max(context.recipe.episodes // max(len(trials), 1), 2)
    drawn = [draw_episodes(trial.images, TEST, recipe, count, context.rng) for trial in trials]
    baseline, plain = {}, unit_rows(summaries)
    for name in drawn[0] if drawn else ():
        own = [
            (trial, sizes[name])
            for trial, sizes in zip(trials, drawn, strict=True)
            if name in sizes
        ]
        accuracies = np.concatenate(
            [episode_accuracies(t.embeddings, *episodes, recipe.distance) for t, episodes in own]
        )
        asked = {
            group for t, episodes in own for group in t.images.groups[episodes.queries.ravel()]
        }
        findings.metrics[name] = float(accuracies.mean())
        findings.metrics[f"{name}_ci95"] = _half_width(accuracies, len(asked))
        baseline[name] = float(
            np.mean([episode_accuracies(plain, *episodes) for _, episodes in own])
        )
    if not baseline:
        findings.notes.append("Episodes are left out: fewer than two classes have test images.")
    elif not len(splits.novel_classes(trials[0].images, TEST)):
        findings.notes.append("Episodes ask about held-out images of classes that were trained on.")
    if not recipe.fine_tune:
        findings.details["baseline"] = baseline


def _half_width(accuracies: np.ndarray, images: int) -> float:
    """Episodes ask about the same images again and again, so the images limit the precision too."""
    low, high = intervals.wilson(float(accuracies.mean()), images)
    return max(confidence_interval(accuracies), (high - low) / 2)
