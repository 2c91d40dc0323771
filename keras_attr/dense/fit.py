"""The steps that fitting boxes and masks share: the canvas, the folds, and training a decoder."""

import abc
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from keras_attr._types import Answer, Ops, Tensor
from keras_attr.core.cross_validation import Fit, Predictions
from keras_attr.core.dataset import Dataset
from keras_attr.core.head import Fitted
from keras_attr.core.model import FeaturePipeline
from keras_attr.core.training import Training
from keras_attr.dense import windows
from keras_attr.dense.decoder import Architecture, Decoder
from keras_attr.dense.head import DenseHead
from keras_attr.dense.planning import shape_of, stride_of, tiling_for
from keras_attr.dense.scenes import Scene, Scenes
from keras_attr.dense.windows import Target
from keras_attr.evaluation.folds import Fold, deal_folds
from keras_attr.heads.embedding import PATCHES
from keras_attr.heads.novelty import Anchors, NoveltyScorer, fit_threshold
from keras_attr.preprocessing.files import upright_size
from keras_attr.preprocessing.tiling import Tiling
from keras_attr.progress import SECONDS_UNSHOWN, progress_bar
from keras_attr.regions import Size
from keras_attr.rows import numbered, thinned, unit_rows

if TYPE_CHECKING:
    from keras_attr.dense.training import Trainer

MOST_PATCHES = 600_000  # Of all the images that are learned from. They are held in memory.
_PLANNED_IMAGES, _USUAL_IMAGES, _MANY_IMAGES = 200, 10, 40
_MOST_TIMES_THE_STEPS = 5
_MOST_ANCHORS = 500


class Effort(NamedTuple):
    folds: int
    copies: int
    steps: float  # Times the kind's usual number.


EFFORTS = {"fast": Effort(3, 2, 0.5), "tuned": Effort(5, 5, 1), "accurate": Effort(5, 8, 3)}


