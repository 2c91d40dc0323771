"""Known defects, operating points, and a line's page."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keras_attr
from keras_attr import DefectDetector, UsageError
from keras_attr.core.support_set import SupportImages
from keras_attr.drift import Reference
from keras_attr.heads.embedding import Dense
from keras_attr.heads.novelty import NEVER_UNKNOWN, NoveltyScorer
from keras_attr.kinds.defects import learning
from keras_attr.kinds.defects.bank import Placed, filled
from keras_attr.kinds.defects.head import DefectAnswers, Defects, PatchBank
from keras_attr.kinds.defects.points import at_point
from keras_attr.kinds.defects.threshold import GoodScores, Threshold
from keras_attr.regions import Mask
from keras_attr.rows import floats
from tests.accessibility import findings
from tests.served import running
from tests.support import onnx_outputs
from tests.test_defects import SIZE, write
from tests.washers import washer
from train import api, export, teach

WIDTH, SIDE = 24, 6


def views(seed, flaw=None, strength=0.0):
    """Patches of noise. A flaw moves a block of them along that axis."""
    patches = np.random.default_rng(seed).normal(size=(1, SIDE, SIDE, WIDTH))
    if flaw is not None:
        patches[0, 1:3, 1:3, flaw] += strength
    return {"patches": floats(patches), "summary": np.ones((1, 2), "f")}


def scores(head, seeds, *flaw):
    return np.array([head.finder(views(seed, *flaw))["defect_score"][0] for seed in seeds])


def taught(head, seeds, *flaw, kind="dent", mask=None):
    examples = [
        learning.Example.of(head.finder, views(s, *flaw), kind, str(s), mask) for s in seeds
    ]
    return learning.with_defects(head, examples)


@pytest.fixture(scope="module")
def plain():
    level = Dense(np.zeros((WIDTH, 1), "f"), np.ones(1, "f"))
    space = Dense(np.eye(WIDTH, dtype="f"), np.zeros(WIDTH, "f"))
    empty = PatchBank(space, level, space.kernel[:0], level)
    good = [Placed(*(x[0] for x in empty.placed(views(n)["patches"])), n) for n in range(30)]
    bank, held_out, suspects = filled(empty, good, [], [])
    novelty = NoveltyScorer(np.ones((1, 2), "f"), floats([NEVER_UNKNOWN]))
    known = learning.none_known(suspects, np.arange(30))
    finder = DefectAnswers(bank, floats([1]), novelty, floats([1e-6]), known=known)
    return at_point(Defects(finder, good_scores=GoodScores(held_out.tolist(), [], 30)), 5, 0)


def test_a_taught_kind_is_found_and_named_and_no_score_falls(plain):
    head, new = taught(plain, range(100, 110), 0, 4), range(200, 300)
    before, after = (np.mean(scores(one, new, 0, 4) > 1) for one in (plain, head))
    assert after - before > 0.25
    assert np.mean(learning.held_out_scores(head.finder) > 1) == pytest.approx(after, abs=0.3)
    assert np.mean(scores(head, new) > 1) <= np.mean(scores(plain, new) > 1) + 0.03
    assert (scores(head, new, 1, 6) >= scores(plain, new, 1, 6)).all()
    for flaw, is_named in ((0, True), (1, False)):
        _, defect, dent = head.finder(views(300, flaw, 9))["probabilities"][0]
        assert (dent > defect / 2) == is_named


def test_defects_that_are_all_found_already_add_no_false_alarm(plain):
    head, new = taught(plain, range(100, 106), 0, 9), range(200, 220)
    np.testing.assert_array_equal(scores(head, new), scores(plain, new))


def test_good_images_that_are_called_defects_do_not_score_themselves(plain):
    assert np.mean(learning.held_out_scores(taught(plain, range(100, 130)).finder) > 1) < 0.2


def test_a_mask_says_which_patches_show_the_defect(plain):
    marked = np.zeros((60, 60))
    marked[10:30, 10:30] = 1
    head = taught(plain, [100], 0, 2.5, mask=Mask.of(marked))
    wanted = views(100, 0, 2.5)["patches"][0, 1:3, 1:3].reshape(4, -1)
    cosines = np.corrcoef(head.finder.known.examples[1, :, :WIDTH], wanted)[:4, 4:]
    assert cosines.max(axis=0) == pytest.approx(1)


def test_find_takes_the_fewest_false_alarms_that_reach_it(plain):
    head = taught(plain, range(100, 120), 0, 3.5)
    points = [at_point(head, 5, share) for share in (40, 80)]
    assert points[0].false_alarms < points[1].false_alarms
    assert np.mean(learning.held_out_scores(points[1].finder) > 1) >= 0.8
    with pytest.raises(UsageError, match="at least 5 defective"):
        at_point(plain, 5, 90)
    with pytest.raises(UsageError, match="cannot find 100%"):
        at_point(taught(plain, range(100, 120)), 5, 100)


@given(st.integers(0, 999))
def test_the_margin_for_another_day_shrinks_as_images_are_added(seed):
    good = np.random.default_rng(seed).lognormal(0, 0.05, 60)
    few, many = (
        Threshold.fit(good[:n], n, 5, 1.3 * good[:20]).value / Threshold.fit(good[:n], n, 5).value
        for n in (20, 60)
    )
    assert few > 1.2 and many == pytest.approx(1)


def test_flawed_parts_are_no_drift_unless_the_light_changes():
    rng = np.random.default_rng(0)
    usual, flawed = (
        3 + rng.normal(size=(2, 40, 16)) + np.array([0, 4])[:, None, None] * np.eye(16)[0]
    )
    images = SupportImages.of(np.arange(40), np.full(40, "good"), {"summary": usual})
    reference, light = Reference(images, np.zeros((40, 2))), np.zeros((40, 2))
    assert reference.judge(flawed, light).state == "drifted"
    assert reference.judge(flawed, light, np.ones(40, bool)).state == "steady"
    assert "darker" in reference.judge(flawed, light - 1, np.ones(40, bool)).message


def painted(folder, seeds):
    folder.mkdir(parents=True)
    for seed in seeds:
        image, mask = washer(seed, True, 96)
        image.paste((20, 40, 230), mask=mask)
        image.save(folder / f"{seed}.png")
    return folder


@pytest.fixture(scope="module")
def line(dinov2, tmp_path_factory):
    """A run that has learned rust, and four images: good, good, rusty (a known one) and painted."""
    folder = tmp_path_factory.mktemp("line")
    write(folder / "parts/OK", range(12))
    write(folder / "parts/rust", range(30, 36), True)
    new = sorted(write(folder / "new", [50, 51]).iterdir())
    new += [
        *write(folder / "rusty", [30], True).iterdir(),
        *painted(folder / "blue", [53]).iterdir(),
    ]
    places = {"out": folder / "out", "export_dir": folder / "model"}
    settings = {"backbone": dinov2, "overrides": {"image_size": SIZE}}
    return api.train("defects", folder / "parts", **settings, **places), new


def test_a_run_learns_its_defects_and_gives_operating_points(line):
    run, new = line
    found = keras_attr.load(run.export).predict(new)
    assert [one.defect for one in found] == [False, False, True, True]
    assert [one.defect_kind for one in found[:3]] == [None, None, "rust"]
    assert "when each was left out in turn" in run.results["headline"]
    cuts = [point["score"] for point in run.results["operating_points"]]
    assert cuts == sorted(cuts, reverse=True) and cuts[3] == pytest.approx(1)
    assert "False alarms against defects found" in (run.out / "report.html").read_text("utf-8")


def test_a_lesson_adds_a_kind_that_the_exports_and_a_later_run_keep(line, dinov2, capsys):
    run, new = line
    shutil.copytree(run.export.parent, "model")
    painted(Path("more/paint"), range(60, 64))
    assert teach.main(["model", "--examples", "more"]) == 0
    assert "added 4 defective images (paint)" in capsys.readouterr().out
    model = keras_attr.load("model")
    assert [one.defect_kind == "paint" for one in model.predict(new[2:])] == [False, True]
    assert keras_attr.load("model", engine="tensorflow").predict(new[3])[0].defect_kind == "paint"
    pixels = model._version.pipeline.pixels(new[3])[None]
    found = onnx_outputs(export.export("model", format="onnx"), pixels)["probabilities"][0]
    assert found[model.classes.index("paint")] > 0.5
    settings = {"backbone": dinov2, "overrides": {"image_size": SIZE}, "export_dir": "model"}
    later = api.train("defects", run.out.with_name("parts"), false_alarms=4, **settings).export
    assert keras_attr.load(later).predict(new[3])[0].defect_kind == "paint"


def test_a_lesson_reads_boxes_and_the_folders_within_a_good_one(line, capsys):
    shutil.copytree(line[0].export.parent, "model")
    for path in write(Path("boxed"), [70, 71], True).glob("*.png"):
        corners = np.reshape(washer(int(path.stem), True, 96)[1].getbbox(), (2, 2)).tolist()
        shapes = [{"label": "scratch", "shape_type": "rectangle", "points": corners}]
        path.with_suffix(".json").write_text(json.dumps({"shapes": shapes, "imagePath": path.name}))
    write(Path("good/monday"), [72])
    write(Path("good/tuesday"), [73])
    for folder, said in (("boxed", "2 defective images (scratch)"), ("good", "2 good images")):
        assert teach.main(["model", "--examples", folder]) == 0
        assert said in capsys.readouterr().out


def test_the_threshold_moves_without_any_image(line, monkeypatch):
    run, new = line
    shutil.copytree(run.export.parent, "model")
    monkeypatch.setenv("KERAS_ATTR_CACHE", str(Path("empty").resolve()))
    assert teach.main(["model", "--false-alarms", "20%"]) == 0
    before, after = (keras_attr.load(f"model/{n}").predict(new[0])[0].defect_score for n in (1, 2))
    assert before / after == pytest.approx(run.results["operating_points"][5]["score"], rel=1e-4)
    assert "set the false alarms" in keras_attr.load("model").teach(find=80).changes[0]
    with pytest.raises(UsageError, match="not both"):
        keras_attr.load("model").teach(find=80, false_alarms=2)


def test_the_estimator_learns_kinds_by_name(line, dinov2):
    good, new = sorted(line[0].out.with_name("parts").glob("OK/*")), line[1]
    detector = DefectDetector(dinov2, SIZE).fit(good, ["OK"] * len(good))
    detector.partial_fit(sorted(painted(Path("a"), range(60, 63)).iterdir()), ["paint"] * 3)
    assert detector.model_.state.head.kinds == ["paint"] and detector.score(new, [0, 0, 1, 1]) == 1


def test_the_page_counts_filters_and_sorts_a_batch(line, browser):
    from playwright.sync_api import expect

    run, new = line
    with running(run.export.parent) as server, browser.new_context() as context:
        page = context.new_page()
        page.goto(server.address)
        page.set_input_files("#files", new)
        expect(page.locator(".counts")).to_have_text("2 defective, 2 good")
        expect(page.locator(".why").first).to_contain_text("A score over 1 counts as a defect")
        expect(page.locator(".decision").nth(2)).to_have_text("Defect: rust")
        ranked = np.argsort([-one.defect_score for one in keras_attr.load(run.export).predict(new)])
        page.get_by_label("Highest score first").check()
        expect(page.locator(".file")).to_have_text([new[row].name for row in ranked])
        page.get_by_label("Only the defective").check()
        expect(page.locator(".file")).to_have_text([new[row].name for row in ranked[:2]])
        assert not findings(page)
