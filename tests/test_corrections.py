"""A zero-shot model takes what a person knows of an image, and single cells of its table."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st

import keras_attr
from keras_attr import UsageError
from keras_attr.heads.class_vectors import ClassVectorTransform
from keras_attr.heads.corrections import AttributeTable
from keras_attr.store.manifest import Manifest
from tests.served import running, shared_model
from tests.support import ATTRIBUTES, CLASSES, UNPHOTOGRAPHED, traits, write_csv
from train import api, predict, teach

ANIMALS = {
    "tiger": {"stripes": 1.0, "weight": 200.0, "coat": "orange"},
    "zebra": {"stripes": 1.0, "weight": 300.0, "coat": "White"},
    "horse": {"stripes": 0.0, "weight": 500.0, "coat": None},
    "wolf": {"stripes": 0.0, "weight": 40.0, "coat": "grey"},
}
PERCENTAGES = {"bee": {"stripes": 90.0, "legs": 80.0}, "ant": {"stripes": 0.0, "legs": 85.0}}
YETI = dict(zip(ATTRIBUTES, map(float, traits(len(CLASSES))), strict=True))


def table_of(rows, more=()):
    return AttributeTable.of(ClassVectorTransform.fit(rows), [*rows, *more])


def best(table, probabilities, **corrections):
    return table.corrected(np.array(probabilities), table.observed(corrections)).argmax()


def test_a_correction_is_a_yes_a_no_a_word_or_a_number():
    table, even = table_of(ANIMALS), [0.25] * 4
    assert best(table, even, STRIPES="yes", coat="white") == 1
    assert best(table, even, stripes=False, weight=450) == 2
    assert best(table, even, **{"stripes": "1", "coat: white": "no"}) == 0
    assert best(table_of(PERCENTAGES), [0.3, 0.7], stripes=1) == 0


@pytest.mark.parametrize(
    ("corrections", "cause"),
    [
        ({"strips": 1}, "Did you mean 'stripes'"),
        ({"stripes": "some"}, "a yes, a no or a number"),
        ({"stripes": np.nan}, "a yes, a no"),
        ({"coat": "blue"}, "no attribute for coat=blue"),
    ],
)
def test_a_correction_that_means_nothing_is_refused(corrections, cause):
    with pytest.raises(UsageError, match=cause):
        table_of(ANIMALS).observed(corrections)


def test_it_asks_what_tells_the_likely_classes_apart_and_nothing_once_it_is_sure():
    table, tiger_or_zebra = table_of(ANIMALS), np.array([0.5, 0.5, 0, 0])
    first = table.best_question(tiger_or_zebra, {})
    assert first in ("coat: orange", "coat: white")
    assert table.best_question(tiger_or_zebra, table.observed({first: "no"})) != first
    assert table.best_question(np.array([1.0, 0, 0, 0]), {}) is None


@given(st.lists(st.floats(1e-3, 1), min_size=5, max_size=5), st.booleans(), st.floats(-1e6, 1e6))
def test_no_correction_rules_a_class_out(weights, stripes, weight):
    table, before = table_of(ANIMALS, ["from examples"]), np.array(weights) / sum(weights)
    observed = table.observed({"stripes": stripes, "weight": weight})
    after = table.corrected(before, observed)
    assert after.sum() == pytest.approx(1) and (after >= before / 82).all()
    estimates = table.estimates(after, observed)
    assert estimates["stripes"] == stripes and all(0 <= share <= 1 for share in estimates.values())


@pytest.fixture(scope="module")
def exported(zoo, dinov2, tmp_path_factory):
    folder = tmp_path_factory.mktemp("corrections")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("train.experiment.finishing.write_keras_file", lambda *_: None)
        settings = {"overrides": {"image_size": 28}, "out": folder / "run"}
        api.train("gzsl", zoo, backbone=dinov2, export_dir=folder / "zoo", **settings)
    return folder / "zoo"


@pytest.fixture
def photo(zoo):
    return min((zoo / "images/fox").iterdir())


def test_python_the_command_and_the_server_answer_again_alike(exported, photo, capsys):
    model = keras_attr.load(exported)
    (before,), (after,) = model.predict(photo), model.predict(photo, correct=YETI)
    assert list(before.attributes) == sorted(ATTRIBUTES) and before.labels[0] != UNPHOTOGRAPHED
    assert after.labels[0] == UNPHOTOGRAPHED and after.attributes == YETI and not after.ask_about

    texts = [f"{name}={value:g}" for name, value in YETI.items()]
    flags = [f"--correct={text}" for text in texts]
    assert predict.main([str(exported), str(photo), "--format", "json", *flags]) == 0
    with running(exported) as server:
        address, content = f"{server.address}/predict", photo.read_bytes()
        served = requests.post(address, content, params={"correct": texts}).json()["predictions"]
        assert requests.post(address, content, params={"correct": "tail"}).status_code == 400
        assert requests.post(address, content).json()["predictions"][0]["labels"] == before.labels
        assert requests.get(f"{server.address}/stats").json()["images"] == 1
    for (answer,) in (served, json.loads(capsys.readouterr().out)):
        assert answer["labels"] == after.labels
        assert answer["probabilities"] == pytest.approx(after.probabilities)


def test_a_model_without_a_table_says_so(dinov2, photo):
    model = keras_attr.load(shared_model(dinov2))
    assert model.predict(photo)[0].attributes is None
    with pytest.raises(UsageError, match="need a zero-shot model"):
        model.predict(photo, correct={"stripes": 1})


def test_a_single_cell_is_taught_as_the_whole_row_would_be(exported, photo):
    column = ATTRIBUTES[0]
    changed, other = {column: 1 - YETI[column]}, 1 - traits(3)[0]
    whole = keras_attr.load(exported).teach(
        attributes={UNPHOTOGRAPHED: YETI | changed}, export_dir="whole"
    )
    cell = keras_attr.load(exported).teach(attributes={UNPHOTOGRAPHED: changed}, export_dir="cell")
    assert cell.changes == whole.changes != [] and cell.predict(photo) == whole.predict(photo)

    shutil.copytree(exported, "model")
    rows = [
        ("class", column.upper(), ATTRIBUTES[1]),
        (UNPHOTOGRAPHED, *changed.values(), ""),
        ("fox", other, ""),
    ]
    assert (
        teach.main(["model", "--attributes", str(write_csv(Path("cells.csv"), rows)), "--force"])
        == 0
    )
    table = Manifest.read(Path("model/2")).transform.table
    assert table[UNPHOTOGRAPHED] == YETI | changed and table["fox"][column] == other


def test_a_cell_needs_a_known_class_a_known_column_and_the_tables_units():
    transform = ClassVectorTransform.fit(PERCENTAGES)
    assert transform.completed("ant", {"Stripes": 40}) == {"legs": 85, "stripes": 40}
    for name, row, cause in (
        ("wasp", {"stripes": 40}, "needs all 2 columns"),
        ("ant", {"strips": 40}, "Did you mean 'stripes'"),
        ("ant", {"stripes": 1}, "Use the same units"),
    ):
        with pytest.raises(UsageError, match=cause):
            transform.completed(name, row)


def test_the_page_takes_a_yes_and_a_no_by_mouse_at_a_phones_width(exported, photo, browser):
    with (
        running(exported) as server,
        browser.new_page(viewport={"width": 360, "height": 700}) as page,
    ):
        page.goto(server.address)
        page.wait_for_selector("#about")
        page.set_input_files("#files", photo)
        first = page.wait_for_selector(".question:visible") and page.inner_text(".decision")
        for name, value in YETI.items():
            page.select_option(".question select", name)
            page.click(f".question [value={'yes' if value else 'no'}]")
            page.wait_for_selector(f".told:has-text('{name}: ')")
        assert page.inner_text(".decision") == UNPHOTOGRAPHED != first
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.click(".forget")
        page.wait_for_selector(".told", state="hidden")
        assert page.inner_text(".decision") == first
