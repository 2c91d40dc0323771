"""Drawing and painting in real browsers, by mouse, touch and keyboard."""

import contextlib
import json
import random
import re
import time
from pathlib import Path

import numpy as np
import pytest
from marionette_driver.keys import Keys
from PIL import Image
from playwright.sync_api import expect

from tests.accessibility import findings
from tests.spots import spotted
from tests.support import start_python
from tests.workbench import coarse

SIZE, PATIENCE = (150, 90), 60_000
SECONDS_TO_SEE = 0.45  # Done takes nothing that has only just appeared.
ON_SCREEN = """(([x, y]) => {
  const [stage] = Konva.stages, { left, top } = stage.container().getBoundingClientRect();
  return [left + stage.x() + x * stage.scaleX(), top + stage.y() + y * stage.scaleX()];
})"""
# Requests and replies are both held up, by a seeded generator.
SLOW_CONNECTION = """{
  const direct = fetch;
  let seed = 7;
  const random = () => (seed = (seed * 48271) % 2147483647);
  const delay = () => new Promise((resolve) => setTimeout(resolve, random() % 120));
  window.fetch = async (...request) => (await delay(), direct(...request).finally(delay));
}"""
# Presses a key, and gives what was shown just before, and whether a step was taken.
LOOK_AND_PRESS = """async (key) => {
  const { state } = await import("./draw.state.js");
  const { proposals } = await import("./draw.boxes.js");
  const overlay = Konva.stages[0].children[1].findOne("Image")?.image();
  const pixels = overlay?.getContext("2d").getImageData(0, 0, overlay.width, overlay.height).data;
  const shown = {
    image: document.querySelector("#shown").textContent,
    done: Boolean(document.querySelector("#reopen")),
    boxes: state.marks.boxes?.map(({ box }) => box),
    proposals: overlay ? [] : proposals().map(({ box }) => box),
    red: pixels && [...pixels.filter((_, at) => at % 4 === 0)],
    opacity: pixels && [...pixels.filter((_, at) => at % 4 === 3)],
  };
  const steps = state.history.length;
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  return { ...shown, wasTaken: state.history.length > steps };
}"""


@pytest.fixture(autouse=True)
def pile():
    Path("pile").mkdir()
    for seed in range(5):
        spotted(seed).picture.save(f"pile/{seed}.png")


class Server:
    def __init__(self, dinov2, task):
        self._arguments, self._port = ("--backbone", coarse(dinov2), "--task", task), "0"

    def __enter__(self):
        arguments = ("pile", *self._arguments, "--recipe", "fast", "--port", self._port)
        self._process = start_python("-m", "train.label", *arguments)
        printed = re.search(r"http://[\d.]+:(\d+)/", self._process.stdout.readline())
        self.address, self._port = printed[0], printed[1]
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()


@contextlib.contextmanager
def opened(browser, address, script="", **options):
    with browser.new_context(**options) as context:
        page, errors = context.new_page(), []
        page.set_default_timeout(PATIENCE)
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("dialog", lambda dialog: dialog.accept())
        page.add_init_script(script)
        page.goto(address)
        settle(page)
        yield page
        assert not errors


def settle(page):
    page.wait_for_selector("[data-settled=true]")


def drag(page, *points):
    first, *others = (page.evaluate(ON_SCREEN, point) for point in points)
    page.mouse.move(*first)
    page.mouse.down()
    for point in others:
        page.mouse.move(*point, steps=2)
    page.mouse.up()


def touch(page, *steps):
    """Each step has a point of the image for each finger."""
    session, steps = page.context.new_cdp_session(page), [*steps, []]
    fingers = [[page.evaluate(ON_SCREEN, point) for point in step] for step in steps]
    for number, step in enumerate(fingers):
        kind = "touchStart" if not number else "touchMove" if step else "touchEnd"
        points = [{"x": x, "y": y, "id": at} for at, (x, y) in enumerate(step)]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})


def finish(page):
    settle(page)
    page.wait_for_timeout(1000 * SECONDS_TO_SEE)
    page.dblclick("#done")
    settle(page)


def boxes_on_disk():
    """By image: whether it is done, and its boxes with their labels."""
    if not (path := Path("pile/drawn_boxes.json")).exists():
        return {}
    coco = json.loads(path.read_text("utf-8"))
    found = {one["file_name"]: (False, one["boxes"]) for one in coco["unfinished"]}
    found |= {one["file_name"]: (True, []) for one in coco["images"]}
    for one in coco["annotations"]:
        (x, y, width, height), image = one["bbox"], coco["images"][one["image_id"] - 1]
        name = coco["categories"][one["category_id"] - 1]["name"]
        box = [x, y, round(x + width, 1), round(y + height, 1)]
        found[image["file_name"]][1].append({"label": name, "box": box})
    return found


