"""The target and its sources under one numbering, as a method sees them."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from input_pipelines import batches, loaders
from input_pipelines.image_set import SOURCE, ImageSet, concatenate
from keras_attr.core.labels import UNKNOWN
from train.papers.loop import Plan
from train.papers.transfer.methods import Method


@dataclasses.dataclass(frozen=True)
class Domains:
    """The target's rows come first. A label is unknown outside its image's own domain."""

    images: ImageSet
    target_names: tuple[str, ...]
    target_labels: np.ndarray
    target_rows: np.ndarray
    source_columns: list[tuple[str, str]]  # (domain, attribute)
    source_labels: np.ndarray
    source_rows: np.ndarray
    own_columns: list[int] | None

    @classmethod
    def join(
        cls, target: ImageSet, others: Sequence[ImageSet], method: Method, target_rows: np.ndarray
    ) -> "Domains":
        sets: list[Any] = [target, *(others if method.other_domains else ())]
        images = concatenate(sets)
        labels = np.full((len(images), sum(len(s.attribute_names) for s in sets)), UNKNOWN, np.int8)
        row = column = 0
        for domain in sets:
            count = len(domain)
            width = len(domain.attribute_names)
            labels[row : row + count, column : column + width] = domain.attributes
            row += count
            column += width

        target_domain_rows = target.rows(SOURCE) if target.rows(SOURCE).size else target_rows
        width = len(target.attribute_names)
        first = 0 if method.own_domain else width
        foreign = np.arange(len(target), len(images))
        return cls(
            images,
            target.attribute_names,
            labels[:, :width],
            target_rows,
            [(domain.name, name) for domain in sets for name in domain.attribute_names][first:],
            labels[:, first:],
            np.concatenate([target_domain_rows, foreign]) if method.own_domain else foreign,
            list(range(width)) if method.own_domain else None,
        )

    @property
    def trained_rows(self) -> np.ndarray:
        return np.union1d(self.target_rows, self.source_rows)

    def plan(self, steps: int, batch_size: int, with_source: bool) -> Plan:
        """The few target images repeat to match the many source images."""
        pools = (self.target_rows, self.source_rows)[: 1 + with_source]
        return lambda rng: tuple(batches.shuffled(rows, steps, batch_size, rng) for rows in pools)

    def assemble(
        self, features: loaders.Loader, dropout: float = 0.0, balance: bool = False
    ) -> batches.Assemble:
        labels_of = [loaders.column(labels) for labels in (self.target_labels, self.source_labels)]
        weigh = balancing(self.target_labels[self.target_rows])

        def paired(rows: tuple[Any, ...], seed: Any) -> dict[str, Any]:
            batch: dict[str, Any] = {}
            for number, (branch, branch_rows) in enumerate(
                zip(("target", "source"), rows, strict=False)
            ):
                branch_seed = seed + np.array([number, 0])
                kept = tf.nn.experimental.stateless_dropout(
                    features(branch_rows), dropout, branch_seed
                )
                batch |= {branch: kept, f"{branch}_labels": labels_of[number](branch_rows)}
            return batch | ({"target_weights": weigh(batch["target_labels"])} if balance else {})

        return paired


def balancing(labels: np.ndarray) -> Callable[[Any], Any]:
    """Weights a batch's labels so that a rare attribute's positives match its negatives."""
    rarity = ((labels == 0).sum(axis=0) + 1) / ((labels == 1).sum(axis=0) + 1)
    return lambda batch: tf.where(batch == 1, rarity.clip(min=1).astype(np.float32), 1.0)
