"""From an empty folder to an export in a real browser: by keyboard, by mouse and by touch."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.accessibility import findings
from tests.served import until
from tests.support import write_csv
from tests.workbench import class_of, on_disk, paint, serving, workbench
from train.curation.export_job import ExportResult

PATIENCE = 60_000
# It notes clicks, has the page poll sooner, and stands in for a camera.
SETUP = """
const later = setTimeout;
window.setTimeout = (job, wait) => later(job, job.name === "poll" ? 400 : wait);
addEventListener("click", () => (window.clicked = true), true);
navigator.mediaDevices.getUserMedia = async () => {
  const canvas = document.createElement("canvas"), pen = canvas.getContext("2d");
  pen.fillStyle = "blue";
  setInterval(() => pen.fillRect(0, 0, 300, 150), 100);
  return (window.camera = canvas.captureStream());
};
"""
# The controls that are too small for a finger, or that widen the page.
MISFITS = """() => [
  ...[...document.querySelectorAll("button, select, a")].filter((control) => {
    const { width, height } = control.getBoundingClientRect();
    return width && Math.min(width, height) < 44;
  }).map((control) => control.outerHTML),
  ...(document.documentElement.scrollWidth > 390 ? ["the page"] : []),
]"""


class Hands:
    def __init__(self, browser, way, address):
        phone = {"viewport": {"width": 390, "height": 750}, "has_touch": True, "is_mobile": True}
        self.way, self.page = way, browser.new_page(**phone if way == "touch" else {})
        self.errors, self.loaded = [], []
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.page.on("request", lambda request: self.loaded.append(request.url))
        self.page.add_init_script(SETUP)
        self.page.goto(address)

    def press(self, selector, key=None):
        """A keyboard takes the control's own `key`, if it has one."""
        control = self.page.locator(selector).first
        if self.way == "touch":
            # The click follows a tap a little later.
            self.page.evaluate("window.clicked = false")
            control.tap()
            self.page.wait_for_function("() => clicked")
        elif self.way == "mouse":
            control.click()
        else:
            expect(control).to_be_enabled(timeout=PATIENCE)
            self.page.keyboard.press(key) if key else control.press("Enter")

    def name(self, text):
        self.page.fill("#typed", text)
        self.press("#save", "Enter")

    def choose(self, words, files):
        with self.page.expect_file_chooser() as chooser:
            self.press(f"button:text('{words}')")
        chooser.value.set_files(files)

    def see(self, selector, text):
        expect(self.page.locator(selector)).to_contain_text(text, timeout=PATIENCE)

    def count(self, selector, count):
        expect(self.page.locator(selector)).to_have_count(count, timeout=PATIENCE)

    def table(self, column="label"):
        self.see("#saved", "Saved")
        return on_disk(column)

    def images(self, selector):
        return self.page.locator(f"{selector} img").evaluate_all("all => all.map(i => i.alt)")

    def check(self):
        """axe-core is slow, so it has one of the three turns."""
        if self.way == "touch":
            assert not self.page.evaluate(MISFITS)
        elif self.way == "mouse":
            assert not findings(self.page)

    def to_model(self):
        if self.way == "touch":
            self.press("#tab-model")


def add_from_files_a_folder_and_the_camera(hands):
    hands.press("#empty button")
    Path("bad.png").write_bytes(Path(paint("new", [102])[0]).read_bytes()[:200])
    hands.choose("Choose files", [*paint("new", [102, 105, 108]), "bad.png"])
    hands.see("#added", "bad.png: This image is cut short.")
    hands.press("#type", "n")
    hands.name("a;b")
    hands.see("#refusal", "no ; or |")
    expect(hands.page.locator("#typed")).to_have_value("a;b")
    hands.check()
    hands.name("cat")
    assert hands.table() == {f"added/{width}.png": "cat" for width in (102, 105, 108)}

    paint("dog", [103, 106, 109])
    hands.press("#add")
    hands.choose("Choose a folder", "dog")
    hands.count(".card.selected", 3)
    hands.press("#by-folders")
    assert hands.table()["added/dog/103.png"] == "dog"

    hands.press("#add")
    hands.press("button:text('Use the camera')")
    hands.press("#shutter")
    hands.see("#taken", "1 photograph added")
    hands.press("#close", "Escape")
    assert hands.page.evaluate("camera.active") is False
    hands.press("#skip", "s")
    assert [image[:12] for image, cell in hands.table().items() if not cell] == ["added/camera"]


def search_and_move(hands, bench):
    hands.press("#add")
    hands.choose("Choose files", paint("new", range(110, 122)))
    hands.count(".card.selected", 12)
    until(lambda: bench.pile.done == 19)
    hands.page.fill("#words", "something green")
    hands.press("#search button", "Enter")
    hands.count(".card", 12)
    hands.count("#reading", 0)
    hands.see("#shelf-title", "Most like “something green”")
    found = hands.images(".card")[:2]
    for image in found:
        hands.press(f".pick:has([alt='{image}'])")
    hands.check()
    hands.press(".assign:has-text('dog')", "2")
    assert [hands.table()[image] for image in found] == list(map(class_of, found)) == ["dog"] * 2

    hands.press("#shelves button:has-text('cat')")
    hands.count(".card", 3)
    hands.press("#select", "a")
    hands.press("#similar", "f")
    hands.count(".card", 10)
    assert set(map(class_of, hands.images(".card")[:3])) == {"cat"}

    before = on_disk()
    hands.press("#shelves button:has-text('cat')")
    hands.count(".card", 3)
    hands.press("#select", "a")
    hands.press(".assign:has-text('dog')", "2")
    assert "cat" not in hands.table().values()
    hands.page.reload()
    hands.press("#undo", "u")
    hands.see("#classes", "cat")
    assert hands.table() == before


