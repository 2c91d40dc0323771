"""A box is one example, and the boxes of one photograph are one group."""

import io
import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from input_pipelines.boxes import formats
from input_pipelines.folders import annotated
from input_pipelines.folders.indexing import index_pile
from keras_attr.errors import InputError
from keras_attr.preprocessing.files import decode
from tests.layouts import labels, read, read_crops
from tests.support import encoded, pattern
from tests.tool_formats import OF_BOXES, Photo, coco, cvat, voc, write, yolo

DATA = Path("data")
BOXES = [("cat", 20, 10, 60, 60), ("dog", 100, 70, 160, 120)]
PHOTOS = [Photo(f"{n}.png", encoded(pattern(n)), BOXES[: 2 - n % 2]) for n in range(4)]


def crops(images):
    return {name: images.classes[at] for name, at in zip(images.images, images.labels, strict=True)}


def pixels_of(images, name):
    return decode(images.read(list(images.images).index(name)))


@pytest.mark.parametrize("name", OF_BOXES)
def test_boxes_are_cut_out_with_a_margin(name, logged):
    images = read_crops(write(DATA, OF_BOXES[name](PHOTOS)))
    first = f"{'JPEGImages' if name == 'PASCAL VOC' else 'images'}/0.png"
    assert images.classes == ("cat", "dog") and len(images) == 6 and len(set(images.groups)) == 4
    whole = np.asarray(pattern(0))
    np.testing.assert_array_equal(
        pixels_of(images, f"{first}#xywh=20,10,40,50"), whole[5:65, 16:64]
    )
    np.testing.assert_array_equal(pixels_of(images, f"{first}#xywh=100,70,60,50"), whole[65:, 94:])
    assert "does not find them in a photograph" in logged()
    assert labels(read(kind="tags")) == {
        "0": {"cat", "dog"},
        "1": {"cat"},
        "2": {"cat", "dog"},
        "3": {"cat"},
    }


@given(
    st.sampled_from(list(OF_BOXES)),
    st.sets(
        st.tuples(*(st.integers(0, most) for most in (70, 50, 80, 60))), min_size=1, max_size=3
    ),
)
def test_each_format_gives_back_the_boxes_that_were_written(name, places):
    boxes = [(f"<{x}&é", x, y, x + w + 2, y + h + 2) for x, y, w, h in places]
    with tempfile.TemporaryDirectory() as folder:
        images = read_crops(write(Path(folder), OF_BOXES[name]([PHOTOS[0]._replace(boxes=boxes)])))
    found = {path.partition("=")[2]: label for path, label in crops(images).items()}
    assert found == {f"{x},{y},{w + 2},{h + 2}": f"<{x}&é" for x, y, w, h in places}


def test_boxes_follow_a_photograph_that_was_resized():
    write(DATA, voc(PHOTOS[1:2]) | {"JPEGImages/1.png": encoded(pattern(1).reduce(2))})
    assert crops(read_crops()) == {"JPEGImages/1.png#xywh=10,5,20,25": "cat"}


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_drawn_on_a_photograph_as_it_is_stored_are_turned_with_it(orientation):
    stored, exif = np.zeros((120, 160), np.uint8), Image.Exif()
    stored[10:60, 20:60], exif[0x0112] = 255, orientation
    write(DATA, voc([Photo("0.png", encoded(stored, exif=exif), BOXES[:1])]))
    crop = decode(read_crops().read(0))
    assert crop.shape == (48, 60, 3) and crop[4:-4, 5:-5].min() == 255


def test_a_deep_photographs_boxes_keep_their_depth():
    deep = np.arange(30_000, 49_200, dtype=np.uint16).reshape(120, 160)
    write(DATA, voc([Photo("0.png", encoded(deep), BOXES[:1])]))
    np.testing.assert_array_equal(Image.open(io.BytesIO(read_crops().read(0))), deep[5:65, 16:64])


def test_a_burst_of_photographs_is_one_group():
    exif = Image.Exif()
    exif.get_ifd(0x8769)[0x9003] = "2026:03:02 09:00:00"
    write(
        DATA,
        voc([Photo(f"{n}.jpg", encoded(pattern(n), "JPEG", exif=exif), BOXES) for n in (0, 1)]),
    )
    assert len(read_crops()) == 4 and len(set(read_crops().groups)) == 1


