"""A model's NumPy arrays, Keras layers, SavedModel and ONNX file give the same answers."""

import dataclasses
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_attr.core.model import FeaturePipeline, FittedState, Model
from keras_attr.core.support_set import SupportSet
from keras_attr.evaluation.policy import Policy
from keras_attr.export.onnx_file import onnx_file
from keras_attr.export.writing import write_model
from keras_attr.features.encoder import Encoder
from keras_attr.heads.calibration import Calibration
from keras_attr.heads.class_table import ClassTable
from keras_attr.heads.embedding import UNIT, Embedder, Parts, Projection, tag_embedder
from keras_attr.heads.novelty import Anchors
from keras_attr.heads.whitening import Whitening
from keras_attr.kinds.classes.fit import FewShotFit
from keras_attr.kinds.classes.head import Classes
from keras_attr.kinds.columns.fit import ColumnFit
from keras_attr.kinds.tags.head import Tags
from keras_attr.models.conversion import to_keras
from keras_attr.rows import unit_rows
from keras_attr.store.manifest import Manifest
from keras_attr.store.version import Version
from tests.support import encoded, onnx_outputs

SIZE = 16


@pytest.fixture(scope="module")
def pipeline(dinov2):
    return FeaturePipeline(Encoder.named(dinov2, SIZE, engine="onnx", precision="float32"))


def fitted_model(kind, count, rng, features):
    """With all the views, a promise that sends some images to review, and a cost."""
    channels, rows = features["maps"].shape[-1], np.arange(len(features["maps"]))
    parts = Parts(*rng.normal(size=(2, 2, channels)).astype(np.float32))
    viewer, names = Embedder(parts, details=True), [f"{at % 2}: né {at}" for at in range(count + 2)]
    views = viewer.views(features)
    policy = Policy(95, {names[1]: 3.0}, rng.uniform(0.2, 0.6), rng.random())
    if kind == "views":
        fit = FewShotFit(viewer, views, rows % len(names), names, policy=policy)
    else:
        labels = np.zeros((len(rows), len(names)), int)
        for column in range(2):
            labels[rows, rng.choice(np.arange(column, len(names), 2), len(rows))] = 1
        fit = ColumnFit(viewer, views, labels, names, [name[0] for name in names], policy=policy)
    return fit.fitted(rows[:-2])


def random_model(kind, count, rng, features):
    def noise(*shape):
        return rng.normal(size=shape).astype(np.float32)

    names, width = [f"né {at}" for at in range(count)], features["summary"].shape[1]
    anchors = Anchors(unit_rows(features["summary"][:2]), names[:2])
    if kind == "tags":
        head = Tags.of(names, [(noise(width, count), noise(count)) for _ in range(2)])
        finish = {"slopes": rng.random(count), "offsets": noise(count), "unknown_below": 0.999}
        head = dataclasses.replace(head, thresholds=rng.random(count), anchors=anchors, **finish)
        return tag_embedder(), head

    channels = features["maps"].shape[-1]
    parts = Parts(noise(2, channels), noise(2, channels) / 10)
    if kind == "trained":
        more = {"kernel": noise(channels, 2 * channels), "prototypes": noise(2, 3, channels)}
        parts = dataclasses.replace(parts, softmax=True, **more)
        projections = (Projection("code", UNIT),)
    else:
        views, share = Embedder(parts).views(features), rng.uniform(0.1, 0.9)
        labels = np.arange(len(views["code"])) % 2
        projections = tuple(
            Projection(name, UNIT * own**0.5, Whitening.fit(views[name], labels))
            for name, own in (("code", 1 - share), ("summary", share))
        )
    embedder = Embedder(parts, projections)
    vectors = unit_rows(noise(count, embedder(features)["embedding"].shape[1]))
    calibration = Calibration(rng.uniform(1, 20), rng.random(), unknown_below=0.999)
    return embedder, Classes(
        names,
        ClassTable(vectors, noise(count) * (kind == "trained")),
        anchors,
        calibration,
        names[:1],
    )


@pytest.mark.parametrize("kind", ["nearest mean", "trained", "tags", "views", "columns"])
@settings(max_examples=3)
@given(seed=st.integers(0, 999), count=st.integers(2, 9))
def test_any_model_answers_alike_in_all_three(kind, pipeline, cache, seed, count):
    rng = np.random.default_rng(seed)
    pixels = rng.integers(0, 256, (6, SIZE, SIZE, 3), np.uint8)
    seen = [pipeline(one, details=True) for one in pixels]
    features = {name: np.concatenate([one[name] for one in seen]) for name in seen[0]}
    make = fitted_model if kind in ("views", "columns") else random_model
    embedder, head = make(kind, count, rng, features)
    model = Model(pipeline, FittedState(embedder, head, SupportSet()))
    in_numpy = head.answers()(embedder(features))

    in_keras = to_keras(model.state, pipeline.backbone.keras_backbone()).answer(pixels)
    with tempfile.TemporaryDirectory() as folder:
        manifest = Manifest.of("transfer" if kind == "tags" else "fsl", pipeline, head, {})
        version = Version(write_model(model, manifest, Path(folder), cache))
        saved, in_onnx = version.runtime("tensorflow"), onnx_outputs(onnx_file(version), pixels)
        replies = [reply.outputs for reply in saved.run("scores", list(map(encoded, pixels)))]
    asked = {"probabilities", "priorities", "unknown_score", "unknown", "present", "review"}
    for name in asked & in_numpy.keys():
        expected = np.float32(in_numpy[name])
        # The Keras model has no policy.
        if name not in ("review", "priorities", "present" * (kind == "columns")):
            np.testing.assert_allclose(np.float32(in_keras[name]), expected, atol=2e-3)
        served = np.float32([outputs[name] for outputs in replies])
        np.testing.assert_allclose(served, expected, atol=2e-3, err_msg=name)
        np.testing.assert_allclose(np.float32(in_onnx[name]), expected, atol=2e-3, err_msg=name)
    if kind == "columns":
        assert in_onnx["answers"].tolist() == [list(outputs["answers"]) for outputs in replies]
        for outputs, present in zip(replies, in_numpy["present"], strict=True):
            answers = zip(outputs["columns"], outputs["answers"], strict=True)
            assert [f"{c}: {value}" for c, value in answers] == np.array(head.names)[
                present
            ].tolist()
