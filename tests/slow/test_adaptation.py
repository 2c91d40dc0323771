import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
import scipy.special
from PIL import Image

import keras_attr
from input_pipelines.augmentation import DISTORTIONS, distort
from keras_attr.layers import ClassifierHead, PartEncoder
from keras_attr.models import LDVA, SelfTraining
from keras_attr.rows import unit_rows
from tests.support import (
    CLASSES,
    assert_same_weights,
    board_tags,
    checkpoint,
    draw_class,
    quick,
    requested,
)
from train import api, teach
from train.fitting.verdict import Answers, Evidence, separation
from train.papers.ldva.da.neighbours import spread
from train.runner import load_data


@pytest.fixture(scope="module")
def adapted(zoo, sketches, tmp_path_factory):
    out = tmp_path_factory.mktemp("da")
    return quick("da", sketches, out, source=zoo, export=True, settle_epochs=1, fall_back=False)


def test_both_scores_are_reported_and_the_export_knows_the_classes(adapted):
    verdict = adapted.results["adaptation"]
    assert {"source_only", "adapted"} <= adapted.metrics.keys()
    assert adapted.metrics["exported"] == adapted.metrics[verdict["exported"]]
    assert verdict["reason"] in adapted.results["notes"]
    assert keras_attr.load(adapted.export).classes == CLASSES
    expected = adapted.results["expected"]
    recalls = [row["recall"] for row in adapted.results["classes"] if row["count"]]
    assert expected["value"] == pytest.approx(np.mean(recalls)) and expected["plain"] is not None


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
    chosen = shuffled.results["adaptation"]["exported"]
    assert shuffled.metrics["exported"] == shuffled.metrics[chosen]


def test_the_model_that_is_kept_is_the_settled_one(adapted):
    kept = [w.tobytes() for w in keras.saving.load_model(adapted.out / "model.keras").get_weights()]
    for stage, is_kept in (("adapt", False), ("adapt-settle", True)):
        arrays = checkpoint(adapted.out, stage).values()
        assert any(w.size > 100 and w.any() and w.tobytes() in kept for w in arrays) == is_kept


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
        fall_back=False,
        **settings,
    )
    assert "adapted" not in result.metrics
    assert "no labelled test images" in " ".join(result.results["notes"])
    guesses = [
        p.labels[0] for p in keras_attr.load(result.export).predict((tmp_path / "target").iterdir())
    ]
    assert [guesses.count(name) for name in "012"] == pytest.approx([90, 5, 5], abs=2)


@pytest.fixture(scope="module")
def tinted(zoo, tmp_path_factory):
    """The same species, drawn anew under a strong red light."""
    folder = tmp_path_factory.mktemp("data") / "tinted"
    for number, name in enumerate(CLASSES):
        for path in draw_class(folder / name, number, 15, seed=1):
            image = Image.open(path).convert("RGB")
            Image.blend(image, Image.new("RGB", image.size, "red"), 0.4).save(path)
    return folder


def in_closed_form(target, source, dinov2, **overrides):
    overrides = {"image_size": 56, "fall_back": False} | overrides
    return api.train("da", target, source=source, backbone=dinov2, overrides=overrides)


def test_a_folder_adapts_in_closed_form_and_its_export_can_be_taught(tinted, zoo, dinov2):
    result = in_closed_form(tinted, zoo, dinov2)
    assert result.results["fit"] == "closed form"
    assert result.metrics["exported"] == result.metrics["adapted"]
    assert result.metrics["adapted"] > result.metrics["source_only"] + 10
    draw_class(Path("lesson/dodo"), 20, 4)
    assert teach.main([str(result.export.parent), "--examples", "lesson", "--force"]) == 0
    assert keras_attr.load(result.export.parent).classes == [*CLASSES, "dodo"]


def test_the_closed_form_learns_nothing_from_the_targets_labels(tinted, zoo, dinov2):
    paths = sorted(tinted.rglob("*.png"))
    for path, other in zip(paths, np.random.default_rng(0).permutation(paths), strict=True):
        Path("shuffled", other.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, Path("shuffled", other.parent.name, other.name))
    one, other = (
        keras_attr.load(in_closed_form(target, zoo, dinov2, refit=False).export).predict(paths[::9])
        for target in (tinted, Path("shuffled"))
    )
    assert [p.labels[0] for p in one] == [p.labels[0] for p in other]


def small_model():
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    features = {"maps": rng.normal(size=(8, 3, 3, 4)), "summary": rng.normal(size=(8, 4))}
    features = {name: values.astype("float32") for name, values in features.items()}
    return LDVA(PartEncoder(2, 3), ClassifierHead(3)), features


