"""Folders as labelling tools and spreadsheets leave them, and ordinary ones that look like them."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from input_pipelines.folders.indexing import index_pile
from input_pipelines.tables.grids import read_grids
from input_pipelines.tables.writing import to_csv
from keras_attr.errors import InputError
from tests.layouts import build, labels, read
from tests.support import encoded

NUMBERED = "images/1.png images/2.png images/3.png"


def studio_export(addresses, choices, key="image"):
    rows = [["annotation_id", "annotator", "choice", "created_at", "id", key, "lead_time"]]
    for task, (address, choice) in enumerate(zip(addresses, choices, strict=True), 1):
        rows.append([task, 1, choice, "2026-03-02T09:00:00Z", task, address, 2.1])
    build("", **{"project-4.csv": to_csv(rows)})


@pytest.mark.parametrize("key", ["image", "captioning"])
@pytest.mark.parametrize(
    "address",
    [
        "/data/upload/4/d82c07cd-{}.png",
        "http://localhost:8080/data/upload/4/0a5d2f34-{}.png",
        "/data/local-files/?d=bins/images/{}.png",
        "/data/local-files/?d=my%20bins%5Cimages%5C{}.png",
        "s3://bucket/elsewhere/{}.png",
        "https://example.org/images/{}.png?Expires=1&Signature=a/b",
    ],
)
def test_label_studios_rows_are_joined_by_their_image_and_not_their_id(address, key):
    build(NUMBERED)
    studio_export(map(address.format, (3, 1, 2)), "abb", key)
    assert labels(read()) == labels(read(columns=("choice",))) == {"3": "a", "1": "b", "2": "b"}


def test_an_upload_is_found_under_the_name_it_had_or_the_one_it_got():
    build("x/a.png y/0a5d2f34-b.png")
    Path("data/x/a.png").rename("data/x/my cat (1).png")
    studio_export(["/data/upload/4/d82c07cd-my_cat_1.png", "/data/upload/4/0a5d2f34-b.png"], "xy")
    assert labels(read(columns=("choice",))) == {"my cat (1)": "x", "0a5d2f34-b": "y"}


def test_running_numbers_never_stand_in_for_file_names_that_are_absent():
    build(NUMBERED, **{"labels.csv": "id,image,label\n1,x.png,a\n2,y.png,b"})
    with pytest.raises(InputError, match="cannot be found: x.png"):
        read()
    build("", **{"labels.csv": "id,url,label\n1,http://a.org/x.png,a\n2,http://a.org/y.png,b"})
    assert labels(read()) == {"1": "a", "2": "b"}


@pytest.mark.parametrize(
    ("several", "tags"),
    [
        ({"choices": ["wet, dirty", "tin"]}, {"wet, dirty", "tin"}),
        ([{"taxonomy": [["metal", "tin"], ["wet"]]}], {"metal > tin", "wet"}),
        ([{"x": 1, "rectanglelabels": ["tin"]}, {"rectanglelabels": ["jar"]}], {"tin", "jar"}),
    ],
)
def test_label_studios_several_choices_are_tags(several, tags):
    build(NUMBERED)
    studio_export(["1.png", "2.png", "3.png"], [json.dumps(several), "wet, dirty", "tin"])
    assert labels(read()) == {"1": tags, "2": {"wet, dirty"}, "3": {"tin"}}


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1251", "картон стекло металл"),
        ("cp1250", "szkło żółty papier"),
        ("cp1252", "crème lait café"),
        ("cp1252", "niño año “x”"),
        ("cp1252", "pêche poire ×"),
        ("cp1253", "γάτα σκύλος άλογο"),
        ("cp932", "ねこ いぬ 鳥"),
        ("gbk", "纸板 玻璃 金属"),
        ("utf-8", "Cu Na Zn"),
        ("utf-8", "ka na mi"),
        ("utf-8", "Na K Nan"),
    ],
)
def test_classes_keep_their_names(encoding, names):
    build(NUMBERED)
    rows = [["image", "label"], *zip("123", names.split(), strict=True)]
    Path("data/labels.csv").write_bytes(to_csv(rows).encode(encoding))
    assert labels(read()) == dict(rows[1:])


@given(st.text(st.characters(categories=["L", "N", "S"]), min_size=1))
def test_utf_8_is_never_taken_for_anything_else(name):
    Path("t.csv").write_text(f"image,label\n1.png,{name}\n".replace("|", ""), "utf-8")
    assert read_grids(Path("t.csv"))[0].rows[1][1] == name.replace("|", "")


@pytest.mark.parametrize("blank", ["NA", "na", "nan", "NaN", "null"])
def test_a_programs_blank_is_still_no_class(blank):
    build(NUMBERED, **{"labels.csv": f"image,label\n1,cat\n2,{blank}\n3,dog"})
    assert read().classes == ("cat", "dog")


def paint(pattern, flat=False):
    """Two classes of three: photographs, or a white square on black."""
    for n in range(6):
        pixels = np.random.default_rng([n, *pattern.encode()]).integers(0, 256, (64, 64), np.uint8)
        if flat:
            pixels = np.pad(np.full((24, 24), 255, np.uint8), [(8 + n, 32 - n), (16, 24)])
        path = Path("data", pattern.format(c="ab"[n // 3], n=n))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encoded(pixels, "PNG" if path.suffix == ".png" else "JPEG"))


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        ("{c}/{n}.jpg", "{c}/{n}_mask.png"),
        ("{c}/{n}.png", "{c}/{n}_mask_1.png"),
        ("{c}/{n}.jpg", "{c}/{n}-Segmentation.jpg"),
        ("{c}/{n}.jpg", "{c}/mask_{n}.png"),
        ("{c}/{n}.jpg", "{c}/{n}.png"),
        ("{c}/images/{n}.jpg", "{c}/masks/{n}.png"),
        ("{c}/{n}.jpg", "masks/{n}.png"),
        ("{c}/{n}.jpg", "ground_truth/{c}/{n}_mask.png"),
    ],
)
def test_masks_are_named_and_left_out(images, masks):
    paint(images)
    paint(masks, flat=True)
    found = read()
    assert (found.classes, len(found), found.unlabelled) == (("a", "b"), 6, None)
    assert [(one.reason, len(one.names)) for one in found.left_out] == [
        ("a mask of another image", 6)
    ]
    assert len(index_pile(Path("data")).paths) == 6


def test_a_table_may_list_the_masks():
    paint("{n}.jpg")
    paint("{n}_mask.png", flat=True)
    rows = [f"{n}{end},{'ab'[n // 3]}" for n in range(6) for end in (".jpg", "_mask.png")]
    build("", **{"labels.csv": "\n".join(["image,label", *rows])})
    assert (len(read()), read().missing) == (6, 0)


@pytest.mark.parametrize(
    ("first", "second", "flat"),
    [
        ("bare/{n}.jpg", "mask/{n}.jpg", False),
        ("no_mask/{n}.jpg", "face_mask/{n}_mask.png", False),
        ("{c}/{n}.jpg", "{c}/{n}_mask.jpg", False),
        ("{c}/{n}.jpg", "{c}/{n}.png", False),
        ("hat/{n}.jpg", "mask/{n}.png", True),
    ],
)
def test_pictures_of_masks_are_no_masks(first, second, flat):
    paint(first, flat)
    paint(second, flat)
    assert len(read()) == 12


@pytest.mark.parametrize("name", ["no_label", "Unlabeled", "_unlabelled"])
def test_a_folder_of_unlabelled_images_is_no_class(name):
    build(f"train/cat/a.png train/dog/b.png train/{name}/c.png test/cat/d.png")
    assert read().classes == ("cat", "dog")
    assert read().unlabelled.images.tolist() == [f"train/{name}/c.png"]


def test_beside_other_kinds_of_label_it_is_one():
    build("good/a.png torn_label/b.png no_label/c.png")
    assert read().classes == ("good", "no_label", "torn_label")