def splits_of(files):
    with tempfile.TemporaryDirectory() as folder:
        images = read_crops(write(Path(folder), files))
    return sorted(images.splits)


def test_each_formats_own_split_is_kept():
    wanted, train, test = ["test", "train", "train"], PHOTOS[:1], [PHOTOS[1]._replace(name="0.png")]
    lists = {"train": "0", "test": "1", "trainval": "0\n1", "cat_test": "0 1"}
    assert wanted == splits_of(
        voc(PHOTOS[:2]) | {f"ImageSets/Main/{n}.txt": t for n, t in lists.items()}
    )
    # The same file name in each split.
    for writer, renames in [
        (yolo, {"images/": "images/{}/", "labels/": "labels/{}/"}),
        (yolo, {"images/": "{}/images/", "labels/": "{}/labels/"}),
        (coco, {"images/": "images/{}2017/", "instances": "instances_{}2017"}),
    ]:
        files = {}
        for split, photos in (("test", test), ("train", train)):
            for name, content in writer(photos).items():
                for old, new in renames.items():
                    name = name.replace(old, new.format(split))
                files[name] = content
        assert splits_of(files) == wanted
    files = cvat(PHOTOS[:2])
    subsets = files["annotations.xml"].replace('name="1', 'subset="Test" name="1')
    assert splits_of(files | {"annotations.xml": subsets}) == wanted


def test_other_shapes_give_the_box_around_them():
    shapes = (
        '<polygon label="a" points="10,20;50,30;30,60"/><ellipse label="b" cx="80" cy="60" rx="20" '
        'ry="10"/><box label="c" xtl="40" ytl="50" xbr="80" ybr="70" rotation="90"/>'
        '<tag label="d"/>'
    )
    xml = f'<annotations><image name="0.png">{shapes}</image></annotations>'
    write(DATA, {"0.png": PHOTOS[0].content, "annotations.xml": xml})
    places = {"10,20,40,40": "a", "60,50,40,20": "b", "50,40,20,40": "c"}
    assert crops(read_crops()) == {f"0.png#xywh={place}": label for place, label in places.items()}
    outline = {"0.txt": "1 .25 .5 .5 .25 .5 .75", "classes.txt": "yes\nno"}
    images = read_crops(write(Path("outline"), {"0.png": PHOTOS[0].content} | outline))
    assert crops(images) == {"0.png#xywh=40,30,40,60": "no"}


def test_cvats_tags_alone_label_whole_photographs():
    tagged = "".join(
        f'<image name="{n}.png"><tag label="{"ab"[n % 2]}"/></image>' for n in range(3)
    )
    write(DATA, cvat(PHOTOS) | {"annotations.xml": f"<annotations>{tagged}</annotations>"})
    assert labels(read_crops()) == {"0": "a", "1": "b", "2": "a"}


def test_what_gives_no_example_is_named():
    odd = [("cat", 5, 5, 5, 30), ("cat", 200, 0, 300, 9), ("cat", 0, 0, 9, 9), ("dog", 0, 0, 9, 9)]
    files = coco(
        [PHOTOS[0], PHOTOS[1]._replace(boxes=odd), PHOTOS[2]._replace(boxes=[]), PHOTOS[3]]
    )
    content = json.loads(files["annotations/instances.json"])
    content["annotations"].append(
        {"image_id": 0, "category_id": 0, "bbox": [0, 0, 9, 9], "iscrowd": 1}
    )
    write(DATA, files | {"annotations/instances.json": json.dumps(content)})
    (DATA / "images/3.png").unlink()
    with pytest.raises(InputError, match="cannot be found: 3.png.*--allow-missing"):
        read_crops()
    images = read_crops(allow_missing=True)
    assert len(images) == 2 and images.classes == ("cat", "dog")
    assert {one.reason.split(";")[0]: one.names for one in images.left_out} == {
        "has boxes, but was not found": ("3.png",),
        "a photograph without a box": ("images/2.png",),
        "an empty box in it": ("images/1.png",),
        "the same box has two labels": ("images/1.png#xywh=0,0,9,9",),
    }


