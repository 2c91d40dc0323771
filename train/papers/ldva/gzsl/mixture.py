"""The paper's Figure 2: one image as a mixture of prototypes, beside its attributes."""

import numpy as np

from keras_attr.kinds.zero_shot.fit import DescribedClasses
from keras_attr.reporting import pictures
from keras_attr.reporting.findings import Findings
from train.papers.ldva import code_pictures
from train.papers.ldva.inference import Encoded, Inference

_SHOWN_ATTRIBUTES = 12
_SIDE = 224


def add_mixture(
    findings: Findings,
    inference: Inference,
    classes: DescribedClasses,
    rows: np.ndarray,
    encoded: Encoded,
) -> None:
    """`encoded` is of `rows`."""
    images, encoder = inference.images, inference.model.encoder
    if not (encoder and encoder.parts and len(rows)):
        return
    parts = min(encoder.parts, len(pictures.PART_COLOURS))
    codes = encoded.code.reshape(len(rows), -1, encoder.autoencoder.prototypes)[:, :parts]

    # The median fit, so that the example is neither the best nor the worst.
    wanted = classes.vectors[images.labels[rows]]
    typical = np.argsort(np.sum(encoded.embedding * wanted, axis=1))[len(rows) // 2]
    attributes = [
        code_pictures.Attribute(
            classes.transform.attribute_names[k], wanted[typical, k], encoded.embedding[typical, k]
        )
        for k in np.argsort(-wanted[typical], kind="stable")[:_SHOWN_ATTRIBUTES]
    ]
    overlay = pictures.overlay(
        inference.pixels(rows[typical], _SIDE), inference.attention(rows[[typical]])[0]
    )
    findings.pictures["A typical image's mixture, beside its class's strongest attributes"] = (
        code_pictures.mixture(
            overlay, images.classes[images.labels[rows[typical]]], codes[typical], attributes
        )
    )