def test_the_teacher_guesses_with_a_running_average_of_the_weights():
    model, features = small_model()
    guessed = np.asarray(keras.ops.softmax(model(features) * model.head.scale)).mean(axis=0)
    model.compile(keras.optimizers.Adam(0.1))
    student, start = SelfTraining(model, teacher_momentum=0.75), model.get_weights()
    model.head.class_vectors.assign(-model.head.class_vectors)
    batch = dict.fromkeys(("source", "target", "distorted_target"), features)
    student.train_step(batch | {"labels": np.arange(8) % 3})

    np.testing.assert_allclose(student.shares, 0.1 * guessed, rtol=1e-5)
    for average, before, after in zip(student.averages, start, model.get_weights(), strict=True):
        np.testing.assert_allclose(average, 0.75 * before + 0.25 * after, atol=1e-6)


def test_the_voters_name_the_guesses_and_their_shares_enter_the_targets_loss_alone():
    model, features = small_model()
    logits = np.asarray(model(features)) * model.head.scale
    embeddings = np.asarray(model.head.embed(model.encode(features)))
    model.compile(keras.optimizers.SGD(0.0))
    student = SelfTraining(model, threshold=0.9, debias=1.0, voters=8)
    student.set_voters(embeddings, np.tile([0.1, 0.1, 0.8], (8, 1)), say=1.0)
    batch = dict.fromkeys(("source", "target", "distorted_target"), features)
    labels = np.arange(8) % 3
    logs = student.train_step(batch | {"labels": labels})

    np.testing.assert_allclose(student.prior, [0, 0, 0.02], atol=1e-7)
    on_source = scipy.special.log_softmax(logits, axis=1)[np.arange(8), labels]
    on_target = scipy.special.log_softmax(logits + np.log([0.01, 0.01, 0.03]), axis=1)[:, 2]
    assert float(logs["task"]) == pytest.approx(-on_source.mean() - on_target.mean(), rel=1e-4)


def test_by_size_the_loss_is_the_mean_over_the_images_of_both_domains():
    model, features = small_model()
    losses = -scipy.special.log_softmax(np.asarray(model(features)) * model.head.scale, axis=1)
    model.compile(keras.optimizers.SGD(0.0))
    batch = dict.fromkeys(("source", "target", "distorted_target"), features)
    labels = np.arange(8) % 3
    logs = SelfTraining(model, target_share=0.75).train_step(batch | {"labels": labels})

    all_images = np.concatenate([losses[np.arange(8), labels], *[losses.min(axis=1)] * 3])
    assert float(logs["task"]) == pytest.approx(all_images.mean(), rel=1e-4)


def test_sampling_thins_the_training_images_and_keeps_the_test_split(zoo, sketches):
    def loaded(seed=0, **overrides):
        return load_data(
            requested("da", str(sketches), source=(str(zoo),), overrides=overrides, seed=seed)
        )

    whole, sampled = loaded(), loaded(source_images=50, target_images=20)
    assert len(sampled.sources[0].rows("train", "validation")) == 50
    assert len(sampled.target.rows("train")) == 20
    tested = [list(data.target.images[data.target.rows("test")]) for data in (whole, sampled)]
    assert tested[0] == tested[1] != []
    assert set(loaded(1, source_images=50).sources[0].images) != set(sampled.sources[0].images)


def assert_has_the_classes_of(stage, result):
    vectors = keras.saving.load_model(result.out / "model.keras").head.class_vectors.numpy()
    alike = [w for w in checkpoint(result.out, stage).values() if w.shape == vectors.shape]
    assert any(np.allclose(vectors, unit_rows(w), atol=1e-6) for w in alike)


def test_harmful_adaptation_leaves_the_source_only_model_as_the_export(zoo, sketches, tmp_path):
    harmful = {"adapt_learning_rate": 30.0, "refit": True, "steps_per_epoch": 15}
    result = quick("da", sketches, tmp_path, source=zoo, **harmful)
    assert result.results["adaptation"]["exported"] == "source_only"
    assert result.metrics["exported"] == result.metrics["source_only"]
    assert not result.results["refit"] and "refitted" not in " ".join(result.results["notes"])
    assert_has_the_classes_of("source", result)


