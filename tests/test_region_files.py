"""Whole images with their boxes, points and outlines, as labelling tools write them."""

import contextlib
import dataclasses
import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from input_pipelines import splits, summary
from input_pipelines.folders import ReadOptions, index_folder, read_folder
from input_pipelines.folders.indexing import index_pile
from input_pipelines.for_fitting import dataset_of, labels_of
from keras_attr.errors import InputError
from keras_attr.regions import IGNORED, UNLABELLED
from tests import tool_formats
from tests.layouts import read
from tests.region_formats import (
    HEIGHT,
    NAMES,
    OF_OUTLINES,
    OF_PICTURES,
    WIDTH,
    Thing,
    brush_of,
    coco,
    cvat,
    labelme,
    numbers_of,
    studio,
)
from tests.support import encoded, pattern
from tests.tool_formats import OF_BOXES, Photo, write, zipped

DATA = Path("data")
CAT, DOG = Thing("cat", 20, 10, 60, 60), Thing("dog", 100, 70, 160, 120)
IMAGES = {f"images/{n}.jpg": encoded(pattern(n), "JPEG") for n in range(3)}
PHOTOS = [Photo(f"{n}.png", encoded(pattern(n)), [CAT, DOG][: 2 - n]) for n in range(3)]


def by_stem(images):
    return {Path(n).stem: one for n, one in zip(images.images, images.regions, strict=True)}


def boxes_in(images):
    """By image: each box's class, or None if it is ignored, and its edges in pixels."""
    names = dict(enumerate(images.classes)) | {IGNORED: None}
    return {
        stem: {
            (names[number], *(edges * (WIDTH, HEIGHT, WIDTH, HEIGHT)).round().astype(int).tolist())
            for number, edges in zip(boxes.classes, boxes.edges, strict=True)
        }
        for stem, boxes in by_stem(images).items()
    }


def first_mask(files, **options):
    images = read_folder(write(DATA, IMAGES | files), ReadOptions(**options))
    return images.classes, np.asarray(by_stem(images)["0"])


def things(label, half):
    """Anywhere in the left or the right half, up to the edges."""
    return st.builds(
        lambda x, y, w, h: Thing(label, 80 * half + x, y, 80 * half + x + 2 * w, y + 2 * h),
        *(st.integers(0, 40), st.integers(0, 60), st.integers(2, 20), st.integers(2, 30)),
    )


@pytest.mark.parametrize("name", OF_OUTLINES | OF_PICTURES)
@settings(max_examples=8, derandomize=True, deadline=None)
@given(things("cat", 0), things("dog", 1), things("dog", 0))
def test_each_format_gives_back_the_regions_that_were_written(name, cat, dog, other):
    scenes = [[cat, dog], [other], []]
    with tempfile.TemporaryDirectory() as scratch:
        folder = write(Path(scratch), IMAGES | (OF_OUTLINES | OF_PICTURES)[name](scenes))
        images = read_folder(folder)
        assert (images.classes, images.left_out) == (NAMES, ())
        for number, scene in enumerate(scenes):
            np.testing.assert_array_equal(by_stem(images)[str(number)], numbers_of(scene))
        # A LabelMe mask's box ends on its last pixel, and not after it.
        if name in OF_OUTLINES and name != "LabelMe masks":
            wanted = {str(number): set(scene) for number, scene in enumerate(scenes)}
            assert boxes_in(read_folder(folder, ReadOptions(kind="boxes"))) == wanted


@pytest.mark.parametrize("name", OF_BOXES)
def test_boxes_stay_on_their_photographs_which_may_have_none(name):
    write(Path(), {"all.zip": zipped(OF_BOXES[name](PHOTOS))})
    index = index_folder(Path("all.zip"), ReadOptions())
    assert (index.labels.kind, index.origin) == ("boxes", f"the {name} labels")
    assert boxes_in(read_folder(Path("all.zip"))) == {"0": {CAT, DOG}, "1": {CAT}, "2": set()}
    with pytest.raises(InputError, match="have no outlines.*--task boxes"):
        read_folder(Path("all.zip"), ReadOptions(kind="masks"))


@pytest.mark.parametrize("name", OF_BOXES)
def test_a_photograph_without_an_entry_is_background_only_to_yolo(name):
    write(DATA, OF_BOXES[name](PHOTOS[:2]) | {"images/2.png": PHOTOS[2].content})
    images = read(kind="boxes")
    assert boxes_in(images).get("2") == (set() if name == "YOLO" else None)
    assert images.names_left_out() == ([] if name == "YOLO" else ["images/2.png"])


