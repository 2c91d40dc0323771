"""Whether the images that a model is given still look like those that it learned from.

Two things are compared: what the images show, by their summaries, and their light and focus, by
their pixels, since a backbone is trained to overlook those. Neither minds which classes come.
"""

import collections
import dataclasses
import threading
from typing import Literal, NamedTuple

import numpy as np

from keras_attr.core.support_set import SupportImages
from keras_attr.errors import UnreadableImage
from keras_attr.heads.embedding import first_backbone_views
from keras_attr.kinds import KINDS
from keras_attr.preprocessing.contrast import Levels
from keras_attr.preprocessing.files import ImageLike
from keras_attr.preprocessing.thumbnails import light_and_focus, thumbnail
from keras_attr.rows import numbered, unit_rows
from keras_attr.store.version import Version

LEAST_IMAGES, MOST_IMAGES = 30, 200
# Training images beyond one a class, from which to tell how much images of a class vary.
_LEAST_SPARE_IMAGES = 10
# The mean summary may lie this many times as far off as chance would put it, in squared distance.
_MOST_SHIFT = 3.0
# With many images even a harmless difference is beyond chance, so they count as this many at most.
_MOST_EVIDENCE = 60
# Closer than this share of a class's spread, two images are the same picture again.
_REPEAT_WITHIN = 0.05
_NEIGHBOURS = 5


class _Measure(NamedTuple):
    most_ratio: float
    if_lower: str
    if_higher: str


_MEASURES = (_Measure(1.5, "darker", "brighter"), _Measure(1.8, "more blurred", "grainier"))


@dataclasses.dataclass(frozen=True)
class Drift:
    """`message` is for people. `images` counts the different images that were judged."""

    state: Literal["off", "waiting", "steady", "drifted"]
    message: str
    images: int = 0


class Reference:
    """A model's training images. `measures` has `light_and_focus` for each, or NaN if unknown."""

    def __init__(self, images: SupportImages, measures: np.ndarray) -> None:
        # A second backbone is not asked about every image.
        summaries = first_backbone_views(images.views)["summary"]
        self._summaries = summaries = unit_rows(summaries.astype(np.float32))
        members = _memberships(images.labels)
        shares = members / members.sum(axis=0)
        self._centres = shares.T @ summaries
        # Images of one group may be all but the same, so their errors add up and do not cancel.
        by_group = np.zeros((len(images), shares.shape[1]))
        np.add.at(by_group, numbered(images.groups), shares)
        self._overlaps = by_group.T @ by_group
        fitted, _, rank, _ = np.linalg.lstsq(members, summaries)
        self.spare_images = len(images) - int(rank)
        left = np.square(summaries - members @ fitted).sum()
        self._spread = max(left / max(self.spare_images, 1), 1e-6)
        is_measured = ~np.isnan(measures).any(axis=1)
        self._measured, self._measures = summaries[is_measured], measures[is_measured]
        # With most of them missing, an image would be compared with those of another class.
        self.has_measures = 2 * len(self._measures) > len(images)

    def judge(
        self, summaries: np.ndarray, measures: np.ndarray, is_flawed: np.ndarray | bool = False
    ) -> Drift:
        """Compares up to `MOST_IMAGES` new images, one a row, with the training images.

        A flawed part is meant to look different, so only its light and focus count.
        """
        summaries = unit_rows(summaries)
        is_repeat = 2 - 2 * summaries @ summaries.T < _REPEAT_WITHIN * self._spread
        is_new = ~np.tril(is_repeat, -1).any(axis=1)
        sound = summaries[is_new & np.logical_not(is_flawed)]
        summaries, measures, count = summaries[is_new], measures[is_new], int(is_new.sum())
        if count < LEAST_IMAGES:
            return _waiting(count)
        changes = []
        if self.has_measures:
            for ratio, measure in zip(self.ratios(summaries, measures), _MEASURES, strict=True):
                if max(ratio, 1 / ratio) > measure.most_ratio:
                    changes.append(measure.if_lower if ratio < 1 else measure.if_higher)
        if len(sound) >= LEAST_IMAGES and self.shift(sound) > _MOST_SHIFT:
            changes.append("different in what they show")
        if changes:
            message = (
                f"The images differ from the training images: they are {' and '.join(changes)}. "
                "The model's score may not hold for them. Check the camera, or label some of them "
                "and teach the model."
            )
            return Drift("drifted", message, count)
        message = f"The {count} images that were checked look like the training images."
        if not self.has_measures:
            message += " Light and focus are not checked: the model does not record them."
        return Drift("steady", message, count)

    def shift(self, summaries: np.ndarray) -> float:
        """How far their mean lies from the closest blend of the classes. Chance gives about 1."""
        offsets = self._centres - summaries.mean(axis=0)
        costs = offsets @ offsets.T + self._spread * self._overlaps
        blend = np.linalg.lstsq(costs, np.ones(len(costs)))[0]
        blend /= blend.sum()
        chance = max(1 / len(summaries) + blend @ self._overlaps @ blend, 1 / _MOST_EVIDENCE)
        return float(np.square(blend @ offsets).sum() / (self._spread * chance))

    def ratios(self, summaries: np.ndarray, measures: np.ndarray) -> np.ndarray:
        """The typical image's light and focus, over those of the training images most like it."""
        nearest = np.argsort(-summaries @ self._measured.T, axis=1)[:, :_NEIGHBOURS]
        return np.exp(np.median(measures - np.median(self._measures[nearest], axis=1), axis=0))


