"""What the three LDVA tasks report alike."""

import dataclasses
import logging

import numpy as np

from input_pipelines.for_fitting import dataset_of
from keras_attr.core.report import add_atlas
from keras_attr.metrics.closeness import class_spread
from keras_attr.reporting.atlas import ATLAS_IMAGES
from keras_attr.reporting.findings import Findings
from keras_attr.rows import thinned
from train.papers.ldva.inference import Encoded, Inference

_LOG = logging.getLogger(__name__)
_COLLAPSED_PEAK = 0.1
_COLLAPSED_OVERLAP = 0.6


def add_parts(
    findings: Findings, inference: Inference, encoded: Encoded, caption: str, shown: np.ndarray
) -> None:
    """How good the parts are on the `encoded` images, and a picture of them on rows `shown`."""
    if not encoded.centroids.size:
        return
    overlap = float(encoded.overlap.mean())
    peak = float(encoded.peak.mean())
    if peak < _COLLAPSED_PEAK or overlap > _COLLAPSED_OVERLAP:
        _LOG.warning(
            "The parts have collapsed: their attention peaks at %.2f, and they overlap by %.2f.",
            *(peak, overlap),
        )
    findings.metrics |= {"part_overlap": overlap, "attention_peak": peak}
    if len(shown):
        findings.pictures[caption] = inference.overlays(shown)
        _add_atlas(findings, inference, thinned(shown, ATLAS_IMAGES))


def _add_atlas(findings: Findings, inference: Inference, rows: np.ndarray) -> None:
    encoded, images, encoder = inference.encode(rows), inference.images, inference.model.encoder
    assert encoder
    codes = encoded.code.reshape(len(rows), -1, encoder.autoencoder.prototypes)[:, : encoder.parts]
    dataset = dataclasses.replace(
        dataset_of(images), class_attributes=images.class_attributes or {}
    )
    add_atlas(findings, dataset, rows, codes, encoded.centroids)


def add_spread(findings: Findings, encoded: Encoded, labels: np.ndarray) -> None:
    """The paper claims that a class's codes lie closer together than its features."""
    for kind, vectors in (("codes", encoded.code), ("features", encoded.summary)):
        if (spread := class_spread(vectors, labels)) is not None:
            findings.metrics[f"class_spread_{kind}"] = spread
