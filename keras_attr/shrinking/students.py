"""What a student is, and the one that needs no training."""

import abc
import dataclasses
from pathlib import Path
from typing import NamedTuple

import numpy as np

from keras_attr import presets
from keras_attr.core.model import FeaturePipeline
from keras_attr.core.training import FitRecipe, Training
from keras_attr.features.encoder import Encoder
from keras_attr.heads.embedding import Embedder, Views, first_backbone_views
from keras_attr.shrinking.answers import Teacher
from keras_attr.shrinking.images import Images
from keras_attr.shrinking.split import Split


class Viewed(NamedTuple):
    pipeline: FeaturePipeline
    embedder: Embedder
    views: Views


class Student(abc.ABC):
    """
    Attributes:
        title: completes "The student is …".
        held_out_share: of the labelled images, on which it is scored.
        fewest_images: crops fill a smaller pile up to this.
    """

    title: str
    held_out_share: float
    fewest_images: int

    def can_view(self, images: Images) -> np.ndarray:
        return images.have_files

    @abc.abstractmethod
    def viewed(self, images: Images, teacher: Teacher, split: Split) -> Viewed:
        """Returns the views of the rows of `can_view`. No scored or spare image trains it."""


class SmallStudent(Student):
    title, held_out_share, fewest_images = "DINOv2-small alone", 1.0, 300

    def __init__(self, cache_dir: Path) -> None:
        size = presets.DEFAULT_IMAGE_SIZE
        self._encoder = Encoder.named(presets.DEFAULT_BACKBONE, size, cache_dir=cache_dir)

    def can_view(self, images: Images) -> np.ndarray:
        return np.arange(len(images)) if self._is_shared(images) else images.have_files

    def viewed(self, images: Images, teacher: Teacher, split: Split) -> Viewed:
        pipeline = FeaturePipeline(self._encoder, levels=images.teacher.pipeline.levels)
        if self._is_shared(images):
            embedder = dataclasses.replace(
                images.teacher.state.embedder, joins_reading=False, projections=()
            )
            return Viewed(pipeline, embedder, first_backbone_views(images.views))
        training = Training.on_all_views(images.dataset(images.have_files), FitRecipe(pipeline))
        return Viewed(pipeline, training.embedder, training.views)

    def _is_shared(self, images: Images) -> bool:
        """Whether the teacher's own views hold the student's."""
        teacher = images.teacher
        is_same = teacher.pipeline.backbone.fingerprint == self._encoder.fingerprint
        return is_same and teacher.state.embedder.details
