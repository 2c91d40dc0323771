import shutil

import keras
import numpy as np
import pytest

import keras_attr
from keras_attr.layers import ClassifierHead, PartEncoder
from keras_attr.models import LDVA, SelfTraining
from tests.support import CLASSES, assert_same_weights, board_tags, checkpoint, draw_class, quick


@pytest.fixture(scope="module")
def adapted(zoo, sketches, tmp_path_factory):
    return quick("da", sketches, tmp_path_factory.mktemp("da"), source=zoo, export=True)


def test_both_scores_are_reported_and_the_export_knows_the_classes(adapted):
    assert {"source_only", "adapted"} <= adapted.metrics.keys()
    assert keras_attr.load(adapted.export).classes == CLASSES


def test_tensorboard_shows_pseudo_labels_and_both_domains(adapted):
    assert {"train/confident", "pseudo_labels/balance", "class_share/fox"} <= board_tags(
        adapted.out
    )["adapt"]
    board = adapted.out / "tensorboard"
    rows = (board / "codes_metadata.tsv").read_text("utf-8").splitlines()[1:]
    assert {row.split("\t")[0] for row in rows} == {"source", "target"}
    assert len(np.loadtxt(board / "codes.tsv")) == len(rows)
    assert "codes.tsv" in (board / "projector_config.pbtxt").read_text()


def test_shuffled_target_labels_give_the_same_weights(adapted, zoo, sketches, tmp_path):
    paths = sorted(sketches.rglob("*.png"))
    for path, other in zip(paths, np.random.default_rng(0).permutation(paths), strict=True):
        (tmp_path / "shuffled" / other.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, tmp_path / "shuffled" / other.parent.name / other.name)
    shuffled = quick("da", tmp_path / "shuffled", tmp_path, source=zoo)
    assert_same_weights(checkpoint(shuffled.out, "adapt"), checkpoint(adapted.out, "adapt"))


def test_an_unlabelled_and_very_unequal_target_keeps_its_shares(tmp_path):
    for number, count in enumerate((90, 5, 5)):
        draw_class(tmp_path / "source" / str(number), number, 20)
        draw_class(tmp_path / "target", number, count, seed=number + 1)
    settings = {"fine_tune": True, "augment": "drawings", "learning_rate": 0.003, "threshold": 0.9}
    result = quick(
        "da",
        tmp_path / "target",
        tmp_path,
        export=True,
        source=tmp_path / "source",
        steps_per_epoch=40,
        refit=True,
        **settings,
    )
    assert (
        "adapted" not in result.metrics and "no labelled test images" in result.results["notes"][0]
    )
    guesses = [
        p.labels[0] for p in keras_attr.load(result.export).predict((tmp_path / "target").iterdir())
    ]
    assert [guesses.count(name) for name in "012"] == pytest.approx([90, 5, 5], abs=2)


def test_the_teacher_guesses_with_a_running_average_of_the_weights():
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    features = {"maps": rng.normal(size=(8, 3, 3, 4)), "summary": rng.normal(size=(8, 4))}
    features = {name: values.astype("float32") for name, values in features.items()}
    model = LDVA(PartEncoder(2, 3), ClassifierHead(3))
    guessed = np.asarray(keras.ops.softmax(model(features) * model.head.scale)).mean(axis=0)
    model.compile(keras.optimizers.Adam(0.1))
    student, start = SelfTraining(model, teacher_momentum=0.75), model.get_weights()
    model.head.class_vectors.assign(-model.head.class_vectors)
    batch = dict.fromkeys(("source", "target", "distorted_target"), features)
    student.train_step(batch | {"labels": np.arange(8) % 3})

    np.testing.assert_allclose(student.shares, 0.1 * guessed, rtol=1e-5)
    for average, before, after in zip(student.averages, start, model.get_weights(), strict=True):
        np.testing.assert_allclose(average, 0.75 * before + 0.25 * after, atol=1e-6)
