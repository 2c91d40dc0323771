"""What a few-shot run reports of its episodes."""

from collections.abc import Mapping

import numpy as np

from input_pipelines import splits
from input_pipelines.image_set import TEST, ImageSet
from keras_attr.evaluation.expected import wilson
from keras_attr.metrics.episodes import confidence_interval, episode_accuracies
from keras_attr.reporting.findings import Findings
from keras_attr.rows import unit_rows
from train.papers.context import TrainingContext
from train.papers.ldva.fsl.episodes import Episodes, draw_episodes
from train.papers.settings import FewShotRecipe


def mean_accuracies(
    embeddings: np.ndarray, episodes: Mapping[str, Episodes], metric: str
) -> dict[str, float]:
    return {
        name: float(episode_accuracies(embeddings, support, queries, metric).mean())
        for name, (support, queries) in episodes.items()
    }


def add_episodes(
    findings: Findings,
    context: TrainingContext[FewShotRecipe],
    images: ImageSet,
    embeddings: np.ndarray,
    summaries: np.ndarray,
) -> None:
    """Only on new classes: of the others, the model has learned from more than a few images."""
    recipe, baseline = context.recipe, {}
    if not len(splits.novel_classes(images, TEST)):
        return
    for name, episodes in draw_episodes(images, TEST, recipe, recipe.episodes, context.rng).items():
        accuracies = episode_accuracies(embeddings, *episodes, recipe.distance)
        asked = set(images.groups[episodes.queries.ravel()])
        findings.metrics[name] = float(accuracies.mean())
        findings.metrics[f"{name}_ci95"] = _half_width(accuracies, len(asked))
        baseline[name] = float(episode_accuracies(unit_rows(summaries), *episodes).mean())
    if not baseline:
        findings.notes.append("Episodes are left out: fewer than two classes have test images.")
    if not recipe.fine_tune:
        findings.details["baseline"] = baseline


def _half_width(accuracies: np.ndarray, images: int) -> float:
    """Episodes ask about the same images again and again, so the images limit the precision too."""
    low, high = wilson(float(accuracies.mean()), images)
    return max(confidence_interval(accuracies), (high - low) / 2)
