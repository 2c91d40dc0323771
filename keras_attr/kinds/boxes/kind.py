"""A box around each thing, and a count of each class."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
from PIL import Image

from keras_attr.answers import FOUND_ABOVE, Prediction
from keras_attr.core.dataset import Dataset
from keras_attr.core.head import HeadMetadata
from keras_attr.core.kind import Graded, MetricName
from keras_attr.core.labels import Labels
from keras_attr.dense.kind import DenseKind
from keras_attr.errors import UsageError
from keras_attr.kinds.boxes.fit import BoxFit
from keras_attr.kinds.boxes.head import MOST_OBJECTS
from keras_attr.kinds.boxes.scores import (
    FALSE,
    RIGHT,
    BoxPredictions,
    ExpectedBoxes,
    FMeasure,
    Matched,
)
from keras_attr.names import counted
from keras_attr.reporting.overlays import colours_of, with_boxes


class BoxKind(DenseKind):
    id = "boxes"
    task = "boxes"
    title = "Boxes"
    purpose = "finds and counts things"
    labels = "boxes"
    fit_type = BoxFit
    metric = FMeasure()
    expected = ExpectedBoxes
    outputs = ("boxes", "box_scores", "box_classes", "box_count", "counts", "classes", "image_size")
    amounts = keras_output = "counts"
    legend = "Green boxes are right, yellow ones were missed, and red ones are wrong."
    metric_names: ClassVar[Mapping[str, MetricName]] = {
        "ap50": MetricName(
            "Average precision",
            "How well the right boxes rank first. A box is right if it overlaps a true one by half",
        ),
        "found": MetricName("Found", "The share of the true objects that it finds"),
        "false_finds": MetricName("Wrong boxes", "The share of its boxes that are wrong"),
        "count_error": MetricName(
            "Error of a count", "How far off the count of one class in one image is"
        ),
        "false_finds_an_image": MetricName("Wrong boxes per image", "", False),
    }

    def check_labels(self, dataset: Dataset) -> None:
        if not (dataset.labels.values[dataset.train] == 1).any():
            raise UsageError("No training image has a box, so there is nothing to learn.")
        counts = [len(dataset.labels.regions_of(row).classes) for row in range(len(dataset))]
        if max(counts) > MOST_OBJECTS:
            raise UsageError(
                f"{dataset.file_names[np.argmax(counts)]} has {max(counts):,} boxes, and the limit "
                f"is {MOST_OBJECTS:,}. Cut such images into pieces."
            )

    def gathered(self, labels: Labels, predictions: Sequence[Prediction]) -> BoxPredictions:
        images = []
        for row, prediction in enumerate(predictions):
            assert prediction.candidates
            images.append(Matched.of(prediction.candidates, labels.regions_of(row)))
        unknown = np.array([prediction.unknown for prediction in predictions])
        return BoxPredictions(images, len(labels.names), unknown)

    def mistakes_drawn(
        self, picture: Image.Image, image: Matched, labels: Labels, row: int
    ) -> tuple[Image.Image, str]:
        right, false = (image.found.edges[image.passing(outcome)] for outcome in (RIGHT, FALSE))
        missed = image.truth.edges[image.is_missed]
        for edges, colour in ((right, "#3ddc64"), (missed, "#ffd60a"), (false, "#ff3b30")):
            picture = with_boxes(picture, edges, [colour] * len(edges))
        return picture, f"{len(right)} right, {len(missed)} missed, {len(false)} wrong"

    def in_words(self, name: str, amount: float) -> str:
        return f"{amount:,} × {name}"

    def annotate(self, picture: Image.Image, prediction: Prediction) -> Image.Image:
        found, colours = prediction.candidates, colours_of(list(prediction.counts or ()))
        assert found
        rows = np.flatnonzero(found.scores > FOUND_ABOVE)
        return with_boxes(picture, found.edges[rows], [colours[c] for c in found.classes[rows]])

    def grade(
        self, metadata: HeadMetadata, labels: Labels, predictions: Sequence[Prediction]
    ) -> list[Graded]:
        """One loss an image, since two versions may find different classes in it."""
        found = self.gathered(labels.with_names(list(predictions[0].counts or ())), predictions)
        counts = (values.sum(axis=1).tolist() for values in (found.true, found.right, found.false))
        return [
            Graded(
                row,
                "all objects",
                counted(true, "object"),
                f"{right} right and {false} wrong",
                (true + false - right) / max(true + right + false, 1),
            )
            for row, (true, right, false) in enumerate(zip(*counts, strict=True))
        ]
