"""Boxes as YOLO, LabelMe and CVAT really write them, and on photographs that EXIF turns."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from keras_attr.errors import InputError
from keras_attr.preprocessing.files import decode
from tests.layouts import labels, read, read_crops
from tests.support import encoded, pattern

BOX = "0.1875 0.25 0.25 0.3333"  # 10, 10, and 40 by 40, in 160 by 120.
PLACE = "#xywh=10,10,40,40"
NAMES = "names: [cat, dog]\n"


def put(files):
    """None stands for a photograph."""
    for number, (name, content) in enumerate(files.items()):
        content = encoded(pattern(number)) if content is None else content
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        Path("data", name).write_bytes(content.encode() if isinstance(content, str) else content)


def put_yolo(lines, **others):
    """By each photograph's path within images/. None gives it no label file."""
    put({f"images/{name}.png": None for name in lines})
    put({f"labels/{name}.txt": line for name, line in lines.items() if line is not None})
    put({name.replace("_", "."): text for name, text in others.items()})


def crops():
    images = read_crops()
    return {name: images.classes[n] for name, n in zip(images.images, images.labels, strict=True)}


def test_each_label_file_is_read_by_its_nearest_list():
    put({"train/a.png": None, "test/b.png": None, "train/a.txt": f"0 {BOX}"})
    put({"test/b.txt": f"1 {BOX}", "train/classes.txt": "cat\ndog", "test/classes.txt": "dog\ncat"})
    assert crops() == {f"train/a.png{PLACE}": "cat", f"test/b.png{PLACE}": "cat"}
    put({"val/c.png": encoded(pattern(9)), "val/c.txt": f"0 {BOX}"})
    with pytest.raises(InputError, match="name the classes differently.*val"):
        read_crops()


@pytest.mark.parametrize(
    "ends",
    [
        ["0.91", "0.5"],
        ["0.91 1", "0.8 2"],
        ["0.91 1"] * 4,
        [".1 .1 2 .3 .4 2 0 0 0", ".1 .1 1 .3 .4 1 0 0 0"],
        [".1 .1 1", ".2 .2 1"],
        [".1 .1 2 .3 .4 2 0.91 7"] * 2,
    ],
)
def test_what_follows_a_box_is_no_outline(ends):
    put_yolo({n: f"0 {BOX} {end}" for n, end in enumerate(ends)}, classes_txt="cat")
    assert crops() == {f"images/{n}.png{PLACE}": "cat" for n in range(len(ends))}


@pytest.mark.parametrize("end", [".1 .1 .3 .4 .2 .2", ".1 .1 .93 .3 .4 .88", ".91 1"])
def test_lines_that_fit_a_box_and_an_outline_are_refused_until_the_yaml_says(end):
    put_yolo({"a": f"0 {BOX} {end}"}, classes_txt="cat")
    with pytest.raises(InputError, match="could be an outline, or a box.*task: detect"):
        read_crops()
    put({"data.yaml": "task: detect"})
    assert crops() == {f"images/a.png{PLACE}": "cat"}
    put({"data.yaml": "task: segment"})
    assert list(crops().values()) == ["cat"] and f"images/a.png{PLACE}" not in crops()


@pytest.mark.parametrize("end", ["", " 0.9", " 0.9 {track}"])
def test_outlines_of_any_length_give_the_box_around_them(end):
    random, lines, expected = np.random.default_rng(0), {}, set()
    for n in range(8):
        points = random.integers(0, 41, (3 + n, 2)) * [4, 3]
        shares = " ".join(map(str, (points / [160, 120]).ravel()))
        lines[n] = f"0 {shares}{end.format(track=n + 1)}"
        expected.add("images/{}.png#xywh={},{},{},{}".format(n, *points.min(0), *np.ptp(points, 0)))
    put_yolo(lines, data_yaml=NAMES)
    assert set(crops()) == expected


def test_a_turned_box_is_an_outline():
    put_yolo({"a": "0 .4 .4 .5 .4 .5 .5 .4 .5"}, data_yaml=NAMES)
    assert list(crops()) == ["images/a.png#xywh=64,48,16,12"]


def test_sub_folders_that_repeat_file_names_are_no_classes():
    put_yolo({"a/0": f"0 {BOX}", "b/0": f"1 {BOX}", "b/c/0": f"0 {BOX}", "none/0": None})
    put({"data.yaml": NAMES})
    wanted = {"a/0": "cat", "b/0": "dog", "b/c/0": "cat"}
    assert crops() == {f"images/{name}.png{PLACE}": label for name, label in wanted.items()}
    # A label file whose photograph is gone does not take a namesake.
    put({"images/none/1.png": encoded(pattern(9)), "labels/a/1.txt": f"0 {BOX}"})
    with pytest.raises(InputError, match="cannot be found: 1"):
        read_crops()


