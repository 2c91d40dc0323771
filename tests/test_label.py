"""`keras-attr label`: its table, what it learns, and its server."""

import itertools
import shutil
import threading
from pathlib import Path

import pytest
import requests

from keras_attr.errors import InputError
from tests.served import until
from tests.support import listening, read_csv, write_csv
from tests.workbench import CLASSES, class_of, coarse, paint, serving, workbench
from train import api, label, predict
from train.curation.answers import Answers, Change
from train.curation.browsing import PileFilter
from train.curation.run_arguments import run_arguments
from train.curation.sheet import TAGS


@pytest.fixture
def images():
    paths = paint("pile/day #1", range(100, 190))
    Path("pile/broken.jpg").write_bytes(b"junk")
    return [path.removeprefix("pile/") for path in paths]


def test_the_table_keeps_what_else_it_holds_and_follows_edits():
    table = Path("labels.csv")
    table.write_bytes("Image;Label;by\r\na;Café;me\r\ngone.png;cat;you\r\n".encode("utf-8-sig"))
    answers = Answers(Path(), ["a.png", "b.png"])
    assert answers.change([Change("b.png", None, " CAFÉ "), Change("a.png", None, "late")]) == [
        Change("b.png", None, "Café", "Label")
    ]
    assert (
        table.read_text("utf-8") == "image,Label,by\na.png,Café,me\ngone.png,cat,you\nb.png,Café,\n"
    )
    table.write_text("image,label\na.png,dog\nb.png,cat\n")
    answers.rename("dog", "Cat")
    assert answers.read().classes["label"] == {"a.png": "cat", "b.png": "cat"}
    renamed = answers.rename("cat", "CAT")
    answers.change([Change(one.image, one.label, one.was) for one in renamed])
    assert set(answers.read().classes["label"].values()) == {"cat"}
    for name in ("n/a", "a;b", " "):
        with pytest.raises(InputError, match="name"):
            answers.rename("cat", name)


def test_a_table_of_an_earlier_release_opens_whole_and_stays_as_it_was():
    old = 'image,label,how_picked\na.png,\'=dog,chosen\nb.png,,random\nc.png,"fox, red",random\n'
    Path("labels.csv").write_text(old)
    answers = Answers(Path(), ["a.png", "b.png", "c.png", "d.png"])
    assert answers.read().classes == {"label": {"a.png": "=dog", "b.png": "", "c.png": "fox, red"}}
    assert answers.drawn() == {"b.png", "c.png"}
    answers.change([Change("d.png", None, "cat")])
    assert Path("labels.csv").read_text() == f"{old}d.png,cat,\n"


def test_tags_columns_and_skips_read_back_as_they_were_given():
    names = ["a.png", "b.png", "c.png"]
    answers = Answers(Path(), names)
    answers.change([Change("a.png", None, "1"), Change("b.png", None, "")])
    answers.change([Change("c.png", None, "0", "size")], "size")
    answers.change([Change("a.png", None, "1", "wet"), Change("c.png", None, "1", "old")], TAGS)
    answers.rename("old", "worn", TAGS)
    sheet = Answers(Path(), names).read()
    assert sheet.classes == {"label": {"a.png": "1", "b.png": ""}, "size": {"c.png": "0"}}
    assert sheet.tags == {"wet": {"a.png": "1"}, "worn": {"c.png": "1"}}
    for taken in ("Size", "image", "=1"):
        with pytest.raises(InputError, match="column"):
            answers.change([Change("b.png", None, "1", taken)], TAGS)


def test_suggestions_cover_the_classes_and_then_come_with_guesses(images, dinov2, capsys):
    first = [card.image for card in label.suggest("pile", 6, backbone=coarse(dinov2))]
    assert set(map(class_of, first)) == set(CLASSES)
    write_csv("pile/labels.csv", [("image", "label"), *((i, class_of(i)) for i in first)])
    assert label.main(["pile", "--suggest", "100", "--backbone", coarse(dinov2)]) == 0
    Path("next.csv").write_text(capsys.readouterr().out)
    rows = read_csv("next.csv")
    assert {row["image"] for row in rows} == set(images) - set(first)
    assert sum(row["suggested"] == class_of(row["image"]) for row in rows) >= 80


def test_added_images_stay_in_the_folder_and_overwrite_nothing(dinov2):
    first, second, third = (Path(path).read_bytes() for path in paint("new", [100, 101, 102]))
    Path("pile").mkdir()
    with workbench(dinov2) as bench:
        sent = [("a.png", first), ("a.png", second), ("again.png", first), ("../../.b:.png", third)]
        names = [bench.add_image(*one)["card"]["image"] for one in sent]
        assert names == ["added/a.png", "added/a-2.png", "added/a.png", "added/_b_.png"]
        assert [Path("pile", name).read_bytes() for name in names] == [first, second, first, third]
        for name, content in (("c.png", b"junk"), ("c.html", first + b" ")):
            with pytest.raises(InputError, match="image"):
                bench.add_image(name, content)
        until(lambda: bench.pile.done == 3)
        assert len(bench.screen("label")["cards"]) == 3


