"""A scikit-learn estimator of classes, tags or label columns."""

import dataclasses
import itertools
import json
import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from keras_attr import presets
from keras_attr._types import Answer
from keras_attr.core.labels import Labels
from keras_attr.errors import UsageError
from keras_attr.estimators.base import ImageEstimator, files_of, seed_of
from keras_attr.estimators.given_labels import GivenLabels
from keras_attr.evaluation.policy import Policy
from keras_attr.kinds import KINDS
from keras_attr.label_cells import class_name
from keras_attr.metrics.attributes import mean_attribute_scores
from keras_attr.names import column_texts, name_key
from keras_attr.preprocessing.files import ImageLike
from keras_attr.preprocessing.sources import Images
from keras_attr.store.manifest import Manifest


class ImageClassifier(ClassifierMixin, ImageEstimator):
    """Sorts or tags images, as `keras-attr run` does on a folder.

        model = ImageClassifier().fit(paths, labels)
        print(model.expected_.sentence(), model.predict(new_paths))
        model.save("saved_models/mine")

    An image is a path, encoded bytes, an open file, a PIL image or a uint8 array in RGB order.
    A data frame with one column of paths will do too. Until the model is saved, it writes
    nothing but the cache.

    It can be cloned, pickled and searched over, though after `recipe="accurate"` only `save`
    keeps the tuned backbone. It passes all but three of scikit-learn's estimator checks: a
    repeated image counts once, float32 answers vary a little with the batch, and a single image
    is refused in other words.

    Args:
        backbone: the network that encodes images, by a name that `load_backbone` takes.
        image_size: the side in pixels to which images are squashed.
        recipe: `"fast"` fits on the one frozen backbone. `"tuned"` adds a second one and the
            names where that helps, and `"accurate"` also tunes the first.
        parts: how many parts it looks for in an image.
        min_accuracy: the percentage of answers that must be right. `needs_review` then says
            which images go to a person.
        miss_cost: for some classes, how many false alarms a miss is worth, as in `{"cat": 10}`.
        engine: what runs the backbone, as for `FeatureExtractor`.
        cache_dir: where features are kept; by default `$KERAS_ATTR_CACHE`, or else the user
            cache.
        random_state: the seed of the parts and the folds.

    Attributes:
        classes_: the classes or tags, in the order of `predict_proba`'s columns.
        expected_: the score by cross-validation, with its interval. None if there can be none.
        steps_: in words, what the recipe tried, and what each step gained.
        promise_: in words, what `min_accuracy` promises, or why it cannot.
    """

    _kinds = ("classes", "zero_shot", "tags", "columns")
    _waiting: Sequence[tuple[Any, ...]] = ()  # Rows of `partial_fit`, until a second class comes.

    def __init__(
        self,
        backbone: str = presets.DEFAULT_BACKBONE,
        image_size: int = presets.DEFAULT_IMAGE_SIZE,
        *,
        recipe: str = "tuned",
        parts: int = 4,
        min_accuracy: float | None = None,
        miss_cost: Mapping[Any, float] | None = None,
        engine: str = "auto",
        cache_dir: str | os.PathLike[str] | None = None,
        random_state: int = 0,
    ) -> None:
        self.backbone = backbone
        self.image_size = image_size
        self.recipe = recipe
        self.parts = parts
        self.min_accuracy = min_accuracy
        self.miss_cost = miss_cost
        self.engine = engine
        self.cache_dir = cache_dir
        self.random_state = random_state

    def fit(
        self,
        images: Images,
        y: Any,
        groups: Iterable[Any] | None = None,
        sample_weight: Iterable[float] | None = None,
    ) -> Self:
        """Learns the images' labels, and scores itself by cross-validation.

        Args:
            images: the training images.
            y: a class for each image, or one-hot rows. `0`, `0.0` and `"0"` are one class, and
                fractions are refused. For tags, give each image a list of them, or a row of 1,
                0 and −1 or NaN for unknown. For several label columns, give a data frame.
            groups: what each image shows, such as a patient. One group's images are never held
                out from each other, and nor are bursts and near-copies.
            sample_weight: how much each image counts.
        """
        given = GivenLabels.read(y)
        dataset = self._dataset(images, given.labels, groups, sample_weight)
        if _lacks_classes(dataset.labels):
            raise UsageError(
                f"At least two classes are needed. Received one class: {dataset.labels.text(0)}"
            )
        if dataset.labels.kind == "tags" and len(set(dataset.groups)) < 2:
            raise UsageError("Tags need at least two distinct images.")
        costs = {class_name(name): float(cost) for name, cost in (self.miss_cost or {}).items()}
        policy = Policy(None if self.min_accuracy is None else float(self.min_accuracy), costs)
        policy.check(given.labels.names)
        dataset = dataclasses.replace(dataset, columns=list(given.columns.values()))
        parts = int(self.parts) if isinstance(self.parts, numbers.Integral) else self.parts
        seed, kind = seed_of(self.random_state), KINDS[given.kind]
        self._fit(dataset, kind, parts=parts, policy=policy, seed=seed, parts_seed=seed)
        self._form, self._cells = given.form, given.cells
        self._set_classes()
        return self

    def partial_fit(
        self,
        images: Images,
        y: Any,
        classes: Iterable[Any] | None = None,
        groups: Iterable[Any] | None = None,
        sample_weight: Iterable[float] | None = None,
    ) -> Self:
        """Adds examples and classes, as `teach` does. `classes` need not be known beforehand."""
        if not hasattr(self, "model_"):
            self._first_fit(files_of(images), y, groups, sample_weight)
        else:
            given, head = GivenLabels.read(y, self._form), self.model_.state.head
            if KINDS[given.kind].labels != self._kind.labels:
                raise UsageError(
                    "Give labels in the form that `fit` had: classes, tags or columns."
                )
            levels = self.model_.pipeline.levels
            dataset = self._dataset(images, given.labels, groups, sample_weight, levels)
            named = set(map(name_key, given.labels.names))
            # A list of tags says that the image lacks all others.
            unnamed = [n for n in head.names if given.form == "lists" and name_key(n) not in named]
            self._teach(dataset, {name: dataset.digests.tolist() for name in unnamed})
            self._add_cells(given.cells)
        if classes is not None and self._form == "classes":
            self._add_cells({class_name(cell): cell for cell in classes})
        self._set_classes()
        return self

    def predict(self, images: Images) -> Any:
        """Returns each image's answer, in the form in which `fit` was given the labels."""
        answer = self._answer(images)
        if "present" not in answer:
            best = self._ordered(_ranked(answer)).argmax(axis=1)
            if self._form == "one_hot":
                return np.eye(len(self._names), dtype=int)[best]
            return self.classes_[best]
        present = self._ordered(answer["present"])
        if self._form == "flags":
            return present.astype(int)
        if self._form == "lists":
            return [self.classes_[row].tolist() for row in present]
        column_of = self.model_.state.head.metadata().columns
        chosen = (
            {column_of[n]: self._cells[n] for n in itertools.compress(self._names, row)}
            for row in present
        )
        columns = dict.fromkeys(column_of[name] for name in self._names if name in column_of)
        return np.array([[row[column] for column in columns] for row in chosen], object)

    def predict_proba(self, images: Images) -> np.ndarray:
        """Returns the probabilities `[N, classes]`, in the order of `classes_`."""
        return self._ordered(self._answer(images)["probabilities"])

    def needs_review(self, images: Images) -> np.ndarray:
        """Whether each image is unknown, or too doubtful for `min_accuracy`."""
        return self._answer(images)["review"]

    def score(self, images: Images, y: Any, sample_weight: Any = None) -> float:
        """From 0 to 1: the accuracy, over all columns, or for tags their mean F-measure."""
        answer, truth = self._answer(images), GivenLabels.read(y, self._form).labels.as_tags()
        ranked = _ranked(answer)
        chosen: np.ndarray = answer.get("present", ranked == ranked.max(axis=1, keepdims=True))
        by_key = dict(zip(map(name_key, self.model_.state.head.names), chosen.T, strict=True))
        predicted = np.array(
            [by_key.get(name_key(name), np.zeros(len(chosen), bool)) for name in truth.names]
        ).T
        if self._form in ("lists", "flags"):
            return mean_attribute_scores(truth.values, predicted).get("f1", 0) / 100
        weights = np.ones(len(predicted)) if sample_weight is None else np.asarray(sample_weight)
        wanted = (truth.values == 1) * weights[:, None]
        return float((wanted * predicted).sum() / wanted.sum())

    @property
    def promise_(self) -> str | None:
        check_is_fitted(self)
        return self.model_.state.head.policy.sentence()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _first_fit(
        self,
        files: list[ImageLike],
        y: Any,
        groups: Iterable[Any] | None,
        weights: Iterable[float] | None,
    ) -> None:
        """Fits once two classes have come. Until then it stores the images."""
        given = GivenLabels.read(y)
        if given.form != "classes":
            self.fit(files, y, groups, weights)
            return
        if len(files) != len(given.labels.values):
            raise UsageError(
                f"There are {len(files)} images and {len(given.labels.values)} labels."
            )
        batch = zip(
            files,
            (given.cells[name] for name in map(given.labels.text, range(len(files)))),
            [None] * len(files) if groups is None else groups,
            [1.0] * len(files) if weights is None else weights,
            strict=True,
        )
        rows, self._waiting = [*self._waiting, *batch], ()
        all_files, cells, all_groups, all_weights = map(list, zip(*rows, strict=True))
        given, earlier = GivenLabels.read(cells), getattr(self, "_cells", {})
        if _lacks_classes(given.labels):
            self._waiting, self._form, self._cells = rows, given.form, given.cells
        else:
            self.fit(all_files, cells, all_groups, all_weights)
        self._add_cells(earlier)

    def _add_cells(self, cells: Mapping[str, Any]) -> None:
        known = set(map(name_key, self._cells))
        self._cells = self._cells | {
            n: cell for n, cell in cells.items() if name_key(n) not in known
        }

    def _set_classes(self) -> None:
        """A table's columns keep their order, and other labels are sorted as scikit-learn's are."""
        self._names = list(self._cells)
        if self._form in ("classes", "lists"):
            self._names.sort(
                key=lambda name: (isinstance(self._cells[name], str), self._cells[name])
            )
        cells = self._names if self._form == "columns" else [self._cells[n] for n in self._names]
        is_mixed = len({isinstance(cell, str) for cell in cells}) > 1
        self.classes_: np.ndarray = np.array(cells, object if is_mixed else None)

    def _ordered(self, by_name: np.ndarray) -> np.ndarray:
        """Reorders columns to match `classes_`. A class with no image yet gets zeros."""
        place = {name_key(name): column for column, name in enumerate(self.model_.state.head.names)}
        padded = np.pad(by_name, ((0, 0), (0, 1)))
        return padded[:, [place.get(name_key(name), -1) for name in self._names]]

    def _stored(self) -> dict[str, Any]:
        cells = {name: np.asarray(cell).tolist() for name, cell in self._cells.items()}
        return {"labels": {"form": self._form, "cells": json.loads(json.dumps(cells, default=str))}}

    def _restore(self, manifest: Manifest) -> None:
        usual = {"tags": "lists", "columns": "columns"}.get(self._kind.labels, "classes")
        stored = manifest.run.get("labels", {"form": usual, "cells": {}})
        texts = column_texts(manifest.classes, manifest.columns).get("values", manifest.classes)
        cells = dict(zip(manifest.classes, texts, strict=True))
        self._form = stored["form"]
        self._cells = {name: cell for name, cell in stored["cells"].items() if name in cells}
        self._add_cells(cells)
        self._set_classes()
        self.min_accuracy = manifest.policy.min_accuracy
        self.miss_cost = dict(manifest.policy.miss_costs) or None


def _lacks_classes(labels: Labels) -> bool:
    return labels.kind == "classes" and len(set(labels.values)) < 2


def _ranked(answer: Answer) -> np.ndarray:
    return answer["priorities" if "priorities" in answer else "probabilities"]
