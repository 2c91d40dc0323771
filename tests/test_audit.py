"""`keras-attr audit` and `predict --sort-into`, with the real DINOv2."""

import csv
import io
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.support import draw_class, pattern
from train import audit, predict
from train.curation.sorting import folder_name


def test_each_kind_of_fault_is_found_and_shown(capsys):
    for number, name in enumerate(("<b>cat", "=dog", "fox")):
        draw_class(Path("set/train", name), number, 8)
    draw_class(Path("set/test/fox"), 2, 1, seed=1)
    Path("set/train/<b>cat/0-0.png").rename("set/train/fox/really-a-cat.png")
    pattern(0).save("set/train/fox/stranger.png")
    Image.open("set/train/fox/0-3.png").resize((200, 200)).save("set/test/fox/enlarged.png")
    shutil.copy("set/train/=dog/0-1.png", "set/train/=dog/same again.png")
    for name in "abc":
        Path(f"set/train/fox/{name}.jpg").write_bytes(b"junk")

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
    assert "the other is in train" in capsys.readouterr().out


@pytest.mark.parametrize("flags", [[], ["--link"]])
def test_sorting_overwrites_nothing_and_can_be_repeated(flags, zero_shot):
    first, _ = draw_class(Path("in/a"), 3, 2)
    draw_class(Path("in/b"), 3, 3)[2].rename("in/b/0-0.png")
    Image.new("RGB", (32, 32), "magenta").save("in/blank.png")
    command = [str(zero_shot.export), "in", "--sort-into", "sorted", *flags]
    for _ in range(2):
        assert predict.main([*command, "--unknown-threshold", "2"]) == 0
        assert {path.name for path in Path("sorted/fox").glob("0-*")} == {
            "0-0.png",
            "0-1.png",
            "0-0-2.png",
        }
    assert Path("sorted/fox/0-0.png").read_bytes() == first.read_bytes()
    assert Path("sorted/fox/0-0.png").is_symlink() == bool(flags)
    assert predict.main([*command, "--unknown-threshold", "0"]) == 0
    assert Path("sorted/unknown/blank.png").exists()
    assert predict.main([str(zero_shot.export), "in", "--sort-into", "in/sorted"]) == 2


@given(st.text(min_size=1) | st.sampled_from(["..", "a/b", "Unknown", "CON", "猫" * 200]))
def test_any_class_gets_one_ordinary_folder_of_its_own(label):
    name = folder_name(label)
    assert Path(name).name == name and not name.startswith(".") and len(name.encode()) < 140
    assert name.lower() != "unknown" and name != folder_name(label + "/")
