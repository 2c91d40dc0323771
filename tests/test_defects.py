"""Finding defects from good images alone."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import keras_attr
from keras_attr.kinds.defects import bank
from keras_attr.kinds.defects.names import is_good_name
from keras_attr.kinds.defects.threshold import Threshold
from keras_attr.preprocessing.framing import Framing
from keras_attr.reporting.pictures import outlined
from keras_attr.store.version import Version
from tests.accessibility import findings
from tests.clients import in_mediapipe
from tests.support import onnx_outputs, requested
from tests.washers import washer
from train import api, export, predict, teach

SIZE = 32  # Of a tile. The pictures have room for four.


def write(folder, seeds, flawed=False, masks=None):
    for place in filter(None, (folder, masks)):
        place.mkdir(parents=True)
    for seed in seeds:
        image, mask = washer(seed, flawed, 96)
        image.save(folder / f"{seed}.png")
        if masks:
            mask.save(masks / f"{seed}_mask.png")
    return folder


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("defects") / "washers"
    write(folder / "train/good", range(12))
    write(folder / "test/good", range(20, 28))
    write(folder / "test/rust", range(30, 38), True, folder / "ground_truth/rust")
    return folder


@pytest.fixture(scope="module")
def run(parts, dinov2):
    places = {"out": parts.parent / "out", "export_dir": parts.parent / "model"}
    return api.train(None, parts, backbone=dinov2, overrides={"image_size": SIZE}, **places)


@given(st.integers(5, 300), st.sampled_from([1.0, 5.0, 20.0]))
def test_the_threshold_keeps_its_word_on_average(count, percent):
    rng = np.random.default_rng(count)
    values = [Threshold.fit(rng.lognormal(0, 0.2, count), count, percent).value for _ in range(60)]
    flagged = 100 * np.mean(rng.lognormal(0, 0.2, 4000)[:, None] > values)
    assert percent / 3 < flagged < 1.6 * percent


def test_one_odd_good_image_is_named_and_does_not_set_the_threshold():
    scores = np.random.default_rng(0).lognormal(0, 0.1, 20)
    usual, with_odd = (Threshold.fit(own, 20, 5) for own in (scores, np.append(scores[1:], 9)))
    assert with_odd.odd == [19] and with_odd.value == pytest.approx(usual.value, rel=0.05)
    assert "40 more" in usual.sentence() and "a guess" in Threshold.fit(scores[:1], 1, 5).sentence()


@given(st.integers(1, 3), st.integers(0, 999))
def test_tiles_go_back_together(tiles, seed):
    pixels = np.random.default_rng(seed).integers(0, 256, (2, 4 * tiles, 4 * tiles, 3)).astype("f")
    cut = Framing(4 * tiles, tiles=tiles).cut(pixels, 4)
    np.testing.assert_array_equal(cut[tiles - 1], pixels[0, :4, -4:])
    joined = Framing(4 * tiles, tiles=tiles).joined({"maps": cut, "summary": cut[:, 0, 0]})
    np.testing.assert_array_equal(joined["maps"], pixels)


def test_a_window_is_cut_out_pixel_for_pixel():
    pixels = np.random.default_rng(0).integers(0, 256, (1, 16, 16, 3)).astype("f")
    cut = Framing(16, (0.5, 0.25, 1.0, 0.75)).cut(pixels, 8)
    np.testing.assert_array_equal(cut, pixels[:, 4:12, 8:])


def test_a_bounded_bank_keeps_the_rare_patches():
    points = np.random.default_rng(0).normal(size=(5000, 4)).astype("f")
    points[:4] += 30 * np.eye(4, dtype="f")
    chosen = bank.spread_out(points, 200)
    assert len(set(chosen)) == 200 and {0, 1, 2, 3} <= set(chosen)


@pytest.mark.parametrize("name", ["good", "OK", "ok_front", "Non-Defective", "no_defects", "Pass"])
def test_good_folders_are_recognised(name):
    assert is_good_name(name) and not any(map(is_good_name, ("ng", "not_ok", "broken", "goodyear")))


def test_a_run_on_mvtecs_layout_reports_what_it_finds(run, browser):
    assert run.results["task"] == "defects" and run.results["seeing"]["tiles"] == 4
    assert run.metrics["auroc"] > 95 and run.metrics["pixel_auroc"] > 90
    assert run.metrics["false_alarms"] <= 25 and run.metrics["defects_found"] >= 75
    page = browser.new_page(viewport={"width": 390, "height": 800})
    page.goto((run.out / "report.html").as_uri())
    assert page.get_by_text("Defects that were found").count() == 1 and not findings(page)


@pytest.mark.parametrize("layout", ["flat", "ok and ng", "one image"])
def test_other_folders_work_and_claim_no_more_than_they_show(layout, dinov2, tmp_path):
    folder = tmp_path / "parts"
    write(
        folder / "OK" if layout == "ok and ng" else folder, range(1 if layout == "one image" else 6)
    )
    if layout == "ok and ng":
        write(folder / "NG", range(30, 33), flawed=True)
    settings = {"overrides": {"image_size": SIZE}, "backbone": dinov2, "export": False}
    results = api.train("defects", folder, false_alarms=10, **settings).results
    assert ("auroc" in results["metrics"]) == (layout == "ok and ng")
    assert ("is not known" in results["headline"]) == (layout != "ok and ng")
    assert ("a guess" if layout == "one image" else "about 10%") in results["headline"]


def test_one_class_chooses_the_task_if_it_is_named_good(tmp_path):
    write(tmp_path / "a/good widgets", range(2))
    assert requested("", str(tmp_path / "a")).task == "defects"
    for name in ("cats", "dogs"):
        write(tmp_path / "b/all" / name, range(2))
    assert requested("", str(tmp_path / "b")).task == "fsl"
    with pytest.raises(ValueError, match="which of cats, dogs holds the good"):
        api.train("defects", tmp_path / "b/all", dry_run=True)


def test_predict_outlines_the_flaw_on_the_full_size_image(run, tmp_path, capsys):
    image, mask = washer(50, flawed=True)
    image.save("flawed.png")
    assert (
        predict.main([str(run.export), "flawed.png", "--explain", "why", "--format", "json"]) == 0
    )
    (answer,) = json.loads(capsys.readouterr().out)
    assert answer["defect"] and answer["defect_score"] > 1 and answer["labels"][0] == "defect"
    line = np.argwhere((np.asarray(Image.open(answer["picture"])) != np.asarray(image)).any(axis=2))
    assert np.linalg.norm(line.mean(axis=0) - np.argwhere(np.asarray(mask)).mean(axis=0)) < 40


def test_every_export_gives_the_same_score(run, parts):
    import keras
    from ai_edge_litert.interpreter import Interpreter

    model, image = keras_attr.load(run.export), parts / "test/rust/30.png"
    wanted, pixels = (
        model.predict(image)[0].defect_score,
        model._version.pipeline.pixels(image)[None],
    )
    served = keras_attr.load(run.export, engine="tensorflow")
    file = Interpreter(str(export.export(run.export, format="litert"))).get_signature_runner()
    scores = [served.predict(image)[0].defect_score, file(pixels=pixels)["defect_score"][0]]
    scores.append(keras.saving.load_model(run.out / "model.keras")(pixels)[0])
    np.testing.assert_allclose(scores, wanted, rtol=0.15)
    assert served.explain(image).heat_map.shape == model.explain(image).heat_map.shape
    alone = onnx_outputs(export.export(run.export, format="onnx"), pixels)
    assert alone["defect"] and alone["defect_score"] == pytest.approx(wanted, rel=0.02)
    np.testing.assert_allclose(alone["heat_map"][0], model.explain(image).heat_map, atol=0.05)


def test_mediapipe_takes_a_model_of_defects(run, parts, mediapipe):
    photos = [parts / "test/rust/30.png", parts / "train/good/0.png"]
    size = Version(run.export).manifest.image_size
    found = in_mediapipe(export.export(run.export, format="litert"), photos, mediapipe, size)
    assert [heads["probabilities"][0][0] for heads in found] == ["defect", "good"]
    assert [heads["defect"] for heads in found] == [[["defect", 1]], [["defect", 0]]]


def test_a_lesson_puts_a_false_alarm_right_and_a_later_run_keeps_it(run, parts, dinov2, tmp_path):
    folder = shutil.copytree(run.export.parent, tmp_path / "model")
    (image,) = write(tmp_path / "accepted", [60], flawed=True).iterdir()
    assert keras_attr.load(folder).predict(image)[0].defect
    assert teach.main([str(folder), "--examples", "accepted"]) == 0
    assert not keras_attr.load(folder).predict(image)[0].defect
    assert api.evaluate(folder, parts)["metrics"]["false_alarms"] <= run.metrics["false_alarms"]
    assert {row["name"] for row in api.compare(folder, parts)["classes"]} == {"good", "defect"}
    settings = {"backbone": dinov2, "overrides": {"image_size": SIZE}, "export_dir": folder}
    later = keras_attr.load(api.train("defects", parts, false_alarms=4, **settings).export)
    assert later.path.name == "3" and not later.predict(image)[0].defect
    with pytest.raises(keras_attr.UsageError, match="both good and defective"):
        later.teach(examples={"defect": [image]})


def test_the_estimator_follows_scikit_learn(parts, dinov2):
    good, bad = (sorted(parts.glob(pattern)) for pattern in ("train/*/*", "test/rust/*"))
    detector = pickle.loads(pickle.dumps(keras_attr.DefectDetector(dinov2, SIZE).fit(good)))
    assert not list(Path().iterdir()) and detector.threshold_.images == 12
    assert detector.predict(bad).mean() >= 0.75 and detector.heat_maps(bad[:2]).ndim == 3
    assert detector.predict([np.zeros((96, 96, 3), np.uint8)]).all()
    assert not detector.partial_fit(bad[:1]).predict(bad[:1]).any()
    images, truth = np.array([*good[:4], *bad[:2], *good[4:8], *bad[2:4]]), [0, 0, 0, 0, 1, 1] * 2
    assert cross_val_score(clone(detector), images, truth, cv=2).min() > 0.8
    assert detector.save("model").predict(bad[1])[0].defect_score > 0


def test_a_glaring_flaw_is_outlined_alone_and_a_good_part_not_at_all():
    pixels, heat = np.zeros((80, 80, 3), np.uint8), np.full((8, 8), 3, np.float32)
    heat[2, 5] = 20
    rows, columns = np.nonzero(outlined(pixels, heat)[..., 0])
    assert (rows.mean(), columns.mean()) == pytest.approx((25, 55), abs=2) and np.ptp(rows) < 20
    assert not outlined(pixels, heat / 25).any()
