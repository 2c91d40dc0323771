"""Every page and picture shows one heat map, on the threshold's scale."""

import base64
import importlib.resources
import io
import re

import numpy as np
from PIL import Image, ImageDraw

from keras_attr import DefectDetector
from train import api

PAINT = """async (maps) => {
  const { painted } = await import("/serve.heat.js");
  const pictures = await Promise.all(maps.map((rows) => painted(new Blob([]), rows)));
  return pictures.map((picture) => picture.getContext("2d").getImageData(0, 0, 1, 1).data[3]);
}"""


def plate(seed, flawed=False):
    image = Image.fromarray(np.random.default_rng(seed).integers(120, 130, (64, 64, 3), np.uint8))
    if flawed:
        ImageDraw.Draw(image).rectangle((44, 8, 56, 20), "blue")
    return image


def test_a_good_part_is_not_painted_and_a_worse_one_is_redder(browser):
    from tests.clients import hosted

    static = importlib.resources.files("train.web") / "static"
    maps = [[[peak, 0.1], [0.1, 0.1]] for peak in (0.3, 0.99, 1.1, 2, 9)]
    with hosted(static) as address, browser.new_page() as page:
        page.goto(address)
        good, borderline, *defects = page.evaluate(PAINT, maps)
    assert good == borderline == 0 < defects[0] < defects[1] < defects[2]


def test_the_report_outlines_the_flaw_of_a_suspect_training_image(dinov2, tmp_path):
    (folder := tmp_path / "plates").mkdir()
    for seed in range(12):
        plate(seed, flawed=seed == 0).save(folder / f"{seed}.png")
    run = api.train("defects", folder, backbone=dinov2, overrides={"image_size": 56}, export=False)
    assert run.results["odd_images"] == ["0.png"]
    report = (run.out / "report.html").read_text().partition("training images that look defect")[2]
    shown = base64.b64decode(re.search(r"base64,([\w+/=]+)", report)[1])
    pixels = np.asarray(Image.open(io.BytesIO(shown)).convert("RGB"), int)
    rows, columns = np.nonzero(pixels[..., 0] - pixels[..., 1] > 80)
    assert len(rows) and rows.mean() < 32 < columns.mean()


def test_a_suspect_training_image_does_not_teach_the_model_its_flaw(dinov2):
    plates = [plate(seed, flawed=seed == 0) for seed in range(12)]
    detector = DefectDetector(dinov2, image_size=56).fit(plates)
    assert detector.predict([plate(50, flawed=True), plates[0], plates[1]]).tolist() == [1, 1, 0]
