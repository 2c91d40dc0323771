"""Proposes boxes for the page, and scores those proposals."""

import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from PIL import Image

from keras_attr.answers import Candidates
from keras_attr.evaluation.expected import Expected, HeldOut
from keras_attr.evaluation.folds import Fold
from keras_attr.kinds.boxes.scores import BoxPredictions, ExpectedBoxes, Matched
from keras_attr.preprocessing.files import open_picture
from keras_attr.preprocessing.thumbnails import shrunk
from keras_attr.proposals.box_features import (
    BoxFeatures,
    boxes_at,
    centres_of,
    features_of,
    sides_of,
)
from keras_attr.proposals.boxes import BoxedImage, BoxProposer
from keras_attr.proposals.clicks import SIDES, contrasts_at
from keras_attr.proposals.maps import MapEncoder
from keras_attr.regions import Boxes
from train.drawing.assistant import Assistant, Picture
from train.drawing.marks import BoxMarks, Edges, Json

_PATCHES_A_BOX = 2.5
_LEAST_SIDE, _USUAL_SIDE, _MOST_SIDE = 24, 48, 160  # Of an image, in patches.
_MOST_ENLARGED = 1.5  # Past the usual side.
_RESCALE_FROM = 1.3  # Another scale means encoding again, so a small change is not worth it.
_CLICKED_IMAGES, _CLICKED_SIDE = 3, 512
_LEAST_SCORE, _LEAST_SCORED = 0.35, 0.15  # For the page's "more", and for average precision.


