"""The labelling page, over a slow connection, saves each answer for the image that it showed."""

import random

import pytest
from playwright.sync_api import expect

from tests.label_user import WITNESS, User, at_a_pile
from tests.workbench import CLASSES


@pytest.fixture(scope="module")
def page(browser):
    with browser.new_page() as page:
        page.add_init_script(WITNESS)
        yield page


@pytest.fixture
def user(page, dinov2):
    with at_a_pile(page, dinov2, most_delay=0.08) as user:
        yield user


def test_an_answer_goes_to_the_image_that_is_marked_enlarged_or_in_the_name_box(user):
    cards = user.click(".card")["cards"]
    boxed = [user.name(name) for name in ("ant", "bee")]
    assert user.written() == dict(zip(cards, ("ant", "bee"), strict=False)) and boxed == cards[:2]
    user.press("Space", "2", "Space")
    user.name("pants")
    for at in (0, 1):  # An image that is clicked again gets the correction.
        user.click(".card")
        user.click(".assign", at)
        assert user.written() == dict(
            zip(cards, (CLASSES[at], "bee", "dog", "pants"), strict=False)
        )

    user.press("3", "ArrowLeft", "1", "u")
    user.written()
    on_card = user.press("Enter")["on_card"]
    assert user.written()[cards[4]] == on_card == "fox"


def test_a_double_click_and_keys_after_it_confirm_one_screen(user):
    guesses = user.look()["guesses"]
    user.click("#confirm-all", count=2)
    for _ in range(10):  # Until well after the next screen has come.
        user.press("1")
        user.page.wait_for_timeout(50)
    user.press("n")
    user.wait_for_mark()
    user.press(*"fruit bat", "Enter")
    assert user.written() == guesses


def test_undoing_a_merge_restores_the_guesses_and_the_keys(user):
    before = user.look()
    user.merge(0, "dog")
    assert set(user.written().values()) == {"dog"}
    merged = user.press("u")
    assert user.written() == {}
    user.wait_for_mark()
    assert user.press("a")["keys"] == before["keys"]
    assert user.written() == before["guesses"] and merged["keys"] == {"1": "dog", "2": "fox"}


def test_on_a_phone_only_what_was_in_view_is_confirmed(user):
    user.page.set_viewport_size({"width": 390, "height": 700})
    user.page.reload()
    user.wait_for_mark()
    shown = user.click("#confirm-all")
    confirmed = user.written()
    assert 2 <= len(confirmed) <= 6 and confirmed.items() <= shown["guesses"].items()
    for button, name in (("#close", "ant"), ("#save", "bee")):
        user.click("#type")
        user.press(*name)
        boxed = user.click(button, count=2)["boxed"] or shown["cards"][len(confirmed)]
    assert user.written() == confirmed | {boxed: "bee"}


def test_an_answer_that_is_refused_moves_no_other_and_is_not_hidden(user):
    user.page.route(
        "**/answers", lambda route: route.fulfill(status=400, json={"error": "No."}), times=1
    )
    failed = user.look()["marked"]
    user.press("1")
    second = user.press("2")["marked"]
    expect(user.page.locator("#progress")).to_contain_text("7 of")
    assert user.written() == {second: "dog"} and failed in user.look()["guesses"]
    expect(user.page.locator("#problem")).to_contain_text("1 answer could not be saved")
    user.name("y;k")
    expect(user.page.locator("#refusal")).to_be_visible()
    assert list(user.look()["keys"].values()) == CLASSES


def test_random_keys_and_clicks_write_what_was_shown(user):
    rng, tables = random.Random(1), [user.given]  # The table after each step that can be undone.

    def give(labels):
        if labels := {
            image: label for image, label in labels.items() if image and label is not None
        }:
            tables.append(tables[-1] | labels)

    moves = ["digit"] * 5 + [
        "class",
        "name",
        "card",
        "arrow",
        "undo",
        "enter",
        "enlarge",
        "wait",
    ] * 2
    for move in rng.choices([*moves, "skip", "all", "merge"], k=45):
        offered = list(user.look()["keys"].values())
        at = rng.randrange(len(offered))
        if move in ("digit", "enlarge"):
            key = rng.choice("1234")
            shown = user.press("Space", key) if move == "enlarge" else user.press(key)
            give({shown["marked"]: shown["keys"].get(key)})
        elif move == "class":
            shown = user.click(".assign", at)
            give({shown["marked"]: list(shown["keys"].values())[at] if shown["marked"] else None})
        elif move == "name":
            name = rng.choice(["ant", "sun", "cat"])
            give({user.name(name): name})
        elif move == "enter":
            shown = user.press("Enter")
            give({shown["marked"]: shown.get("on_card") or None})
        elif move == "skip":
            give({user.press("s")["marked"]: ""})
        elif move == "all":
            shown = user.press("a")
            give(shown["guesses"] if shown["marked"] else {})
        elif move == "undo":
            if user.press("u")["can_undo"]:
                tables.pop()
        elif move == "merge" and user.look()["marked"] and len(offered) > 2:
            old, new = offered[at], offered[at - 1]
            user.merge(at, new)
            user.wait_for_mark()
            tables.append({i: new if label == old else label for i, label in tables[-1].items()})
        elif move == "card":
            user.click(".card", rng.randrange(12))
        elif move == "arrow":
            user.press(rng.choice(["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown"]))
        else:
            user.wait_for_mark()
    assert user.given | user.written() == tables[-1] and len(tables) > 5


