"""A model of numbers answers alike in each of its forms."""

import keras
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from PIL import Image
from playwright.sync_api import expect

import keras_attr
from keras_attr.preprocessing import load_image
from tests import clients
from tests.served import running
from tests.test_numbers import write_bars
from train import api, export


@pytest.fixture(scope="module", params=[None, 100], ids=["on a line", "on a circle"])
def run(request, dinov2, tmp_path_factory):
    """The run, and some images at the model's size."""
    folder = tmp_path_factory.mktemp("numbers")
    images, _ = write_bars(folder / "bars", 30)
    places = {"out": folder / "out", "export_dir": folder / "model"}
    settings = {
        "backbone": dinov2,
        "overrides": {"image_size": 28, "precision": "float32"},
        "period": request.param,
    }
    result = api.train("numbers", folder / "bars", **settings, **places)
    for image in images[:3]:
        Image.fromarray(load_image(image, 28)).save(folder / image.name)
    return result, sorted(folder.glob("*.png"))


def ends(predictions):
    return [[one.low, one.value, one.high] for one in predictions]


def test_the_saved_model_the_keras_file_and_litert_agree(run):
    result, images = run
    wanted, pixels = (
        ends(keras_attr.load(result.export).predict(images)),
        [load_image(i, 28) for i in images],
    )
    np.testing.assert_allclose(
        ends(keras_attr.load(result.export, engine="tensorflow").predict(images)), wanted, atol=0.05
    )
    model = keras.saving.load_model(result.out / "model.keras")
    np.testing.assert_allclose(model(np.stack(pixels)), np.array(wanted)[:, 1], atol=0.05)
    answer = Interpreter(str(export.export(result.export, format="litert"))).get_signature_runner()
    found = [answer(pixels=image[None]) for image in pixels]
    np.testing.assert_allclose(
        [[one[n].item() for n in ("low", "value", "high")] for one in found], wanted, atol=0.05
    )


def test_a_taught_version_answers_in_tensorflow_too(run):
    result, images = run
    taught = keras_attr.load(result.export).teach(
        examples={12.5: images[:1]}, export_dir="taught", force=True
    )
    in_tensorflow = keras_attr.load(taught.path, engine="tensorflow")
    np.testing.assert_allclose(
        ends(in_tensorflow.predict(images)), ends(taught.predict(images)), atol=0.05
    )


def test_both_pages_show_the_value_and_its_interval(run, browser):
    result, images = run
    (wanted,) = keras_attr.load(result.export).predict(images[0])
    folder = export.export(result.export, "site", format="web")
    with running(result.export.parent) as server, clients.hosted(folder, []) as site:
        for address in (server.address, site):
            with browser.new_context() as context:
                page = context.new_page()
                page.goto(address)
                expect(page.locator("#about")).to_contain_text("It estimates fill")
                page.set_input_files("#files", images[0])
                expect(page.locator(".why")).to_contain_text("number lies between", timeout=60_000)
                assert float(page.inner_text(".decision")) == pytest.approx(wanted.value, abs=0.1)
