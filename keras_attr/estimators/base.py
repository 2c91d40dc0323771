"""What the estimators share: reading images, fitting, teaching, saving and loading."""

import dataclasses
import logging
import numbers
import os
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import scipy
from PIL import Image
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, check_random_state

from keras_attr._types import Answer
from keras_attr.core.cross_validation import FitResult
from keras_attr.core.dataset import Dataset
from keras_attr.core.fit import fit, teach
from keras_attr.core.kind import Kind
from keras_attr.core.labels import Examples, Labels
from keras_attr.core.lesson import Lesson
from keras_attr.core.model import FeaturePipeline, Model
from keras_attr.core.training import FitRecipe
from keras_attr.errors import UsageError
from keras_attr.evaluation.expected import Expected
from keras_attr.exported_model import ExportedModel
from keras_attr.features.encoder import Encoder
from keras_attr.gallery import USUAL_KEPT_IMAGES, Gallery
from keras_attr.heads.embedding import Views
from keras_attr.kinds import KINDS
from keras_attr.label_cells import class_names
from keras_attr.preprocessing.contrast import Levels
from keras_attr.preprocessing.files import ImageLike, check_not_blank, shared_levels
from keras_attr.preprocessing.sources import Images, listed
from keras_attr.publishing import publish
from keras_attr.recipes import RECIPES, steps_of
from keras_attr.rows import thinned
from keras_attr.store import versions
from keras_attr.store.manifest import Manifest
from keras_attr.store.version import Version

_LOG = logging.getLogger(__name__)
_CHANNELS = (1, 3, 4)