def answer_tags_and_a_second_column(hands):
    hands.press("#tab-label", "l")
    hands.press(".card.current .enlarge", "Space")
    hands.count("dialog img[src*=large]", 1)
    hands.press("#close", "Escape")
    (image,) = hands.images(".card.current")
    hands.press("#confirm", "Enter")
    assert hands.table()[image] in ("cat", "dog")
    hands.press("[aria-label='Rename dog']")
    hands.name("<b>hound")
    hands.see("#classes", "<b>hound")

    hands.page.select_option("#question select", "tags")
    hands.count(".card.current", 1)
    (image,) = hands.images(".card.current")
    for tag in ("wet", "old"):
        hands.press("#type", "n")
        hands.name(tag)
    hands.press(".assign:has-text('wet')", "1")
    hands.press("#confirm", "Enter")
    assert (hands.table("wet")[image], hands.table("old")[image]) == ("0", "1")
    assert hands.images(".card.current") != [image]

    hands.press("#add-column")
    hands.name("size")
    expect(hands.page.locator("#question select")).to_have_value("size")
    hands.press("#type", "n")
    (image,) = hands.images("dialog")
    hands.name("big")
    assert hands.table("size")[image] == "big" and on_disk()["added/102.png"] == "cat"
    hands.page.select_option("#question select", "label")


def try_and_export(hands, bench):
    hands.to_model()
    hands.see("#estimate-note", "An estimate needs 10 spot checks")
    hands.choose("Choose one", paint("new", [150]))
    hands.see("dialog tr:first-child", "cat")
    hands.press("#close", "Escape")
    assert len(bench.pile.names) == 19

    finished = []
    result = ExportResult(
        "No score yet: too few.", ["Beware."], "report.html", "/models/mine", ["tiny"]
    )
    bench.export.run = lambda *_: until(lambda: finished) or (result, "")
    hands.press("#export")
    hands.see("#stages .now", "Reading the images")
    finished.append(True)
    hands.see("#exported", re.compile("too few.*Beware.*Open the report.*/models/mine"))
    hands.press("#shrink-tiny")
    hands.see("#shrunk", "The tiny model is in")
    hands.check()


@pytest.mark.parametrize("way", ["keyboard", "mouse", "touch"])
def test_from_an_empty_folder_to_an_export(way, browser, dinov2):
    Path("pile").mkdir()
    with workbench(dinov2) as bench, serving(bench) as address:
        hands = Hands(browser, way, address)
        with hands.page:
            add_from_files_a_folder_and_the_camera(hands)
            search_and_move(hands, bench)
            answer_tags_and_a_second_column(hands)
            try_and_export(hands, bench)
    assert not hands.errors
    assert all(url.removeprefix("blob:").startswith(address) for url in hands.loaded)


def test_a_wrong_label_is_reviewed_and_the_server_is_spoken_of_truly(browser, dinov2):
    labels = {Path(path).name: class_of(path) for path in paint("pile", range(100, 160))}
    write_csv("pile/labels.csv", [("image", "label"), *(labels | {"102.png": "dog"}).items()])
    with workbench(dinov2) as bench, serving(bench) as address:
        hands = Hands(browser, "touch", address)
        page = hands.page
        hands.to_model()
        hands.see("#estimate-note", re.compile(r"between \d+% and \d+%, going by 60 images"))
        hands.see(".confusion", "It mixed up cat and dog once")
        hands.press("#review")
        hands.see(".card", "Looks like cat")
        hands.press(".pick")
        hands.press("#suggestions")
        assert hands.table() == labels
        expect(page.locator(".card .caption")).to_have_text("cat")

        hands.press("#shelves button")
        hands.press("#more")
        hands.count(".card", 60)
        page.route("**/*", lambda route: route.abort())
        hands.press("#undo")
        hands.see(".card:has([alt='102.png'])", "dog")
        hands.press(".card:last-child .pick")
        hands.press("#skip")
        hands.see("#standing", "The server has stopped. 2 answers will be saved")
        expect(page.locator("#standing")).to_be_in_viewport(ratio=1)
        hands.count(".card.skipped", 1)
        assert not findings(page)
        page.unroute("**/*")
        hands.count("#standing", 0)
        assert hands.table() == labels | {"102.png": "dog", "159.png": ""}
        hands.press("#undo")
        assert hands.table() == labels | {"102.png": "dog"}

        write_csv("pile/labels.csv", [("image", "label"), ("159.png", "yak")])
        hands.press(".card:last-child .pick")
        hands.press("#skip")
        hands.see("#problem", "another tab or program")
        expect(page.locator("#problem")).to_be_in_viewport(ratio=1)
        hands.see(".card:last-child", "yak")

        dropped = page.evaluate_handle(
            """(bytes) => {
              const transfer = new DataTransfer();
              transfer.items.add(new File([new Uint8Array(bytes)], "dropped.png"));
              return transfer;
            }""",
            list(Path(paint("new", [99])[0]).read_bytes()),
        )
        page.dispatch_event("main", "drop", {"dataTransfer": dropped})
        hands.count(".card.selected [alt='added/dropped.png']", 1)
        page.close()
