"""A person at the labelling page, who notes what it showed as each key or click arrived."""

import contextlib

from playwright.sync_api import expect

from tests.support import write_csv
from tests.workbench import CLASSES, on_disk, paint, serving, workbench

WIDTHS = range(100, 140)
# An image is named for its width, so this reads the picture itself and not what the page calls it.
# It is noted as each key or click arrives, before the page has reacted.
WITNESS = """
window.look = () => {
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const text = (within, selector) => within.querySelector(selector).textContent;
  const file = (img) => (img?.naturalWidth ? `${img.naturalWidth}.png` : null);
  const guessed = all(".card").filter((card) => text(card, ".state") === "Guess:");
  const pair = (card) => [file(card.querySelector("img")), text(card, ".words")];
  return {
    marked: file(all(".card.current img")[0]),
    on_card: all(".card.current .words")[0]?.textContent,
    boxed: file(all("dialog[open] #named")[0]),
    cards: all(".card img").map(file),
    guesses: Object.fromEntries(guessed.map(pair)),
    keys: Object.fromEntries(all("#classes li").map((li) => [text(li, "kbd"), text(li, ".words")])),
    can_undo: !all("#undo:disabled").length,
  };
};
for (const type of ["keydown", "click"]) addEventListener(type, () => (window.seen = look()), true);
"""


class User:
    def __init__(self, page):
        self.page = page

    def look(self):
        return self.page.evaluate("look()")

    def press(self, *keys):
        """Gives what was shown as the last key went down."""
        for key in keys:
            self.page.keyboard.press(key)
        return self.page.evaluate("seen")

    def click(self, selector, at=0, count=1):
        box = self.page.locator(selector).nth(at).bounding_box()
        centre = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        self.page.mouse.click(*centre, click_count=count)
        return self.page.evaluate("seen")

    def name(self, name):
        return self.press("n", *name, "Enter")["boxed"]

    def merge(self, at, name):
        self.click(".rename", at)
        self.press(*name, "Enter")
        self.page.click("#merge")

    def wait_for_mark(self):
        expect(self.page.locator(".card.current")).to_be_visible()

    def written(self):
        """The new rows, once the page has nothing more to send."""
        for _ in range(2):
            expect(self.page.locator("#saved")).not_to_contain_text("Saving…")
            self.page.wait_for_timeout(60)
        return dict(on_disk().items() - self.given.items())


@contextlib.contextmanager
def at_a_pile(page, dinov2, given=None, most_delay=0.0):
    """By default the pile has two labels a class. The page must have the `WITNESS`."""
    paint("pile", WIDTHS)
    given = given or {f"{width}.png": CLASSES[width % 3] for width in range(102, 108)}
    write_csv("pile/labels.csv", [("image", "label"), *given.items()])
    with workbench(dinov2) as bench, serving(bench, most_delay) as address:
        page.set_viewport_size({"width": 1280, "height": 720})
        page.goto(address)
        user = User(page)
        user.given = given
        user.wait_for_mark()
        page.wait_for_function("() => look().cards.every(Boolean)")
        yield user
        user.written()
        page.unroute_all()
