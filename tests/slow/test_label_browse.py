"""Browsing, going back, small screens and the other kinds of question, in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.accessibility import findings
from tests.label_user import WITNESS, at_a_pile
from tests.workbench import on_disk, paint, serving, workbench

# The text of each tab that takes more than one line, or more room than it has.
BROKEN_TABS = """() => [...document.querySelectorAll("#top nav button")].filter((tab) => {
  const words = document.createRange();
  words.selectNodeContents(tab.firstChild);
  return words.getClientRects().length > 1 || tab.scrollWidth > tab.clientWidth;
}).map((tab) => tab.textContent)"""


@pytest.fixture(scope="module")
def page(browser):
    with browser.new_page() as page:
        page.add_init_script(WITNESS)
        yield page


@pytest.fixture
def user(page, dinov2):
    with at_a_pile(page, dinov2) as user:
        yield user


def title(user):
    return user.page.locator("#shelf-title h2")


def test_a_shelf_follows_its_new_name_and_waits_for_a_dead_server(user):
    page = user.page
    user.press("b")
    page.click("#shelves button:has-text('cat')")
    page.click("[aria-label='Rename cat']")
    user.press(*"lynx", "Enter")
    expect(title(user)).to_have_text("lynx")
    expect(page.locator("#shelf .card")).to_have_count(2)
    page.route("**/{status,shelf,insight}", lambda route: route.abort())
    page.click("#shelves button:has-text('dog')")
    expect(page.locator("#shelf-title")).to_contain_text("Waiting for the server")
    page.unroute_all()
    expect(page.locator("#shelf .card")).to_have_count(2)


def test_keys_are_for_the_enlarged_image_of_a_shelf(user):
    page = user.page
    user.press("b")
    page.click("[aria-label='Enlarge 110.png']")
    user.press("2", "ArrowRight", "3", "ArrowRight", "s")
    assert user.written() == {"110.png": "dog", "111.png": "fox", "112.png": ""}
    expect(page.locator("dialog")).to_contain_text("112.png")
    user.press("Delete", "Space")
    expect(page.locator("dialog")).to_have_count(0)
    assert "112.png" not in user.written()


def test_back_retraces_the_views_and_closes_an_enlarged_image(user):
    page = user.page
    user.press("b")
    page.click("#shelves button:has-text('cat')")
    for closes in (page.go_back, lambda: user.press("Escape")):
        page.click("[aria-label='Enlarge 102.png']")
        closes()
        expect(page.locator("dialog")).to_have_count(0)
        expect(title(user)).to_have_text("cat")
    page.go_back()
    expect(title(user)).to_have_text("All images")
    page.go_back()
    user.wait_for_mark()
    page.go_forward()
    expect(title(user)).to_have_text("All images")


def test_an_image_that_is_copied_into_the_folder_appears(user):
    user.press("b")
    expect(user.page.locator("#shelf .card")).to_have_count(40)
    paint("pile/later", [150])
    expect(user.page.locator("#shelf img").last).to_have_attribute("alt", "later/150.png")


def test_number_keys_work_after_a_merge(user):
    user.merge(0, "fox")
    user.wait_for_mark()
    images = [user.press(key)["marked"] for key in "12"]
    assert [user.written()[image] for image in images] == ["dog", "fox"]


def test_a_phone_says_how_many_classes_are_hidden(page, dinov2):
    given = {f"{100 + number}.png": f"class number {number}" for number in range(16)}
    with at_a_pile(page, dinov2, given):
        page.set_viewport_size({"width": 320, "height": 568})
        assert page.evaluate(BROKEN_TABS) == []
        page.click("#tab-browse")
        for more, last in (("#class-section", "#classes li"), ("#images", "#shelves button")):
            button = page.locator(f"{more} .page-on")
            expect(button).to_contain_text("more")
            while "more" in (before := button.inner_text()):
                button.click()
                expect(button).not_to_have_text(before)
            expect(page.locator(last).last).to_be_in_viewport(ratio=0.95)
        assert page.evaluate("document.documentElement.scrollWidth") <= 320


def start_column(user, words, *keys):
    user.page.select_option("#question select", label=f"{words}: start a column…")
    user.press(*keys, "Enter")
    expect(user.page.locator("#question option:checked")).not_to_contain_text("label")
    user.wait_for_mark()


def test_numbers_are_typed_on_the_keyboard_and_on_the_pad(user):
    start_column(user, "A number for each image", *"grams")
    expected = {}
    for typed, number in (("012,50", "12.5"), ("-3", "-3"), ("0", "0"), ("1,234", ""), ("", "")):
        image = user.press(*typed, "Enter")["marked"]
        expected |= {image: number} if number else {}
    user.press("7", "ArrowRight", "Space", "4", "4", "Backspace")
    expect(user.page.locator("dialog")).to_contain_text("Typed: 4")
    expected[user.press("Enter")["marked"]] = "4"
    user.page.set_viewport_size({"width": 320, "height": 568})
    user.press("ArrowLeft")
    for digit in "11.5":
        user.page.click(f"#pad button:text-is('{digit}')", delay=0)
    image = user.look()["marked"]
    user.click("#save-number", count=2)
    user.written()
    assert {i: n for i, n in on_disk("grams").items() if n} == expected | {image: "11.5"}
    assert not findings(user.page)


def test_defects_have_two_fixed_answers_and_may_have_a_kind(user):
    start_column(user, "Good or defective")
    expected = {user.press("1")["marked"]: "good", user.press("2")["marked"]: "defect"}
    expected[user.name("scratch")] = "scratch"
    user.name("free edge")
    expect(user.page.locator("#refusal")).to_contain_text("reads 'free edge' as 'good'")
    user.written()
    assert {image: cell for image, cell in on_disk("quality").items() if cell} == expected
    assert user.look()["keys"] == {"1": "good", "2": "defect", "3": "scratch"}
    expect(user.page.locator(".rename")).to_have_count(1)


def test_numbers_and_going_back_work_in_firefox(firefox, dinov2):
    paint("pile", range(100, 112))
    with workbench(dinov2, "numbers") as bench, serving(bench) as address:
        firefox.open(address, width=320)
        image = firefox.find(".card.current img").get_attribute("alt")
        firefox.press("4")
        firefox.click("#pad button", "2")
        firefox.click("#save-number")
        firefox.expect_texts("#saved", ["Saved"])
        assert on_disk("value") == {image: "42"}
        firefox.click("#tab-browse")
        firefox.find("#shelf .card")
        firefox.evaluate("history.back()")
        firefox.find(".card.current")
        assert not firefox.errors()
