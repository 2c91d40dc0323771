"""Which images make up a split's episodes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from input_pipelines import splits
from input_pipelines.episodes import EpisodeSource
from input_pipelines.image_set import TEST, TRAIN, VALIDATION, ImageSet
from train.papers.settings import FewShotRecipe


class Episodes(NamedTuple):
    """Rows, `[episodes, ways, images]`."""

    support: np.ndarray
    queries: np.ndarray


def episode_source(images: ImageSet, split: str) -> EpisodeSource:
    """New classes if the split has them; else its images, asked against earlier splits' images."""
    novel = splits.novel_classes(images, split)
    if len(novel):
        return EpisodeSource.of_novel_classes(images, images.rows(split), novel)
    return EpisodeSource.of_known_classes(images, earlier_rows(images, split), images.rows(split))


def earlier_rows(images: ImageSet, split: str) -> np.ndarray:
    return images.rows(TRAIN, VALIDATION) if split == TEST else images.rows(TRAIN)


def draw_episodes(
    images: ImageSet,
    split: str,
    recipe: FewShotRecipe,
    count: int,
    rng: Callable[[str, str], np.random.Generator],
) -> dict[str, Episodes]:
    """By name, such as "5way_1shot"."""
    source = episode_source(images, split)
    episodes = {}
    for asked in ((ways, shots, recipe.queries) for ways in recipe.ways for shots in recipe.shots):
        if size := source.shrink(*asked):
            name = f"{size[0]}way_{size[1]}shot"
            episodes[name] = Episodes(*source.sample(*size, count, rng(split, name)))
    return episodes