def test_the_server_is_for_its_own_page_and_its_own_images(images, dinov2):
    (private,), image = paint("private", [99]), images[0]
    body = {"changes": [{"image": image, "was": None, "label": "cat"}]}
    with workbench(dinov2) as bench, serving(bench) as address:
        for headers in ({"Origin": "http://example.org"}, {"Host": "example.org"}):
            reply = requests.post(f"{address}/answers", json=body, headers=headers)
            assert reply.status_code == 403
        embedded = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "no-cors"}
        reply = requests.get(f"{address}/image", {"name": image}, headers=embedded)
        assert reply.status_code == 403
        assert requests.get(f"{address}/image", {"name": image}).status_code == 200
        for name in (f"../{private}", str(Path(private).resolve()), "labels.csv"):
            assert requests.get(f"{address}/image", {"name": name}).status_code == 404
        for wrong in ({}, {"changes": [{"image": "other.png", "was": None, "label": "cat"}]}):
            assert requests.post(f"{address}/answers", json=wrong).status_code == 400
        of_another_folder = body | {"folder": "/elsewhere"}
        assert requests.post(f"{address}/answers", json=of_another_folder).status_code == 409
        assert not Path("pile/labels.csv").exists()
        (card,) = bench.browse("label", PileFilter("unreadable"))["cards"]
        assert card["image"] == "broken.jpg" and "is not a" in card["fault"]


def test_a_killed_server_has_lost_no_answer_that_it_called_saved(images, dinov2, capsys):
    saved = {}

    def keep_answering(address):
        for image, number in zip(itertools.cycle(images), itertools.count()):
            change = {"image": image, "was": saved.get(image), "label": f"class {number}"}
            try:
                requests.post(f"{address}/answers", json={"changes": [change]}).raise_for_status()
            except requests.RequestException:
                return
            saved[image] = change["label"]

    with listening("label", "pile", "--backbone", coarse(dinov2)) as (_, address):
        answering = threading.Thread(target=keep_answering, args=(address,))
        answering.start()
        assert label.main(["pile", "--port", "0"]) == 2
        assert "Another `keras-attr label`" in capsys.readouterr().err
        until(lambda: len(saved) > 20)
    answering.join()
    labels = Answers(Path("pile"), images).read().classes["label"]
    assert all(int(labels[image][6:]) >= int(name[6:]) for image, name in saved.items())


def answer_screens(bench, question, count, cells_of):
    for _ in range(count):
        cards = bench.screen(question)["cards"]
        changes = [
            Change(card["image"], None, cell, column)
            for card in cards
            for column, cell in cells_of(card["image"]).items()
        ]
        bench.answer(question, changes)
    return cards


def run_of(question, images, dinov2):
    sheet = Answers(Path("pile"), images).read()
    arguments = run_arguments(Path("pile"), sheet, question)
    return api.train(**arguments, backbone=coarse(dinov2), export=False).results


def test_tags_and_columns_are_guessed_scored_and_run(images, dinov2):
    def tags_of(image):
        return {"furry": "01"[class_of(image) != "fox"], "wild": "01"[class_of(image) != "dog"]}

    with workbench(dinov2) as bench:
        cards = answer_screens(bench, TAGS, 6, tags_of)
        guessed = [card for card in cards if not card["is_check"]]
        assert len(guessed) == 9 and all(c["guess"] == tags_of(c["image"]) for c in guessed)
        assert bench.insight(TAGS)["estimate"]["value"] > 90
        answer = bench.recognise(TAGS, Path(paint("new", [200])[0]).read_bytes())
        assert [one["name"] for one in answer["likelihoods"] if one["chosen"]] == ["wild"]
        assert answer["likelihoods"][0]["in_words"].startswith("over ")
        answer_screens(bench, "label", 6, lambda image: {"label": class_of(image)})
        bench.add_column("coat")
        answer_screens(bench, "coat", 6, lambda i: {"coat": f"type {tags_of(i)['furry']}"})
    for question, metric in ((TAGS, "f1"), ("coat", "column_average")):
        expected = run_of(question, images, dinov2)["expected"]
        assert (expected["metric"], expected["method"]) == (metric, "a test split")


@pytest.mark.slow
def test_an_export_gives_the_score_the_report_and_the_model(images, dinov2):
    shutil.copy(f"pile/{images[0]}", "pile/100.png")
    with workbench(dinov2) as bench, serving(bench) as address:
        assert requests.post(f"{address}/export", json={}).status_code == 400
        answer_screens(bench, "label", 6, lambda image: {"label": class_of(image)})
        insight = bench.insight("label")
        assert insight["checks"] >= 10 and insight["estimate"]["value"] > 90
        bench.start_export("label")
        bench.export.thread.join()
        state = bench.export.state
        assert (state.stage, state.step) == ("done", 3), state.error
        assert "by a test split" in state.result.score
        assert "by a test split" in requests.get(f"{address}/report").text
    new = [Path(path).name for path in paint("new", range(200, 206))]
    command = [state.result.model, "new", "--unknown-threshold", "2", "--sort-into"]
    assert predict.main([*command, "sorted"]) == 0 and predict.main([*command, "new/sorted"]) == 2
    assert all(Path("sorted", class_of(name), name).exists() for name in new)
