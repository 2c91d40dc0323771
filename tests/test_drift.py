"""What counts as drift, and what must not."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageFilter

import keras_attr
from keras_attr.core.support_set import SupportImages
from keras_attr.drift import DriftWatch, Reference
from keras_attr.preprocessing.thumbnails import light_and_focus, thumbnail
from keras_attr.store.version import Version
from tests.served import shared_model
from tests.support import draw_class, encoded, pattern

CENTRES = np.random.default_rng(0).normal(size=(6, 128))
LABELS = np.arange(200) % 5
TRAINING, FOREIGN = LABELS[:75], np.full(200, 5)


def summaries_of(labels, seed):
    return CENTRES[labels] + np.random.default_rng(seed).normal(size=(len(labels), 128))


def reference_of(summaries, labels, groups=None, measures=None):
    kept = SupportImages.of(np.arange(len(labels)), labels, {"summary": summaries}, groups)
    return Reference(kept, np.zeros((len(kept), 2)) if measures is None else measures)


def state(reference, summaries):
    return reference.judge(summaries, np.zeros((len(summaries), 2))).state


@pytest.mark.parametrize("labels", [TRAINING, np.eye(5, dtype=int)[TRAINING]], ids=["class", "tag"])
def test_strangers_are_drift_and_another_mix_of_classes_is_not(labels):
    reference = reference_of(summaries_of(TRAINING, 1), labels)
    for stream in (LABELS, LABELS * 0, LABELS % 2 + 3):
        assert state(reference, summaries_of(stream, 2)) == "steady"
    assert state(reference, summaries_of(np.where(LABELS < 2, 5, LABELS), 2)) == "drifted"


def test_copies_of_a_training_image_count_as_one():
    groups = np.repeat(np.arange(20), 20)
    copies, stream = summaries_of(LABELS[:20], 1)[groups], summaries_of(LABELS, 2)
    assert state(reference_of(copies, LABELS[groups]), stream) == "drifted"
    assert state(reference_of(copies, LABELS[groups], groups), stream) == "steady"


def test_one_image_sent_again_and_again_counts_once():
    reference = reference_of(summaries_of(TRAINING, 1), TRAINING)
    stream = np.vstack([summaries_of(LABELS[:40], 2), *[summaries_of(FOREIGN[:1], 3)] * 160])
    found = reference.judge(stream, np.zeros((200, 2)))
    assert (found.state, found.images) == ("steady", 41)
    assert state(reference, stream[30:]) == "waiting"


def test_a_class_that_was_always_dark_is_not_drift():
    measures = np.outer(TRAINING == 0, [-2, 0])
    reference = reference_of(summaries_of(TRAINING, 1), TRAINING, measures=measures)
    dark = np.tile([-2.0, 0], (200, 1))
    assert reference.judge(summaries_of(LABELS * 0, 2), dark).state == "steady"
    assert "darker" in reference.judge(summaries_of(LABELS * 0 + 1, 2), dark).message


@pytest.mark.parametrize(("latest", "expected"), [(True, "steady"), (False, "drifted")])
def test_a_server_judges_the_last_images_and_a_folder_is_judged_whole(latest, expected):
    unmeasured = np.full((75, 2), np.nan)
    watch = DriftWatch(
        reference_of(summaries_of(TRAINING, 1), TRAINING, None, unmeasured), None, latest
    )
    for summary in (*summaries_of(FOREIGN, 2), None, *summaries_of(LABELS, 3)):
        watch.observe(b"", summary)
    assert (watch.verdict().state, watch.verdict().images) == (expected, 200)


def test_blank_and_tiny_images_can_be_measured():
    for size in ((1, 1), (50, 50), (3000, 2)):
        assert np.isfinite(light_and_focus(thumbnail(encoded(Image.new("RGB", size))))).all()


@pytest.fixture(scope="module")
def pets(dinov2):
    return shared_model(dinov2)


def test_predict_names_what_changed_without_the_cache(pets, monkeypatch):
    monkeypatch.setenv("KERAS_ATTR_CACHE", str(Path("cache").resolve()))
    model = keras_attr.load(pets)
    usual = [Image.open(p) for n in range(10) for p in draw_class(Path(str(n)), n, 5, seed=1)]

    def message(images):
        model.predict([*images, b"junk"], watch=(watch := model.drift_watch()))
        return watch.verdict().message

    assert "different in what they show" in message(map(pattern, range(40)))
    assert message(usual).endswith("look like the training images.")
    assert "darker" in message(ImageEnhance.Brightness(one).enhance(0.5) for one in usual)
    assert "blurred" in message(one.filter(ImageFilter.GaussianBlur(2)) for one in usual)


def test_a_model_that_cannot_be_watched_says_why(pets):
    version = Version(pets / "1")
    assert "TensorFlow" in DriftWatch.of(version, "tensorflow").verdict().message
    one_each = np.unique(version.support.images.labels, return_index=True)[1]
    for rows in (one_each, one_each[:0]):
        version.support = dataclasses.replace(
            version.support, images=Version(pets / "1").support.images.take(rows)
        )
        watch = DriftWatch.of(version)
        watch.observe(b"", np.ones(3))
        assert watch.verdict().state == "off" and "too few" in watch.verdict().message