class DenseFit(Fit[Predictions]):
    """
    Attributes:
        usual_steps: of training on ten images.
        batch_patches: the area of a batch.
        dropout: the share of the patches' channels that is hidden in each step.
        used: the rows that it may learn from. A large set has more.
    """

    is_slow = True
    pipeline: FeaturePipeline
    head_type: type[DenseHead]
    architecture: Architecture
    usual_steps: int
    batch_patches: int
    dropout: float

    def __init__(self, training: Training) -> None:
        self.dataset, self.recipe = training.dataset, training.recipe
        self.labels, self.effort = self.dataset.labels, EFFORTS[self.recipe.name]
        assert self.recipe.pipeline
        self.pipeline = self._with_tiling(self.recipe.pipeline)
        assert isinstance(self.pipeline.framing, Tiling)
        self.tiling = self.pipeline.framing
        most = int(MOST_PATCHES * self.tiling.stride**2 / np.prod(self.tiling.canvas))
        train = _rarest_first(self.dataset, self.dataset.train)[:most]
        self.used = np.sort([*train, *self.dataset.test[: most - len(train)]])
        with self.recipe.timed("encode"):
            self.scenes = Scenes(self.dataset, self.pipeline, np.sort(train), self.effort.copies)
        self._groups = self.dataset.groups
        self._targets = dict[int, Target]()
        self._trained = dict[bytes, Any]()

    # What a kind adds.

    @abc.abstractmethod
    def wished_side(self, rows: np.ndarray, sizes: Sequence[Size], stride: int) -> float:
        """Returns how many patches an image's longer side should have."""

    @property
    @abc.abstractmethod
    def window(self) -> int:
        """The side of a training window, in patches."""

    @abc.abstractmethod
    def target(self, scene: Scene) -> Target: ...

    @abc.abstractmethod
    def bias(self) -> np.ndarray:
        """Returns the outputs that an untrained decoder gives."""

    @abc.abstractmethod
    def loss(self, targets: Tensor, outputs: Tensor, ops: Ops) -> Tensor: ...

    @abc.abstractmethod
    def answers_of(self, decoder: Decoder, scenes: Sequence[Scene], novelty: NoveltyScorer) -> Any:
        """Returns the answers around a decoder that was trained on `scenes`."""

    def calibrated(self, answers: Any) -> Any:
        return answers

    # What they share.

    def make_folds(self, rows: np.ndarray, groups: np.ndarray, seed: int) -> list[Fold]:
        self._groups, rows = groups, np.intersect1d(rows, self.used)
        count = self.effort.folds if len(rows) < _MANY_IMAGES else 3
        return deal_folds(rows, self.labels.strata, groups, count, seed)

    def plain(self, folds: Sequence[Fold]) -> None:
        return None

    def fitted(self, rows: np.ndarray) -> Fitted:
        answers = self.calibrated(self.trained(rows, "final"))
        answers = answers.after(self.scenes.of_patches, self.scenes.of_colours)
        return PATCHES, self.head_type(list(self.labels.names), answers, self.recipe.name)

    def trained(self, rows: np.ndarray, stage: str) -> Any:
        """Returns answers that take the views of `scenes`."""
        rows = np.intersect1d(rows, self.used)
        if (key := rows.tobytes()) not in self._trained:
            with self.recipe.timed("encode"):
                scenes = self.scenes.with_copies(rows)
            decoder = self._decoder(scenes, stage)
            self._trained[key] = self.answers_of(decoder, scenes, self._novelty(rows))
        return self._trained[key]

    def held_out(self, fold: Fold, stage: str) -> Iterator[Answer]:
        """Yields the answer for each held-out image, without a batch axis."""
        answers = self.trained(fold.train, stage)
        for scene in self.scenes.originals(fold.held_out):
            yield {name: batch[0] for name, batch in answers(self.scenes.views(scene)).items()}

    def learned_classes(self, fold: Fold) -> np.ndarray:
        return (self.labels.values[np.intersect1d(fold.train, self.used)] == 1).any(axis=0)

    def summaries(self, rows: np.ndarray) -> np.ndarray:
        return np.array([self.scenes.summaries[row] for row in rows.tolist()])

    @functools.cached_property
    def surveyed(self) -> tuple[np.ndarray, list[Size]]:
        """Some of the training rows, and their images' sizes."""
        rows = thinned(self.dataset.train, _PLANNED_IMAGES)
        return rows, [upright_size(self.dataset.read(row)) for row in rows.tolist()]

    def _with_tiling(self, pipeline: FeaturePipeline) -> FeaturePipeline:
        if pipeline.framing:  # A lesson keeps its model's.
            return pipeline
        (rows, sizes), backbone = self.surveyed, pipeline.backbone
        side = self.wished_side(rows, sizes, stride_of(backbone))
        tiling = tiling_for(backbone, shape_of(sizes) * side)
        if tiling.tile != backbone.image_size:
            backbone = backbone.like(str(backbone.origin), tiling.tile)
        return dataclasses.replace(pipeline, backbone=backbone, reader=None, framing=tiling)

    def _decoder(self, scenes: Sequence[Scene], stage: str) -> Decoder:
        for scene in scenes:
            if id(scene) not in self._targets:
                self._targets[id(scene)] = self.target(scene)
        targets = [self._targets[id(scene)] for scene in scenes]
        batches = windows.batches(targets, self.window, self.batch_patches, self.recipe.seed)
        trainer = self._trainer
        with progress_bar(f"train {stage}", trainer.steps, "step", delay=SECONDS_UNSHOWN) as bar:

            def log(losses: Any, step: int) -> None:
                bar.update(step - bar.n)
                self.recipe.log(f"decoder, {stage}", losses, step)

            return trainer.train(batches, log)

    @functools.cached_property
    def _trainer(self) -> "Trainer":
        # Answering does without TensorFlow.
        from keras_attr.dense.training import DecoderModel, Trainer

        shape = self.architecture._replace(cell=self.cell)
        start = Decoder.initial(
            shape, len(self.scenes.of_patches.bias), self.bias(), self.recipe.seed
        )
        return Trainer(
            DecoderModel(start, self.scenes.of_colours, self.dropout), self.loss, round(self.steps)
        )

    @property
    def steps(self) -> float:
        images = len(np.intersect1d(self.dataset.train, self.used))
        times = np.clip(np.sqrt(images / _USUAL_IMAGES), 1, _MOST_TIMES_THE_STEPS)
        return float(self.usual_steps * self.effort.steps * times)

    @property
    def cell(self) -> int:
        return self.architecture.cell

    def _novelty(self, rows: np.ndarray) -> NoveltyScorer:
        rows = thinned(rows, _MOST_ANCHORS)
        summaries, groups = unit_rows(self.summaries(rows)), numbered(self._groups[rows])
        nearest = np.where(groups[:, None] == groups, -2, summaries @ summaries.T).max(axis=1)
        return NoveltyScorer.of(Anchors.of_images(summaries), fit_threshold(nearest[nearest > -2]))


def _rarest_first(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """Shuffles `rows`, so that images of rare classes tend to come first."""
    shown = dataset.labels.values[rows] == 1
    rarest = np.where(shown, shown.sum(axis=0), len(rows)).min(axis=1)
    return rows[np.argsort(np.random.default_rng(0).random(len(rows)) * rarest, kind="stable")]
