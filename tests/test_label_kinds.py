"""Numbers and defects in the workbench, and a run on what it saved."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from input_pipelines.image_set import TEST
from keras_attr.errors import InputError
from keras_attr.kinds.defects import fit as defect_fit
from tests.served import until
from tests.support import requested, write_csv
from tests.workbench import coarse, on_disk, paint, workbench
from train import api, runner
from train.curation.answers import Answers, Change
from train.curation.run_arguments import run_arguments
from train.tasks.registry import prepare

IMAGES = [f"{number}.png" for number in range(4)]


def answers():
    Path("pile").mkdir(exist_ok=True)
    return Answers(Path("pile"), IMAGES)


def answer_screens(bench, question, count, label_of):
    for _ in range(count):
        cards = bench.screen(question)["cards"]
        changes = [Change(c["image"], None, label_of(c["image"]), question) for c in cards]
        bench.answer(question, changes)
    return cards


def test_a_column_keeps_its_kind_while_it_is_empty_and_over_a_restart():
    answers().add_column("degrees", "numbers")
    answers().change([Change("0.png", None, "-3"), Change("1.png", None, "")], "degrees")
    assert on_disk("degrees") == {"0.png": "-3", "1.png": ""}
    sheet = answers().read()
    assert sheet.column_kinds() == {"degrees": "numbers", "label": "classes"}
    assert sheet.classes["degrees"] == {"0.png": "-3", "1.png": ""}
    for text in ("ten", "1e9", "1,5", "nan", "9" * 16):
        with pytest.raises(InputError, match="is not a number"):
            answers().change([Change("2.png", None, text)], "degrees")
    with pytest.raises(InputError, match="for identifiers"):
        answers().add_column("serial", "numbers")


@pytest.mark.parametrize("unit", ["{} kg", "${}", "{}°C"])
def test_a_column_keeps_its_unit(unit):
    Path("pile").mkdir()
    given = {"0.png": unit.format(1.5), "1.png": unit.format(-12)}
    write_csv("pile/labels.csv", [("image", "amount"), *given.items()])
    answers().change([Change("2.png", None, "7")], answers().question_for("numbers"))
    assert on_disk("amount") == given | {"2.png": unit.format(7)}
    assert answers().read().classes["amount"] == {"0.png": "1.5", "1.png": "-12", "2.png": "7"}


def test_a_task_opens_on_the_users_own_column():
    Path("pile").mkdir()
    write_csv("pile/labels.csv", [("image", "grams"), ("0.png", "1.5"), ("1.png", "+12")])
    assert answers().question_for("numbers") == "grams"
    assert answers().read().classes["grams"] == {"0.png": "1.5", "1.png": "12"}

    write_csv("pile/labels.csv", [("image", "label"), ("0.png", "dent"), ("1.png", "OK")])
    assert answers().question_for("defects") == "label"
    assert answers().read().offered("label") == ["OK", "defect", "dent"]
    with pytest.raises(InputError, match="Only a kind of defect"):
        answers().rename("OK", "fine")
    assert answers().question_for("classes") == "label"
    assert answers().read().kind_of("label") == "classes"


def test_numbers_are_guessed_checked_and_run(dinov2):
    def number_of(image):
        return str(10 * (int(Path(image).stem) % 3) - 5)

    paint("pile", range(100, 190))
    with workbench(dinov2, "numbers") as bench:
        assert bench.status()["first_question"] == "value"
        cards = answer_screens(bench, "value", 6, number_of)
        guessed = [card for card in cards if not card["is_check"]]
        assert all(abs(int(c["guess"]["value"]) - int(number_of(c["image"]))) < 5 for c in guessed)
        insight = bench.insight("value")
        assert len(guessed) == 9 and insight["checks"] >= 10
        assert insight["estimate"]["value"] < insight["estimate"]["trivial"] / 2
        answer = bench.recognise("value", Path(paint("new", [200])[0]).read_bytes())
        assert float(answer["lines"][0]) == pytest.approx(15, abs=4)
        sheet = Answers(Path("pile"), bench.pile.paths).read()
    arguments = run_arguments(Path("pile"), sheet, "value")
    expected = api.train(**arguments, backbone=coarse(dinov2), export=False).results["expected"]
    assert (expected["metric"], expected["method"]) == ("mae", "a test split")
    assert expected["images"] == insight["estimate"]["images"]


def test_defects_come_first_and_a_run_tests_on_the_same_spot_checks(dinov2, monkeypatch):
    def label_of(image):
        return "good" if int(Path(image).stem) % 5 else "stain"

    monkeypatch.setattr(defect_fit, "USUAL_SIZE", 96)
    Path("pile").mkdir()
    for number in range(120):
        pixels = np.random.default_rng(number).integers(100, 130, (64, 64, 3), np.uint8)
        pixels[16:48, 16:48] = pixels[16:48, 16:48] if number % 5 else (255, 0, 0)
        Image.fromarray(pixels).save(f"pile/{number}.png")
    with workbench(dinov2, "defects") as bench:
        answer_screens(bench, "label", 1, label_of)
        bench.insight("label")
        bench._inspectors["label"].join()
        cards = answer_screens(bench, "label", 1, label_of)
        assert all(card["guess"] == {"label": "defect"} for card in cards)
        assert {label_of(card["image"]) for card in cards} == {"stain"}
        answer_screens(bench, "label", 4, label_of)
        until(lambda: not bench.insight("label")["is_learning"])
        insight = bench.insight("label")
        found, alarms = insight["estimate"]["found"], insight["estimate"]["false_alarms"]
        assert found["images"] + alarms["images"] == insight["checks"] >= 10
        assert found["value"] == 100 and alarms["value"] < 30
        answer = bench.recognise("label", Path("pile/0.png").read_bytes())
        assert answer["lines"][0] == "It looks defective"
    images = runner.load_data(prepare(requested("defects", "pile"))).target
    tested = images.images[images.rows(TEST)]
    assert len(images) == 72 and len(tested) == insight["checks"]
    assert {on_disk("how_picked")[image] for image in tested} == {"random"}
    options = {"backbone": coarse(dinov2), "overrides": {"image_size": 96}, "export": False}
    results = api.train("defects", "pile", **options).results
    assert f"of {found['images']} defects in your test split" in results["headline"]
