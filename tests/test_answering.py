"""Answers to act on: the promise, the costs of misses, comparing versions, and the gate."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keras_attr
from keras_attr.answers import Prediction
from keras_attr.core.cross_validation import cross_validate
from keras_attr.evaluation.gate import Change, Record
from keras_attr.evaluation.policy import Policy, Verdicts
from keras_attr.heads.embedding import Embedder
from keras_attr.kinds.classes.fit import FewShotFit
from keras_attr.reporting.confidence import Confidence
from tests.accessibility import findings
from tests.support import draw_class
from train import api, compare, predict, run, teach
from train.predicting.answering import Answerer


def verdicts(confidence, right):
    return Verdicts(confidence, right, np.zeros(len(right), bool), np.ones(len(right)))


def test_the_promise_is_kept_on_new_images_in_most_runs():
    rng, kept, answered = np.random.default_rng(0), [], []
    for _ in range(200):
        confidence = rng.beta(5, 0.5, 2300)
        right = rng.random(2300) < confidence
        policy = Policy(95).renewed(verdicts(confidence[:300], right[:300]), np.arange(300))
        kept.append(right[300:][confidence[300:] >= policy.least_sure].mean() >= 0.95)
        answered.append(policy.answered)
    assert np.mean(kept) > 0.85 and np.mean(answered) > 60


def test_copies_count_once_and_too_few_labels_promise_nothing():
    flawless = verdicts(np.linspace(0.9, 1, 60), np.ones(60, bool))
    assert Policy(95).renewed(flawless, np.arange(60)).answered == 100
    policy = Policy(95).renewed(flawless, np.arange(60) // 3)
    assert policy.answered is None and policy.least_sure > 1
    assert "cannot promise 95%" in policy.sentence() and "about 18 more" in policy.sentence()


@pytest.mark.parametrize("asked", [{"min_accuracy": 0.95}, {"miss_costs": {"a": 0}}])
def test_what_cannot_be_meant_is_refused(asked):
    with pytest.raises(keras_attr.UsageError, match="Received"):
        Policy(**asked)


def test_a_costly_class_is_missed_less_and_its_probability_stays_true():
    rng, rows = np.random.default_rng(0), np.arange(200)
    views = {"summary": (rng.normal(size=(200, 5)) + 0.7 * (rows % 2)[:, None]).astype("float32")}
    missed, answers = [], []
    for policy in (Policy(), Policy(miss_costs={"CRACKED": 10})):
        fit = FewShotFit(Embedder(), views, rows % 2, ["fine", "cracked"], policy=policy)
        predictions = cross_validate(fit, rows, rows).predictions
        missed.append(np.mean(predictions.predicted[predictions.labels == 1] == 0))
        embedder, head = fit.fitted(rows)
        answers.append(head.answers()(embedder(views)))
    assert missed[1] < missed[0] / 3
    np.testing.assert_allclose(answers[0]["probabilities"], answers[1]["probabilities"])
    np.testing.assert_array_equal(
        answers[1]["priorities"].argmax(axis=1), answers[1]["probabilities"][:, 1] > 1 / 11
    )


def record(right, first=0):
    rows = first + np.arange(len(right))
    return Record(rows.astype(str), np.array(["a", "b"])[rows % 2], 1.0 - np.array(right), rows)


@given(st.integers(0, 999))
def test_a_change_is_symmetric_and_pairing_narrows_its_interval(seed):
    rng = np.random.default_rng(seed)
    old = rng.random(80) < 0.7
    new = old ^ (rng.random(80) < 0.05)
    paired, back = (
        Change.between(record(old), record(new)),
        Change.between(record(new), record(old)),
    )
    apart = Change.between(record(old), record(new, first=100))
    assert (paired.low, paired.high) == pytest.approx((-back.high, -back.low))
    assert apart.low < paired.low < paired.difference == pytest.approx(apart.difference)


@pytest.fixture(scope="module")
def home(dinov2, tmp_path_factory):
    """A folder of three kinds of creature, and a model of it that keeps a promise."""
    home = tmp_path_factory.mktemp("promise")
    for number in (0, 1, 2):
        draw_class(home / f"photos/kind {number}", number, 20)
        draw_class(home / f"new/kind {number}", number, 6, seed=1)
    (home / "photos/kind 0/cut.png").write_bytes(b"\x89PNG")
    assert run.main(arguments(home, dinov2, home / "photos", home / "model")) == 0
    return home


def arguments(home, dinov2, photos, model, out="out"):
    settings = ["--set", "image_size=28", "join_near_duplicates=false", "--backbone", dinov2]
    places = ["--out", str(home / out), "--export-dir", str(model)]
    return [str(photos), *places, "--min-accuracy", "90%", *settings]


def test_a_run_says_what_to_expect_what_was_left_out_and_what_to_do(home, dinov2, capsys):
    run.main(arguments(home, dinov2, home / "photos", home / "model"))
    said = capsys.readouterr().out
    for words in (
        "Expect ",
        "at least 90% of those are right",
        "kind 0/cut.png",
        "Next: ",
        "Report",
    ):
        assert words in said
    assert not any(word in said for word in ("calibration_error", "refitted", "(s)"))


def test_the_report_is_accessible_fits_a_phone_and_has_the_terminals_warnings(home, browser):
    page = browser.new_page(viewport={"width": 390, "height": 800})
    page.goto((home / "out/report.html").as_uri())
    text = page.locator("body").text_content()
    assert "Skipping" in text and "kind 0/cut.png" in text and "Images answered" in text
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert not findings(page)


def test_no_answer_is_shown_as_surer_than_the_held_out_images_allow(home, capsys):
    assert [Confidence.of({"expected": {"images": n}}).most for n in (2, 40, 10**6)] == [50, 91, 99]
    words = list(map(Confidence.of({"expected": {"images": 40}}).in_words, (1, 0.9, 0.1, 0)))
    assert words == ["over 91%", "90%", "10%", "under 9%"]
    assert Confidence.of({}).in_words(0.8) == "over 50%"

    sure = max(
        keras_attr.load(home / "model").predict(home / "new/kind 1/1-0.png")[0].probabilities
    )
    predict.main([str(home / "model"), str(home / "new/kind 1/1-0.png")])
    assert sure > 0.94 and "over 93%  kind 1" in capsys.readouterr().out  # From 60 images.
    wording = Answerer(keras_attr.load(home / "model")).wording
    assert wording.caption(Prediction(["a", "b"], [1.0, 0.0])) == ["a, over 93% sure"]


def test_doubtful_images_go_to_a_person(home, tmp_path, capsys):
    draw_class(tmp_path / "pile", 7, 8, seed=2)
    sources = [str(home / "new"), "pile"]
    predict.main([str(home / "model"), *sources, "--format", "json", "--sort-into", "sorted"])
    answers = json.loads(capsys.readouterr().out)
    own = [one for one in answers if "kind" in one["image"] and not one["review"]]
    assert len(own) >= 9 and all(one["labels"][0] in one["image"] for one in own)
    assert sum(one["review"] for one in answers[-8:]) >= 6
    doubtful = sum(one["review"] and not one["unknown"] for one in answers)
    assert len(list(Path("sorted/review").iterdir())) == doubtful > 0
    assert api.evaluate(home / "model", home / "new")["metrics"]["right_among_answered"] == 100


def test_a_sound_lesson_renews_the_promise_and_a_spoiled_one_is_held_back(home, tmp_path, capsys):
    folder = shutil.copytree(home / "model", tmp_path / "model")
    draw_class(tmp_path / "sound/kind 0", 0, 3, seed=3)
    assert teach.main([str(folder), "--examples", "sound"]) == 0
    assert "at least 90%" in capsys.readouterr().out
    draw_class(tmp_path / "spoiled/kind 0", 1, 20, seed=4)
    assert teach.main([str(folder), "--examples", "spoiled"]) == 0
    said = capsys.readouterr().out
    assert "NOT SERVED" in said and "kind 0 went from 100.0% to" in said
    assert keras_attr.load(folder).path.name == "2"

    assert compare.main([str(folder), str(home / "new"), "--versions", "2", "held-back/1"]) == 0
    assert "The difference is" in capsys.readouterr().out
    assert teach.main([str(folder), "--examples", "spoiled", "--force"]) == 0
    compared = api.compare(folder, home / "new")
    assert compared["versions"] == ["2", "3"] and compared["low"] < compared["difference"] <= 0
    assert len(compared["broken"]) - len(compared["fixed"]) == round(-0.18 * compared["difference"])


def test_a_run_on_mixed_up_labels_does_not_replace_the_served_version(
    home, dinov2, tmp_path, capsys
):
    folder = shutil.copytree(home / "model", tmp_path / "model")
    photos = shutil.copytree(home / "photos", tmp_path / "photos")
    for number in range(3):
        for path in sorted(photos.glob(f"kind {number}/0-*.png"))[:5]:
            path.rename(photos / f"kind {(number + 1) % 3}" / f"moved {number} {path.name}")
    flags = arguments(tmp_path, dinov2, photos, folder)
    for _ in range(2):  # Repeating a finished run says the same.
        assert run.main(flags) == 0 and "NOT SERVED: on held-out images" in capsys.readouterr().out
    assert keras_attr.load(folder).path.name == "1"
    assert run.main([*flags, "--force"]) == 0 and keras_attr.load(folder).path.name == "2"


def test_a_policy_is_refused_where_it_cannot_hold(home, zoo):
    with pytest.raises(ValueError, match="Did you mean 'kind 1'"):
        api.train("fsl", home / "photos", miss_cost={"kind_1": 5}, dry_run=True)
    with pytest.raises(ValueError, match="works only with --task classes"):
        api.train("gzsl", zoo, min_accuracy=95, dry_run=True)
    with pytest.raises(ValueError, match="has one version"):
        api.compare(home / "model", home / "new")
