"""Answers wait while the server is away, and each is saved once when it is back."""

import contextlib
import random
import re
import signal
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support import start_python, write_csv
from tests.workbench import CLASSES, class_of, coarse, on_disk, paint, serving, workbench
from train.curation.answers import Change
from train.curation.sheet import TAGS
from train.curation.workbench import Renaming

PATIENCE = 60_000
GIVEN = {f"{width}.png": class_of(f"{width}.png") for width in range(102, 108)}


@pytest.fixture(autouse=True)
def pile():
    paint("pile", range(100, 140))
    write_csv("pile/labels.csv", [("image", "label"), *GIVEN.items()])


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        yield context.new_page()


@contextlib.contextmanager
def server(dinov2, port="0"):
    process = start_python(
        "-m", "train.label", "pile", "--backbone", coarse(dinov2), "--port", port
    )
    try:
        yield process, re.search(r"http://[\d.:]+", process.stdout.readline())[0]
    finally:
        process.kill()
        process.communicate()


def see(page, selector, text):
    expect(page.locator(selector)).to_contain_text(text, timeout=PATIENCE)


def open_page(page, address):
    page.goto(address)
    expect(page.locator(".card.current")).to_be_visible(timeout=PATIENCE)


def answer(page, count):
    """Gives the labels that it chose, by image."""
    labels = {}
    for number in range(count):
        labels[page.get_attribute(".card.current img", "alt")] = CLASSES[number % 3]
        page.keyboard.press(str(number % 3 + 1))
    return labels


def test_answers_outlast_a_suspended_server_a_killed_one_and_a_closed_tab(page, dinov2):
    with server(dinov2) as (process, address):
        open_page(page, address)
        process.send_signal(signal.SIGSTOP)
        labels = answer(page, 12)
        see(page, "#standing", "12 answers will be saved")
        process.send_signal(signal.SIGCONT)
        see(page, "#saved", "Saved")
        assert on_disk() == GIVEN | labels
        expect(page.locator(".card.current")).to_be_visible(timeout=PATIENCE)

    labels |= answer(page, 6)
    page.keyboard.press("u")
    labels.popitem()
    see(page, "#standing", "5 answers will be saved")
    see(page, "#saved", "5 waiting")
    page.keyboard.press("b")
    see(page, "#shelf-title", "Waiting for the server")
    page.close()

    with server(dinov2, address.rpartition(":")[2]):
        page = page.context.new_page()
        open_page(page, address)
        see(page, "#saved", "Saved")
        assert on_disk() == GIVEN | labels
        page.keyboard.press("u")
        labels.popitem()
        see(page, "#progress", "22 of")
        assert on_disk() == GIVEN | labels and page.evaluate("localStorage.length") == 0


def test_answers_outlast_a_reload_lost_replies_and_a_broken_table(page, dinov2):
    with workbench(dinov2) as bench, serving(bench) as address:
        open_page(page, address)
        page.route("**/answers", lambda route: (route.fetch(), route.abort()))
        labels = answer(page, 5)
        see(page, "#standing", "5 answers")
        page.reload()
        see(page, "#standing", "5 answers")
        page.unroute_all(behavior="wait")
        see(page, "#saved", "Saved")
        assert on_disk() == GIVEN | labels

        expect(page.locator(".card.current")).to_be_visible(timeout=PATIENCE)
        table = Path("pile/labels.csv").read_text()
        Path("pile/labels.csv").write_text(f"{table}102.png,fox,\n")
        later = answer(page, 2)
        see(page, "#standing", "2 answers will be saved once that is put right")
        Path("pile/labels.csv").write_text(table)
        see(page, "#saved", "Saved")
        assert on_disk() == GIVEN | labels | later
        for _ in range(7):
            page.keyboard.press("u")
        see(page, "#progress", "6 of")
        assert on_disk() == GIVEN


def test_a_request_that_comes_again_however_late_changes_nothing(dinov2):
    rng, sent, expected = random.Random(0), [], dict(GIVEN)
    with workbench(dinov2) as bench:
        for number in range(30):
            image, label = rng.choice(["102.png", "103.png"]), rng.choice(CLASSES)
            request = ("label", [Change(image, expected[image], label)], str(number))
            sent.append((request, bench.answer(*request)["made"]))
            expected[image] = label
            request, made = rng.choice(sent)
            assert bench.answer(*request)["made"] == made and on_disk() == expected


def test_a_missing_image_takes_no_other_answer_with_it(dinov2):
    with workbench(dinov2) as bench:
        bench.answer("label", [Change("gone.png", None, "cat"), Change("111.png", None, "cat")])
    assert on_disk() == GIVEN | {"111.png": "cat"}


def test_renamings_and_keys_outlast_a_restart(dinov2):
    with workbench(dinov2) as bench:
        bench.answer("label", [Change("102.png", "cat", "fox")])
        reply = bench.rename("label", "dog", "hound")
        bench.answer(TAGS, [Change("102.png", None, "1", tag) for tag in ("wet", "damp")])
        assert bench.rename(TAGS, "damp", "WET")["would_merge"] == "wet"
        bench.rename(TAGS, "damp", "wet", merge=True)
    with workbench(dinov2) as bench:
        assert bench.status()["questions"][0]["keys"] == ["cat", "hound", "fox"]
        bench.answer(
            TAGS, [Change("103.png", None, "0", "wet"), Change("103.png", None, "1", "damp")]
        )
        assert on_disk("wet")["103.png"] == "1" and not any(on_disk("damp").values())
        undoing = [Change(one["image"], "hound", "dog") for one in reply["made"]]
        bench.answer("label", undoing, restores=Renaming(**reply["renaming"]))
        bench.answer("label", [Change("112.png", None, "hound")])
        assert on_disk()["112.png"] == on_disk()["103.png"] == "dog"