def test_tab_never_changes_a_whole_name(user):
    def name_with_tab(text):
        return user.press("n", *text, "Tab", "Enter")["boxed"]

    expected = {user.name("t-shirt"): "t-shirt", user.name("shirts"): "shirts"}
    expected[name_with_tab("t-s")] = "t-shirt"
    expected[name_with_tab("hirt")] = "hirt"
    expected[user.name("shirt")] = "shirt"
    expected[name_with_tab("shirt")] = "shirt"
    expected[name_with_tab("Shirt")] = "shirt"
    assert user.written() == expected
    user.page.click("[aria-label='Rename shirt']")
    user.press("Tab", "Enter")
    assert user.written() == expected


def test_a_merge_asks_and_enter_does_not_agree(user):
    user.click(".rename", 0)
    user.press(*"DOG", "Enter")
    expect(user.page.locator("dialog h2")).to_have_text("Merge “cat” into “dog”?")
    user.press("Enter")
    expect(user.page.locator("dialog")).to_have_count(0)
    assert user.written() == {}


# The images whose middle and whose whole caption are what a finger there would touch.
READABLE = """() => [...document.querySelectorAll(".card")].filter((card) => {
  const box = (part) => card.querySelector(part).getBoundingClientRect();
  const [picture, words] = [box("img"), box(".words")];
  const heights = [picture.top + picture.height / 2, words.top + 1, words.bottom - 1];
  return heights.every((y) => card.contains(document.elementFromPoint(picture.left + 20, y)));
}).map((card) => card.querySelector("img").alt)"""


@pytest.mark.parametrize("size", [(390, 664), (320, 568), (844, 390)])
def test_on_a_phone_nothing_under_a_bar_or_off_the_screen_is_answered(user, size):
    page = user.page
    page.set_viewport_size({"width": size[0], "height": size[1]})
    assert page.evaluate("document.documentElement.scrollWidth") <= size[0]
    page.evaluate("scrollTo(0, 9999)")
    marked = user.look()["marked"]
    assert marked not in page.evaluate(READABLE)
    user.click(".assign")
    assert user.written() == {} and marked in page.evaluate(READABLE)
    user.click(".assign")
    assert user.written() == {marked: "cat"}
    for position in range(0, 250, 57):
        page.evaluate(f"scrollTo(0, {position})")
        page.wait_for_timeout(400)
        before, readable = user.written(), page.evaluate(READABLE)
        user.click("#confirm-all")
        confirmed = user.written().keys() - before.keys()
        assert confirmed <= set(readable)
        if confirmed:
            user.press("u")
    page.evaluate("scrollTo(0, 9999)")
    user.press("Enter")  # It brings the marked image back.
    page.click("#confirm-all")
    assert len(user.written()) > 1


def test_a_class_that_another_tab_renamed_does_not_come_back(user, browser):
    guesses = user.look()["guesses"]
    user.page.route("**/{status,insight}", lambda route: route.abort())  # It hears of nothing.
    with browser.new_page() as other:
        other.add_init_script(WITNESS)
        other.goto(user.page.url)
        second = User(other)
        second.wait_for_mark()
        second.merge(0, "fox")
        second.wait_for_mark()
        other.click("[aria-label='Rename dog']")
        second.press(*"hound", "Enter")
        expect(other.locator("#classes")).to_contain_text("hound")
        user.press("a")
        names = {"cat": "fox", "dog": "hound", "fox": "fox"}
        expected = {image: names[label] for image, label in (user.given | guesses).items()}
        assert user.given | user.written() == expected
        assert user.look()["keys"] == second.look()["keys"] == {"1": "hound", "2": "fox"}
    user.page.unroute_all()
    user.wait_for_mark()
    image = user.name("dog")
    assert user.written()[image] == "dog"


def test_steady_clicks_all_count_and_a_double_click_undoes_once(user):
    guesses = list(user.look()["guesses"].items())
    user.page.hover("#confirm")
    for count in (1, 2, 3):  # As a browser numbers clicks that are under half a second apart.
        user.page.mouse.down(click_count=count)
        user.page.mouse.up(click_count=count)
        user.page.wait_for_timeout(300)
    assert user.written() == dict(guesses[:3])
    user.click("#undo", count=2)
    assert user.written() == dict(guesses[:2])
    user.page.wait_for_timeout(300)
    user.page.mouse.down(click_count=1)
    user.page.mouse.up(click_count=1)
    user.page.wait_for_timeout(400)  # A slow double click.
    user.page.mouse.down(click_count=2)
    user.page.mouse.up(click_count=2)
    assert user.written() == dict(guesses[:1])
