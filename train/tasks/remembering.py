"""Chooses what an export remembers of its training images."""

from collections.abc import Callable

import numpy as np

from input_pipelines import batches
from input_pipelines.image_set import ImageSet
from keras_attr.preprocessing.thumbnails import thumbnail
from keras_attr.serving.training_record import Example, TrainingRecord

# Gives the backbone's summary of each of some rows.
Summaries = Callable[[np.ndarray], np.ndarray]


def remember(
    images: ImageSet,
    rows: np.ndarray,
    summaries: Summaries,
    most_examples: int,
    embeddings: np.ndarray | None = None,
) -> TrainingRecord:
    """Of labelled `rows`. Give their `embeddings` if a class's vector is their unit-length mean."""
    labels = images.labels[rows]
    evidence = {}
    for label in np.unique(labels):
        own = labels == label
        weight = own.sum() if embeddings is None else np.linalg.norm(embeddings[own].sum(axis=0))
        evidence[images.classes[label]] = float(weight)
    examples = []
    if most_examples:
        each = max(most_examples // len(evidence), 1)
        kept = batches.thinned(batches.few_of_each(rows, images.labels, each), most_examples)
        examples = examples_of(images, kept, summaries(kept))
    return TrainingRecord(frozenset(images.digests[rows]), evidence, examples)


def examples_of(images: ImageSet, rows: np.ndarray, summaries: np.ndarray) -> list[Example]:
    return [
        Example(
            images.images[row],
            images.classes[images.labels[row]],
            thumbnail(images.read(row)),
            summary,
        )
        for row, summary in zip(rows, summaries, strict=True)
    ]
