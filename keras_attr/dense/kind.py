"""What the kinds of boxes and of masks share."""

import abc
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from keras_attr.answers import Prediction
from keras_attr.core.cross_validation import FitResult
from keras_attr.core.dataset import Dataset
from keras_attr.core.head import HeadMetadata
from keras_attr.core.kind import Kind, Scored
from keras_attr.core.labels import Labels
from keras_attr.core.lesson import Embed, Lesson, Taught
from keras_attr.core.model import FittedState
from keras_attr.core.support_set import SupportSet
from keras_attr.core.training import FitRecipe, Training
from keras_attr.dense import examples
from keras_attr.dense.fit import EFFORTS, DenseFit
from keras_attr.dense.head import DenseHead
from keras_attr.dense.lesson import earlier_lesson, teach_regions
from keras_attr.errors import UsageError, first_few
from keras_attr.heads.embedding import PATCHES
from keras_attr.names import counted, name_key
from keras_attr.preprocessing.files import open_picture
from keras_attr.regions import BACKGROUND, MOST_CLASSES
from keras_attr.reporting.findings import Findings, Shown
from keras_attr.reporting.overlays import colours_of

_MOST_SHOWN, _SHOWN_SIDE = 12, 640
_FEWEST_IMAGES = 3


class DenseKind(Kind):
    """`legend` says how the report's pictures are drawn."""

    fit_type: ClassVar[type[DenseFit[Any]]]
    legend: str
    climbs = False
    shows_attention = False
    top_k = None

    @abc.abstractmethod
    def check_labels(self, dataset: Dataset) -> None:
        """Refuses labels from which nothing can be learned."""

    @abc.abstractmethod
    def gathered(self, labels: Labels, predictions: Sequence[Prediction]) -> Any:
        """Compares answers with the truth, as a fit does. `labels` are numbered as they are."""

    @abc.abstractmethod
    def mistakes_drawn(
        self, picture: Image.Image, image: Any, labels: Labels, row: int
    ) -> tuple[Image.Image, str]:
        """Draws one of the `images` of held-out predictions, and says in words what went wrong."""

    @abc.abstractmethod
    def in_words(self, name: str, amount: float) -> str: ...

    def encode(self, dataset: Dataset, recipe: FitRecipe) -> Training:
        """Encodes nothing yet, since the fit first chooses the canvas."""
        if recipe.name not in EFFORTS:
            raise UsageError(f"The recipes for {self.id} are {', '.join(EFFORTS)}.")
        if (count := len(dataset.labels.names)) > MOST_CLASSES:
            raise UsageError(f"There are {count:,} classes, and the limit is {MOST_CLASSES}.")
        self.check_labels(dataset)
        return Training(dataset, recipe, PATCHES, {})

    def make_fit(self, training: Training) -> DenseFit[Any]:
        return self.fit_type(training)

    def fitted_state(self, training: Training, fit: DenseFit[Any], rows: np.ndarray) -> FittedState:
        dataset, rows = training.dataset, np.intersect1d(rows, fit.used)
        embedder, head = fit.fitted(rows)
        keys = examples.keep(dataset, rows, fit.pipeline) if fit.recipe.keeps_pictures else []
        trained_on = dict.fromkeys(dataset.digests[rows].tolist(), "")
        trained_on |= zip(dataset.digests[rows].tolist(), keys, strict=False)
        images = dataset.support_images(
            rows, dataset.labels.values[rows], {"summary": fit.summaries(rows)}
        )
        return FittedState(embedder, head, SupportSet(trained_on, images))

    def report(self, result: FitResult, findings: Findings) -> None:
        dataset, tiling = result.dataset, result.fit.tiling
        findings.details["canvas"] = {"size": list(tiling.canvas), "tiles": tiling.tiles}
        if len(used := np.intersect1d(result.rows, result.fit.used)) < len(result.rows):
            findings.notes.append(
                f"It learned from {len(used):,} of the {len(result.rows):,} images, which is as "
                "many as it holds in memory at this size."
            )
        _add_rare_classes(findings, dataset.labels.take(used))
        if not result.reported:
            return
        found, rows = result.reported.predictions, result.reported.held_out.rows
        findings.metrics |= found.metrics()
        findings.details["per_class"] = found.per_class(dataset.labels.names)
        losses, shown = found.image_losses().sum(axis=1), []
        for place in np.argsort(-losses, kind="stable")[: min(_MOST_SHOWN, np.sum(losses > 0))]:
            picture = open_picture(dataset.read(rows[place]), _SHOWN_SIDE, dataset.levels)
            scale = _SHOWN_SIDE / max(picture.size)
            picture = picture.resize([max(round(scale * side), 1) for side in picture.size])
            picture, words = self.mistakes_drawn(
                picture, found.images[place], dataset.labels, rows[place]
            )
            shown.append(Shown(dataset.file_names[rows[place]], words, "", np.asarray(picture)))
        if shown:
            findings.galleries["Held-out images with mistakes, the worst first"] = shown
            findings.legend = self.legend
            findings.details["mistakes"] = [{"image": s.name, "what": s.answer} for s in shown]

    def head_from(self, metadata: HeadMetadata, answers: Any) -> DenseHead:
        recipe = metadata.settings["recipe"]
        return self.fit_type.head_type(metadata.classes, answers, recipe, metadata.taught)

    def describe(self, prediction: Prediction) -> list[str]:
        shown = self._shown(prediction).items()
        return [self.in_words(name, amount) for name, amount in shown] or ["Nothing found"]

    def caption_colours(self, prediction: Prediction) -> list[str]:
        names = list(getattr(prediction, self.amounts))
        colour_of = dict(zip(names, colours_of(names), strict=True))
        return [colour_of[name] or "white" for name in self._shown(prediction)]

    def score(
        self, metadata: HeadMetadata, labels: Labels, predictions: Sequence[Prediction]
    ) -> Scored:
        labels = labels.with_names(metadata.classes)
        found = self.gathered(labels, predictions)
        return Scored({"metrics": found.metrics(), "per_class": found.per_class(labels.names)})

    def check_lesson(self, lesson: Lesson, head: DenseHead) -> None:
        asks_for_more = lesson.examples or lesson.absent or lesson.described or lesson.attributes
        if asks_for_more or not lesson.append:
            raise UsageError(
                f"A model of {self.id} learns from images with their {self.id}, by `keras-attr "
                "teach --examples` or its estimator's `partial_fit`. It can also lose a class."
            )
        gone = set(map(name_key, lesson.remove))
        if BACKGROUND in gone or set(map(name_key, head.names)) <= {BACKGROUND, *gone}:
            raise UsageError("The background cannot be removed, and neither can every class.")

    def teach(self, state: FittedState, lesson: Lesson, embed: Embed, cache_dir: Path) -> Taught:
        return teach_regions(self, state, lesson)

    def lesson_of(self, earlier: FittedState, new: FittedState, cache_dir: Path) -> Lesson:
        return earlier_lesson(earlier, new, cache_dir)

    def _shown(self, prediction: Prediction) -> Mapping[str, float]:
        amounts = getattr(prediction, self.amounts).items()
        return {name: value for name, value in amounts if value and name_key(name) != BACKGROUND}


def _add_rare_classes(findings: Findings, labels: Labels) -> None:
    images = dict(zip(labels.names, (labels.values == 1).sum(axis=0).tolist(), strict=True))
    findings.details["needs_images"] = [
        {"name": name, "why": f"it is in {counted(count, 'image')}, and needs {_FEWEST_IMAGES}"}
        for name, count in sorted(images.items(), key=lambda item: item[1])
        if count < _FEWEST_IMAGES
    ]
    if single := [name for name, count in images.items() if count == 1 and len(labels.values) > 1]:
        findings.notes.append(
            f"Only one image shows {first_few(single)}, so cross-validation cannot score that."
        )
