"""The paper's Figure 3: each class's code in both domains, before and after adapting."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from keras_attr.metrics.closeness import domain_gap
from keras_attr.reporting.findings import Findings
from keras_attr.rows import class_means, thinned
from train.papers.ldva.code_pictures import code_grid
from train.papers.ldva.inference import Inference

_SHOWN_CLASSES = 10
_MOST_IMAGES = 1000


@dataclasses.dataclass(frozen=True)
class ClassMeans:
    """Each is `[domains, classes, D]`, with the source first."""

    codes: np.ndarray
    features: np.ndarray


class Comparison:
    """The target's labels are its test split's, and choose nothing. `labels` has every image's."""

    def __init__(
        self, inference: Inference, source: np.ndarray, target: np.ndarray, labels: np.ndarray
    ) -> None:
        self._inference, self._labels = inference, labels
        sampled = [thinned(rows, _MOST_IMAGES) for rows in (source, target)]
        self._classes = np.intersect1d(*(labels[rows] for rows in sampled))
        self._domains = [rows[np.isin(labels[rows], self._classes)] for rows in sampled]
        self._before = self._means() if len(self._classes) > 1 else None

    def add_to(self, findings: Findings, names: Sequence[str]) -> None:
        """Compares the model as it is now with what it was at the start."""
        if not self._before:
            return
        stages = {"source_only": self._before, "adapted": self._means()}
        tiles = {}
        for (stage, means), when in zip(stages.items(), ("before", "after"), strict=True):
            for kind, (source, target) in vars(means).items():
                if (gap := domain_gap(source, target)) is not None:
                    findings.metrics[f"domain_gap_{kind}_{stage}"] = gap
            for domain, codes in zip(("Source", "Target"), means.codes, strict=True):
                tiles[f"{domain}, {when}"] = codes[:_SHOWN_CLASSES]
        findings.pictures["Each class's mean code, before and after adapting"] = code_grid(
            tiles, [names[label] for label in self._classes[:_SHOWN_CLASSES]]
        )

    def _means(self) -> ClassMeans:
        codes, features = [], []
        for rows in self._domains:
            encoded = self._inference.encode(rows)
            labels = self._labels[rows]
            codes.append(class_means(encoded.code, labels))
            features.append(class_means(encoded.summary, labels))
        return ClassMeans(np.stack(codes), np.stack(features))
