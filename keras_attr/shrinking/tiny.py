"""The student that is a MobileNet."""

import logging
from pathlib import Path

import numpy as np

from keras_attr import parallel
from keras_attr.core.model import FeaturePipeline
from keras_attr.errors import UnreadableImage
from keras_attr.features.cache import cached_folder
from keras_attr.features.encoder import Encoder
from keras_attr.heads.blending import Blender
from keras_attr.heads.embedding import Embedder, take
from keras_attr.heads.whitening import principal_axes
from keras_attr.names import content_digest
from keras_attr.preprocessing.files import load_image
from keras_attr.rows import floats, unit_rows
from keras_attr.shrinking.answers import Teacher
from keras_attr.shrinking.images import Images
from keras_attr.shrinking.split import SPARE_SHARE, Split, part_of
from keras_attr.shrinking.students import Student, Viewed

_LOG = logging.getLogger(__name__)
IMAGE_SIZE = 224  # At 160 px it runs twice as fast, and loses six points.
USUAL_STEPS = 1200
_FEATURES = 64
_WEIGHTS = "student.weights.h5"


class TinyStudent(Student):
    """Its network is trained once, so the images that score it are kept from it altogether."""

    title, held_out_share, fewest_images = "a MobileNetV3", 1 / 3, 600

    def __init__(self, cache_dir: Path, log_dir: Path, steps: int) -> None:
        self._cache_dir, self._log_dir, self._steps = cache_dir, log_dir, steps

    def viewed(self, images: Images, teacher: Teacher, split: Split) -> Viewed:
        from keras_attr.shrinking import mobile_training  # It imports TensorFlow.

        seen, levels = images.have_files, images.teacher.pipeline.levels
        # Even an unknown image has features to learn, so all are used.
        rows, pixels = images.apart_from(split.scored, among=seen), _pixels_of(images, seen)
        labels = teacher.labels(teacher.answers(split.scored).values[rows])
        targets = mobile_training.Targets(
            teacher.targets(labels), _main_features(images, rows), labels.kind
        )
        backbone, learned = mobile_training.pretrained(IMAGE_SIZE), pixels[np.isin(seen, rows)]

        def make(folder: Path) -> None:
            _LOG.info("Training the student. On a CPU that takes several minutes.")
            spare = split.spare if len(split.spare) else part_of(rows, images.groups, SPARE_SHARE)
            validation = np.flatnonzero(np.isin(rows, spare))
            mobile_training.train(
                backbone, learned, targets, validation, self._steps, self._log_dir
            )
            backbone.network.save_weights(folder / _WEIGHTS)

        facts = images.digests[rows].tolist(), content_digest(targets.answers.tobytes())
        teachers = [encoder.fingerprint for encoder in images.teacher.pipeline.encoders.values()]
        key = repr([facts, teachers, levels, self._steps, IMAGE_SIZE])
        trained = cached_folder(self._cache_dir, "students", key, make)
        backbone.network.load_weights(trained.path / _WEIGHTS)
        compact = mobile_training.compacted(backbone, learned)
        encoder = Encoder.of(compact, engine="onnx", cache_dir=self._cache_dir)
        features = parallel.in_order(encoder, pixels, parallel.worker_count())
        views = {"summary": np.array([found["summary"] for found in features])}
        return Viewed(FeaturePipeline(encoder, levels=levels), Embedder(), views)


def _pixels_of(images: Images, rows: np.ndarray) -> np.ndarray:
    dataset = images.dataset(rows)

    def load(row: int) -> np.ndarray:
        try:
            return load_image(dataset.read(row), IMAGE_SIZE, dataset.levels)
        except UnreadableImage as error:
            raise UnreadableImage(f"{dataset.file_names[row]}: {error}") from error

    return np.stack(list(parallel.in_order(load, range(len(rows)), parallel.worker_count())))


def _main_features(images: Images, rows: np.ndarray) -> np.ndarray:
    """The principal components of the teacher's views, under the weights that need no labels."""
    blender, places = Blender(take(images.views, rows)), np.arange(len(rows))
    weighed = blender.compact(blender.weights(places, np.zeros(len(rows), int), places))
    return floats(unit_rows(weighed @ principal_axes(weighed, _FEATURES)[1]))
