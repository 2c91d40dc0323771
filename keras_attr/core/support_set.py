"""What a model keeps of its training images: features and hashes, and no pixels or names."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from keras_attr.core.groups import copies_by_views, joined_groups
from keras_attr.core.labels import Labels
from keras_attr.evaluation.gate import Record
from keras_attr.heads.class_vectors import Row
from keras_attr.heads.embedding import Views, take
from keras_attr.names import content_digest
from keras_attr.preprocessing.thumbnails import light_and_focus
from keras_attr.rows import few_of_each, floats, numbered, thinned, unit_rows

# With the head, these keep a version under 5 MB. An image's views take a byte a number on disk.
_MOST_CLASS_NUMBERS, _MOST_TAG_NUMBERS = 2_300_000, 3_200_000
_SAMPLED_IMAGES = 500
_RARE_BELOW = 30


@dataclasses.dataclass(frozen=True)
class SupportImages:
    """The views and labels of training images, one row an image.

    Attributes:
        labels: a class's name; a number; or for each of the head's tags, 1, 0 or −1 for unknown.
        groups: numbers. Images of one thing share one.
        group_keys: hashes of the groups' names, by which a later lesson's images join them.
        taught: whether the image came in a lesson.
        views: in float16.
    """

    digests: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    group_keys: np.ndarray
    weights: np.ndarray
    taught: np.ndarray
    views: Views

    @classmethod
    def of(
        cls,
        digests: Sequence[str] | np.ndarray,
        labels: np.ndarray,
        views: Views,
        groups: np.ndarray | None = None,
        weights: np.ndarray | None = None,
        taught: bool = False,
    ) -> "SupportImages":
        names = digests if groups is None else groups
        return cls(
            np.array(digests, str),
            labels,
            np.arange(len(digests)) if groups is None else numbered(groups),
            np.array([content_digest(ascii(str(name)).encode())[:12] for name in names], str),
            np.ones(len(digests), np.float32) if weights is None else floats(weights),
            np.full(len(digests), taught),
            {name: values.astype(np.float16) for name, values in views.items()},
        )

    def __len__(self) -> int:
        return len(self.digests)

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """Every field but the views."""
        return {name: column for name, column in vars(self).items() if name != "views"}

    def take(self, rows: np.ndarray) -> "SupportImages":
        columns = {name: column[rows] for name, column in self.columns.items()}
        return SupportImages(**columns, views=take(self.views, rows))

    def joined(self, more: "SupportImages") -> "SupportImages":
        """Appends `more`, which needs the same views. A copy joins its original's group."""
        if not len(self):
            return more
        more = dataclasses.replace(more, groups=self.groups.max() + 1 + more.groups)
        columns = {n: np.concatenate([old, more.columns[n]]) for n, old in self.columns.items()}
        views = {name: np.concatenate([old, more.views[name]]) for name, old in self.views.items()}
        both = SupportImages(**columns, views=views)
        group_of = dict(zip(both.group_keys[::-1], both.groups[::-1], strict=True))
        links = [
            (group_of[key], group) for key, group in zip(both.group_keys, both.groups, strict=True)
        ]
        copies = copies_by_views(both.wide_views(), both.groups, len(self))
        links += [(both.groups[known], both.groups[new]) for known, new in copies]
        return dataclasses.replace(both, groups=np.array(joined_groups(both.groups, links)))

    def as_labels(self, names: Sequence[str]) -> Labels:
        """Returns the images' labels as `Labels`. `names` are those of the head."""
        if self.labels.dtype.kind != "U":
            return Labels(tuple(names), self.labels)
        return Labels.of_classes(self.labels.tolist(), names)

    def most_within(self, numbers: int) -> int:
        """How many images there is room for. Beside a second backbone, megabytes hardly count."""
        room = 4 * numbers if "backbone" in self.views else numbers
        return room // sum(values.shape[1] for values in self.views.values())

    def wide_views(self) -> Views:
        return {name: values.astype(np.float32) for name, values in self.views.items()}

    def nearest(self, summary: np.ndarray) -> np.ndarray:
        """Returns all rows, the most similar to `summary` first."""
        if not len(self):
            return np.zeros(0, int)
        cosines = unit_rows(self.views["summary"].astype(np.float32)) @ summary
        return np.argsort(-cosines, kind="stable")