@pytest.mark.parametrize(
    "yaml",
    [
        "train: images/one\nval: images/two",
        "path: /home/ann/set\ntrain: [../images/one/]\nval: C:\\set\\images\\two\ntest:",
        "path: images\ntrain: one\nval: two",
        "train: first.txt\nval: second.txt",
    ],
)
def test_the_split_of_the_yaml_is_kept(yaml):
    put_yolo({"one/a": f"0 {BOX}", "one/b": f"1 {BOX}", "two/c": f"0 {BOX}"})
    lists = {"first.txt": "./images/one/a.png\n./images/one/b.png", "second.txt": "c.png"}
    put(lists | {"data.yaml": NAMES + yaml})
    assert labels(read_crops()) == {
        "a": ("cat", "train"),
        "b": ("dog", "train"),
        "c": ("cat", "test"),
    }


def test_a_photograph_without_a_label_file_shows_nothing_unless_its_split_has_none():
    lines = {"train/a": f"0 {BOX}", "train/b": None, "test/c": None, "train/unlabelled/d": None}
    put_yolo(lines, data_yaml=NAMES)
    assert labels(read(kind="tags")) == {"a": {"cat"}, "b": set()}


def labelme(*shapes, **more):
    shapes = [
        dict(zip(("label", "shape_type", "points", "group_id"), s, strict=False)) for s in shapes
    ]
    size = {"imageWidth": 160, "imageHeight": 120}
    return json.dumps({"flags": {}, "shapes": shapes, "imagePath": "..\\old.png"} | size | more)


def test_labelmes_shapes_give_boxes_and_its_sub_folders_are_no_classes():
    first = labelme(("cat", "rectangle", [[50, 50], [10, 10]]), ("nose", "point", [[9, 9]]))
    second = labelme(
        ("dog", "circle", [[80, 60], [83, 64]]),
        ("dog", "polygon", [[10, 10], [20, 10], [20, 20]], 0),
        ("dog", "polygon", [[40, 40], [50, 40], [50, 50]], 0),
    )
    put({"x/0.png": None, "y/0.png": None, "x/0.json": first, "y/0.json": second})
    assert crops() == {
        f"x/0.png{PLACE}": "cat",
        f"y/0.png{PLACE}": "dog",
        "y/0.png#xywh=75,55,10,10": "dog",
    }


def test_labelmes_flags_label_whole_photographs():
    put({"a.png": None, "b.png": None, "a.json": labelme(flags={"cat": True, "dog": False})})
    put({"b.json": labelme(flags={"cat": False, "dog": True})})
    assert labels(read_crops()) == {"a": "cat", "b": "dog"}


@pytest.mark.parametrize(
    ("plain", "more", "count"), [(0, {}, 1), (2, {"attributes": {}}, 3), (2, {}, 2)]
)
def test_cvats_masks_are_things_and_cocos_crowds_are_not(plain, more, count):
    boxes = [{"image_id": 0, "category_id": 0, "bbox": [n, 0, 9, 9]} for n in range(plain + 1)]
    boxes[0] |= {"iscrowd": 1, "segmentation": {"counts": [], "size": [120, 160]}} | more
    lists = {"images": [{"id": 0, "file_name": "a.png"}], "categories": [{"id": 0, "name": "cat"}]}
    put({"a.png": None, "instances.json": json.dumps(lists | {"annotations": boxes})})
    assert len(read_crops()) == count


def put_turned(name, orientation, width=160):
    """A white box, given as the photograph is stored."""
    stored, exif = np.tile(np.arange(width, dtype=np.uint8), (120, 1)), Image.Exif()
    stored[10:50, 10:50], exif[0x0112] = 255, orientation
    size = f"<size><width>{width}</width><height>120</height></size>"
    box = "<bndbox><xmin>10</xmin><ymin>10</ymin><xmax>50</xmax><ymax>50</ymax></bndbox>"
    xml = f"<annotation>{size}<object><name>cat</name>{box}</object></annotation>"
    put({f"{name}.png": encoded(stored, exif=exif), f"{name}.xml": xml})


@pytest.mark.parametrize("orientation", range(2, 9))
def test_where_sizes_cannot_tell_how_a_photograph_was_shown_the_user_says(orientation, monkeypatch):
    put_turned("a", orientation, width=160 if orientation < 5 else 120)
    with pytest.raises(InputError, match="EXIF turns.*a.png.*KERAS_ATTR_BOXES_ON=stored"):
        read_crops()
    monkeypatch.setenv("KERAS_ATTR_BOXES_ON", "stored")
    assert decode(read_crops().read(0))[4:-4, 4:-4].min() == 255
    monkeypatch.setenv("KERAS_ATTR_BOXES_ON", "upright")
    assert list(crops()) == [f"a.png{PLACE}"]


def test_a_photograph_on_its_side_tells_how_the_others_were_shown():
    put_turned("a", 3)
    put_turned("b", 6)
    assert set(crops()) == {"a.png#xywh=110,70,40,40", "b.png#xywh=70,10,40,40"}


def test_whole_photographs_come_with_their_boxes():
    put_yolo({"train/a": f"0 {BOX}", "train/b": "1 .5 .5 .9 .9", "test/c": f"0 {BOX}"})
    photographs = read_crops().photographs
    assert list(photographs.images) == ["images/train/a.png"]
    assert photographs.read(0) == Path("data/images/train/a.png").read_bytes()