def assert_saved(page, *wanted):
    settle(page)
    _, boxes = boxes_on_disk().get(page.inner_text("#shown"), (False, []))
    assert [one["label"] for one in boxes] == [name for name, *_ in wanted]
    edges = [one["box"] for one in boxes]
    np.testing.assert_allclose(edges, [box for _, *box in wanted], atol=1.1)


def mask_on_disk(image):
    path = Path("pile/painted_masks", image)
    return np.asarray(Image.open(path)) if path.exists() else np.full(SIZE[::-1], 255)


def test_boxes_by_mouse_and_keys_from_the_first_one_to_an_estimate(browser, dinov2):
    with Server(dinov2, "boxes") as server, opened(browser, server.address) as page:
        first = page.inner_text("#shown")
        drag(page, (40, 30), (10, 10))
        assert_saved(page, ("object", 10, 10, 40, 30))
        drag(page, (11, 11))
        drag(page, (25, 20), (35, 25))
        assert_saved(page, ("object", 20, 15, 50, 35))
        drag(page, (49, 34), (60, 45))
        assert_saved(page, ("object", 20, 15, 60, 45))
        page.click("#add-class")
        page.keyboard.type("<b>spot\n")
        expect(page.locator("#names .words")).to_have_text(["object", "<b>spot"])
        assert_saved(page, ("<b>spot", 20, 15, 60, 45))
        assert not findings(page)
        page.click("#delete")
        assert_saved(page)
        page.dblclick("#undo")
        assert_saved(page, ("<b>spot", 20, 15, 60, 45))
        page.get_by_label("Rename <b>spot").click()
        page.keyboard.type("a;b\n")
        expect(page.locator("dialog .warn")).to_contain_text("no ; or |")
        page.fill("#typed", "spot")
        assert not findings(page)
        page.keyboard.press("Enter")
        expect(page.locator("dialog")).to_have_count(0)
        assert_saved(page, ("spot", 20, 15, 60, 45))
        page.mouse.click(*page.evaluate(ON_SCREEN, (21, 16)), button="right")
        assert_saved(page)

        page.focus("#canvas")
        for key in [" ", "Shift+ArrowRight", "Shift+ArrowDown", " "]:
            page.keyboard.press(key)
        side = 32 / page.evaluate("Konva.stages[0].scaleX()")
        assert_saved(page, ("spot", 75, 45, 75 + side, 45 + side))
        page.keyboard.press("u")
        assert_saved(page)

        for _, *box in spotted(int(first[0])).boxes:
            drag(page, box[:2], box[2:])
        finish(page)
        second = page.inner_text("#shown")
        count = len(spotted(int(second[0])).boxes)
        expect(page.locator("#tally")).to_have_text(f"0 marked, {count} proposed.")
        assert list(boxes_on_disk()) == [first]
        page.keyboard.press("]")
        page.keyboard.press("a")
        expect(page.locator("#tally")).to_contain_text("1 marked")
        finish(page)
        assert boxes_on_disk()[second][0] and len(boxes_on_disk()[second][1]) == count
        finish(page)
        expect(page.locator("#estimate")).to_contain_text("Average precision", timeout=PATIENCE)

        page.click("#browse")
        expect(page.locator("#gallery .answered")).to_have_count(3)
        assert not findings(page)
        page.locator("#gallery button", has_text=first).click()
        expect(page.locator("#reopen")).to_be_visible()
        expect(page.locator("#export")).to_be_enabled()

        server.__exit__()
        page.click("#done")
        expect(page.locator("#notice")).to_contain_text("needs the server")
        drag(page, (1, 1), (9, 9))
        page.get_by_label("Rename spot").click()
        page.keyboard.type("other\n")
        expect(page.locator("dialog .warn")).to_contain_text("not saved yet")
        page.keyboard.press("Escape")
        server.__enter__()
        settle(page)
        assert boxes_on_disk()[first][1][-1]["label"] == "spot"
        assert len(boxes_on_disk()[first][1]) == len(spotted(int(first[0])).boxes) + 1
        page.select_option("nav select", "labels")
        expect(page.locator(".card.current")).to_be_visible(timeout=PATIENCE)


def test_fingers_draw_count_and_zoom_on_a_phone(browser, dinov2):
    phone = {"viewport": {"width": 320, "height": 640}, "has_touch": True, "is_mobile": True}
    with Server(dinov2, "boxes") as server, opened(browser, server.address, **phone) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 320
        touch(page, [(10, 10)], [(30, 30)], [(50, 40)])
        assert_saved(page, ("object", 10, 10, 50, 40))
        touch(page, [(11, 11)])
        touch(page, [(30, 25)], [(35, 30)], [(40, 35)])
        assert_saved(page, ("object", 20, 20, 60, 50))
        page.tap("#tool-erase")
        touch(page, [(21, 21)])
        page.tap("#tool-point")
        touch(page, [(145, 5)])
        assert_saved(page, ("object", 145, 5, 145, 5))

        page.select_option("nav select", "masks")
        page.wait_for_selector("#tool-draw:has-text('Brush')")
        settle(page)
        image, before = page.inner_text("#shown"), page.evaluate("Konva.stages[0].scaleX()")
        touch(page, [(65, 45), (85, 45)], [(55, 45), (95, 45)], [(45, 45), (105, 45)])
        assert page.evaluate("Konva.stages[0].scaleX()") > 2 * before
        touch(page, [(70, 40)], [(80, 40)])
        settle(page)
        ys, xs = np.nonzero(mask_on_disk(image) == 1)
        np.testing.assert_allclose([xs.min(), xs.max(), ys.mean()], [69, 80, 39.5], atol=1.5)
        assert not findings(page)


