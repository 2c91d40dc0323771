"""The second backbone is asked only where the first is in doubt, and every form answers alike."""

import numpy as np
import pytest

from keras_attr import ImageClassifier, presets, recipes
from keras_attr.features.encoder import Encoder
from keras_attr.preprocessing import load_image
from keras_attr.store.version import Version
from tests import tiny_siglip
from tests.support import onnx_outputs, pattern
from tests.test_shrinking import SIZE, tinted
from train import export


@pytest.fixture
def fitted(dinov2, tmp_path, monkeypatch, untraced):
    """Fits a classifier that keeps its second backbone, whatever that scores."""
    monkeypatch.setattr(presets, "DEFAULT_BACKBONE", dinov2)
    monkeypatch.setattr(presets, "DEFAULT_IMAGE_SIZE", SIZE)
    reader = str(tiny_siglip.write(tmp_path / "siglip"))
    step = recipes._second_backbone(reader)._replace(is_required=True)
    monkeypatch.setattr(recipes, "steps_for", lambda *_: (step,))
    files, names, _ = tinted("labelled", 60, 0)
    return lambda **options: ImageClassifier(dinov2, SIZE, **options).fit(files, names)


def readings_for(model, images, monkeypatch):
    """Returns the predictions, and how many images the second backbone was asked about."""
    asked, encode = [], Encoder.__call__

    def counting(encoder, pixels):
        asked.append("siglip" in encoder.origin)
        return encode(encoder, pixels)

    with monkeypatch.context() as patch:
        patch.setattr(Encoder, "__call__", counting)
        return model.predict(images), sum(asked)


def test_only_doubtful_images_cost_the_second_backbone(fitted, monkeypatch):
    estimator = fitted()
    model, (clear, truth, _) = estimator.save("model"), tinted("new", 30, 1)
    predictions, readings = readings_for(model, clear, monkeypatch)
    assert readings < 15 and [found.labels[0] for found in predictions] == truth
    strange = [np.asarray(pattern(seed)) for seed in range(6)]
    assert readings_for(model, strange, monkeypatch)[1] == 6

    images = [*(load_image(file, SIZE) for file in clear[:6]), *(s[:SIZE, :SIZE] for s in strange)]
    in_onnx = onnx_outputs(export.export("model", format="onnx"), np.stack(images))
    predictions = model.predict(images)
    surest = pytest.approx([found.probabilities[0] for found in predictions], abs=0.01)
    assert in_onnx["probabilities"].max(axis=1) == surest
    assert estimator.predict_proba(images).max(axis=1) == surest
    assert in_onnx["unknown"].tolist() == [found.unknown for found in predictions]
    assert model.encode(images[:1]).any()
    watch = model.drift_watch()
    model.predict(clear, watch=watch)
    assert watch.verdict().state != "drifted"


def test_a_promise_rests_on_both_backbones_and_a_lesson_fits_the_first_again(fitted, monkeypatch):
    clear = tinted("new", 12, 1)[0]
    assert readings_for(fitted(min_accuracy=80).save("promised"), clear, monkeypatch)[1] == 12
    taught = fitted().save("model").teach(remove=["red"])
    assert len(Version(taught.path).inference_graph.first_opinion.vectors) == 2
