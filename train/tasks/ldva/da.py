"""Unsupervised domain adaptation.

1. Train on the source's labels.
2. Go on with the target's training images too, labelled by the model itself.
3. Score both models on the target's test images: the only use of its labels.
4. If the recipe refits, adapt once more with every image of both.
"""

import dataclasses
import logging
from typing import Any

import numpy as np
import scipy.special
import scipy.stats

from input_pipelines import batches, loaders, splits
from input_pipelines.image_set import TEST, TRAIN, UNKNOWN, VALIDATION, ImageSet, concatenate
from keras_attr.classify.class_table import ClassTable
from keras_attr.classify.familiarity import Familiarity
from keras_attr.errors import InputError, first_few
from keras_attr.metrics import confidence
from keras_attr.models import SelfTraining
from keras_attr.names import name_key
from keras_attr.serving.manifest import Manifest
from train.engine.callbacks import Measure
from train.experiment.data import Data, open_source, open_target
from train.experiment.job import Job
from train.experiment.outcome import Outcome, class_details
from train.experiment.request import Request
from train.tasks.ldva.classifiers import new_classifier
from train.tasks.ldva.training import Reader, Workshop, part_quality

_LOG = logging.getLogger(__name__)
_WATCHED_IMAGES = 2000
_PROJECTED_IMAGES = 500
_MOST_CHARTED_CLASSES = 20


def load(request: Request) -> Data:
    seed = request.seed
    source = _with_shared_classes(open_source(request, request.source[0]))
    if not source.rows(VALIDATION).size:
        rows = source.rows(TRAIN, "")
        source = splits.by_group(source, {VALIDATION: 0.1, TRAIN: 0.9}, seed, rows)
    if len(source.classes_in(source.rows(TRAIN))) < 2:
        raise InputError(f"The source needs two classes, and {source.name} gives fewer.")

    target = open_target(request)
    target = _relabelled(target if request.splits else _with_shared_classes(target), source)
    shares = {TEST: 0.2, TRAIN: 0.8} if (target.labels != UNKNOWN).any() else {TRAIN: 1.0}
    target = splits.by_group(target, shares, seed, use_labels=False)
    if not target.rows(TRAIN).size:
        raise InputError(f"{target.name} has no training images to adapt on.")
    return Data(target, (source,))


def run(job: Job, data: Data) -> Outcome:
    source, target, recipe = data.sources[0], data.target, job.recipe
    # The workshop's copy of the target has no labels, so training cannot see them.
    workshop = Workshop(job, concatenate([source, target]))
    labels = np.concatenate([source.labels, np.zeros(len(target), int)])
    labelled, validation = source.rows(TRAIN), source.rows(VALIDATION)
    unlabelled = len(source) + target.rows(TRAIN, VALIDATION)
    scored = target.rows(TEST)[target.labels[target.rows(TEST)] != UNKNOWN]
    test, truth = len(source) + scored, target.labels[scored]

    def new_head() -> Any:
        return new_classifier(recipe, len(source.classes), source.classes)

    def validate(reader: Reader) -> dict[str, float]:
        watched = batches.thinned(validation, _WATCHED_IMAGES)
        return {"source_accuracy": 100 * np.mean(_guesses(reader, watched) == labels[watched])}

    reader = workshop.fit(
        "source", new_head, labelled, labels, validate if len(validation) else None
    )
    before = _guesses(reader, test) if len(test) else None
    _adapt(reader, "adapt", labelled, labels, unlabelled)

    with job.timed("score"):
        calibration = _calibrate(reader, validation, labels[validation])
        familiarity = _familiarity(reader, labelled, labels, unlabelled)
        _project(reader, source.classes, labelled, unlabelled)
        metrics, details, notes = {}, {}, []
        if before is None:
            notes.append("Accuracy is left out: the target has no labelled test images.")
        else:
            table, read = ClassTable.of(reader.model.head), reader(test)
            after = table.best(read["embedding"])[0]
            metrics = {
                "source_only": float(100 * np.mean(before == truth)),
                "adapted": float(100 * np.mean(after == truth)),
                "calibration_error": confidence.calibration_error(
                    table, read["embedding"], truth, calibration["scale"]
                ),
                "flagged_unknown": familiarity.percent_flagged(read["summary"]),
            }
            details = class_details(source.classes, truth, after)
        metrics |= part_quality(reader(batches.thinned(unlabelled, _WATCHED_IMAGES)))
        figures = {"Parts on target images": reader.overlays(unlabelled)}

    if recipe.refit:
        labelled, unlabelled = np.split(np.arange(len(workshop.images)), [len(source)])
        _adapt(reader, "refit", labelled, labels, unlabelled)
        familiarity = _familiarity(reader, labelled, labels, unlabelled)
    model = reader.portable(new_head())
    model.head.set_weights(reader.model.head.get_weights())
    manifest = Manifest(
        "da",
        list(source.classes),
        recipe.image_size,
        metric=model.head.metric,
        unknown_below=familiarity.threshold,
        **calibration,
    )
    trained_on = workshop.images.digests[np.concatenate([labelled, unlabelled])]
    return Outcome(
        model, manifest, trained_on, metrics, details, figures, notes, familiarity.anchors
    )


def _with_shared_classes(images: ImageSet) -> ImageSet:
    """A split by class, as zero-shot data sets have, is of no use here."""
    return splits.cleared(images) if len(splits.novel_classes(images, TEST)) else images


