"""Writes a model's next version: a SavedModel, with the same model's LiteRT form inside."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

import numpy as np

from keras_attr.classify.calibration import Calibration
from keras_attr.classify.class_table import ClassTable
from keras_attr.litert.convert import NotConvertible
from keras_attr.models import AttributePredictor
from keras_attr.models.classifier import Classifier
from keras_attr.serving import graph_cache, litert_form
from keras_attr.serving.graphs import serving_module
from keras_attr.serving.litert_export import stages_of
from keras_attr.serving.manifest import EXTRA, Manifest
from keras_attr.serving.runtime import Classes, signature_names
from keras_attr.serving.saved_model import SavedModelRuntime
from keras_attr.serving.training_record import TrainingRecord
from keras_attr.serving.versions import publish
from keras_attr.serving.warmup import write_warmup

_LOG = logging.getLogger(__name__)

Exportable = Classifier | AttributePredictor


def export(
    model: Exportable,
    record: TrainingRecord,
    task: str,
    run: dict[str, Any],
    folder: Path,
    cache_dir: Path,
) -> Path:
    """Exports a float32 model as the next version in `folder`. `run` goes into the manifest."""
    try:
        stages = stages_of(model, run.get("precision") == "int8", cache_dir)
    except NotConvertible as error:
        _LOG.warning("%s The export has no LiteRT form, so using it needs TensorFlow.", error)
        stages = {}
    manifest = dataclasses.replace(_manifest(model, task, run), litert_stages=list(stages))
    classes = None
    if isinstance(model, Classifier):
        classes = Classes(ClassTable.of(model.head), model.anchors.numpy())
        model = _without_classes(model, classes)
    module, signatures = serving_module(model, manifest, classes)

    def write(version: Path) -> None:
        graph_cache.save(module, signatures, version, model, cache_dir)
        manifest.write(version)
        record.write(version / EXTRA)
        write_warmup(version, signature_names(manifest))
        if stages:
            litert_form.write_stages(version, stages)
        if stages and classes:
            litert_form.write_classes(version, classes)

    return publish(folder, write)


def _without_classes(model: Classifier, classes: Classes) -> Classifier:
    """The SavedModel keeps them apart, and its graphs then fit any number of them."""
    placeholder = ClassTable(classes.table.vectors[:1], np.zeros(1, np.float32))
    head = model.head.with_table(placeholder, [""])
    return Classifier(model.encoder, head, model.backbone, reader=model.reader, trust=model.trust)


def calibrated_as(model: Classifier, version: Path) -> Classifier:
    """A `model.keras` of format 1, with the classes and calibration of the export made from it."""
    manifest = Manifest.read(version)
    table, anchors = SavedModelRuntime(version, manifest).classes()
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
        anchors=anchors,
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
        words=dataclasses.asdict(model.trust) if model.trust else None,
    )
