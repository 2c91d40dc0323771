"""A class for each pixel, and the area of each class."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
from PIL import Image

from keras_attr.answers import Prediction
from keras_attr.core.dataset import Dataset
from keras_attr.core.head import HeadMetadata
from keras_attr.core.kind import Graded, MetricName
from keras_attr.core.labels import Labels
from keras_attr.dense.kind import DenseKind
from keras_attr.errors import UsageError, first_few
from keras_attr.kinds.masks.fit import MaskFit
from keras_attr.kinds.masks.scores import Compared, ExpectedOverlap, MaskPredictions, Overlap
from keras_attr.names import name_key
from keras_attr.regions import BACKGROUND, UNLABELLED
from keras_attr.reporting.overlays import colours_of, with_mask


class MaskKind(DenseKind):
    id = "masks"
    task = "masks"
    title = "Masks"
    purpose = "outlines things, and measures their areas"
    labels = "masks"
    fit_type = MaskFit
    metric = Overlap()
    expected = ExpectedOverlap
    outputs = ("mask", "areas", "classes", "image_size")
    amounts, keras_output = "areas", "mask"
    legend = "Green places are right, yellow ones were missed, and red ones got a wrong class."
    metric_names: ClassVar[Mapping[str, MetricName]] = {
        "miou": MetricName(
            "Overlap", "Intersection over union, averaged over all classes except the background"
        ),
        "iou": MetricName("Overlap"),
        "area_error": MetricName(
            "Error of an area", "How far off the area of one class in one image is"
        ),
        "pixels_right": MetricName(
            "Pixels right", "The share of the labelled pixels that get the right class"
        ),
    }

    def check_labels(self, dataset: Dataset) -> None:
        if (dataset.labels.values[dataset.train] == 1).any(axis=0).sum() < 2:
            raise UsageError(
                "The training masks show fewer than two classes. Mark both the things and some of "
                "the background."
            )

    def gathered(self, labels: Labels, predictions: Sequence[Prediction]) -> MaskPredictions:
        images = []
        for row, prediction in enumerate(predictions):
            assert prediction.mask
            images.append(Compared.of(prediction.mask, labels.regions_of(row), len(labels.names)))
        unknown = np.array([prediction.unknown for prediction in predictions])
        return MaskPredictions(images, labels.names, unknown)

    def mistakes_drawn(
        self, picture: Image.Image, image: Compared, labels: Labels, row: int
    ) -> tuple[Image.Image, str]:
        found, truth = (
            np.asarray(m.picture(picture.size)) for m in (image.mask, labels.regions_of(row))
        )
        is_background = np.array([name_key(name) == BACKGROUND for name in labels.names])[found]
        outcomes = np.where(truth == UNLABELLED, 1, 2 * (found != truth) + is_background)
        colours = ["#3ddc64", None, "#ff1b10", "#ffe600"]
        picture = with_mask(picture, Image.fromarray(outcomes.astype(np.uint8)), colours)
        either = image.true + image.found - image.both
        overlaps = (
            f"{labels.names[label]} {image.both[label] / either[label]:.0%}"
            for label in np.flatnonzero(either).tolist()
        )
        return picture, f"Overlap: {first_few(list(overlaps), 4)}"

    def in_words(self, name: str, amount: float) -> str:
        return f"{amount:6.2%}  {name}"

    def annotate(self, picture: Image.Image, prediction: Prediction) -> Image.Image:
        assert prediction.mask
        colours = colours_of(list(prediction.areas or ()))
        return with_mask(picture, prediction.mask.picture(picture.size), colours)

    def grade(
        self, metadata: HeadMetadata, labels: Labels, predictions: Sequence[Prediction]
    ) -> list[Graded]:
        found = self.gathered(labels.with_names(list(predictions[0].areas or ())), predictions)
        graded = [
            Graded(int(row), str(name), str(name), f"{1 - loss:.0%} overlap", float(loss))
            for row, name, loss in zip(*found.losses(found.names), strict=True)
        ]
        return sorted(graded, key=lambda one: (one.row, name_key(one.name)))
