"""How often the watch for drift speaks up, on streams that have changed and ones that have not.

Each set is cut to six classes and 290 images. A draw trains on 15 a class, and streams others past
a watch that is asked after every tenth. A stream counts if the watch ever says that it has drifted.
"""

import functools
import io
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

from benchmarks import harness, internals, sets
from keras_attr import FeatureExtractor
from keras_attr.preprocessing import load_image

_CLASSES, _IMAGES, _SHOTS = 6, 290, 15
_SHORTEST_STREAM, _LONGEST_STREAM = 30, 200
# Changed streams are short to save encoding, which can only make them harder to notice.
_BLURRED, _DARKENED = 36, 78


class Stream(NamedTuple):
    summaries: np.ndarray
    quality: np.ndarray

    @classmethod
    def of(cls, for_model: list[bytes], whole: list[bytes]) -> "Stream":
        quality = np.array([internals.image_quality(file) for file in whole])
        return cls(FeatureExtractor().transform(for_model), quality)

    def take(self, rows: np.ndarray | slice) -> "Stream":
        return Stream(self.summaries[rows], self.quality[rows])


def blurred(image: Image.Image) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur((image.width / 100, image.height / 100)))


def darkened(image: Image.Image) -> Image.Image:
    return ImageEnhance.Brightness(image).enhance(0.5)


def changed(files: list[bytes], change: Callable[[Image.Image], Image.Image]) -> Stream:
    """Both changes scale with the image, so they may come after the model's resizing."""

    def saved(image: Image.Image) -> bytes:
        change(image.convert("RGB")).save(file := io.BytesIO(), "BMP")
        return file.getvalue()

    resized = [saved(Image.fromarray(load_image(file, 224))) for file in files]
    return Stream.of(resized, [saved(Image.open(io.BytesIO(file))) for file in files])


@functools.cache
def encoded(name: str) -> tuple[np.ndarray, Stream, dict[str, Stream]]:
    """The labels and images of a few classes, which take turns, and the first images changed."""
    images, rng, rows = sets.classified(name), np.random.default_rng(0), []
    has_folders = len({path.parent for path in images.paths}) == len(images.names)
    for label, chosen in enumerate(rng.permutation(len(images.names))[:_CLASSES]):
        members = images.files(np.flatnonzero(images.labels == chosen))
        members = sorted(members[0].parent.iterdir()) if has_folders else members
        rows += [(turn, label, members[i]) for turn, i in enumerate(rng.permutation(len(members)))]
    _, labels, paths = zip(*sorted(rows)[:_IMAGES], strict=True)
    files = [path.read_bytes() for path in paths]
    changes = {
        "blurred": changed(files[:_BLURRED], blurred),
        "darkened": changed(files[:_DARKENED], darkened),
    }
    return np.array(labels), Stream.of(files, files), changes


def one_draw(name: str, seed: int) -> harness.Scores:
    labels, images, changes = encoded(name)
    rng, rows = np.random.default_rng(seed), np.arange(len(labels))
    spare = rng.permutation(rows[_DARKENED:])
    training = np.concatenate([spare[labels[spare] == label][:_SHOTS] for label in set(labels)])
    others = rng.permutation(np.setdiff1d(rows, training))
    classes, counts = np.unique(labels[others], return_counts=True)
    single = rng.choice(classes[counts >= min(_SHORTEST_STREAM, counts.max())])
    streams = {
        "unchanged": images.take(others),
        "unchanged, of one class": images.take(others[labels[others] == single]),
    }
    foreign = [other for other in sets.EVERYDAY if other != name]
    for kind, stream in (changes | {"foreign": encoded(foreign[seed % len(foreign)])[1]}).items():
        streams[kind] = stream.take(rng.permutation(len(stream.summaries)))

    has_drifted, scores = internals.drift_test(labels[training], *images.take(training)), {}
    for kind, stream in streams.items():
        last = min(len(stream.summaries), _LONGEST_STREAM)
        ends = (*range(_SHORTEST_STREAM, last, 10), last)
        scores[kind] = 100.0 * any(has_drifted(*stream.take(slice(end))) for end in ends)
    return scores


if __name__ == "__main__":
    harness.report(harness.parser(__doc__, sets.EVERYDAY, draws=10).parse_args(), one_draw)