def test_crowds_and_difficult_boxes_are_ignored_and_slips_are_named():
    files = dict(tool_formats.coco(PHOTOS))
    content = json.loads(files["annotations/instances.json"])
    content["annotations"][1]["iscrowd"] = 1
    content["annotations"].append({"image_id": 1, "category_id": 1, "bbox": [5, 5, 0, 0]})
    images = read_folder(write(DATA, files | {"annotations/instances.json": json.dumps(content)}))
    wanted = {"0": {CAT, (None, *DOG[1:])}, "1": {CAT}, "2": set()}
    assert (images.classes, boxes_in(images)) == (("cat",), wanted)
    assert [one.names for one in images.left_out] == [("images/1.png",)]
    files = dict(tool_formats.voc(PHOTOS))
    xml = files["Annotations/0.xml"].replace("dog</name>", "dog</name><difficult>1</difficult>")
    assert boxes_in(read_folder(write(Path("voc"), files | {"Annotations/0.xml": xml}))) == wanted


def click(x, y, **more):
    return {"label": "egg", "shape_type": "point", "points": [[x, y]], **more}


@pytest.mark.parametrize(
    "files",
    [
        labelme([[click(40, 30), click(80, 90)], []]),
        cvat([['<points label="egg" points="40,30;80,90"/>'], []]),
        studio(
            [
                [
                    {"x": x, "y": y, "width": 1, "keypointlabels": ["egg"]}
                    for x, y in ((25, 25), (50, 75))
                ],
                [],
            ]
        ),
    ],
)
def test_points_are_boxes_without_a_size(files):
    write(DATA, IMAGES | files)
    assert boxes_in(read()) == {"0": {("egg", 40, 30, 40, 30), ("egg", 80, 90, 80, 90)}, "1": set()}
    assert by_stem(read())["0"].are_points.all() and len(index_pile(DATA).paths) == 3
    if "project.json" not in files:
        assert sorted(read(kind="numbers").values) == [0, 2]


def test_a_things_keypoints_are_no_objects():
    hen = {"label": "hen", "shape_type": "rectangle", "points": [[0, 0], [9, 9]], "group_id": 0}
    write(DATA, IMAGES | labelme([[hen, click(4, 4, group_id=0), click(50, 50)]]))
    assert boxes_in(read()) == {"0": {("hen", 0, 0, 9, 9), ("egg", 50, 50, 50, 50)}}


def test_label_studio_turns_a_box_about_its_first_corner():
    box = {"x": 50, "y": 25, "width": 25, "height": 25, "rectanglelabels": ["cat"]}
    write(DATA, IMAGES | studio([[box], [box | {"rotation": 90}]]))
    assert boxes_in(read()) == {"0": {("cat", 80, 30, 120, 60)}, "1": {("cat", 50, 30, 80, 70)}}


def test_boxes_that_are_written_as_four_corners_are_boxes():
    write(DATA, IMAGES | coco([[CAT]], lambda _: [[20, 10, 60, 10, 60, 60, 20, 60]]))
    assert boxes_in(read()) == {"0": {CAT}}
    assert np.asarray(read(kind="masks").regions[0]).sum() == 40 * 50


def polygon(label, *edges):
    return {"label": label, "points": Thing(label, *edges).corners}


def test_overlaps_holes_and_ignored_shapes():
    inner = Thing("dog", 22, 40, 30, 50)
    wanted = numbers_of([CAT, inner])
    np.testing.assert_array_equal(first_mask(OF_OUTLINES["YOLO"]([[inner, CAT]]))[1], wanted)
    shapes = [polygon(*CAT), polygon("_background_", *inner[1:]), polygon("__ignore__", *DOG[1:])]
    images = read_folder(write(Path("labelme"), IMAGES | labelme([shapes])))
    wanted[inner.pixels], wanted[DOG.pixels] = 0, UNLABELLED
    assert images.classes == ("background", "cat")
    np.testing.assert_array_equal(images.regions[0], wanted)


def test_where_the_background_is_painted_the_rest_is_unlabelled():
    strokes = [
        {"rle": brush_of(thing.pixels), "brushlabels": [label]}
        for thing, label in ((CAT, "cat"), (DOG, "Background"))
    ]
    classes, mask = first_mask(studio([strokes, []]))
    assert classes == ("background", "cat") and len(read()) == 1
    np.testing.assert_array_equal(mask, np.select([CAT.pixels, DOG.pixels], [1, 0], UNLABELLED))


