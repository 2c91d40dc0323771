"""The tiny student, from the real MobileNet and a few steps, in each of its forms."""

from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import keras_attr
from keras_attr.preprocessing import load_image
from keras_attr.shrinking import tiny
from tests.support import board_tags, onnx_outputs
from tests.test_shrinking import best, saved, tinted
from train import export

SIZE = 96


def test_it_learns_is_small_and_answers_alike_everywhere(dinov2, monkeypatch):
    monkeypatch.setattr(tiny, "IMAGE_SIZE", SIZE)
    monkeypatch.setattr(tiny.TinyStudent, "fewest_images", 100)
    files, names, _ = tinted("labelled", 30, 0)
    with monkeypatch.context() as untraced:
        untraced.setattr(
            "keras_attr.export.graphs.trace",
            lambda _, folder, __: (folder / "saved_model.pb").touch(),
        )
        untraced.setenv("KERAS_ATTR_CACHE", str(Path("cache").absolute()))
        teacher = saved(files, names, backbone=dinov2)
    student = teacher.shrink(files + tinted("pile", 40, 1)[0], "tiny", steps=4)
    new, truth, _ = tinted("new", 12, 2)
    assert np.mean(np.array(best(student, new)) == truth) > 0.8
    assert "labelled images that neither" in " ".join(student.report)
    (tags,) = board_tags("teacher-tiny").values()
    assert {"epoch_answers_loss", "epoch_features_loss"} <= tags
    assert student.explain(new[0]).winner == best(student, new[:1])[0]

    def probabilities(model, images):
        by_label = (
            dict(zip(p.labels, p.probabilities, strict=True)) for p in model.predict(images)
        )
        return np.array([[found[name] for name in model.classes] for found in by_label])

    pixels = np.stack([load_image(file, SIZE) for file in new])
    wanted = pytest.approx(probabilities(student, pixels), abs=0.01)
    assert probabilities(keras_attr.load(student.path, engine="tensorflow"), pixels) == wanted
    litert, onnx = (export.export(student.path, format=name) for name in ("litert", "onnx"))
    assert onnx_outputs(onnx, pixels)["probabilities"] == wanted
    answer = Interpreter(str(litert)).get_signature_runner()
    assert np.concatenate([answer(pixels=one[None])["probabilities"] for one in pixels]) == wanted
    assert max(litert.stat().st_size, onnx.stat().st_size) < 2.5e6
