"""The estimators of boxes and of masks."""

import abc
import os
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from keras_attr import presets
from keras_attr._types import Answer
from keras_attr.answers import Box, Prediction
from keras_attr.core.labels import Labels
from keras_attr.errors import UnreadableImage, UsageError
from keras_attr.estimators.base import ImageEstimator, files_of, seed_of
from keras_attr.estimators.given_regions import boxes_of, class_numbers, masks_of
from keras_attr.kinds import KINDS
from keras_attr.preprocessing.files import ImageLike
from keras_attr.preprocessing.sources import Images, name_of
from keras_attr.store.manifest import Manifest
from keras_attr.store.runtime import CpuRuntime


class _RegionEstimator(ImageEstimator, abc.ABC):
    def __init__(
        self,
        backbone: str = presets.DEFAULT_BACKBONE,
        image_size: int = presets.DEFAULT_IMAGE_SIZE,
        *,
        recipe: str = "tuned",
        engine: str = "auto",
        cache_dir: str | os.PathLike[str] | None = None,
        random_state: int = 0,
    ) -> None:
        self.backbone = backbone
        self.image_size = image_size
        self.recipe = recipe
        self.engine = engine
        self.cache_dir = cache_dir
        self.random_state = random_state

    @property
    def classes_(self) -> np.ndarray:
        return np.array(self.model_.state.head.names, object)

    @abc.abstractmethod
    def _labels(self, files: list[ImageLike], given: list[Any], known: list[str]) -> Labels:
        """`known` are the names of the model that they are for, if there is one yet."""

    def _learn(self, images: Images, given: Any, groups: Iterable[Any] | None, adds: bool) -> Self:
        adds &= hasattr(self, "model_")
        files, levels = files_of(images), self.model_.pipeline.levels if adds else None
        dataset = self._dataset(files, self._checked(files, given, adds), groups, None, levels)
        if adds:
            self._teach(dataset)
        else:
            self._fit(dataset, KINDS[self._kinds[0]], seed=seed_of(self.random_state))
        return self

    def _checked(self, files: list[ImageLike], given: Any, is_fitted: bool) -> Labels:
        if given is None or len(given := list(given)) != len(files):
            raise UsageError(
                f"There are {len(files)} images, and {self._kinds[0]} for {len(given or ())}."
            )
        return self._labels(files, given, self.model_.state.head.names if is_fitted else [])

    def _score(self, images: Images, given: Any, metric: str) -> float:
        files = files_of(images)
        predictions, labels = list(self._predictions(files)), self._checked(files, given, True)
        metrics = self._kind.score(self.model_.state.head.metadata(), labels, predictions).results[
            "metrics"
        ]
        return metrics.get(metric, np.nan) / 100

    def _predictions(self, images: Images) -> Iterator[Prediction]:
        check_is_fitted(self)
        pipeline, state, files = self.model_.pipeline, self.model_.state, files_of(images)
        manifest = Manifest.of(self._kind.task, pipeline, state.head, {})
        replies = CpuRuntime.of(manifest, pipeline, state.inference_graph).run("scores", files)
        for file, reply in zip(files, replies, strict=True):
            if reply.error:
                raise UnreadableImage(f"{name_of(file)}: {reply.error}")
            yield Prediction.of(reply.outputs, None)

    def _answer(self, images: Images) -> Answer:
        return {"unknown": np.array([found.unknown for found in self._predictions(images)])}

    def _restore(self, manifest: Manifest) -> None:
        self.image_size = manifest.run.get("image_size", presets.DEFAULT_IMAGE_SIZE)

    def _stored(self) -> dict[str, Any]:
        return {"image_size": int(self.image_size)}


class ObjectDetector(_RegionEstimator):
    """Finds and counts things, as `keras-attr run --task boxes` does.

        model = ObjectDetector().fit(paths, [[("cell", 10, 20, 40, 52)], []])
        print(model.expected_.sentence(), model.predict(new_paths), model.count(new_paths))

    Each image has a list of `(label, x0, y0, x1, y1)`, in pixels of the upright image. A clicked
    point is `(label, x, y)`.

    The images and the arguments are as for `ImageClassifier`, except that `image_size` is the
    side of a tile. Its default leaves that to the data.

    Attributes:
        expected_: the average precision by cross-validation, with its interval.
    """

    _kinds = ("boxes",)

    def fit(self, images: Images, boxes: Any, groups: Iterable[Any] | None = None) -> Self:
        """Learns each image's boxes, and scores itself by cross-validation.

        Images of one of the `groups`, such as a slide, are never held out from each other.
        """
        return self._learn(images, boxes, groups, adds=False)

    def partial_fit(self, images: Images, boxes: Any, groups: Iterable[Any] | None = None) -> Self:
        """Adds images, as `teach` does. One that it has already takes the new boxes."""
        return self._learn(images, boxes, groups, adds=True)

    def predict(self, images: Images) -> list[list[Box]]:
        """For each image, a list of `{"label", "score", "box"}`. `fit` takes these too."""
        return [found.boxes or [] for found in self._predictions(images)]

    def count(self, images: Images) -> list[dict[str, int]]:
        """Returns how many things of each class each image has."""
        return [found.counts or {} for found in self._predictions(images)]

    def score(self, images: Images, boxes: Any) -> float:
        """The average precision at an overlap of a half, from 0 to 1."""
        return self._score(images, boxes, "ap50")

    def _labels(self, files: list[ImageLike], given: list[Any], known: list[str]) -> Labels:
        return boxes_of(files, given)


class Segmenter(_RegionEstimator):
    """Gives each pixel a class, as `keras-attr run --task masks` does.

        model = Segmenter().fit(paths, masks)
        print(model.expected_.sentence(), model.predict(new_paths), model.areas(new_paths))

    A mask is an array or a file of class numbers, with the shape of its upright image. 0 is the
    background, and 255 is unlabelled.

    The images and the arguments are as for `ImageClassifier`, except that `image_size` is the
    side of a tile. Its default leaves that to the data.

    Attributes:
        expected_: the mean intersection over union by cross-validation, with its interval.
    """

    _kinds = ("masks",)

    def fit(self, images: Images, masks: Any, groups: Iterable[Any] | None = None) -> Self:
        """Learns each image's mask, and scores itself by cross-validation.

        Images of one of the `groups`, such as a slide, are never held out from each other.
        """
        return self._learn(images, masks, groups, adds=False)

    def partial_fit(self, images: Images, masks: Any, groups: Iterable[Any] | None = None) -> Self:
        """Adds images, as `teach` does. One that it has already takes the new mask."""
        return self._learn(images, masks, groups, adds=True)

    def predict(self, images: Images) -> list[np.ndarray]:
        """For each image, its class numbers at its own size."""
        masks = (np.asarray(found.mask) for found in self._predictions(images))
        return [class_numbers(self.model_.state.head.names)[mask] for mask in masks]

    def areas(self, images: Images) -> list[dict[str, float]]:
        """Each class's share of each image."""
        return [found.areas or {} for found in self._predictions(images)]

    def score(self, images: Images, masks: Any) -> float:
        """The mean intersection over union, without the background, from 0 to 1."""
        return self._score(images, masks, "miou")

    def _labels(self, files: list[ImageLike], given: list[Any], known: list[str]) -> Labels:
        return masks_of(files, given, known)
