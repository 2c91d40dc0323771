"""Compares an exported model's answers with a folder's labels."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from input_pipelines.folders import read_folder
from input_pipelines.image_set import ImageSet
from input_pipelines.splits import distinct
from input_pipelines.tables.annotations import with_image_attributes
from keras_attr import ExportedModel, Prediction
from keras_attr.errors import InputError, did_you_mean, first_few
from keras_attr.metrics import class_average_accuracy, expected_calibration_error, harmonic_mean
from keras_attr.metrics.attributes import mean_attribute_scores
from keras_attr.names import name_key
from keras_attr.preprocessing.files import inspect
from keras_attr.serving.manifest import Manifest
from train.experiment.data import own_table
from train.experiment.outcome import class_details

_LOG = logging.getLogger(__name__)
_IMAGES_AT_ONCE = 64


def evaluate(model: ExportedModel, folder: Path) -> dict[str, Any]:
    if model.task == "transfer":
        images, unreadable = read_folder(folder, inspect, "ignored")
        images = with_image_attributes(images, own_table(folder, "attributes"), unreadable, False)
        own = _positions(images.attribute_names, model)
    else:
        images = read_folder(folder, inspect)[0]
        own = _positions(images.classes, model)
        images = images.take(np.flatnonzero(own[images.labels] >= 0))
    images = distinct(images)

    predictions, known = [], []
    for start in range(0, len(images), _IMAGES_AT_ONCE):
        files = [images.read(row) for row in range(len(images))[start : start + _IMAGES_AT_ONCE]]
        predictions += model.predict(files)
        known += model.trained_on(files)
    if any(known):
        _LOG.warning(
            "The model was trained on %d of these %d images, so the scores flatter it: %s.",
            *(sum(known), len(known), first_few(sorted(images.images[known]), 3)),
        )
    score = _attribute_results if model.task == "transfer" else _class_results
    return {"images": len(images), "trained_on": sum(known)} | score(
        model, images, own, predictions
    )


def _positions(names: tuple[str, ...], model: ExportedModel) -> np.ndarray:
    """Each name's place among the model's, or −1."""
    index = {name_key(name): at for at, name in enumerate(model.classes)}
    if strangers := [name for name in names if name_key(name) not in index]:
        message = f"The model does not know {first_few(strangers)}."
        message += did_you_mean(strangers[0], model.classes)
        if len(strangers) == len(names):
            raise InputError(message)
        _LOG.warning("%s These are not scored.", message)
    return np.array([index.get(name_key(name), -1) for name in names])


def _attribute_results(
    model: ExportedModel, images: Any, own: np.ndarray, predictions: list[Prediction]
) -> dict[str, Any]:
    names = [model.classes[at] for at in own[own >= 0]]
    answers = (dict(zip(p.labels, p.probabilities, strict=True)) for p in predictions)
    present = np.array([[answer[name] > 0.5 for name in names] for answer in answers])
    return {"metrics": mean_attribute_scores(images.attributes[:, own >= 0], present)}


def _class_results(
    model: ExportedModel, images: ImageSet, own: np.ndarray, predictions: list[Prediction]
) -> dict[str, Any]:
    index = {name: at for at, name in enumerate(model.classes)}
    labels, guesses = own[images.labels], np.array([index[p.labels[0]] for p in predictions])
    confidence = np.array([p.probabilities[0] for p in predictions])
    metrics = {
        "accuracy": float(100 * np.mean(labels == guesses)),
        "class_average": class_average_accuracy(labels, guesses),
        "calibration_error": expected_calibration_error(confidence, labels == guesses),
        "flagged_unknown": float(100 * np.mean([p.unknown for p in predictions])),
    }
    seen = np.isin(model.classes, Manifest.read(model.path).seen)[labels]
    if seen.any() and not seen.all():
        halves = {"unseen": ~seen, "seen": seen}
        both = {
            n: class_average_accuracy(labels[rows], guesses[rows]) for n, rows in halves.items()
        }
        metrics |= both | {"h": harmonic_mean(**both)}
    return {"metrics": metrics} | class_details(model.classes, labels, guesses)
