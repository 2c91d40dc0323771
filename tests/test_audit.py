"""`keras-attr audit` with the real DINOv2, and sorting into folders."""

import csv
import io
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from keras_attr.answers import Prediction
from tests.accessibility import findings
from tests.support import draw_class, pattern
from train import audit
from train.curation.sorting import folder_name, sort_into


def test_each_kind_of_fault_is_found_and_shown(capsys, browser):
    for number, name in enumerate(("<b>cat", "=dog", "fox")):
        draw_class(Path("set/train", name), number, 8)
    draw_class(Path("set/test/fox"), 2, 1, seed=1)
    Path("set/train/<b>cat/0-0.png").rename("set/train/fox/really-a-cat.png")
    pattern(0).save("set/train/fox/stranger.png")
    Image.open("set/train/fox/0-3.png").resize((200, 200)).save("set/test/fox/enlarged.png")
    shutil.copy("set/train/=dog/0-1.png", "set/train/=dog/same again.png")
    for name in "abc":
        Path(f"set/train/fox/{name}.jpg").write_bytes(b"junk")
    Path("set/train/fox/c.jpg").write_bytes(Path("set/train/fox/0-3.png").read_bytes()[:200])

    assert audit.main(["set", "--format", "csv", "--out", "out"]) == 0
    printed = capsys.readouterr().out
    assert printed.startswith("image,finding,score,label,suggested,other\n")
    assert Path("out/audit.csv").read_text("utf-8") == printed
    rows = list(csv.DictReader(io.StringIO(printed)))

    def of(kind, *columns):
        return [tuple(row[c] for c in columns) for row in rows if row["finding"] == kind]

    assert ("train/fox/really-a-cat.png", "<b>cat") in of("label", "image", "suggested")[:2]
    assert of("duplicate", "image", "other", "label") == [
        ("test/fox/enlarged.png", "train/fox/0-3.png", "fox"),
        ("train/=dog/same again.png", "train/=dog/0-1.png", "'=dog"),
    ]
    assert of("outlier", "image") == [("train/fox/stranger.png",)]
    assert len(of("unreadable", "image")) == 3
    page = Path("out/audit.html").read_text("utf-8")
    assert "&lt;b&gt;cat" in page and "<b>cat" not in page and page.count("data:image/jpeg") >= 6
    assert audit.main(["set"]) == 0
    table = capsys.readouterr().out
    assert "the other is in train" in table and "c.jpg  this image is cut short" in table
    assert "stranger.png  labelled fox\n" in table and table.count("stranger.png") == 1
    with browser.new_page(viewport={"width": 390, "height": 750}) as tab:
        tab.set_content(page)
        assert "This image is cut short." in tab.inner_text("main") and not findings(tab)
        assert "train/fox/really-a-cat.png" in tab.locator(".path").all_inner_texts()
        assert tab.evaluate("document.documentElement.scrollWidth") == 390


@pytest.mark.parametrize("link", [False, True])
def test_sorting_overwrites_nothing_and_can_be_repeated(link):
    paths = [draw_class(Path(name), number, 1)[0] for number, name in enumerate("abc")]
    answers = [Prediction(["fox"], [1.0], unknown) for unknown in (False, False, True)]
    for _ in range(2):
        sort_into(Path("sorted"), paths, answers, link=link)
        assert {path.name for path in Path("sorted/fox").iterdir()} == {"0-0.png", "0-0-2.png"}
    assert Path("sorted/fox/0-0.png").read_bytes() == paths[0].read_bytes()
    assert Path("sorted/fox/0-0.png").is_symlink() == link
    assert Path("sorted/unknown/0-0.png").read_bytes() == paths[2].read_bytes()


@given(st.text(min_size=1) | st.sampled_from(["..", "a/b", "Unknown", "CON", "猫" * 200]))
def test_any_class_gets_one_ordinary_folder_of_its_own(label):
    name = folder_name(label)
    assert Path(name).name == name and not name.startswith(".") and len(name.encode()) < 140
    assert name.lower() != "unknown" and name != folder_name(label + "/")
