"""What `evaluate` and `compare` measure: exported models' answers for labelled images."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from input_pipelines.for_fitting import label_type, labels_of
from input_pipelines.image_set import TEST, ImageSet
from input_pipelines.splits import SPELLINGS, distinct
from keras_attr.answers import Prediction
from keras_attr.core.kind import Kind
from keras_attr.core.labels import Labels
from keras_attr.drift import DriftWatch
from keras_attr.errors import InputError, did_you_mean, first_few
from keras_attr.evaluation.gate import Change, Record
from keras_attr.exported_model import ExportedModel
from keras_attr.kinds import KINDS
from keras_attr.names import name_key
from keras_attr.progress import SECONDS_UNSHOWN, progress_bar
from keras_attr.rows import floats
from keras_attr.store.manifest import Manifest
from keras_attr.store.version import Version

_LOG = logging.getLogger(__name__)
_IMAGES_AT_ONCE = 64


def images_to_score(images: ImageSet, split: str | None) -> ImageSet:
    """Returns the split that was asked for. The default is the test split, or else all."""
    if split is None and images.rows(TEST).size:
        split = TEST
        _LOG.info("%s: only the test split is scored; --split all scores the rest.", images.name)
    if split not in (None, "all"):
        rows = images.rows(SPELLINGS.get(split or "", "?"))
        if not rows.size:
            found = first_few([*sorted(set(images.splits) - {""}), "all"])
            raise InputError(f"{images.name} has no split {split!r}. --split may be: {found}.")
        images = images.take(rows)
    return distinct(images)


def without_training_images(images: ImageSet, trained_on: frozenset[str]) -> ImageSet:
    """Leaves out the images that were trained on, unless there are no others."""
    is_new = np.array([digest not in trained_on for digest in images.digests])
    if is_new.all() or not is_new.any():
        return images
    _LOG.warning(
        "The model was trained on %d of these %d images, which are left out; --split all scores "
        "them too.",
        *(np.sum(~is_new), len(images)),
    )
    return images.take(np.flatnonzero(is_new))


def answers_for(
    model: ExportedModel, images: ImageSet, watch: DriftWatch | None = None
) -> list[Prediction]:
    predictions = []
    with progress_bar("evaluate", len(images), "image", delay=SECONDS_UNSHOWN) as bar:
        for start in range(0, len(images), _IMAGES_AT_ONCE):
            rows = range(len(images))[start : start + _IMAGES_AT_ONCE]
            predictions += model.predict(list(map(images.read, rows)), progress=False, watch=watch)
            bar.update(len(rows))
    trained_on = Version(model.path).trained_on
    if known := sorted(images.images[[digest in trained_on for digest in images.digests]]):
        _LOG.warning(
            "The model was trained on %d of these %d images, so the scores flatter it: %s.",
            *(len(known), len(images), first_few(known, 3)),
        )
    return predictions


def check_names(labels: Labels, kind: Kind, model_names: Sequence[str]) -> None:
    """Refuses labels of which the model knows none, and warns of any others."""
    known = set(map(name_key, model_names))
    used = (
        labels.names
        if labels.values.ndim == 2
        else dict.fromkeys(sorted(map(labels.text, range(len(labels.values)))))
    )
    if not kind.noun or not (strangers := [name for name in used if name_key(name) not in known]):
        return
    message = (
        f"The model does not know {first_few(strangers)}.{did_you_mean(strangers[0], model_names)}"
    )
    if len(strangers) == len(used):
        raise InputError(message)
    fate = "These are not scored." if labels.kind == "tags" else "Their images count as mistakes."
    _LOG.warning("%s %s", message, fate)


def score(model: ExportedModel, images: ImageSet) -> dict[str, Any]:
    version = Version(model.path)
    manifest, kind = version.manifest, KINDS[version.manifest.kind]
    labels, watch = labels_of(images, label_type(kind.labels)), model.drift_watch()
    check_names(labels, kind, model.classes)
    predictions, drift = answers_for(model, images, watch), watch.verdict()
    if drift.state == "drifted":
        _LOG.warning("%s", drift.message)
    results, right = kind.score(manifest, labels, predictions)
    if manifest.policy.min_accuracy and right is not None:
        answered = ~np.array([prediction.review for prediction in predictions])
        results["metrics"]["answered"] = float(100 * answered.mean())
        if answered.any():
            results["metrics"]["right_among_answered"] = float(100 * right[answered].mean())
    return {
        "images": len(images),
        "trained_on": sum(digest in version.trained_on for digest in images.digests),
        "drift": dataclasses.asdict(drift),
    } | results


def compare(earlier: ExportedModel, later: ExportedModel, images: ImageSet) -> dict[str, Any]:
    manifest = Manifest.read(later.path)
    manifest = dataclasses.replace(manifest, classes=[*earlier.classes, *later.classes])
    kind = KINDS[manifest.kind]
    labels = labels_of(images, label_type(kind.labels))
    check_names(labels, kind, manifest.classes)
    old, new = (
        kind.grade(manifest, labels, answers_for(model, images)) for model in (earlier, later)
    )
    rows = np.array([graded.row for graded in new], int)
    names = np.array([graded.name for graded in new], str)
    before, after = (floats([graded.loss for graded in answers]) for answers in (old, new))
    earlier_record = Record(images.digests[rows], names, before, images.groups[rows])
    later_record = dataclasses.replace(earlier_record, losses=after)
    change = Change.between(earlier_record, later_record, kind.metric)
    if not change:
        raise InputError(f"{images.name} has no label that these versions can be scored on.")

    def listed(changed: np.ndarray) -> list[dict[str, str]]:
        places = sorted(np.flatnonzero(changed), key=lambda place: images.images[rows[place]])
        return [
            {"image": images.images[rows[place]], "truth": new[place].truth}
            | {"before": old[place].answer, "after": new[place].answer}
            for place in places
        ]

    notable = kind.metric.loss_range(np.concatenate([before, after])) / 2
    return {
        "kind": kind.id,
        "images": len(images),
        "before": change.before,
        "after": change.after,
        "difference": change.difference,
        "low": change.low,
        "high": change.high,
        "verdict": change.verdict,
        "classes": [row._asdict() for row in change.classes],
        "fixed": listed(before - after > notable),
        "broken": listed(after - before > notable),
    }
