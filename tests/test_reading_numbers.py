"""One number an image, from a table, from names or from boxes."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

from input_pipelines import splits, summary
from keras_attr.errors import InputError
from tests.layouts import build, read


def build_table(heading, cells, delimiter=","):
    rows = [f"i{row}.png{delimiter}{cell}" for row, cell in enumerate(cells)]
    images = " ".join(f"i{row}.png" for row in range(len(rows)))
    build(images, **{"labels.csv": "\n".join([f"image{delimiter}{heading}", *rows])})


def values(images):
    """In the order of the files' names."""
    return images.values[np.argsort(images.images)].tolist()


@pytest.mark.parametrize("kind", [None, "numbers"])
@pytest.mark.parametrize(
    ("cells", "delimiter"),
    [
        (["-1", "0.5", "1250"], ","),
        (["-1", "0,5", "1.250,0"], ";"),
        (["−1.0", "5e-1", '"1,250"'], ","),
        (["-1 kg", "0,5kg", "1 250 KG"], "\t"),
        (["-$1", "$0.50", '"$1,250.00"'], ","),
    ],
)
def test_numbers_are_read_as_people_write_them(cells, delimiter, kind):
    build_table("weight", cells, delimiter)
    images = read(kind=kind)
    assert values(images) == [-1, 0.5, 1250] and images.values.dtype == np.float64
    assert (images.value_name, images.classes, images.attributes) == ("weight", (), None)


@pytest.mark.parametrize("form", ["{!r}", "{:.17e}", "{!r} mm"])
def test_any_numbers_come_back_as_they_were_written(form):
    written = np.random.default_rng(0).normal(0, 1000, 10).tolist()
    build_table("x", [form.format(value) for value in written])
    assert values(read()) == written


def test_a_blank_is_unlabelled_and_the_summary_describes_the_rest():
    build_table("grams", ["1.5", "", "4", "n/a", "-1"])
    images = read()
    assert values(images) == [1.5, 4, -1] and images.names_left_out() == ["i1.png", "i3.png"]
    assert np.isnan(images.unlabelled.values).all()
    assert (
        "3 numbers in 'grams', from -1 to 4; median 1.5." in summary.describe(images, "numbers")[1]
    )
    assert summary.summary(images)["numbers"]["median"] == 1.5
    assert images.fingerprint() != dataclasses.replace(images, values=-images.values).fingerprint()


@pytest.mark.parametrize("kind", [None, "numbers"])
@pytest.mark.parametrize("cell", ["heavy", "3-5", "<2", "inf", "1e999", "2 g", "1 2", "#REF!"])
def test_the_cell_that_is_no_number_is_named(cell, kind):
    build_table("x", ["1.5", "2.5", cell, "4"])
    with pytest.raises(InputError, match=f"row 4, column 'x': '{cell}'"):
        read(kind=kind)


def test_a_few_whole_numbers_are_classes_unless_numbers_are_asked_for():
    build_table("grade", [1, 2, 3, 1, 2, 3])
    assert read().classes == ("1", "2", "3") and read().values is None
    assert values(read(kind="numbers")) == [1, 2, 3, 1, 2, 3]
    build_table("count", [98, 120, 135, 101, 77, 143])
    assert values(read()) == [98, 120, 135, 101, 77, 143]


def test_lists_of_numbers_are_tags_and_fractions_are_no_classes():
    build_table("labels", ['"1,2"', '"2,3"', "1", '"1,3"'])
    assert read().attribute_names == ("1", "2", "3")
    build_table("label", [0.31, 4.5])
    with pytest.raises(InputError, match="holds measurements.*--task numbers"):
        read(kind="classes")


def test_identifiers_give_the_groups_and_never_the_target():
    build_table("item_id,food,grams", ["7,a,1.5", "7,a,1.5", "8,b,3", "8,b,3"])
    for images in (read(kind="numbers"), read(columns=("grams",))):
        assert values(images) == [1.5, 1.5, 3, 3] and len(set(images.groups)) == 2
    with pytest.raises(InputError, match="'item_id' holds identifiers"):
        read(kind="numbers", columns=("item_id",))


@pytest.mark.parametrize("kind", [None, "numbers"])
@pytest.mark.parametrize("heading", ["patient_id", "serial", "order no"])
def test_a_lone_column_of_identifiers_is_refused(heading, kind):
    build_table(heading, [1000 + 7 * row for row in range(20)])
    with pytest.raises(InputError, match="no column of"):
        read(kind=kind)


def test_of_two_columns_of_numbers_the_user_chooses():
    build_table("width,height", ["1.5,2", "2.5,4"])
    with pytest.raises(InputError, match="which column holds the numbers.*width, height"):
        read(kind="numbers")
    assert values(read(kind="numbers", columns=("height",))) == [2, 4]


def test_two_rows_of_one_image_must_agree_and_copies_that_differ_both_count(logged):
    build("a.png b.png", **{"labels.csv": "image,x\na,\na,1.5\nb,2\nb,2\nc,3"})
    Path("data/c.png").write_bytes(Path("data/b.png").read_bytes())
    assert values(splits.distinct(read())) == [1.5, 2, 3] and "different labels" in logged()
    build("", **{"labels.csv": "image,x\na,1.5\na,2"})
    with pytest.raises(InputError, match="row 3.*says something else"):
        read()


def test_folders_that_are_numbers():
    build("1/a.png 1/b.png 2/c.png 2/d.png 3.5/e.png 4,5/f.png")
    images = read(kind="numbers")
    assert values(images) == [1, 1, 2, 2, 3.5, 4.5] and not images.doubtful_groups
    assert len(read().classes) == 4
    build("ripe/g.png")
    with pytest.raises(InputError, match="the folder 'ripe' is not a number"):
        read(kind="numbers")


def test_a_table_of_facts_leaves_class_folders_alone():
    build("cat/a.png dog/b.png", **{"metadata.csv": "image,kg\na,3.5\nb,20"})
    assert read().classes == ("cat", "dog") and values(read(kind="numbers")) == [3.5, 20]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("-2.png 3.5.png", [-2, 3.5]),
        ("001_3.5.png 002_2.png", [3.5, 2]),
        ("apple7_244.5g.png pear-9_80g.png", [244.5, 80]),
        ("25_0_2017.png 60_1_2016.png", [25, 60]),
        ("img001_40.png img002_12.png", [40, 12]),
    ],
)
def test_file_names_that_hold_numbers(names, expected):
    build(names + " other.png")
    images = read(kind="numbers", from_names=True)
    assert values(images) == expected and images.names_left_out() == ["other.png"]


@pytest.mark.parametrize("names", ["IMG_4711.png IMG_4712.png", "a5_70.png a9_20.png", "a.png"])
def test_file_names_whose_number_is_unclear_are_refused(names):
    build(names)
    with pytest.raises(InputError, match="cannot tell it"):
        read(kind="numbers", from_names=True)


def test_a_photographs_boxes_are_counted():
    images = [{"id": n, "file_name": f"{n}.png"} for n in range(2)]
    boxes = [{"image_id": 1, "category_id": 0, "bbox": [0, 0, 2, 2]}] * 3
    coco = {"images": images, "annotations": boxes, "categories": [{"id": 0, "name": "cell"}]}
    build("0.png 1.png", **{"boxes.json": json.dumps(coco)})
    assert values(read(kind="numbers")) == [0, 3]