def test_class_folders_and_tables_of_labels_come_before_boxes():
    def in_folders(*names):
        files = {}
        for name, content in voc(PHOTOS).items():
            files[f"{names[int(Path(name).stem) % 2]}/{Path(name).name}"] = content
        return files

    assert len(read_crops(write(Path("pets"), in_folders("dog", "cat")))) == 4
    write(DATA, in_folders("batch1", "batch2"))
    with pytest.raises(InputError, match="--labels-from-folders uses the first"):
        read()
    assert (
        len(read_crops(table=DATA / "batch1/0.xml")) == 6
        and len(read_crops(from_folders=True)) == 4
    )
    tabled = write(Path("tabled"), voc(PHOTOS) | {"labels.csv": "image,label\n0.png,x\n1.png,y"})
    assert read_crops(tabled).classes == ("x", "y") and len(index_pile(tabled).paths) == 4


def test_a_table_may_group_photographs_and_correct_single_boxes():
    patients = "image,patient_id\n0.png,p1\n1.png,p1\n2.png,p2\n3.png,p2"
    write(DATA, coco(PHOTOS) | {"metadata.csv": patients})
    assert len(read_crops()) == 6 and len(set(read_crops().groups)) == 2
    box = index_pile(DATA).names[0]
    write(DATA, {"labels.csv": f'image,label\n"{box}",lynx'})
    assert crops(read_crops())[box] == "lynx" and len(read_crops()) == 6
    assert crops(read_crops(table=DATA / "labels.csv")) == {box: "lynx"}


@pytest.mark.parametrize(
    ("xml", "cause"),
    [
        ('<!DOCTYPE a [<!ENTITY e SYSTEM "own.txt">]><annotation>&e;</annotation>', "entities"),
        ('<!DOCTYPE a [<!ENTITY e "cat">]><annotation>&e;</annotation>', "entities"),
        ("<annotation>" + "<a>" * 40, "nested over 32 deep"),
        ("<annotation><object>", "is not XML"),
        ("<annotation><object><name>a</name></object></annotation>", "lacks 'xmin'"),
        ("<annotations><track id='0'/></annotations>", "CVAT for images"),
    ],
)
def test_faulty_xml_is_refused(xml, cause):
    write(DATA, {"0.png": PHOTOS[0].content, "0.xml": xml, "own.txt": "cat"})
    with pytest.raises(InputError, match=f"0.xml.*{cause}"):
        read_crops()


def test_faulty_yolo_files_and_too_many_boxes_are_refused(monkeypatch):
    for line, cause in [("0 80 60 20 20", "as shares"), ("7 .5 .5 .1 .1", "class 7 has no name")]:
        write(DATA, yolo(PHOTOS) | {"labels/0.txt": line})
        with pytest.raises(InputError, match=f"0.txt, line 1.*{cause}"):
            read_crops()
    monkeypatch.setattr(annotated, "MAX_BOXES", 5)
    write(DATA, yolo(PHOTOS))
    with pytest.raises(InputError, match="a folder may have 5"):
        read_crops()


@pytest.mark.parametrize("name", OF_BOXES)
def test_too_many_boxes_on_one_photograph_are_refused(name, monkeypatch):
    monkeypatch.setattr(formats, "MAX_BOXES_A_PHOTOGRAPH", 1)
    with pytest.raises(InputError, match="over 1 boxes on one photograph"):
        read_crops(write(DATA, OF_BOXES[name](PHOTOS)))


@pytest.mark.parametrize("declared", ["utf-8", "gbk"])
def test_xml_in_a_code_page_is_read_whatever_it_declares(declared):
    files = voc([PHOTOS[0]._replace(boxes=[("纸板箱和玻璃瓶", 0, 0, 9, 9)])])
    xml = f'<?xml version="1.0" encoding="{declared}"?>{files["Annotations/0.xml"]}'
    write(DATA, files | {"Annotations/0.xml": xml.encode("gbk")})
    assert read_crops().classes == ("纸板箱和玻璃瓶",)
