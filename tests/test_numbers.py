"""Numbers: the fit on synthetic views, and a folder's model, served, taught and exported."""

import csv
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import keras_attr
from keras_attr import ImageRegressor, UsageError
from keras_attr.core.dataset import Dataset
from keras_attr.core.fit import fit
from keras_attr.core.labels import Labels
from keras_attr.core.training import FitRecipe
from keras_attr.heads.embedding import Embedder
from keras_attr.kinds import KINDS
from keras_attr.kinds.numbers.head import errors
from keras_attr.preprocessing import load_image
from keras_attr.rows import floats
from tests.served import running, upload
from tests.support import onnx_outputs, pattern, write_csv
from train import api, export, predict, teach

NUMBERS = KINDS["numbers"]


def linear(count, seed, to_number=lambda hidden: hidden, copies=1):
    """The number shows in the layout alone. Each of `copies` is a second view of one thing."""
    rng = np.random.default_rng(seed)
    hidden = rng.uniform(0, 1, count)
    signal = np.column_stack([hidden, np.cos(2 * np.pi * hidden), np.sin(2 * np.pi * hidden)])
    views = {
        "summary": 2 + rng.normal(size=(count, 16)),
        "layout": signal @ np.random.default_rng(0).normal(size=(3, 24))
        + 0.2 * rng.normal(size=(count, 24)),
    }
    things = np.repeat(np.arange(count), copies)
    views = {
        n: floats(v[things] + 0.01 * rng.normal(size=v[things].shape)) for n, v in views.items()
    }
    return Dataset.of_views(views, Labels(("size",), to_number(hidden)[things]), things)


def fitted(dataset, period=0.0):
    return fit(dataset, NUMBERS, FitRecipe(embedder=Embedder(), settings=NUMBERS.settings(period)))


@pytest.mark.parametrize(
    "to_number", [lambda h: 1e6 * h, lambda h: h - 0.5, lambda h: np.exp(4 * h), lambda h: 2000 + h]
)
def test_it_finds_the_view_and_its_interval_holds_with_groups_apart(to_number):
    new, held = linear(400, 99, to_number), []
    for seed in range(12):
        result = fitted(linear(50, seed, to_number, copies=2))
        answer, numbers = result.state.answer(new.views), new.labels.values
        assert (
            result.fit.shares["layout"] > 0.9
            and result.expected.value < 0.5 * result.expected.trivial
        )
        assert (answer["low"] <= answer["value"]).all() and (
            answer["value"] <= answer["high"]
        ).all()
        assert numbers.min() < 0 or answer["low"].min() >= -1e-6 * numbers.max()
        held.append(np.mean((answer["low"] <= numbers) & (numbers <= answer["high"])))
    assert 0.85 < np.mean(held) < 0.96


@pytest.mark.parametrize("typed", [2500, 250_000, -9999])
def test_one_mistyped_number_does_not_spoil_the_model(typed):
    sound, mistyped, new = (linear(50, seed, lambda h: 100 + 200 * h) for seed in (0, 0, 99))
    mistyped.labels.values[0] = typed
    sound_error, error = (
        abs(fitted(dataset).state.answer(new.views)["value"] - new.labels.values).mean()
        for dataset in (sound, mistyped)
    )
    assert error < 1.1 * sound_error


def test_on_a_circle_the_ends_meet():
    new = linear(400, 99, lambda hidden: 10 * hidden)
    value = fitted(linear(50, 0, lambda hidden: 10 * hidden), 10).state.answer(new.views)["value"]
    assert errors(new.labels.values, value, 10).max() < 0.5 and 0 <= value.min() <= value.max() < 10
    with pytest.raises(UsageError, match="does not fit in a period of 5"):
        fitted(new, 5)


def test_arbitrary_numbers_get_a_warning_and_too_few_an_error():
    rng = np.random.default_rng(0)
    assert (
        "DO NOT RELY"
        in fitted(linear(40, 0, lambda hidden: rng.permutation(hidden))).expected.warning()
    )
    for dataset in (linear(3, 0), linear(9, 0, np.zeros_like)):
        with pytest.raises(UsageError, match="Numbers need 4 distinct images"):
            fitted(dataset)


def bar(share, seed):
    """A busy picture, of which this share is white."""
    pixels = np.array(pattern(seed)) // 2
    pixels[: round(120 * share)] = 255
    return Image.fromarray(pixels)


def write_bars(folder, count, first=0, number=lambda share: round(100 * share, 1)):
    folder.mkdir()
    shares = np.random.default_rng(first).uniform(0.05, 0.8, count)
    for seed, share in enumerate(shares, first):
        bar(share, seed).save(folder / f"{seed}.png")
    rows = [(f"{seed}.png", number(share)) for seed, share in enumerate(shares, first)]
    write_csv(folder / "labels.csv", [("image", "fill"), *rows])
    return [folder / name for name, _ in rows], np.array([value for _, value in rows])