@dataclasses.dataclass(frozen=True)
class SupportSet:
    """What a model stores about its training images, for teaching, drift and the gate.

    Attributes:
        trained_on: by the digest of every file that was learned from, its class. That is empty
            for an image without one, and None where an older format did not record it.
        images: some or all of those images.
        summary_shares: if `images` has all that a few-shot fit read, the range of the summary's
            share. A lesson then fits the model again.
        unlabelled: views of the unlabelled images that such a fit learned from.
        attributes, descriptions: by class, what lessons have said of it.
        removed: the names that lessons took away. A later run leaves them out too.
        record: how the model's fit did on held-out images.
        light: by digest, `light_and_focus` of kept images, against which drift is watched.
    """

    trained_on: Mapping[str, str | None] = dataclasses.field(default_factory=dict)
    images: SupportImages = dataclasses.field(
        default_factory=lambda: SupportImages.of([], np.zeros(0, str), {})
    )
    summary_shares: Sequence[float] = ()
    unlabelled: Views | None = None
    attributes: Mapping[str, Row] = dataclasses.field(default_factory=dict)
    descriptions: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    removed: Sequence[str] = ()
    record: Record = dataclasses.field(default_factory=Record.none)
    light: Mapping[str, Sequence[float]] = dataclasses.field(default_factory=dict)

    @classmethod
    def of_classes(
        cls,
        digests: np.ndarray,
        labels: np.ndarray,
        summaries: Callable[[np.ndarray], np.ndarray],
    ) -> "SupportSet":
        """Keeps a sample of each class's summaries. `labels` are names."""
        rows = _sample(labels)
        images = SupportImages.of(digests[rows], labels[rows], {"summary": summaries(rows)})
        return cls(dict(zip(digests.tolist(), labels.tolist(), strict=True)), images)

    @classmethod
    def of_all(
        cls, images: SupportImages, summary_shares: Sequence[float], unlabelled: Views | None = None
    ) -> "SupportSet":
        """Keeps all that a new fit needs, if that is small enough, and otherwise a sample."""
        trained_on = dict(zip(images.digests.tolist(), map(str, images.labels), strict=True))
        most = images.most_within(_MOST_CLASS_NUMBERS)
        if len(images) + (len(unlabelled["summary"]) if unlabelled else 0) > most:
            return cls(trained_on, images.take(_sample(images.labels, min(most, _SAMPLED_IMAGES))))
        pile = unlabelled and {name: view.astype(np.float16) for name, view in unlabelled.items()}
        return cls(trained_on, images, summary_shares, pile)

    @classmethod
    def of_tags(cls, images: SupportImages) -> "SupportSet":
        """Past its limit it keeps a sample, in which the images with rare tags come first."""
        present = images.labels == 1
        rarest = np.where(present, present.sum(axis=0), len(images)).min(axis=1)
        draws = np.random.default_rng(0).random(len(images))
        first = np.argsort(draws * np.minimum(rarest, _RARE_BELOW), kind="stable")
        rows = np.sort(first[: images.most_within(_MOST_TAG_NUMBERS)])
        return cls(dict.fromkeys(images.digests.tolist(), ""), images.take(rows))

    def with_light(self, thumbnails: Mapping[str, bytes]) -> "SupportSet":
        """Returns a copy with the light and focus of these thumbnails, given by digest."""
        more = {
            digest: light_and_focus(jpeg).round(3).tolist() for digest, jpeg in thumbnails.items()
        }
        light = {**self.light, **more}
        light = {key: light[key] for key in self.images.digests.tolist() if key in light}
        return dataclasses.replace(self, light=light)

    def having_seen(self, digests: np.ndarray) -> "SupportSet":
        """Returns a copy that also lists these files as trained on, without a class."""
        trained_on = {**dict.fromkeys(digests, ""), **self.trained_on}
        return dataclasses.replace(self, trained_on=trained_on)


def _sample(labels: np.ndarray, most: int = _SAMPLED_IMAGES) -> np.ndarray:
    each = max(most // len(set(labels)), 1)
    return thinned(few_of_each(np.arange(len(labels)), labels, each), most)