class BoxAssistant(Assistant[BoxMarks]):
    def __init__(self, encoder: MapEncoder, read: Callable[[Picture], bytes]) -> None:
        super().__init__(encoder, read)
        self._side: float | None = None
        self._point_side = 1.0  # As a share of an image's longer side.
        self._small = functools.lru_cache(_CLICKED_IMAGES + 1)(self._opened_small)
        self._basis: object = None
        self._features: BoxFeatures
        self._examples = list[BoxedImage]()

    def side_of(self, picture: Picture) -> float | None:
        return self._side

    def propose(
        self, picture: Picture, marks: BoxMarks, examples: Mapping[Picture, BoxMarks]
    ) -> Json:
        everything = [marks, *examples.values()]
        if marks.is_done or not any(one.boxes for one in everything):
            return {"boxes": []}
        self._choose_scale({picture: marks, **examples})
        examples = self._within_memory(examples)
        if not (names := _names_in([*examples.values(), marks])):
            return {"boxes": []}
        # The reduction follows the first few boxes, and is then good enough.
        first_boxes = min(len(marks.boxes), 3 * (not examples))
        basis = (picture, examples, names, self._side, self._point_side, first_boxes)
        if basis != self._basis:
            own, *self._examples = self._boxed({picture: marks, **examples}, names)
            self._features, self._basis = own.features, basis
        own = self._with_marks(self._features, marks, names)
        teachers = [*self._examples, *[own] * (not marks.is_empty)]
        found = _as_shares(BoxProposer(teachers, own).propose(own, _LEAST_SCORE), own)
        edges = found.edges * np.tile(marks.size, 2)
        if _are_points(everything):
            edges = np.tile(centres_of(edges), 2)
        rows = zip(found.classes, edges.round(1).tolist(), found.scores.tolist(), strict=True)
        boxes = [{"label": names[c], "box": box, "score": round(s, 3)} for c, box, s in rows]
        return {"boxes": [one for one in boxes if _is_sound(one["box"])]}

    def _scored(
        self, done: Mapping[Picture, BoxMarks], folds: Sequence[Fold], held_out: HeldOut
    ) -> Expected | None:
        names, marks, matched = _names_in(list(done.values())), list(done.values()), []
        if not all(any(marks[row].boxes for row in fold.train) for fold in folds):
            return None
        images = self._boxed(done, names)
        for fold in folds:
            proposer = BoxProposer([images[row] for row in fold.train])
            for row in fold.held_out:
                blank = self._with_marks(images[row].features, BoxMarks(marks[row].size), names)
                found = _as_shares(proposer.propose(blank, _LEAST_SCORED), blank)
                shares = _edges_of(marks[row]) / np.tile(marks[row].size, 2)
                matched.append(Matched.of(found, Boxes(images[row].classes, shares)))
        predictions = BoxPredictions(matched, len(names), np.zeros(len(matched)))
        return ExpectedBoxes.of(predictions, held_out, names)

    def estimate(self, done: Mapping[Picture, BoxMarks], groups: np.ndarray) -> Expected | None:
        if self._side is None and any(marks.boxes for marks in done.values()):
            self._choose_scale(done)
        return super().estimate(done, groups)

    def _choose_scale(self, images: Mapping[Picture, BoxMarks]) -> None:
        everything = list(images.values())
        shares = [_edges_of(marks) / max(marks.size) for marks in everything]
        sides = np.sqrt(sides_of(np.concatenate(shares)).prod(axis=1))
        usual = float(np.median(sides[sides > 0])) if sides.any() else self._clicked_side(images)
        if not 1 / _RESCALE_FROM < usual / self._point_side < _RESCALE_FROM:
            self._point_side = usual
        own = np.median([max(marks.size) for marks in everything]) / self._encoder.stride
        most = np.clip(_MOST_ENLARGED * own, _USUAL_SIDE, _MOST_SIDE)
        wished = float(np.clip(_PATCHES_A_BOX / usual, _LEAST_SIDE, most))
        if not (self._side and 1 / _RESCALE_FROM < wished / self._side < _RESCALE_FROM):
            # Few different sides, so that the cache serves a later start too.
            self._side = 2 ** (round(4 * np.log2(wished)) / 4)

    def _clicked_side(self, images: Mapping[Picture, BoxMarks]) -> float:
        most_first = sorted(images.items(), key=lambda item: -len(item[1].boxes))
        contrasts = [
            len(marks.boxes)
            * contrasts_at(self._small(picture), _edges_of(marks)[:, :2] / marks.size)
            for picture, marks in most_first[:_CLICKED_IMAGES]
            if marks.boxes
        ]
        return float(SIDES[np.sum(contrasts, axis=0).argmax()])

    def _opened_small(self, picture: Picture) -> Image.Image:
        return shrunk(open_picture(self._read(picture), _CLICKED_SIDE), _CLICKED_SIDE)

    def _boxed(self, images: Mapping[Picture, BoxMarks], names: list[str]) -> list[BoxedImage]:
        maps, marks = list(map(self.maps_of, images)), list(images.values())
        edges = [
            self._in_patches(_edges_of(m), m, one.extent)
            for m, one in zip(marks, maps, strict=True)
        ]
        pairs = zip(features_of(maps, edges), marks, strict=True)
        return [self._with_marks(features, one, names) for features, one in pairs]

    def _with_marks(self, features: BoxFeatures, marks: BoxMarks, names: list[str]) -> BoxedImage:
        classes = np.array([names.index(box.label) for box in marks.boxes], int)
        edges, dismissed = (
            self._in_patches(boxes, marks, features.extent)
            for boxes in (_edges_of(marks), np.reshape(marks.dismissed, (-1, 4)))
        )
        return BoxedImage(features, classes, edges, dismissed, marks.is_done)

    def _in_patches(self, edges: np.ndarray, marks: BoxMarks, extent: np.ndarray) -> np.ndarray:
        """A point gets the usual box."""
        edges = edges * np.tile(extent / marks.size, 2)
        sides = np.where(sides_of(edges) > 0, sides_of(edges), self._point_side * extent.max())
        return boxes_at(centres_of(edges), sides.clip(0.1))


def _names_in(everything: Sequence[BoxMarks]) -> list[str]:
    return list(dict.fromkeys(name for marks in everything for name in marks.names))


def _edges_of(marks: BoxMarks) -> np.ndarray:
    return np.array([box.edges for box in marks.boxes], float).reshape(-1, 4)


def _as_shares(found: Candidates, image: BoxedImage) -> Candidates:
    shares = found.edges.astype(float) / np.tile(image.features.extent, 2)
    return found._replace(edges=shares.clip(0, 1))


def _are_points(everything: Sequence[BoxMarks]) -> bool:
    """Whether the person clicks. The image at hand comes first, and decides if it has marks."""
    edges = next(_edges_of(marks) for marks in everything if marks.boxes)
    return not sides_of(edges).any()


def _is_sound(edges: Edges) -> bool:
    return (edges[0] == edges[2]) == (edges[1] == edges[3])