class ImageEstimator(BaseEstimator):
    """The base class of the estimators.

    Attributes:
        expected_: the score on held-out images, with its interval. None if there can be none.
        steps_: in words, what the recipe tried, and what each step bought. Empty after `load`.
    """

    backbone: str
    image_size: int
    recipe: str
    engine: str
    cache_dir: str | os.PathLike[str] | None
    model_: Model
    expected_: Expected | None
    steps_: list[str]
    _kinds: ClassVar[tuple[str, ...]]  # Those that it can load.
    _parent: Path | None = None  # The version that it was loaded from.

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Opens a saved model, or the export of a run, to predict with and to go on teaching."""
        version = Version(versions.resolve(Path(path)))
        manifest = version.manifest
        if manifest.kind not in cls._kinds or version.is_older:
            cause = "from an earlier release" if version.is_older else f"a model of {manifest.kind}"
            raise UsageError(
                f"{path} is {cause}, which {cls.__name__} cannot open. keras_attr.load can."
            )
        estimator = cls()
        settings = {"backbone": manifest.run.get("backbone", estimator.backbone)}
        settings["image_size"] = version.pipeline.backbone.image_size
        if manifest.run.get("recipe") in RECIPES:
            settings["recipe"] = manifest.run["recipe"]
        estimator.set_params(**settings | manifest.run.get("options", {}))
        estimator.model_ = Model(version.pipeline, version.state)
        estimator.steps_ = []
        estimator._parent = version.path.absolute()
        expected = manifest.run.get("expected")
        estimator.expected_ = expected and KINDS[manifest.kind].expected(**expected)
        estimator._restore(manifest)
        if manifest.warning:
            _LOG.warning("%s", manifest.warning)
        return estimator

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> ExportedModel:
        """Writes the next version in a model's folder, as `run` does. `force` is its `--force`."""
        check_is_fitted(self, "model_")
        pipeline, state, kind = self.model_.pipeline, self.model_.state, self._kind
        warning = self.expected_ and self.expected_.warning()
        run = {
            "backbone": os.fspath(self.backbone),
            "recipe": self.recipe,
            "precision": pipeline.backbone.precision,
            "expected": self.expected_ and dataclasses.asdict(self.expected_),
            "warnings": [warning] if warning else [],
            "options": {
                field.name: float(getattr(self, field.name) or 0) for field in kind.options
            },
        } | self._stored()
        parent = Version(self._parent) if self._parent else None
        if parent:
            manifest = dataclasses.replace(
                parent.manifest.with_head(state.head),
                run=parent.manifest.run | run,
                parent=versions.number(parent.path),
            )
        else:
            # What `partial_fit` added is this model's own data, and no lesson to carry over.
            images = state.support.images
            images = dataclasses.replace(images, taught=np.zeros_like(images.taught))
            state = state.with_head(taught={}).with_support(images=images)
            manifest = Manifest.of(kind.task, pipeline, state.head, run)
        model, cache_dir = Model(pipeline, state), pipeline.backbone.cache_dir
        version, held_back = publish(model, manifest, Path(path), cache_dir, force, parent)
        if held_back:
            _LOG.warning("%s is not served: %s. force=True publishes it.", version, held_back)
        return ExportedModel(version)

    def is_unknown(self, images: Images) -> np.ndarray:
        """Whether each image is unlike all that the model learned from."""
        return self._answer(images)["unknown"]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.string = False, True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    @property
    def _kind(self) -> Kind:
        return KINDS[self.model_.state.head.kind]

    def _stored(self) -> dict[str, Any]:
        """Returns what `_restore` needs, in the types of JSON."""
        return {}

    def _restore(self, manifest: Manifest) -> None:
        pass

    def _dataset(
        self,
        images: Images,
        labels: Labels,
        groups: Iterable[Any] | None,
        sample_weight: Iterable[float] | None = None,
        levels: Levels | None = None,
    ) -> Dataset:
        dataset = Dataset.of_files(files_of(images), labels)
        names = None if groups is None else class_names(np.ravel(np.asarray(groups, object)))
        if names is not None and len(names) != len(dataset):
            raise UsageError(f"There are {len(dataset)} images and {len(names)} groups.")
        if sample_weight is not None:
            weights = np.asarray(sample_weight, float)
            if weights.shape != (len(dataset),) or not (weights >= 0).all() or not weights.any():
                raise UsageError(
                    f"sample_weight needs a number for each of the {len(dataset)} images. None may "
                    "be negative, and the weights may not all be zero."
                )
            used = np.flatnonzero(weights)
            dataset = dataclasses.replace(dataset, weights=weights).take(used)
            names = names and [names[row] for row in used]
        levels = levels or shared_levels(map(dataset.read, range(len(dataset))))
        return self._grouped(dataclasses.replace(dataset, levels=levels), names)

    def _grouped(self, dataset: Dataset, groups: Sequence[str | None] | None) -> Dataset:
        return dataset.grouped(groups)

    def _fit(self, dataset: Dataset, kind: Kind, **options: Any) -> FitResult:
        """`options` are fields of a `FitRecipe`."""
        steps = steps_of(self.recipe, kind, os.fspath(self.backbone), int(self.image_size))
        encoder = Encoder.named(
            os.fspath(self.backbone),
            int(self.image_size),
            engine=self.engine,
            cache_dir=self.cache_dir,
        )
        check_not_blank(map(dataset.read, range(len(dataset))), dataset.levels)
        pipeline = FeaturePipeline(encoder, levels=dataset.levels)
        result = fit(dataset, kind, FitRecipe(pipeline, steps=steps, name=self.recipe, **options))
        self.steps_ = [step.sentence() for step in result.steps]
        for note in result.notes:
            _LOG.warning("%s", note)
        self._parent = None
        self._keep(result.model, dataset, result.expected)
        return result

    def _teach(self, dataset: Dataset, absent: Examples | None = None) -> None:
        """Teaches the data set. `absent` lists images that lack tags which it does not name."""
        if self._parent:
            Version(self._parent).require_teachable()
        pipeline, state, kind = self.model_.pipeline, self.model_.state, self._kind
        if kind.amounts:
            lesson = Lesson(annotated=dataset, pipeline=pipeline)
        else:
            shown, lacking = dataset.labels.examples(dataset.digests)
            lesson = Lesson(shown, lacking | (absent or {})).with_groups_of(dataset)
        lesson.check(state.head)
        kind.check_lesson(lesson, state.head)
        row_of = {digest: row for row, digest in enumerate(dataset.digests)}

        def embed(digests: Sequence[str]) -> Views:
            rows = np.array([row_of[digest] for digest in digests])
            return kind.views(self.model_, dataset.take(rows))

        taught = teach(state, kind, lesson, embed, pipeline.backbone.cache_dir)
        expected = taught.expected if taught.changes else self.expected_
        self._keep(Model(pipeline, taught.state), dataset, expected)

    def _keep(self, model: Model, dataset: Dataset, expected: Expected | None) -> None:
        support = model.state.support
        rows = np.flatnonzero(np.isin(dataset.digests, support.images.digests))
        support = support.with_light(dataset.take(rows).thumbnails())
        if model.state.embedder.details:  # `shrink` scores a student on these.
            pipeline, kept = model.pipeline, dataset.take(thinned(rows, USUAL_KEPT_IMAGES))
            gallery = Gallery(pipeline.backbone.cache_dir)
            gallery.keep_pixels(kept.digests, kept.read, pipeline.side, pipeline.levels)
        self.model_ = Model(model.pipeline, dataclasses.replace(model.state, support=support))
        self.expected_ = expected
        policy = model.state.head.policy
        if policy.min_accuracy and policy.answered is None:
            warnings.warn(str(policy.sentence()), stacklevel=4)

    def _answer(self, images: Images) -> Answer:
        check_is_fitted(self)
        return self._kind.answer(self.model_, Dataset.of_files(files_of(images)))


def files_of(images: Any) -> list[ImageLike]:
    """Lists the images. It also takes one column of paths, or a stack of grey images."""
    if scipy.sparse.issparse(images):
        raise UsageError("Images cannot be given as a sparse matrix.")
    if hasattr(images, "__array__") and not isinstance(images, Image.Image):
        images = np.asarray(images)
        is_numeric = images.dtype.kind in "biufc"
        if images.ndim == 2 and not is_numeric and images.shape[1] == 1:
            images = images[:, 0]
        elif images.ndim == 2:
            raise UsageError(
                f"Received a table of {images.shape[0]} rows and {images.shape[1]} columns, where "
                "images are needed. Give one column of paths, or reshape flattened images to "
                "[N, H, W] or [N, H, W, 3]. One grey image goes in a list."
            )
        elif images.ndim == 3 and is_numeric and images.shape[2] not in _CHANNELS:
            images = list(images)
    return listed(images)


def seed_of(random_state: Any) -> int:
    if random_state is None or isinstance(random_state, numbers.Integral):
        return int(random_state or 0)
    return int(check_random_state(random_state).randint(2**31))