class DriftWatch:
    """Collects images through `observe`, and gives a `verdict` on drift. It is thread-safe.

    It judges an even sample of all that it has seen, or with `latest`, the last ones. In place of
    a `reference`, it takes the reason why there is none.
    """

    def __init__(
        self, reference: Reference | str, levels: Levels | None = None, latest: bool = False
    ) -> None:
        self._reference, self._levels, self._latest = reference, levels, latest
        self._sample = collections.deque[tuple[np.ndarray, np.ndarray, bool]](maxlen=MOST_IMAGES)
        self._seen, self._chance = 0, np.random.default_rng(0)
        self._verdict: Drift | None = _waiting(0)
        self._lock = threading.Lock()

    @classmethod
    def of(cls, version: Version, engine: str = "auto", latest: bool = False) -> "DriftWatch":
        return cls(_reference_of(version, engine), version.manifest.pixel_levels, latest)

    def observe(
        self, image: ImageLike, summary: np.ndarray | None, is_flawed: bool = False
    ) -> None:
        """`summary` is from the image's `Reply`, and an unreadable image has none."""
        if summary is None or isinstance(self._reference, str):
            return
        with self._lock:
            self._seen += 1
            is_added = self._latest or self._seen <= MOST_IMAGES
            place = None if is_added else int(self._chance.integers(self._seen))
        if place is not None and place >= MOST_IMAGES:
            return
        measures = np.full(len(_MEASURES), np.nan)
        if self._reference.has_measures:
            try:
                measures = light_and_focus(thumbnail(image, levels=self._levels))
            except UnreadableImage:  # Its file has gone since it was answered.
                return
        with self._lock:
            if place is None or place >= len(self._sample):
                self._sample.append((summary, measures, is_flawed))
            else:
                self._sample[place] = summary, measures, is_flawed
            self._verdict = None

    def verdict(self) -> Drift:
        if isinstance(self._reference, str):
            return Drift("off", f"Drift is not watched, since {self._reference}.")
        with self._lock:
            if self._verdict is None:
                columns = map(np.array, zip(*self._sample, strict=True))
                self._verdict = self._reference.judge(*columns)
            return self._verdict


def _waiting(count: int) -> Drift:
    message = f"Drift is judged from {LEAST_IMAGES} different images. So far there are {count}."
    return Drift("waiting", message, count)


def _memberships(labels: np.ndarray) -> np.ndarray:
    """Returns a design matrix: an intercept, and a dummy for each class or state of a tag."""
    if labels.dtype.kind == "f":  # Numbers fall into thirds.
        labels = np.digitize(labels, np.quantile(labels, [1 / 3, 2 / 3]))
    columns = labels.reshape(len(labels), -1).T
    members = [column[:, None] == np.unique(column)[1:] for column in columns]
    return np.hstack([np.ones((len(labels), 1)), *members])


def _reference_of(version: Version, engine: str) -> Reference | str:
    manifest, too_few = version.manifest, "this model keeps too few of its training images"
    if manifest.answers_only:
        return "this copy holds only what answering needs"
    if version.is_older:
        return "this model is from an earlier release"
    if version.engine(engine) == "tensorflow":
        return "the model runs on TensorFlow"
    if manifest.task == "da":
        return "an adapted model keeps only its source's images"
    images = version.support.images
    if reason := KINDS[manifest.kind].why_no_drift(manifest, images):
        return reason
    if not len(images):
        return too_few
    unmeasured = [np.nan] * len(_MEASURES)
    measures = [version.support.light.get(digest, unmeasured) for digest in images.digests]
    reference = Reference(images, np.array(measures))
    return reference if reference.spare_images >= _LEAST_SPARE_IMAGES else too_few