def test_both_pages_work_in_firefox(firefox, dinov2):
    def drag_through(*points):
        firefox.drag(*(firefox.evaluate(f"{ON_SCREEN}(args[0])", point) for point in points))
        firefox.find("[data-settled=true]")

    with Server(dinov2, "boxes") as server:
        firefox.open(server.address)
        firefox.find("[data-settled=true]")
        drag_through((10, 10), (20, 20), (40, 30))
        drag_through((11, 11))
        drag_through((25, 20), (30, 22), (35, 25))
        ((_, (one,)),) = boxes_on_disk().values()
        np.testing.assert_allclose(one["box"], [20, 15, 50, 35], atol=1)
        assert firefox.errors() == [] and firefox.findings() == []

        firefox.open(f"{server.address}draw?task=masks")
        firefox.find("[data-settled=true]")
        (image,) = firefox.texts("#shown")
        (_, left, top, right, bottom), *_ = spotted(int(image[0])).boxes
        drag_through((left + 5, top + 7), (right - 5, bottom - 7))
        firefox.press("1")
        drag_through((0, 0), (150, 0))
        assert firefox.errors() == [] and firefox.findings() == []
        time.sleep(SECONDS_TO_SEE)
        firefox.press("d")
        firefox.expect_texts("#progress", ["1 of 5 done"])
        assert set(np.unique(mask_on_disk(image))) == {0, 1}
        firefox.find("[data-settled=true]")
        firefox.press(Keys.CONTROL, "z")
        firefox.expect_texts("#progress", ["0 of 5 done"])
        assert 255 in mask_on_disk(image) and firefox.texts("#shown") == [image]


@pytest.mark.parametrize("task", ["boxes", "masks"])
def test_the_files_equal_what_was_shown_after_random_work_and_kills(browser, dinov2, task):
    work_at_random(browser, dinov2, task, seed=0, steps=45)


def work_at_random(browser, dinov2, task, seed, steps):
    rng, last_shown = random.Random(seed), {}

    def look(key="Shift"):
        shown = page.evaluate(LOOK_AND_PRESS, key)
        if shown["wasTaken"] and key == "d":
            shown |= {"done": True, "boxes": (shown["boxes"] or []) + shown["proposals"]}
        last_shown[shown["image"]] = shown

    def scribble():
        look(rng.choice("12" if task == "masks" else ["Escape"]))
        x, y = rng.uniform(0, 130), rng.uniform(0, 70)
        drag(page, (x, y), (x + rng.uniform(8, 20), y + rng.uniform(8, 20)))
        look()

    with Server(dinov2, task) as server, opened(browser, server.address, SLOW_CONNECTION) as page:
        for step in range(1, steps + 1):
            if key := rng.choice(["", "", "", "", "u", "y", "d", "d", "s"]):
                page.wait_for_timeout(rng.choice([0, 700]) if key == "d" else 0)
                look(key)
            else:
                scribble()
            if key in ("u", "y") or rng.random() < 0.7:
                page.wait_for_selector("#canvas[aria-busy=false]")
                look()
            if step % 20 == 0:
                page.wait_for_selector("#canvas[aria-busy=false]")
                scribble()
                page.wait_for_timeout(rng.uniform(0, 200))
                server.__exit__()
                scribble()
                server.__enter__()
                if step % 40 == 0:
                    page.reload()
                    page.wait_for_selector("#canvas[aria-busy=false]")
        settle(page)
        look()
        assert not page.locator("#problem").count()

    assert any(shown["done"] for shown in last_shown.values()) and len(last_shown) > 1
    assert boxes_on_disk().keys() <= last_shown.keys()
    for image, shown in last_shown.items():
        if task == "boxes":
            is_done, boxes = boxes_on_disk().get(image, (False, []))
            assert (is_done, [one["box"] for one in boxes]) == (shown["done"], shown["boxes"])
        else:
            is_thing, is_stroke = np.greater(shown["red"], 128), np.greater(shown["opacity"], 200)
            wanted = np.where(is_stroke | shown["done"], is_thing, 255)
            assert np.array_equal(mask_on_disk(image).ravel(), wanted)
