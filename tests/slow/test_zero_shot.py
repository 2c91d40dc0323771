import json
import shutil

import keras
import numpy as np
import pytest

import keras_attr
from keras_attr.preprocessing import load_image
from tests import support
from tests.support import assert_same_weights, checkpoint, quick, read_csv, requested
from train import run
from train.runner import load_data


def test_a_run_writes_its_folder_and_results(zero_shot):
    results = json.loads((zero_shot.out / "results.json").read_text("utf-8"))
    assert results == zero_shot.results
    keys = "format task dataset source method recipe overrides backbone seed devices precision"
    assert set(f"{keys} examples missing refit seconds versions metrics".split()) <= results.keys()
    keys = "unseen seen h unseen_uncalibrated seen_uncalibrated h_uncalibrated"
    keys += " zsl seen_penalty part_overlap"
    assert set(keys.split()) <= results["metrics"].keys()
    assert results["metrics"]["seen_uncalibrated"] > 70
    assert results["not_measured"] == [support.UNPHOTOGRAPHED]
    assert "estimate" in results["notes"][0]
    assert len(read_csv(zero_shot.out / "splits.csv")) == sum(results["examples"].values()) == 100


def test_tensorboard_has_losses_scores_throughput_overlays_and_the_recipe(zero_shot):
    tags = support.board_tags(zero_shot.out)
    terms = {
        f"train/{term}" for term in ("loss", "task", "compactness", "diversity", "reconstruction")
    }
    assert terms | {"validation/h", "throughput/steps_per_second", "parts"} <= tags["calibrate"]
    assert {"_hparams_/session_start_info", "test/h"} <= tags["results"]


def test_the_report_is_self_contained_and_keeps_names_as_text(zero_shot):
    page = (zero_shot.out / "report.html").read_text("utf-8")
    assert "&lt;script&gt;yeti" in page and "<script" not in page
    assert page.count('src="data:image') == page.count("src=") > 2
    assert len(page) < 500_000


def test_model_keras_gives_the_saved_models_calibrated_answers(zero_shot, zoo):
    noise = np.random.default_rng(0).integers(0, 2, (16, 16, 3), "uint8") * 255
    images = [*sorted(zoo.glob("images/*/0-0.png")), support.encoded(noise)]
    model = keras.saving.load_model(zero_shot.out / "model.keras")
    pixels = np.stack([load_image(image, 16) for image in images])
    answer, served = model.answer(pixels), keras_attr.load(zero_shot.export).predict(images)
    best = [model.classes[at] for at in model(pixels).numpy().argmax(axis=1)]
    assert best == [prediction.labels[0] for prediction in served]
    np.testing.assert_allclose(
        -np.sort(-answer["probabilities"])[:, :5], [p.probabilities for p in served], atol=1e-5
    )
    assert answer["unknown"].numpy().tolist() == [prediction.unknown for prediction in served]
    assert served[-1].unknown and not all(prediction.unknown for prediction in served)


def test_test_images_and_unseen_attributes_choose_nothing(zero_shot, zoo, tmp_path):
    """With the same seed, then, the run also repeats bit for bit."""
    copy = shutil.copytree(zoo, tmp_path / "zoo")
    rng = np.random.default_rng(0)
    for row in read_csv(zero_shot.out / "splits.csv"):
        if row["split"] == "test":
            (copy / row["image"]).write_bytes(
                support.encoded(rng.integers(0, 255, (9, 9, 3), "uint8"))
            )
    unseen = [*zero_shot.results["zsl_classes"], support.UNPHOTOGRAPHED]
    table = read_csv(copy / "classes.csv")
    rows = [
        [r["class"], *rng.random(len(r) - 1) * 50] if r["class"] in unseen else r.values()
        for r in table
    ]
    support.write_csv(copy / "classes.csv", [table[0].keys(), *rows])

    other = quick("gzsl", copy, tmp_path, splits=zero_shot.out / "splits.csv", steps_per_epoch=45)
    for stage in ("calibrate", "train"):
        assert_same_weights(checkpoint(other.out, stage), checkpoint(zero_shot.out, stage))
    assert other.metrics["seen_penalty"] == zero_shot.metrics["seen_penalty"]
    assert other.metrics["seen"] != zero_shot.metrics["seen"]


def test_a_finished_run_prints_its_results_and_exports_nothing(zero_shot, zoo, tmp_path, capsys):
    out = shutil.copytree(zero_shot.out, tmp_path / "out")
    assert run.main([*support.quick_flags("gzsl", zoo, steps_per_epoch=45), "--out", str(out)]) == 0
    assert zero_shot.results["headline"] in capsys.readouterr().out
    assert not (tmp_path / "saved_models").exists()


def test_a_refit_has_seen_every_photographed_class(zoo, tmp_path):
    result = quick("gzsl", zoo, tmp_path, export=True, refit=True, epochs=1)
    manifest = json.loads((result.export / "assets.extra/manifest.json").read_text("utf-8"))
    assert result.results["refit"]
    assert manifest["seen"] == support.CLASSES
    assert all(keras_attr.load(result.export).trained_on(zoo.rglob("*.png")))


@pytest.mark.parametrize("norm", ["standardize", "none"])
def test_the_paper_recipe_trains_end_to_end_and_only_the_printed_form_vanishes(
    norm, tmp_path, logged
):
    settings = {
        "fine_tune": True,
        "grouping_learning_rate": 0.1,
        "steps_per_epoch": 15,
        "epochs": 1,
    }
    result = quick("gzsl", "demo", tmp_path, recipe="paper", attention_norm=norm, **settings)
    assert result.results["synthetic"] and "keypoint_error" in result.metrics
    assert (
        (result.metrics["attention_peak"] < 0.1)
        == ("parts have collapsed" in logged())
        == (norm == "none")
    )


def test_a_table_replaces_a_built_in_sets_attributes_and_its_transform_is_printed(tmp_path, logged):
    rows = [[f"Synthetic Creature {n:02d}", 1000 + n, ["forest", "sea"][n % 2]] for n in range(52)]
    table = support.write_csv(tmp_path / "own.csv", [["class", "grams", "home"], *rows])
    request = requested("gzsl", "demo", attributes=table)
    data = load_data(request)
    assert data.target.class_attributes["synthetic creature 01"] == {"grams": 1001, "home": "sea"}
    assert "Each word in home becomes an attribute" in logged()