def test_a_refit_that_draws_an_objection_is_dropped(zoo, sketches, tmp_path, monkeypatch):
    objections = iter([None, "it went wrong"])
    monkeypatch.setattr(Evidence, "objection", lambda self: next(objections))
    result = quick("da", sketches, tmp_path, source=zoo, refit=True)
    assert result.results["adaptation"]["exported"] == "adapted" and not result.results["refit"]
    assert_has_the_classes_of("adapt", result)


def answers(guesses, confidence=0.95, right=100):
    """Ten classes; every fifth guess is a doubtful one."""
    sure = np.where(np.arange(len(guesses)) % 5 == 0, confidence - 0.2, confidence)[:, None]
    return Answers(np.where(np.eye(10)[guesses], sure, (1 - sure) / 9), np.arange(100) < right)


GUESSES = np.repeat(np.arange(10), 20)


@pytest.mark.parametrize(
    ("after", "apart", "objection"),
    [
        (answers(GUESSES), 90, None),
        (answers(np.where(np.arange(200) % 5, GUESSES, 9 - GUESSES)), 90, None),
        (answers(GUESSES, right=95), 90, None),
        (answers(GUESSES // 2), 90, "fewer classes"),
        (answers(np.minimum(GUESSES, 8)), 90, "overturned 10.0%"),
        (answers(9 - GUESSES), 90, "overturned 100.0%"),
        (answers(GUESSES, right=70), 90, "on the source"),
        (answers(GUESSES), 5, "looks like the source"),
    ],
)
def test_the_verdict_objects_to_each_kind_of_harm(after, apart, objection):
    found = Evidence.of(answers(GUESSES), after, apart).objection()
    assert objection in found if objection else found is None


@pytest.mark.parametrize(
    ("before", "kept"),
    [
        (answers(GUESSES // 5, confidence=0.4), True),
        (answers(GUESSES // 5), False),
        (answers(9 - GUESSES, confidence=0.4), False),
    ],
    ids=["crowded and doubtful", "crowded but sure", "doubtful but varied"],
)
def test_only_a_lost_source_only_model_may_be_overturned(before, kept):
    assert (Evidence.of(before, answers(GUESSES), 90).objection() is None) == kept


def test_sure_answers_may_be_overturned_only_where_they_split_neighbours():
    rng = np.random.default_rng(0)
    features = np.eye(10)[GUESSES] + 0.05 * rng.normal(size=(200, 10))
    scattered = np.where(rng.random(200) < 0.5, rng.integers(10, size=200), GUESSES)
    assert "overturned" in Evidence.of(answers(scattered), answers(GUESSES), 90).objection()
    assert not Evidence.of(answers(scattered), answers(GUESSES), 90, features).objection()
    for worse in (scattered, np.where(GUESSES < 2, 1 - GUESSES, GUESSES)):
        found = Evidence.of(answers(GUESSES), answers(worse), 90, features)
        assert found.mended == 0 and "overturned" in found.objection()


def test_separation_tells_a_shift_from_another_sample():
    source, same = np.random.default_rng(0).normal(size=(2, 300, 8))
    assert abs(separation(source, same[:100])) < 10
    assert separation(source, same[:100] + 4) > 95


@pytest.mark.parametrize("sizes", [(60, 60, 60), (150, 20, 10)])
def test_spreading_gives_an_under_guessed_class_its_cluster(sizes):
    rng = np.random.default_rng(0)
    truth = np.repeat(np.arange(3), sizes)
    embeddings = np.eye(8)[truth] + 0.1 * rng.normal(size=(len(truth), 8))
    guesses = np.where((truth == 2) & (np.arange(len(truth)) % 3 > 0), 0, truth)
    votes = spread(embeddings, 0.01 + 0.97 * np.eye(3)[guesses], neighbours=7)
    assert votes.argmax(axis=1).tolist() == truth.tolist()
    np.testing.assert_allclose(votes.sum(axis=1), 1)


def test_too_few_images_keep_their_own_guesses():
    assert spread(np.eye(3), np.eye(3), neighbours=7).tolist() == np.eye(3).tolist()


def test_restyling_follows_its_seed_and_stays_in_range_even_for_a_blank_image():
    pixels = np.zeros((32, 16, 16, 3), "uint8")
    pixels[1:, 4:12, 7:9] = 255
    first, again, plain = (
        distort(pixels, [1, 0], DISTORTIONS[name]).numpy()
        for name in ("restyled_digits", "restyled_digits", "digits")
    )
    assert np.array_equal(first, again) and 0 <= first.min() <= first.max() <= 255
    assert np.ptp(first, axis=-1).max() > 50 > np.ptp(plain, axis=-1).max()
