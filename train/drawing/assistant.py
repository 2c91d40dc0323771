"""What proposing boxes and masks share: the images' maps, and the images to learn from."""

import abc
import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Generic, NamedTuple

import numpy as np

from keras_attr.evaluation.expected import Expected, HeldOut
from keras_attr.evaluation.folds import Fold, deal_folds, held_out_of
from keras_attr.proposals.maps import MapEncoder, Maps
from keras_attr.regions import Size
from train.drawing.marks import Json, Marks

MOST_EXAMPLES = 12
_MOST_PATCHES = 110_000  # Of the images that are learned from, which are held in memory.
_FOLDS = 4


class Picture(NamedTuple):
    """An image, as the file that it was when it was shown."""

    name: str
    digest: str
    size: Size


class Assistant(abc.ABC, Generic[Marks]):
    """One thread at a time may `propose`. `examples` are other images, the most useful first."""

    def __init__(self, encoder: MapEncoder, read: Callable[[Picture], bytes]) -> None:
        self._encoder, self._read = encoder, read
        self._encoding = threading.Lock()  # Or two threads would encode the same image.
        self._maps = functools.lru_cache(MOST_EXAMPLES + 3)(self._encoded)

    @abc.abstractmethod
    def propose(self, picture: Picture, marks: Marks, examples: Mapping[Picture, Marks]) -> Json:
        """Returns what the page shows beside the `marks`."""

    @abc.abstractmethod
    def side_of(self, picture: Picture) -> float | None:
        """How many patches the image's longer side gets, or None if that is not known yet."""

    @abc.abstractmethod
    def _scored(
        self, done: Mapping[Picture, Marks], folds: Sequence[Fold], held_out: HeldOut
    ) -> Expected | None: ...

    def maps_of(self, picture: Picture) -> Maps:
        with self._encoding:
            return self._maps(picture, self.side_of(picture))

    def estimate(self, done: Mapping[Picture, Marks], groups: np.ndarray) -> Expected | None:
        """Scores the proposals for images that they have not learned from."""
        done = self._within_memory(done)
        rows = np.arange(len(done))
        if not (folds := deal_folds(rows, 0 * rows, groups, _FOLDS, seed=0)):
            return None
        scored = held_out_of(folds)
        return self._scored(done, folds, HeldOut(scored, groups[scored], len(folds)))

    def _within_memory(self, examples: Mapping[Picture, Marks]) -> dict[Picture, Marks]:
        kept, patches = dict[Picture, Marks](), 0.0
        for picture, marks in examples.items():
            patches += (self.side_of(picture) or 0) ** 2 * min(picture.size) / max(picture.size)
            if patches > _MOST_PATCHES and len(kept) > 3:
                break
            kept[picture] = marks
        return kept

    def _encoded(self, picture: Picture, side: float) -> Maps:
        return self._encoder.encode(self._read(picture), side)