@pytest.fixture
def run(dinov2, untraced, monkeypatch):
    monkeypatch.setattr("train.experiment.finishing.write_keras_file", lambda *_: None)
    settings = {"backbone": dinov2, "overrides": {"image_size": 28}, "export_dir": "model"}
    return lambda *arguments, **flags: api.train(*arguments, **settings, **flags)


def test_a_column_of_numbers_is_fitted_answered_served_and_exported(run, capsys):
    write_bars(Path("bars"), 40)
    images, truth = write_bars(Path("new"), 20, 100)
    result = run(dataset="bars")
    assert result.results["task"] == "numbers" and result.results["expected"]["metric"] == "mae"
    assert "The estimate against the truth" in (result.out / "report.html").read_text("utf-8")
    model = keras_attr.load("model")
    found = model.predict(images)
    values = np.array([prediction.value for prediction in found])
    assert abs(values - truth).mean() < 4 and all(p.low < p.value < p.high for p in found)
    assert api.evaluate("model", "new")["metrics"]["mae"] == pytest.approx(
        abs(values - truth).mean()
    )
    assert model.predict(Image.new("RGB", (64, 64), "blue"))[0].unknown
    assert sum(model.explain(images[0]).views.values()) == pytest.approx(1)

    assert predict.main(["model", str(images[0]), "--format", "csv"]) == 0
    (row,) = csv.DictReader(capsys.readouterr().out.splitlines())
    assert list(row)[:4] == ["image", "value", "low", "high"]
    assert float(row["value"]) == pytest.approx(values[0], abs=1e-3)
    assert (
        predict.main(["model", str(images[0])]) == 0
        and "number lies between" in capsys.readouterr().out
    )
    with running(Path("model")) as server:
        assert upload(server, images[0].read_bytes())[0]["high"] == pytest.approx(found[0].high)
    pixels = np.stack([load_image(image, 28) for image in images])
    np.testing.assert_allclose(
        onnx_outputs(export.export("model", format="onnx"), pixels)["value"], values, atol=0.05
    )


def test_lessons_improve_it_carry_over_and_pass_the_gate(run):
    write_bars(Path("bars"), 8)
    write_bars(Path("more"), 40, 100)
    write_bars(Path("new"), 30, 200)
    run("numbers", "bars")
    assert teach.main(["model", "--examples", "more"]) == 0
    assert api.compare("model", "new")["verdict"] == "better"
    # Other folds alone can move so small an error by what the gate tolerates.
    again = run("numbers", "bars", seed=1, force=True)
    assert keras_attr.load(again.export).changes == ["added 40 examples"]
    write_bars(Path("wrong"), 30, 300, lambda share: round(100 - 100 * share, 1))
    assert teach.main(["model", "--examples", "wrong"]) == 0
    assert keras_attr.load("model").path.name == "3"
    assert "is off by" in keras_attr.load("model/held-back").held_back


def test_a_few_whole_numbers_stay_classes_unless_asked(run):
    write_bars(Path("grades"), 40, number=lambda share: int(5 * share) + 1)
    for task, metric in ((None, "class_average"), ("numbers", "mae")):
        results = run(task, "grades", export=False).results
        assert (
            results["expected"]["metric"] == metric and results["metrics"]["within_one_step"] > 90
        )


def test_the_estimator_saves_loads_and_learns_more(dinov2, untraced, monkeypatch):
    images, numbers = write_bars(Path("bars"), 40)
    model = ImageRegressor(dinov2, 28).fit(images[:20], numbers[:20])
    assert model.score(images[20:], numbers[20:]) > 0.9 and model.predict_interval(
        images
    ).shape == (40, 2)
    model.save("model")
    loaded = ImageRegressor.load("model")
    np.testing.assert_allclose(loaded.predict(images), model.predict(images), atol=1e-3)
    assert loaded.expected_ == model.expected_
    assert loaded.partial_fit(images[20:], numbers[20:]).expected_.images == 40


def test_a_model_that_keeps_only_a_sample_still_learns(dinov2, monkeypatch):
    monkeypatch.setattr("keras_attr.core.support_set._MOST_CLASS_NUMBERS", 10_000)
    images, numbers = write_bars(Path("bars"), 40)
    model = ImageRegressor(dinov2, 28).fit(images, numbers)
    assert len(model.model_.state.support.images) < 40
    dark = [Image.fromarray(255 - np.array(bar(0.5, seed))) for seed in range(100, 112)]
    before = abs(model.predict(dark[6:]) - 70).mean()
    model.partial_fit(dark[:6], [70] * 6)
    assert (
        abs(model.predict(dark[6:]) - 70).mean() < before / 3 and model.score(images, numbers) > 0.8
    )
