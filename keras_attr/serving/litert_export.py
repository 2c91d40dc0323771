"""Converts a model to the stages of its LiteRT form, and joins those into a file for devices."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np

from keras_attr.backbones import Backbone
from keras_attr.features.litert_engine import converted
from keras_attr.layers.class_head import similarity
from keras_attr.litert.convert import Tensors, convert, convert_backbone
from keras_attr.litert.flatbuffer import chained, with_outputs
from keras_attr.models import AttributePredictor
from keras_attr.models.classifier import Classifier, calibrated_answer
from keras_attr.models.reading import feature_shapes
from keras_attr.serving import litert_form
from keras_attr.serving.manifest import Manifest


def stages_of(
    model: Classifier | AttributePredictor, int8: bool, cache_dir: Path
) -> dict[str, bytes]:
    """Only backbones have int8 weights, and only if the model was fitted on their features."""

    def of_backbone(backbone: Backbone) -> bytes:
        return converted(backbone, cache_dir) if int8 else convert_backbone(backbone, int8=False)

    def head(features: Tensors) -> Tensors:
        if isinstance(model, AttributePredictor):
            return model.answer(features)
        encoded = model.encode(features)
        outputs = {name: encoded[name] for name in ("code", "summary")}
        if encoded["attention"].shape[1]:
            outputs["attention"] = encoded["attention"]
        return outputs | {"embedding": model.head.embed(encoded)}

    stages = {"backbone": of_backbone(model.backbone)}
    if model.reader:
        stages["reader"] = with_outputs(of_backbone(model.reader), {"reading": "summary"})
    shapes = feature_shapes(model.backbone, model.reader)
    return stages | {"head": convert(head, {name: shape[1:] for name, shape in shapes.items()})}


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
