"""Fills in masks for the page, and scores those fills."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from input_pipelines.masks.painting import held_size
from keras_attr.dense.planning import side_for_area
from keras_attr.evaluation.expected import Expected, HeldOut
from keras_attr.evaluation.folds import Fold
from keras_attr.kinds.masks.scores import Compared, ExpectedOverlap, MaskPredictions
from keras_attr.proposals.maps import MapEncoder
from keras_attr.proposals.masks import MaskFiller, PaintedImage
from keras_attr.regions import BACKGROUND, UNLABELLED, Mask
from train.drawing.assistant import Assistant, Picture
from train.drawing.marks import Json, MaskMarks, run_lengths

# An image has as many patches as a square of such a side.
_LEAST_SQUARE, _USUAL_SQUARE = 24, 46


class MaskAssistant(Assistant[MaskMarks]):
    def __init__(self, encoder: MapEncoder, read: Callable[[Picture], bytes]) -> None:
        super().__init__(encoder, read)
        self._basis: object = None
        self._filler: MaskFiller

    def side_of(self, picture: Picture) -> float:
        shape, own = np.divide(picture.size, max(picture.size)), max(picture.size)
        least, usual = (side_for_area(shape, side) for side in (_LEAST_SQUARE, _USUAL_SQUARE))
        return float(np.clip(own / self._encoder.stride, least, usual))

    def propose(
        self, picture: Picture, marks: MaskMarks, examples: Mapping[Picture, MaskMarks]
    ) -> Json:
        if marks.is_done:
            return {"classes": [], "fill": None}
        examples = self._within_memory(examples)
        if (picture, examples) != self._basis:
            others = self._painted(examples, _names_in(list(examples.values())))
            self._filler = MaskFiller(self.maps_of(picture), others)
            self._basis = picture, examples
        names = _names_in([*examples.values(), marks])
        fill = self._filler.fill(_numbers(marks.numbered_by(names).strokes, picture))
        return {"classes": names, "fill": None if fill is None else run_lengths(fill)}

    def _scored(
        self, done: Mapping[Picture, MaskMarks], folds: Sequence[Fold], held_out: HeldOut
    ) -> Expected | None:
        pictures, names, compared = list(done), _names_in(list(done.values())), []
        images = self._painted(done, names)
        for fold in folds:
            for row in fold.held_out:
                filler = MaskFiller(images[row].maps, [images[other] for other in fold.train])
                if (fill := filler.fill(_numbers(None, pictures[row]))) is None:
                    return None
                truth = Mask.of(images[row].numbers)
                compared.append(Compared.of(Mask.of(fill), truth, len(names)))
        predictions = MaskPredictions(compared, names, np.zeros(len(compared)))
        return ExpectedOverlap.of(predictions, held_out)

    def _painted(self, images: Mapping[Picture, MaskMarks], names: list[str]) -> list[PaintedImage]:
        renumbered = {picture: marks.numbered_by(names) for picture, marks in images.items()}
        return [
            PaintedImage(self.maps_of(picture), _numbers(marks.whole or marks.strokes, picture))
            for picture, marks in renumbered.items()
        ]


def _names_in(everything: Sequence[MaskMarks]) -> list[str]:
    return list(dict.fromkeys([BACKGROUND, *(n for marks in everything for n in marks.names)]))


def _numbers(mask: Mask | None, picture: Picture) -> np.ndarray:
    size = held_size(picture.size)
    return np.asarray(mask.picture(size)) if mask else np.full(size[::-1], UNLABELLED, np.uint8)
