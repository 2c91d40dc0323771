"""Labels from tables and from file names."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from input_pipelines.folders.from_names import classes_in_names
from input_pipelines.tables.image_names import ImageNames
from keras_attr.errors import InputError
from tests.layouts import build, labels, read

LOOSE = "img/01.png img/02.png img/03.png"


@pytest.mark.parametrize(
    "table",
    [
        "image,label\nimg/01.png,cat\nimg/02.png,big dog\nimg/03.png,cat",
        "Label;File Name\ncat;01.PNG\nbig dog;02.png\nCat;03.png\ncat;01.png",
        "id,width,class\n1,5,cat\n2,5,big dog\n3,6,cat",
        "id,path,label\n3,01.png,cat\n1,02.png,big dog\n2,03.png,cat",
        ",scan,animal\n1,03,cat\n2,01,cat\n3,02,big dog",
        "path,label,label_name\nC:\\d\\img\\01.png,0,cat\n/x/img/02.png,1,big dog\n03,0,cat",
        "Image,About\nid,label\n01,cat\n02,big dog\n03,cat.",
        "01.png,cat\n02.png,big dog\n03.png,cat",
        "image,animal,checked\n01,cat,\n02,big dog,\n03,cat,",
        "image,cat,big dog\n01,1,0\n02,0,1\n03,1,0",
        "image,cat,big dog\n01,x,\n02,,x\n03,x,",
        "image,cat,big dog\n01,1,-1\n02,-1,1\n03,1,-1",
        "image,labels\n01,['cat']\n02,['big dog']\n03,['cat']",
    ],
)
def test_every_form_of_a_table_of_classes_gives_the_same_classes(table):
    build(LOOSE, **{"anything.csv": table})
    images = read()
    found = {name: label.lower() for name, label in labels(images).items()}
    assert (found, len(images.classes)) == ({"01": "cat", "02": "big dog", "03": "cat"}, 2)


@pytest.mark.parametrize(
    "table",
    [
        "image,dry,grass,wet\n01,1,1,0\n02,0,1,1\n03,0,0,0",
        "image_id,dry,grass,wet\n01.png,1,1,-1\n02.png,-1,1,1\n03.png,-1,-1,-1",
        "image,sex,age,dry,grass,wet\n01,F,31,1,1,0\n02,F,4,0,1,1\n03,M,50,0,0,0",
        "image,dry,grass,wet\n01,x,x,\n02,,x,x\n03,,,",
        "image_name,tags\n01,dry grass\n02,wet grass\n03,",
        'image,labels\n01,"dry, grass"\n02,"wet,grass"\n03,',
        "image,label\n01,dry|grass\n02,wet|grass\n03,",
        'image,label\n01,"[""dry"", ""grass""]"\n02,"[\'wet\', \'grass\']"\n03,[]',
    ],
)
def test_every_form_of_a_table_of_tags_gives_the_same_tags(table):
    build(LOOSE, **{"labels.csv": table})
    images = read()
    assert labels(images) == {"01": {"dry", "grass"}, "02": {"wet", "grass"}, "03": set()}
    assert (images.attribute_names, images.attributes.min()) == (("dry", "grass", "wet"), 0)


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["tench, Tinca", "cat", "cat, sitting"], ("cat", "cat, sitting", "tench, Tinca")),
        (["1.0", "1", "2.000e+00"], ("1", "2")),
        (["Sports Shoes", "Shoes", "Casual Shoes"], ("Casual Shoes", "Shoes", "Sports Shoes")),
    ],
)
def test_a_class_may_have_commas_spaces_or_a_number_for_a_name(cells, classes):
    rows = [f'{number},"{cell}"' for number, cell in enumerate(cells, 1)]
    build(LOOSE, **{"labels.csv": "\n".join(["image,label", *rows])})
    assert read().classes == classes


def test_lists_in_json_lines_are_tags():
    rows = [{"file_name": f"img/0{n}.png", "labels": tags} for n, tags in ((1, [3, 4]), (2, [4]))]
    build(LOOSE, **{"metadata.jsonl": "\n".join(map(json.dumps, rows))})
    assert labels(read()) == {"01": {"3", "4"}, "02": {"4"}}


def test_columns_of_words_are_classes_alone_and_tags_together():
    build(LOOSE, **{"styles.csv": "id,type,colour\n1,hat,red\n2,shoe,NA\n3,hat,Navy Blue"})
    with pytest.raises(InputError, match=r"type \(2 values\), colour .*--label-column NAME"):
        read()
    assert labels(read(columns=("Type",))) == {"01": "hat", "02": "shoe", "03": "hat"}
    assert read(columns=("colour",)).unlabelled.images.tolist() == ["img/02.png"]
    images = read(columns=("type", "colour"))
    assert images.attribute_names == ("type: hat", "type: shoe", "colour: Navy Blue", "colour: red")
    assert images.attributes[images.images == "img/02.png"].tolist() == [[0, 1, -1, -1]]


@pytest.mark.parametrize(
    ("table", "classes", "tags"),
    [
        ("image,a,b\n01,1,0\n02,0,1\n03,0,0", ["a", "b"], [{"a"}, {"b"}, set()]),
        ("image,label\n01,a\n02,b\n03,a b", ["a", "b", "a b"], [{"a"}, {"b"}, {"a", "b"}]),
        ("image,label\n01,a\n02,b\n02,a", None, [{"a"}, {"a", "b"}]),
    ],
)
def test_a_table_of_two_meanings_is_refused_with_the_flag_for_each(table, classes, tags):
    build(LOOSE, **{"labels.csv": table})
    with pytest.raises(InputError, match="--task tags"):
        read()
    assert [found for _, found in sorted(labels(read(kind="tags")).items())] == tags
    if classes:
        assert [found for _, found in sorted(labels(read(kind="classes")).items())] == classes


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("image,label\n01,cat\n09,dog", "row 3: 1 of the listed images cannot be found: 09"),
        ("image,label\n01,cat\nother/02.png,dog", "cannot be found: other/02.png"),
        ("image,a,b\n01,1,-1\n02,0,1", "row 2, column 'b': '-1' is not 1, 0 or blank"),
        ("image,a,b\n01,1,0\n02,maybe,1\n03,0,1", "row 3, column 'a': 'maybe'"),
        ("image,a,b,c\n01,1,0,1\n02,0,1,0\n03,0,1,2", "row 4, column 'c': '2' is not 1, 0"),
        ("image,item_id,label\n01,a1,\n02,a2,", "the column 'label' is empty"),
        ('image,label\n01.png,"cat\n02.png,dog', "line 2: a quote"),
        ("01.png,1,0\n02.png,0,1", "has no header"),
    ],
)
def test_a_mistake_in_a_table_of_labels_is_named(table, message):
    build(LOOSE, **{"labels.csv": table})
    with pytest.raises(InputError, match=message):
        read()


def test_a_name_that_fits_two_images_is_refused():
    build("a/1.png b/1.png", **{"labels.csv": "image,label\n1,cat"})
    with pytest.raises(InputError, match="'1' could be a/1.png, b/1.png"):
        read()


@given(st.lists(st.from_regex(r"([ab]/){0,2}[01]{1,2}\.(png|jpg)", fullmatch=True), unique=True))
def test_a_whole_path_finds_its_own_image_and_no_other(names):
    assert [ImageNames(names).candidates(name) for name in names] == [
        [row] for row in range(len(names))
    ]


def test_a_table_beside_class_folders(logged):
    build("cat/a.png dog/b.png c.png", **{"info.csv": "image,label\na,indoor\nb,indoor"})
    with pytest.raises(InputError, match="--labels-from-folders uses the first, and --labels"):
        read()
    assert labels(read(kind="classes")) == labels(read(from_folders=True))
    assert labels(read(table=Path("data/info.csv"))) == {"a": "indoor", "b": "indoor"}
    build("", **{"labels.csv": "image,label\nc,Dog"})
    assert labels(read()) == {"a": "cat", "b": "dog", "c": "dog"}
    build("", **{"labels.csv": "image,label\na,dog"})
    assert labels(read()) == {"a": "dog", "b": "dog"}
    assert "overrules the folder of 1 image" in logged()


def test_a_folder_that_the_labels_only_split_up_is_no_class():
    table = "image,label\na,cat\nc,cat\nd,dog"
    build(
        "cat/a.png cat/b.png unsorted/c.png unsorted/d.png unsorted/e.png", **{"labels.csv": table}
    )
    assert labels(read()) == {"a": "cat", "b": "cat", "c": "cat", "d": "dog"}


@pytest.mark.parametrize(
    ("pattern", "classes"),
    [
        ("{c}_{n}.jpg", ["rolled-in_scale", "b52"]),
        ("{c}.{n}.jpg", ["cat", "dog"]),
        ("{c}{n}_jpg.rf.9f{n}.jpg", ["glass", "paper"]),
        ("{c} ({n}).jpg", ["class1", "class2"]),
        ("{c}_2024_{n} - Copy.jpg", ["cat", "dog"]),
        ("00{n}_{c}.jpg", ["cat", "dog"]),
        ("{c}_{n}.jpg", ["grade_1", "grade_2"]),
        ("{c}_{n}.jpg", ["3", "7"]),
        ("{c}_f{n}a.jpg", ["cat", "dog"]),
    ],
)
def test_classes_in_file_names(pattern, classes):
    names = [pattern.format(c=name, n=number) for name in classes for number in range(3)]
    assert classes_in_names(names) == [name for name in classes for _ in range(3)]


def test_the_error_for_a_flat_folder_suggests_the_names():
    build("cat_1.png cat_2.png dog_1.png dog_2.png")
    with pytest.raises(InputError, match="--labels-from-names would find 2: cat, dog"):
        read()
    assert read(from_names=True).classes == ("cat", "dog")
