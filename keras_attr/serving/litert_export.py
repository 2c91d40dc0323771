"""Converts a model to the stages of its LiteRT form, and joins those into a file for devices."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np

from keras_attr.features.litert_engine import converted
from keras_attr.layers.class_head import similarity
from keras_attr.litert.convert import Tensors, convert, convert_backbone
from keras_attr.litert.flatbuffer import chained
from keras_attr.models import AttributePredictor
from keras_attr.models.classifier import Classifier, calibrated_answer
from keras_attr.serving import litert_form
from keras_attr.serving.manifest import Manifest


def stages_of(
    model: Classifier | AttributePredictor, int8: bool, cache_dir: Path
) -> dict[str, bytes]:
    """Only the backbone has int8 weights, and only if the model was fitted on their features."""
    backbone, size = model.backbone, model.backbone.image_size
    shapes = backbone.compute_output_shape((1, size, size, 3))

    def head(features: Tensors) -> Tensors:
        if isinstance(model, AttributePredictor):
            return model.answer(features["summary"])
        encoded = model.encode(features)
        outputs = {"code": encoded["code"], "embedding": model.head.embed(encoded)}
        has_parts = encoded["attention"].shape[1] > 0
        return outputs | {"attention": encoded["attention"]} if has_parts else outputs

    return {
        "backbone": converted(backbone, cache_dir) if int8 else convert_backbone(backbone, False),
        "head": convert(head, {name: tuple(shape[1:]) for name, shape in shapes.items()}),
    }


def single_file(version: Path, manifest: Manifest) -> bytes:
    """From `pixels` to calibrated answers. It is a zip archive too, which holds `labels.json`."""
    stages, outputs = list(litert_form.read_stages(version, manifest).values()), ["probabilities"]
    if not manifest.tags:
        stages.append(_classes_stage(version, manifest))
        outputs += ["unknown", "unknown_score"]
    file = io.BytesIO(chained(stages, outputs))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr(zipfile.ZipInfo("labels.json"), json.dumps(manifest.classes))
    return file.getvalue()


def _classes_stage(version: Path, manifest: Manifest) -> bytes:
    table, anchors = litert_form.read_classes(version, manifest)

    def answer(inputs: Tensors) -> Tensors:
        return calibrated_answer(
            similarity(inputs["embedding"], table.vectors, table.metric) + table.bias,
            np.array(manifest.penalties(), np.float32),
            inputs["summary"],
            anchors,
            manifest.scale,
            manifest.least_familiarity,
        )

    return convert(answer, {"embedding": table.vectors.shape[1:], "summary": anchors.shape[1:]})
