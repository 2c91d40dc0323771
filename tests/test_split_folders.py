"""Folders and tables that carry the user's own split."""

import shutil

import numpy as np
import pytest

from keras_attr.errors import InputError
from tests.layouts import build, labels, read

SPLIT = {"a": ("cat", "train"), "b": ("dog", "train"), "c": ("cat", "validation")}
SPLIT |= {"d": ("dog", "test")}
FLAT = "train/a.png train/b.png valid/c.png test/d.png"


@pytest.mark.parametrize(
    "images",
    [
        "train/cat/a.png train/dog/b.png val/cat/c.png test/dog/d.png",
        "Train/cat/a.png Train/dog/b.png VALIDATION/cat/c.png Testing/dog/d.png",
        "seg_train/cat/a.png seg_train/dog/b.png seg_val/cat/c.png seg_test/dog/d.png",
        "v1/train/cat/a.png v1/train/dog/x/b.png v1/valid/cat/c.png v1/test_set/dog/d.png",
        "train/images/cat/a.png train/images/dog/b.png val/images/cat/c.png test/images/dog/d.png",
        "cat/train/a.png dog/train/b.png cat/val/c.png dog/test/d.png",
        "train/cat/a.png train/dog/b.png val/cat/c.png test/dog/d.png samples/cat/e.png",
    ],
)
def test_split_folders_of_class_folders_keep_their_split(images):
    build(images)
    assert (labels(read()), read().classes, read().has_user_split) == (SPLIT, ("cat", "dog"), True)


@pytest.mark.parametrize(
    ("images", "tables"),
    [
        (
            FLAT,
            {
                "train/_classes.csv": "filename, cat, dog\na.png, 1, 0\nb.png, 0, 1",
                "valid/_classes.csv": "filename, cat\nc.png, 1",
                "test/_classes.csv": "filename, dog, cat\nd.png, 1, 0",
            },
        ),
        (
            FLAT,
            {
                "train/metadata.jsonl": '{"file_name": "a.png", "label": "cat", "text": "A cat"}\n'
                '\n{"file_name": "b.png", "label": "dog", "text": null}\n',
                "valid/metadata.csv": "file_name,label\nc.png,cat",
                "test/metadata.csv": "file_name,label\nd.png,dog",
            },
        ),
        (FLAT, {"labels.csv": "id,label\na,cat\nb,dog\nc,cat\nd,dog"}),
        (
            "images/a.png images/b.png images/c.png images/d.png",
            {
                "train.csv": "id,label\na,cat\nb,dog",
                "val.csv": "id,label\nc,cat",
                "test.csv": "id,label\nd,dog",
                "sample_submission.csv": "id,label\nd,cat",
            },
        ),
        (
            "a.png b.png c.png d.png",
            {"meta/all.csv": "file,set,class\na,Train,cat\nb,,dog\nc,val,cat\nd,test,dog"},
        ),
    ],
)
def test_tables_keep_the_users_split(images, tables):
    build(images, **tables)
    assert (labels(read()), read().has_user_split) == (SPLIT, True)


def test_each_splits_table_speaks_of_its_own_folder():
    tables = {"train/t.csv": "image,label\n1,cat\n2,dog", "test/t.csv": "image,label\n1,dog"}
    build("train/1.png train/2.png test/1.png", **tables)
    images = read()
    assert images.labels[np.argsort(images.images)].tolist() == [1, 0, 1]


def test_without_a_labelled_test_split_validation_is_scored():
    build("train/cat/a.png train/dog/b.png val/cat/c.png test/d.png")
    images = read()
    assert labels(images)["c"] == ("cat", "test")
    assert images.unlabelled.images.tolist() == ["test/d.png"]


def test_a_competitions_unlabelled_test_images_leave_the_split_to_be_dealt():
    tables = {"train.csv": "id,label\n1,cat\n2,dog", "test.csv": "id\n1\n3"}
    build("train/1.png train/2.png test/1.png test/3.png", **tables)
    images = read()
    assert (labels(images), images.has_user_split) == ({"1": "cat", "2": "dog"}, False)
    assert len(images.unlabelled) == 2


def test_training_copies_of_test_images_are_left_out():
    build("train/cat/a.png train/cat/x_jpg.rf.1.png test/cat/x_jpg.rf.2.png test/cat/d.png")
    shutil.copy("data/test/cat/d.png", "data/train/cat/e.png")
    images = read()
    assert set(labels(images)) == {"a", "x_jpg.rf.2", "d"}
    assert images.left_out[0].names == ("train/cat/e.png", "train/cat/x_jpg.rf.1.png")


def test_a_train_may_be_a_class():
    build("train/a.png car/b.png test_tube/c.png")
    assert read().classes == ("car", "test_tube", "train")
    shutil.rmtree("data")
    build("train/cat/a.png train/dog/b.png other/cat/c.png")
    with pytest.raises(InputError, match="training split, or a class.*--labels-from-folders"):
        read()
    assert read(from_folders=True).classes == ("other", "train")


def test_a_lone_folder_of_trains_is_a_class():
    build("train/a.png train/b.png")
    assert read().classes == ("train",)


def test_asking_for_the_class_folders_keeps_the_split_folders():
    build("train/cat/a.png train/dog/b.png val/cat/c.png test/dog/d.png")
    build("", **{"labels.csv": "image,label\na,indoor"})
    assert labels(read(from_folders=True)) == SPLIT


def test_each_batch_of_images_may_have_its_own_table():
    tables = {"may/labels.csv": "image,label\n1,cat", "june/labels.csv": "image,label\n1,dog"}
    build("may/1.png june/1.png", **tables)
    images = read()
    assert (images.classes, images.labels[np.argsort(images.images)].tolist()) == (
        ("cat", "dog"),
        [1, 0],
    )