def test_lines_of_one_class_lie_on_background_and_of_several_are_strokes():
    sky, road = (
        f'<polyline label="{n}" points="10,{y};90,{y}"/>' for n, y in (("a", 20), ("b", 80))
    )
    classes, mask = first_mask(cvat([[sky]]))
    assert classes == ("background", "a") and mask[[20, 50], 50].tolist() == [1, 0]
    classes, mask = first_mask(cvat([[sky, road]]))
    assert classes == ("a", "b") and mask[[20, 50, 80], 50].tolist() == [0, UNLABELLED, 1]


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("name", ["COCO polygons", "CVAT masks", "Numbers"])
def test_regions_of_a_photograph_as_it_is_stored_are_turned_with_it(name, orientation, monkeypatch):
    exif, stored = Image.Exif(), Image.fromarray(numbers_of([CAT, DOG]))
    exif[0x0112] = stored.getexif()[0x0112] = orientation
    files = (OF_OUTLINES | OF_PICTURES)[name]([[CAT, DOG]])
    write(DATA, files | {"images/0.jpg": encoded(pattern(0), "JPEG", exif=exif)})
    if orientation < 5:
        with pytest.raises(InputError, match="KERAS_ATTR_BOXES_ON"):
            read()
        monkeypatch.setenv("KERAS_ATTR_BOXES_ON", "stored")
    upright = np.asarray(ImageOps.exif_transpose(stored))
    np.testing.assert_array_equal(read().regions[0], upright)
    if name in OF_OUTLINES:
        edges = read(kind="boxes").regions[0].edges[0] * (upright.shape[::-1] * 2)
        assert tuple(edges.round()) == Image.fromarray(upright == 1).getbbox()


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (coco([[CAT]], lambda _: {"size": [120, 160], "counts": [5, 5]}), "json.*do not add up"),
        (coco([[CAT]], lambda _: {"size": [10**5] * 2, "counts": "0"}), "not 1 to 120,000,000"),
        (studio([[{"rle": brush_of(CAT.pixels)[:20], "brushlabels": ["a"]}]]), "json.*end early"),
        (
            cvat([['<mask label="a" rle="1" left="0" top="0" width="2" height="2"/>']]),
            "xml.*add up",
        ),
        (labelme([[polygon("cat", 200, 200, 300, 300)]]), "mark nothing within"),
        (labelme([[polygon(str(n), *CAT[1:]) for n in range(254)]]), "255 classes.*may have 254"),
        ({}, "has no masks.*a_mask.png"),
    ],
)
def test_faulty_outlines_are_refused(files, cause):
    with pytest.raises(InputError, match=cause):
        first_mask(files, kind="masks")


@pytest.mark.parametrize("name", OF_OUTLINES)
@settings(max_examples=15)
@given(
    st.floats(0, 1), st.sampled_from(["", "-", "1e999", "null", "9" * 12, "[]"]), st.integers(0, 5)
)
def test_damaged_outlines_are_read_or_refused_with_a_message(name, place, added, lost):
    files = dict(OF_OUTLINES[name]([[CAT, DOG]]))
    path, text = next(iter(files.items()))
    start = int(place * len(text))
    files[path] = text[:start] + added + text[start + lost :]
    with tempfile.TemporaryDirectory() as scratch, contextlib.suppress(InputError):
        assert len(index_folder(write(Path(scratch), IMAGES | files), ReadOptions()).paths) == 3


def test_an_image_set_carries_its_regions():
    photos = [
        *PHOTOS,
        PHOTOS[0]._replace(name="3.png"),
        PHOTOS[0]._replace(name="4.png", boxes=[DOG]),
    ]
    images = read_folder(write(DATA, tool_formats.coco(photos)))
    distinct = splits.for_cross_validation(splits.distinct(images))
    assert boxes_in(distinct) == {"0": {CAT, DOG}, "1": {CAT}, "2": set(), "4": {DOG}}
    assert len(set(distinct.groups)) == 3
    assert labels_of(images).kind == dataset_of(images, "boxes").labels.kind == "boxes"
    swapped = dataclasses.replace(images, regions=images.regions[::-1])
    assert swapped.fingerprint() != images.fingerprint() == read().fingerprint()
    assert summary.describe(distinct, "boxes")[2].split() == ["cat", "2", "2"]
    assert summary.summary(images)["objects"] == {"cat": 3, "dog": 3}


def test_a_summary_of_masks_gives_each_class_its_share():
    first_mask(OF_PICTURES["Numbers"]([[CAT, DOG]]))
    rows = [line.split() for line in summary.describe(read(), "masks")[2:5]]
    assert rows == [["background", "80.5%"], ["cat", "7.8%"], ["dog", "11.7%"]]


def test_asking_for_boxes_outranks_a_table_and_optional_labels_are_crops():
    write(DATA, tool_formats.voc(PHOTOS))
    assert read(labels_optional=True).regions is None
    write(DATA, {"labels.csv": "image,label\n0.png,x\n1.png,y"})
    assert (read().classes, read(kind="boxes").classes) == (("x", "y"), ("cat", "dog"))
