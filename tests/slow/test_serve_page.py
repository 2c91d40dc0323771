"""The served page in a browser: by keyboard, by mouse, and by touch at a phone's width."""

import csv
import shutil
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect

import keras_attr
from tests.accessibility import findings
from tests.served import running, shared_model
from tests.support import CLASSES, encoded, pattern
from train.web.recording import Recorder

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def pets(dinov2):
    return shared_model(dinov2)


@pytest.fixture
def photos(pets):
    """A folder as users have them. In a person's order: fox, unknown, cut short, hen, tall."""
    Path("photos/more").mkdir(parents=True)
    shutil.copy(pets.parent / "3/0-0.png", "photos/1 <b>.png")
    pattern(0).save("photos/2.png")
    Path("photos/10.jpg").write_bytes(encoded(pattern(1), "JPEG")[:1500])
    shutil.copy(pets.parent / "5/0-0.png", "photos/more/hen.PNG")
    Image.new("RGB", (20, 3000), "teal").save("photos/more/tall.png")
    Path("photos/notes.txt").touch()
    Path("photos/._2.png").touch()
    return Path("photos").resolve()


@pytest.fixture
def server(pets):
    shutil.copytree(pets, "pets")
    with running(Path("pets"), recorder=Recorder(Path("kept"), 2**23)) as own:
        yield own


class User:
    def __init__(self, page, hands):
        self.page, self._hands = page, hands

    def use(self, control):
        expect(control).to_be_visible()
        if self._hands == "touch":
            assert control.bounding_box()["height"] >= 44
            control.tap()
        elif self._hands == "mouse":
            control.click()
        else:
            for _ in range(30):
                if control.evaluate("(control) => control === document.activeElement"):
                    return self.page.keyboard.press("Enter")
                self.page.keyboard.press("Tab")
            pytest.fail("Tab does not reach it.")

    def press(self, name):
        self.use(self.page.get_by_role("button", name=name))

    def choose(self, name, files):
        with self.page.expect_file_chooser() as chooser:
            self.press(name)
        chooser.value.set_files(files)

    def drop(self, **data):
        """Through the browser's own input, so that folders arrive as they do from a desktop."""
        session = self.page.context.new_cdp_session(self.page)
        for step in ("dragEnter", "dragOver", "drop"):
            dragged = {"items": [], "dragOperationsMask": 1} | data
            session.send(
                "Input.dispatchDragEvent", {"type": step, "x": 99, "y": 99, "data": dragged}
            )


@pytest.fixture
def user(request, browser, server):
    hands, errors, loaded = getattr(request, "param", "mouse"), [], []
    phone = {"viewport": {"width": 390, "height": 750}, "has_touch": True, "is_mobile": True}
    with browser.new_context(**phone if hands == "touch" else {}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: loaded.append(request.url))
        page.on("filechooser", lambda _: None)  # Else a key's press may come before the listener.
        page.goto(server.address)
        expect(page.locator("h1")).to_have_text("pets")
        yield User(page, hands)
    assert not errors and all(
        url.removeprefix("blob:").startswith(server.address) for url in loaded
    )


@pytest.mark.parametrize("user", ["keyboard", "mouse", "touch"], indirect=True)
def test_every_control_works(user, server, photos):
    ask_about_a_folder_save_it_and_ask_a_new_version(user, server, photos)
    see_a_promise_and_where_a_defect_is(user, server, photos)


def ask_about_a_folder_save_it_and_ask_a_new_version(user, server, photos):
    page, gate = user.page, server.gate()
    decisions = page.locator(".decision")
    user.use(page.locator("#about summary"))
    expect(page.get_by_text(CLASSES[-1], exact=True)).to_be_visible()

    user.choose("Choose a folder", photos)
    expect(page.locator("h2")).to_have_text("0 of 5 images done")
    expect(decisions).to_have_text(["Waiting…"] * 5)
    user.press("Stop")
    expect(decisions).to_have_text(["Not asked"] * 5)
    gate.is_open.set()
    user.press("Ask version 1 about 5 images")
    expect(decisions).to_have_text(["fox", "Unknown", "No answer", "hen", "Unknown"])
    expect(page.locator(".counts")).to_have_text(
        "2 answered · 2 unknown · 1 with no answer · 1 other file left out"
    )
    expect(page.locator(".file").first).to_have_text("photos/1 <b>.png")
    expect(page.locator(".why").nth(2)).to_have_text("This image is cut short.")
    expect(page.locator(".why").first).to_have_text("The model is over 96% sure.")  # Of 120 images.
    unknown = page.locator(".card").nth(1)
    assert "%" not in unknown.inner_text()
    user.use(unknown.locator("summary"))
    expect(unknown.locator("li").first).to_be_visible()
    assert page.locator(".card").last.bounding_box()["height"] < 300
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]

    with page.expect_download() as download:
        user.press("Save as CSV")
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["decision"] for row in rows][:3] == ["answered", "unknown", "failed"]
    assert [rows[3][key] for key in ("image", "label", "version")] == [
        "photos/more/hen.PNG",
        "hen",
        "1",
    ]

    keras_attr.load("pets").teach(remove="hen")
    server.model.refresh()
    expect(page.locator("#about summary")).to_contain_text("Version 2 · 9 classes")
    expect(page.locator(".source").nth(3)).to_have_text("pets, version 1 (no longer served)")
    user.press("Ask version 2 about 5 images")
    expect(page.locator(".source")).to_have_text(["pets, version 2"] * 5)
    expect(decisions.nth(3)).not_to_have_text("hen")
    user.use(page.locator("#stats summary"))
    expect(page.locator("#shares li").first).to_be_visible()
    expect(page.locator("#stats")).to_contain_text("Version 2 has seen 5 images")

    user.press("Clear")
    user.choose("Choose images", [photos / "2.png"])
    expect(decisions).to_have_text(["Unknown"])


