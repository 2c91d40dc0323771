"""Teaches a model of defects more good images and known defects, or moves its threshold."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from keras_attr.core.lesson import MORE_EXAMPLES, Embed, Lesson, Taught
from keras_attr.core.model import FittedState
from keras_attr.errors import UsageError, first_few
from keras_attr.evaluation.gate import Change, Record
from keras_attr.heads.embedding import Views
from keras_attr.heads.novelty import Anchors
from keras_attr.kinds.defects import learning
from keras_attr.kinds.defects.bank import with_more
from keras_attr.kinds.defects.fit import with_images
from keras_attr.kinds.defects.head import DEFECT, GOOD, Defects
from keras_attr.kinds.defects.known import Suspects
from keras_attr.kinds.defects.points import at_point, found_in_words
from keras_attr.names import counted
from keras_attr.rows import floats

# Of the threshold. A nearer patch raises no alarm, so the bank can do without it.
_FAR_SHARE = 0.4
_IMAGES_AT_ONCE = 4


def teach_defects(state: FittedState, lesson: Lesson, embed: Embed) -> Taught:
    """New images leave the threshold alone, since picked false alarms would inflate it."""
    before, label_of, changes = state.head, _new_labels(state, lesson), []
    assert isinstance(before, Defects)
    good = [digest for digest, label in label_of.items() if label == GOOD]
    defective, head = [digest for digest in label_of if label_of[digest] != GOOD], before
    if defective and not head.finder.known:
        raise UsageError("This model is from an earlier release. Run again to teach it defects.")
    learning.check_count(len(learning.held_out_scores(head.finder)) + len(defective))
    summaries = list[np.ndarray]()
    if good:
        head, summaries = _with_good(head, good, embed)
        changes.append(f"added {counted(len(good), 'good image')}")
    if defective:
        examples = []
        for digest, views in zip(defective, _each_views(defective, embed), strict=True):
            group, mask = lesson.groups.get(digest, digest), lesson.masks.get(digest)
            examples.append(learning.Example.of(head.finder, views, label_of[digest], group, mask))
            summaries.append(views["summary"][0])
        head = learning.with_defects(head, examples)
        kinds = sorted({label_of[digest] for digest in defective} - {DEFECT})
        named = f" ({first_few(kinds)})" if kinds else ""
        changes.append(f"added {counted(len(defective), 'defective image')}{named}")
    if label_of:
        digests = [*good, *defective]
        labels, views = np.array([label_of[d] for d in digests]), {"summary": np.array(summaries)}
        support = with_images(state.support, lesson.support_images(digests, labels, views))
        taught = {**head.taught, **dict.fromkeys(label_of.values(), MORE_EXAMPLES)}
        state = FittedState(
            state.embedder, head := dataclasses.replace(head, taught=taught), support
        )
    change = Change.between(_misses(before), _misses(head, len(_misses(before))))
    if lesson.options:
        head = at_point(head, lesson.options.get("false_alarms", 0), lesson.options.get("find", 0))
        changes.append(f"set the false alarms to about {head.false_alarms:g}% of good images")
    remarks = []
    if changes and len(scores := learning.held_out_scores(head.finder)):
        remarks.append(found_in_words(scores, "that it was taught, when each was left out in turn"))
    return Taught(dataclasses.replace(state, head=head), changes, change=change, remarks=remarks)


def _new_labels(state: FittedState, lesson: Lesson) -> dict[str, str]:
    """By digest, of the images that the model lacks."""
    label_of, known = dict[str, str](), state.support.trained_on
    for label, digests in lesson.examples.items():
        for digest in digests:
            if ((known.get(digest) or label_of.setdefault(digest, label)) == GOOD) != (
                label == GOOD
            ):
                raise UsageError(
                    "An image cannot be both good and defective, and a model cannot unlearn one. "
                    "So nothing was taught. `keras-attr versions --use` goes back to before it."
                )
    return label_of


def _with_good(
    head: Defects, digests: Sequence[str], embed: Embed
) -> tuple[Defects, list[np.ndarray]]:
    """Also returns the images' summaries."""
    finder, placed, summaries = head.finder, [], []
    for views in _each_views(digests, embed):
        placed.append(finder.bank.placed(views["patches"]))
        summaries.append(views["summary"][0])
    counted_points = np.concatenate([points[0, counts.ravel()] for points, counts in placed])
    if not len(counted_points):
        raise UsageError(
            "These images show nothing like the part that the model knows, so they cannot be good "
            "ones. For another part, make another model."
        )
    bank = with_more(finder.bank, counted_points, _FAR_SHARE * float(finder.threshold[0]))
    anchors = head.anchors.joined(Anchors.of_images(np.array(summaries))).vectors
    novelty = dataclasses.replace(finder.novelty, anchors=anchors)
    head = dataclasses.replace(head, finder=dataclasses.replace(finder, bank=bank, novelty=novelty))
    suspects = [bank.inspected(p, bank.nearest(p), counts)[1] for p, counts in placed]
    return learning.with_good(head, Suspects.joined(*suspects)), summaries


def _each_views(digests: Sequence[str], embed: Embed) -> Iterator[Views]:
    for start in range(0, len(digests), _IMAGES_AT_ONCE):
        views = embed(digests[start : start + _IMAGES_AT_ONCE])
        for row in range(len(views["summary"])):
            yield {name: views[name][row : row + 1] for name in ("patches", "summary")}


def _misses(head: Defects, most: int | None = None) -> Record:
    """Of the first known defects. Good images that are taught as defects make it miss more."""
    is_missed = learning.held_out_scores(head.finder)[:most] <= 1
    places = np.arange(len(is_missed))
    return Record(places.astype(str), np.full(len(places), DEFECT), floats(is_missed), places)
