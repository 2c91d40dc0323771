"""The paper's Figure 2: what the prototypes look like, and one image as a mixture of them."""

import numpy as np
from PIL import Image

from keras_attr.kinds.zero_shot.fit import DescribedClasses
from keras_attr.reporting import pictures
from keras_attr.reporting.findings import Findings
from train.papers.ldva import code_pictures
from train.papers.ldva.inference import Encoded, Inference

_SHOWN_PROTOTYPES = 6
_SHOWN_ATTRIBUTES = 12
_SIDE = 224


def add_prototypes(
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

    def crops(part: int, prototype: int) -> list[Image.Image]:
        """One image a class, to show what different classes share."""
        order = np.argsort(-codes[:, part, prototype], kind="stable")
        firsts = np.sort(np.unique(images.labels[rows[order]], return_index=True)[1])
        strongest = list(dict.fromkeys([*order[firsts], *order]))[: code_pictures.CROPS_OF_EACH]
        return [
            code_pictures.crop(inference.pixels(rows[index], _SIDE), encoded.centroids[index, part])
            for index in strongest
        ]

    varied = np.sort(np.argsort(-codes.std(axis=0), axis=1)[:, :_SHOWN_PROTOTYPES])
    findings.pictures["Each part's most varied prototypes, where they are strongest"] = (
        code_pictures.prototype_sheet(
            [{k: crops(part, k) for k in prototypes} for part, prototypes in enumerate(varied)]
        )
    )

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