def see_a_promise_and_where_a_defect_is(user, server, photos):
    page, served = user.page, server.model.newest
    served.manifest.asked.update(min_accuracy=95.0, answered=61.4)
    page.reload()
    expect(page.locator("#promise")).to_contain_text("61% of images, and at least 95%")

    flawed = {"labels": ["good", "defect"], "defect": True, "defect_score": 0.42}
    reply = {"predictions": [flawed | {"probabilities": [0.6, 0.4]}]}
    model = {"name": "pets", "version": 1, "stamp": served.stamp}
    page.route("**/predict", lambda route: route.fulfill(json=model | reply))
    explain, heat = "**/v1/models/pets/versions/1:predict?again", {"heat_map": [[[0, 3], [0, 0.9]]]}
    page.route(explain, lambda route: route.fulfill(json={"outputs": heat}))
    page.route(explain, lambda route: route.abort(), times=1)
    page.set_input_files("#files", photos / "more/tall.png")
    expect(page.locator(".decision")).to_have_text("Defect")
    expect(page.locator(".why")).to_contain_text("0.42")
    user.press("Show where")
    expect(page.locator("figcaption")).to_have_text("The server did not answer.")
    user.press("Show where")
    expect(page.locator("figcaption")).to_contain_text("Red marks")
    top, bottom = page.locator(".heat canvas").evaluate(
        "(c) => [0, c.height - 1].map((y) => c.getContext('2d').getImageData(2, y, 1, 1).data[0])"
    )
    assert top > 100 and bottom == 0
    if page.viewport_size["width"] == 390:
        assert not findings(page)


def test_a_large_folder_is_dropped_and_a_link_is_declined(user, server, photos):
    page = user.page
    user.drop(items=[{"mimeType": "text/uri-list", "data": f"{server.address}/cat.jpg"}])
    expect(page.locator("#refused")).to_contain_text("That is a link")
    Path("empty").mkdir()
    user.drop(files=[str(Path("empty").resolve())])
    expect(page.locator("#refused")).to_have_text("That folder holds no images.")

    for seed in range(105):
        pattern(seed).resize((32, 32)).save(photos / f"more/z{seed}.png")
    user.drop(files=[str(photos)])
    expect(page.locator("h2")).to_have_text("110 images")
    expect(page.locator("#refused")).to_be_hidden()
    expect(page.locator("#drifted")).to_contain_text("differ from")
    expect(page.locator("#recorded")).to_contain_text("The server has kept 10")
    expect(page.locator(".card")).to_have_count(50)
    for first_new in (50, 100):  # The button goes only after the second press.
        page.locator(".more").press("Enter")
        expect(page.locator(".card").nth(first_new)).to_be_focused()
        expect(page.locator(".card").nth(first_new)).to_be_in_viewport()
    expect(page.locator(".file").last).to_have_text("photos/more/z104.png")


def test_every_kind_of_answer_is_drawn_as_text_and_passes_axe(user, photos):
    page, sure = user.page, {"labels": ["=hat", "<i>vest"], "probabilities": [0.916, 0.084]}
    predictions = iter(
        [
            sure,
            sure | {"review": True},
            sure | {"review": True, "unknown": True},
            sure | {"present": ["=hat", "<i>vest"]},
            sure | {"present": []},
            sure | {"answers": {"<u>kind": "Shoes", "colour": "Black"}},
            {"labels": [], "error": "this file is empty"},
        ]
    )
    model = page.request.get(f"{page.url}about").json()
    page.route("**/predict", lambda r: r.fulfill(json=model | {"predictions": [next(predictions)]}))
    shown = [
        "=hat",
        "For review",
        "Unknown",
        "=hat, <i>vest",
        "No tags",
        "Shoes, Black",
        "No answer",
    ]
    for decision in shown:
        page.set_input_files("#files", photos / "2.png")
        expect(page.locator(".decision").first).to_have_text(decision)
        if decision in ("=hat", "Shoes, Black"):
            with page.expect_download() as download:
                page.locator(".save").first.click()
            saved = download.value.path().read_text("utf-8")
            assert ('"\'=hat","0.9160"' if decision == "=hat" else '"Shoes","Black"') in saved
    expect(page.locator("dt")).to_have_text(["<u>kind", "colour"])
    expect(page.locator(".why").last).to_have_text("The model is 92% sure.")

    user.drop(items=[{"mimeType": "text/plain", "data": "hello"}])
    page.route("**/stats", lambda route: route.abort())
    expect(page.locator("#offline")).to_be_visible()
    page.evaluate("document.querySelectorAll('details').forEach((one) => (one.open = true))")
    assert not findings(page)


def test_a_busy_server_is_asked_again_and_a_stopped_one_is_named(user, photos):
    page, busy = user.page, {"status": 503, "headers": {"Retry-After": "0"}, "json": {"error": "x"}}
    page.route("**/predict", lambda route: route.fulfill(**busy), times=2)
    page.set_input_files("#files", photos / "1 <b>.png")
    expect(page.locator(".decision")).to_have_text(["fox"])

    page.route("**/{predict,stats}", lambda route: route.abort())
    page.set_input_files("#files", photos / "more/hen.PNG")
    expect(page.locator(".why").first).to_have_text("The server did not answer.")
    expect(page.locator("#offline")).to_be_in_viewport()
    page.unroute_all()
    user.press("Ask version 1 about 1 image")
    expect(page.locator(".decision")).to_have_text(["hen", "fox"])
    expect(page.locator("#offline")).to_be_hidden()
