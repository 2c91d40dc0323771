"""Teaches a model of defects more good images."""

import dataclasses

import numpy as np

from keras_attr.core.lesson import Embed, Lesson, Taught
from keras_attr.core.model import FittedState
from keras_attr.errors import UsageError
from keras_attr.heads.novelty import Anchors
from keras_attr.kinds.defects.bank import with_more
from keras_attr.kinds.defects.head import GOOD, Defects
from keras_attr.names import counted

# Of the threshold. A nearer patch raises no alarm, so the bank can do without it.
_FAR_SHARE = 0.4
_IMAGES_AT_ONCE = 4


def teach_defects(state: FittedState, lesson: Lesson, embed: Embed) -> Taught:
    """Adds good images. The threshold stays, since picked false alarms would inflate it."""
    head = state.head
    assert isinstance(head, Defects)
    support, finder = state.support, head.finder
    digests = [digest for digest in lesson.examples[GOOD] if digest not in support.trained_on]
    if not digests:
        return Taught(state, [])
    points, summaries = [], []
    for start in range(0, len(digests), _IMAGES_AT_ONCE):
        views = embed(digests[start : start + _IMAGES_AT_ONCE])
        placed, counts = finder.bank.placed(views["patches"])
        points.append(placed[counts.reshape(len(counts), -1)])
        summaries.append(views["summary"])
    if not sum(map(len, points)):
        raise UsageError(
            "These images show nothing like the part that the model knows, so they cannot be good "
            "ones. For another part, make another model."
        )
    bank = with_more(finder.bank, np.concatenate(points), _FAR_SHARE * float(finder.threshold[0]))

    labels, new_summaries = np.full(len(digests), GOOD), np.concatenate(summaries)
    images = support.images.joined(
        lesson.support_images(digests, labels, {"summary": new_summaries})
    )
    anchors = head.anchors.joined(Anchors.of_images(new_summaries)).vectors
    finder = dataclasses.replace(
        finder, bank=bank, novelty=dataclasses.replace(finder.novelty, anchors=anchors)
    )
    support = dataclasses.replace(
        support, trained_on={**support.trained_on, **dict.fromkeys(digests, GOOD)}, images=images
    )
    taught = FittedState(state.embedder, Defects(finder, {GOOD: "more examples"}), support)
    return Taught(taught, [f"added {counted(len(digests), 'good image')}"])
