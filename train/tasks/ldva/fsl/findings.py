"""What a few-shot run reports of its episodes."""

from collections.abc import Mapping

import numpy as np

from input_pipelines import splits
from input_pipelines.image_set import TEST, ImageSet
from keras_attr.metrics.episodes import confidence_interval, episode_accuracies
from keras_attr.rows import unit_rows
from train.experiment.context import RunContext
from train.experiment.outcome import Findings
from train.recipes.fields import FewShotRecipe
from train.tasks.ldva.fsl.episodes import Episodes, draw_episodes
from train.tasks.ldva.inference import Encoded


def mean_accuracies(
    embeddings: np.ndarray, episodes: Mapping[str, Episodes], metric: str
) -> dict[str, float]:
    return {
        name: float(episode_accuracies(embeddings, support, queries, metric).mean())
        for name, (support, queries) in episodes.items()
    }


def add_episodes(
    findings: Findings, context: RunContext[FewShotRecipe], images: ImageSet, encoded: Encoded
) -> None:
    recipe = context.recipe
    episodes = draw_episodes(images, TEST, recipe, recipe.episodes, context.rng)
    for name, (support, queries) in episodes.items():
        accuracies = episode_accuracies(encoded.embedding, support, queries, recipe.distance)
        findings.metrics[name] = float(accuracies.mean())
        findings.metrics[f"{name}_ci95"] = confidence_interval(accuracies)
    if not episodes:
        findings.notes.append("Episodes are left out: fewer than two classes have test images.")
    elif not len(splits.novel_classes(images, TEST)):
        findings.notes.append("Episodes ask about held-out images of classes that were trained on.")
    if not recipe.fine_tune:
        findings.details["baseline"] = mean_accuracies(
            unit_rows(encoded.summary), episodes, "cosine"
        )
