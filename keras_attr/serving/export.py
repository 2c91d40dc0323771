"""Writes a version of a SavedModel."""

import dataclasses
from pathlib import Path
from typing import Any

import tensorflow as tf

from keras_attr.classify.calibration import Calibration
from keras_attr.classify.class_table import ClassTable
from keras_attr.errors import UsageError, first_line
from keras_attr.models import AttributePredictor
from keras_attr.models.classifier import Classifier
from keras_attr.serving.manifest import EXTRA, Manifest
from keras_attr.serving.signatures import serving_module
from keras_attr.serving.training_record import TrainingRecord
from keras_attr.serving.versions import publish

Exportable = Classifier | AttributePredictor


def export(
    model: Exportable, record: TrainingRecord, task: str, run: dict[str, Any], folder: Path
) -> Path:
    """Exports a float32 model as the next version in `folder`. `run` goes into the manifest."""
    manifest = _manifest(model, task, run)
    return save_version(*serving_module(model, manifest), manifest, record, folder)


def save_version(
    module: Any, signatures: Any, manifest: Manifest, record: TrainingRecord, folder: Path
) -> Path:
    def write(version: Path) -> None:
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module, str(version), signatures, options)
        manifest.write(version)
        record.write(version / EXTRA)

    return publish(folder, write)


def load_module(version: Path) -> Any:
    try:
        return tf.saved_model.load(str(version))
    except Exception as error:  # Each file of a SavedModel has a reader with errors of its own.
        raise UsageError(
            f"{version} is damaged: {first_line(error)}\n"
            "`keras-attr export RUN_FOLDER` writes the model again."
        ) from error


def calibrated_as(model: Classifier, version: Path) -> Classifier:
    """A `model.keras` of format 1, with the classes and calibration of the export made from it."""
    manifest, module = Manifest.read(version), load_module(version)
    table = ClassTable(module.vectors.numpy(), module.bias.numpy())
    return Classifier(
        model.encoder,
        model.head.with_table(table, manifest.classes),
        model.backbone,
        calibration=Calibration(
            manifest.scale,
            manifest.seen_penalty,
            manifest.unknown_below,
            tuple(manifest.example_bias),
        ),
        seen=manifest.seen,
        anchors=module.anchors.numpy(),
        transform=manifest.transform() if manifest.class_vector_transform else None,
    )


def _manifest(model: Exportable, task: str, run: dict[str, Any]) -> Manifest:
    size = model.backbone.image_size
    if isinstance(model, AttributePredictor):
        return Manifest(task, list(model.attribute_names), size, run, tags=True)
    calibration, transform = model.calibration, model.transform
    return Manifest(
        task,
        model.classes,
        size,
        run,
        metric=model.head.metric,
        seen=list(model.seen),
        seen_penalty=calibration.seen_penalty,
        scale=calibration.scale,
        unknown_below=calibration.unknown_below,
        example_bias=list(calibration.example_bias),
        attribute_names=transform.attribute_names if transform else [],
        class_vector_transform=dataclasses.asdict(transform) if transform else None,
    )