def _relabelled(target: ImageSet, source: ImageSet) -> ImageSet:
    index = {name_key(name): label for label, name in enumerate(source.classes)}
    if strangers := [name for name in target.classes if name_key(name) not in index]:
        _LOG.warning("No class of the source, so taken as unlabelled: %s.", first_few(strangers))
    # The last entry is where UNKNOWN, being −1, lands.
    mapping = np.array([*(index.get(name_key(name), UNKNOWN) for name in target.classes), UNKNOWN])
    return dataclasses.replace(target, labels=mapping[target.labels], classes=source.classes)


def _adapt(
    reader: Reader, stage: str, labelled: np.ndarray, labels: np.ndarray, unlabelled: np.ndarray
) -> None:
    workshop, model = reader.workshop, reader.model
    job, recipe, load = workshop.job, workshop.job.recipe, workshop.inputs.load
    steps = job.steps_per_epoch(max(len(labelled), len(unlabelled)))
    source_plan, label_of = workshop.plan(labelled, labels, steps), loaders.column(labels)

    def plan(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        return source_plan(rng), batches.shuffled(unlabelled, steps, recipe.batch_size, rng)

    def assemble(rows: tuple[Any, Any], seed: Any) -> dict[str, Any]:
        target = load(rows[1])
        return {
            "source": workshop.distorted(load(rows[0]), seed),
            "labels": label_of(rows[0]),
            "target": target,
            "distorted_target": workshop.distorted(target, seed + np.array([1, 0])),
        }

    def watch(epoch: int) -> dict[str, float]:
        names, watched = model.head.class_names or [], batches.thinned(unlabelled, _WATCHED_IMAGES)
        shares = np.bincount(_guesses(reader, watched), minlength=len(names)) / len(watched)
        job.board.image(stage, "parts", reader.overlays(watched), epoch + 1)
        charted = zip(names[:_MOST_CHARTED_CLASSES], shares, strict=False)
        balance = scipy.stats.entropy(shares, base=len(names))
        return {"pseudo_labels/balance": balance} | {f"class_share/{n}": s for n, s in charted}

    with job.timed(stage):
        floors = _floors(reader, unlabelled)
        workshop.compile(model, recipe.adapt_learning_rate, steps * recipe.adapt_epochs)
        with job.cluster.strategy.scope():
            student = SelfTraining(
                model, recipe.threshold, floors, recipe.protection, recipe.teacher_momentum
            )
        trainer = workshop.trainer(student, model)
        trainer.fit(stage, plan, assemble, recipe.adapt_epochs, [Measure(watch)])


def _floors(reader: Reader, unlabelled: np.ndarray) -> np.ndarray:
    """The shares that adaptation protects: a little less than the model now sees in the target.

    Large classes need no protection, and an overestimate would hold on to others' images, so no
    floor lies above an even share.
    """
    head, sample = reader.model.head, reader(batches.thinned(unlabelled, _WATCHED_IMAGES))
    scores = np.concatenate(list(ClassTable.of(head).chunks(sample["embedding"])))
    shares = scipy.special.softmax(head.scale * scores, axis=1).mean(axis=0)
    return 0.9 * np.minimum(shares, 1 / len(shares))


def _calibrate(reader: Reader, validation: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    """On the source, since this needs labels."""
    head = reader.model.head
    if not len(validation):
        return {"scale": head.scale}
    table, embeddings = ClassTable.of(head), reader(validation)["embedding"]
    stand_ins = (np.arange(len(table.vectors)) % 2 == 0) & (head.metric == "cosine")
    return {
        "scale": confidence.fit_scale(table, embeddings, labels),
        "example_bias": confidence.fit_example_bias(table, embeddings, labels, stand_ins),
    }


def _familiarity(
    reader: Reader, labelled: np.ndarray, labels: np.ndarray, unlabelled: np.ndarray
) -> Familiarity:
    """Each class is anchored in both domains; half of the target's images set the threshold."""
    source = batches.few_of_each(labelled, labels)
    target = reader.workshop.job.rng("anchors").permutation(unlabelled)[:_WATCHED_IMAGES]
    summaries = reader(np.concatenate([source, target]))["summary"]
    shaping = len(source) + len(target[::2])
    # Negative, so that the target's classes get anchors of their own.
    classes = np.concatenate([labels[source], -1 - _guesses(reader, target)])
    familiarity = Familiarity.of(summaries[:shaping], classes[:shaping])
    return Familiarity(familiarity.anchors, familiarity.fit_threshold(summaries[shaping:]))


def _project(
    reader: Reader, classes: tuple[str, ...], labelled: np.ndarray, unlabelled: np.ndarray
) -> None:
    source, target = (
        batches.thinned(labelled, _PROJECTED_IMAGES),
        batches.thinned(unlabelled, _PROJECTED_IMAGES),
    )
    rows = np.concatenate([source, target])
    columns = {
        "domain": ["source"] * len(source) + ["target"] * len(target),
        "predicted": [classes[label] for label in _guesses(reader, rows)],
    }
    reader.workshop.job.board.embeddings(reader(rows)["code"], columns)


def _guesses(reader: Reader, rows: np.ndarray) -> np.ndarray:
    return ClassTable.of(reader.model.head).best(reader(rows)["embedding"])[0]
