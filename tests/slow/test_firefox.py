"""Each page works in Firefox, and axe finds nothing on it there or in Chromium."""

import csv
import io
import shutil
from pathlib import Path

import pytest
from marionette_driver.keys import Keys
from PIL import Image

import keras_attr
from tests import clients
from tests.accessibility import findings
from tests.image_formats import exif
from tests.served import running, shared_model, until
from tests.support import draw_class, pattern
from tests.workbench import coarse, on_disk, paint, serving, workbench
from train import api, audit, export

PHONE = 320
# The smallest picture and the smallest letters of a chart, in pixels as they are shown.
SMALLEST = """[
  Math.min(...[...document.images].map((one) => one.getBoundingClientRect().width)),
  Math.min(...[...document.querySelectorAll("svg text")].map(
    (one) => one.getScreenCTM().a * parseFloat(getComputedStyle(one).fontSize))),
]"""


def assert_sound(firefox):
    assert firefox.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert firefox.errors() == [] and firefox.findings() == []


def findings_in_chromium(browser, address, selector):
    with browser.new_page(viewport={"width": PHONE, "height": 750}) as page:
        page.goto(address)
        page.locator(selector).first.wait_for()
        return findings(page)


def ask_and_save(firefox, address, pets):
    """The fox is stored on its side, with an orientation that turns it upright."""
    fox = Image.open(pets.parent / "3/0-0.png").rotate(90)
    fox.save("fox.webp", lossless=True, exif=exif(6))
    pattern(0).save("strange.png")
    Path("notes.jpg").write_text("no image")
    firefox.open(address, PHONE)
    firefox.expect_texts("h1", ["pets"])
    firefox.upload("#files", ["fox.webp", "strange.png", "notes.jpg"])
    firefox.expect_texts(".decision", ["fox", "Unknown", "No answer"])
    assert firefox.texts(".why")[0] == "The model is over 96% sure."
    assert firefox.find(".card img").value_of_css_property("transform").startswith("matrix(0, 1,")
    firefox.click(".card summary")
    firefox.find(".tested", "was tested on 120 images")
    assert_sound(firefox)

    firefox.click("button", "Save as CSV")
    saved = firefox.downloaded("pets-answers.csv").decode("utf-8-sig")
    (wanted,) = keras_attr.load(pets).predict("fox.webp")
    probability = float(next(csv.DictReader(io.StringIO(saved)))["probability"])
    assert probability == pytest.approx(wanted.probabilities[0], abs=0.01)


def test_the_served_page(firefox, dinov2):
    pets = shared_model(dinov2)
    with running(pets) as server:
        ask_and_save(firefox, server.address, pets)
        firefox.click("button", "Clear")
        firefox.upload("#files", [shutil.copy("notes.jpg", f"{n}.jpg") for n in range(51)])
        firefox.expect_texts("h2", ["51 images"])
        firefox.find(".more").send_keys(Keys.ENTER)
        firefox.until("document.activeElement === document.querySelectorAll('.card')[50]")


def test_the_export_for_the_web(firefox, dinov2):
    pets = shared_model(dinov2)
    with clients.hosted(export.export(pets, "site", format="web")) as address:
        ask_and_save(firefox, address, pets)


@pytest.fixture
def photos():
    """Three classes, with one wrong label and one copy."""
    for number, name in enumerate(("cat", "dog", "fox")):
        draw_class(Path("photos", name), number, 8)
    Path("photos/cat/0-0.png").rename("photos/fox/a cat.png")
    shutil.copy("photos/dog/0-1.png", "photos/dog/again.png")
    return "photos"


def test_a_report_can_be_read_on_a_phone(firefox, browser, dinov2, photos):
    settings = {"image_size": 28, "join_near_duplicates": False}
    api.train(dataset=photos, backbone=dinov2, overrides=settings, out="out", export=False)
    address = Path("out/report.html").resolve().as_uri()
    firefox.open(address, PHONE)
    assert {"Mistakes, the worst first", "The parts that were found"} <= set(firefox.texts("h2"))
    picture, letters = firefox.evaluate(SMALLEST)
    assert picture >= 120 and 12 <= letters < 20
    assert_sound(firefox)
    assert findings_in_chromium(browser, address, "h1") == []


def test_the_audits_page(firefox, dinov2, photos):
    audit.audit(photos, out="out", backbone=coarse(dinov2), recipe="fast")
    firefox.open(Path("out/audit.html").resolve().as_uri(), PHONE)
    assert "dog/again.png" in firefox.texts(".pair .path")
    assert firefox.evaluate("[...document.images].every((one) => one.naturalWidth)")
    assert_sound(firefox)


def test_the_workbench(firefox, browser, dinov2):
    paint("pile", range(100, 112))
    with workbench(dinov2) as bench, serving(bench) as address:
        firefox.open(address)
        width = firefox.until("document.querySelector('.card.current img')?.naturalWidth")
        firefox.press("n")
        firefox.find("dialog[open] input").send_keys("cat", Keys.ENTER)
        until(lambda: on_disk() == {f"{width}.png": "cat"})
        firefox.find("#classes li", "cat")
        assert_sound(firefox)
        assert findings_in_chromium(browser, address, ".card") == []
