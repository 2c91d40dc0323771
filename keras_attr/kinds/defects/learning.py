"""Adds known defects to a model, and scores each as if its group had not been added."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from keras_attr.errors import UsageError
from keras_attr.heads.embedding import Views
from keras_attr.kinds.defects.head import DEFECT, DefectAnswers, Defects
from keras_attr.kinds.defects.known import (
    EXAMPLES_A_DEFECT,
    KnownDefects,
    Suspects,
    likeness,
    raised,
    worst_of,
)
from keras_attr.kinds.defects.threshold import USUAL_FALSE_ALARMS, GoodScores
from keras_attr.preprocessing.framing import Window
from keras_attr.regions import Mask
from keras_attr.rows import floats, numbered, thinned

MOST_DEFECTS = 300
_MOST_GOOD, _MOST_TAUGHT_GOOD = 64, 100
# At the usual threshold, the raised scores alone flag this percentage of good images.
_THEIR_FALSE_ALARMS = 1.0
_ENOUGH_FOUND = 5  # If so many are all found already, raising scores would only add false alarms.
_UNNAMED_SHARE = 0.25  # Of a known kind's defects. Naming those would name other kinds too.


class Example(NamedTuple):
    """A defective image. `patches` show its defect."""

    kind: str
    group: str
    suspects: Suspects
    patches: np.ndarray

    @classmethod
    def of(
        cls, finder: DefectAnswers, views: Views, kind: str, group: str, mask: Mask | None
    ) -> "Example":
        """`views` are of one image. Without a mask, its worst patches are taken for the defect."""
        points, counts = finder.bank.placed(views["patches"])
        nearest = finder.bank.nearest(points)
        heat, suspects = finder.bank.inspected(points, nearest, counts)
        shown = suspects
        if mask is not None:
            marked = (heat * counts * _covered(mask, finder.window, heat.shape[1])).reshape(1, -1)
            shown = Suspects.of(points, nearest, marked) if marked.any() else suspects
        count = np.clip(np.count_nonzero(shown.heat), 1, EXAMPLES_A_DEFECT)
        return cls(kind, group, suspects, shown.features[0, np.arange(EXAMPLES_A_DEFECT) % count])


def none_known(good: Suspects, groups: np.ndarray) -> KnownDefects:
    rows, blank = thinned(np.arange(len(groups)), _MOST_GOOD), np.zeros(1, np.float32)
    defects = Suspects(0 * good.features[:1], 0 * good.heat[:1])
    examples = np.zeros((1, EXAMPLES_A_DEFECT, good.features.shape[2]), np.float32)
    return KnownDefects(
        good.take(rows), floats(groups[rows]), defects, blank, examples, floats([[1]]), blank, blank
    )


def check_count(count: int) -> None:
    if count > MOST_DEFECTS:
        raise UsageError(
            f"A model learns from at most {MOST_DEFECTS} defective images, and these make "
            f"{count:,}. Put the others in a test split, or use --task classes."
        )


def with_defects(head: Defects, examples: Sequence[Example]) -> Defects:
    known = head.finder.known
    assert known
    kinds = list(dict.fromkeys([DEFECT, *head.kinds, *(example.kind for example in examples)]))
    labels = [*known.kinds.argmax(axis=1), *(kinds.index(example.kind) for example in examples)]
    groups = known.groups.max() + 1 + numbered(np.array([example.group for example in examples]))
    known = dataclasses.replace(
        known,
        defects=known.defects.joined(*(example.suspects for example in examples)),
        groups=floats(np.concatenate([known.groups, groups])),
        examples=np.concatenate([known.examples, [example.patches for example in examples]]),
        kinds=np.eye(len(kinds), dtype=np.float32)[labels],
    )
    known = dataclasses.replace(known, least_likeness=_least_likeness(known))
    return _calibrated(dataclasses.replace(head, kinds=kinds[1:]), known)


def with_good(head: Defects, suspects: Suspects) -> Defects:
    """They keep like patches from being raised. They are picked, so they calibrate nothing."""
    known = head.finder.known
    if not known:
        return head
    groups = np.append(known.good_groups, np.full(len(suspects.heat), -1, np.float32))
    rows = np.delete(np.arange(len(groups)), np.flatnonzero(groups < 0)[:-_MOST_TAUGHT_GOOD])
    good = known.good.joined(suspects).take(rows)
    return _calibrated(head, dataclasses.replace(known, good=good, good_groups=groups[rows]))


def held_out_scores(finder: DefectAnswers) -> np.ndarray:
    """Each known defect's score, where 1 is the threshold."""
    known = finder.known
    if not known:
        return np.zeros(0)
    features, heat = known.defects
    to_defects = _without_own(likeness(features, known.examples), known.groups, known.groups)
    to_good = likeness(features, known.good.features).max(axis=2)
    scores = np.maximum(worst_of(heat), known.scale * raised(heat, to_defects, to_good))
    return scores[1:] / finder.threshold


def _calibrated(head: Defects, known: KnownDefects) -> Defects:
    if len(known.groups) > 1 and head.good_scores:
        rows = np.flatnonzero(known.good_groups >= 0)
        (features, heat), groups = known.good.take(rows), known.good_groups[rows]
        to_good = _without_own(likeness(features, known.good.features), groups, known.good_groups)
        scores = raised(heat, likeness(features, known.examples).max(axis=2), to_good)
        own = GoodScores(scores.tolist(), [], len(set(groups))).threshold(_THEIR_FALSE_ALARMS)
        usual = head.good_scores.threshold(USUAL_FALSE_ALARMS).value
        are_found = worst_of(known.defects.heat[1:]) > usual
        is_needless = are_found.all() and len(are_found) >= _ENOUGH_FOUND
        # One good image cannot show how alike the suspects of two are.
        scale = 0 if is_needless or len(set(groups)) < 2 else usual / own.value
        known = dataclasses.replace(known, scale=floats([scale]))
    return dataclasses.replace(head, finder=dataclasses.replace(head.finder, known=known))


def _least_likeness(known: KnownDefects) -> np.ndarray:
    """From how alike the known defects are to the others of their kind."""
    cosines = likeness(known.defects.features[:, :EXAMPLES_A_DEFECT], known.examples)
    of_own_kind = cosines * (known.kinds @ known.kinds.T)[:, None]
    usual = _without_own(of_own_kind, known.groups, known.groups).mean(axis=1)
    return floats([np.quantile(usual[usual > 0], _UNNAMED_SHARE) if (usual > 0).any() else 0])


def _without_own(cosines: np.ndarray, groups: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.where(groups[:, None, None] == others, 0, cosines).max(axis=2)


def _covered(mask: Mask, window: Window, side: int) -> np.ndarray:
    """Whether each patch of the window touches the mask, which is over the whole image."""
    picture = mask.picture().convert("F")
    box = tuple(np.multiply(window, np.tile(picture.size, 2)).tolist())
    return np.asarray(picture.resize((side, side), Image.Resampling.BOX, box)) > 0
