"""Images of one thing stay together, by the columns and sub-folders that users have."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from input_pipelines import splits, summary
from input_pipelines.grouping import copies_in, with_copies_joined
from keras_attr.errors import InputError
from tests.layouts import build, labels, read

FLAT = " ".join(f"img/{n}.png" for n in range(12))
FILED = " ".join(f"{'ab'[n // 6]}/{n}.png" for n in range(12))
BY_THREES = [n // 3 + 10 for n in range(12)]
THREES = [{0, 1, 2}, {3, 4, 5}, {6, 7, 8}, {9, 10, 11}]


def table(with_labels=True, **columns):
    columns = {"image": [f"{n}.png" for n in range(12)], **columns}
    columns |= {"label": "a" * 6 + "b" * 6} if with_labels else {}
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "\n".join(",".join(map(str, row)) for row in rows)


def together(images, groups=None):
    """The numbers of the images in each group of several."""
    groups = images.groups if groups is None else groups
    numbers = np.array([int(Path(name).stem.removeprefix("frame")) for name in images.images])
    found = [set(numbers[groups == group].tolist()) for group in set(groups)]
    return sorted((one for one in found if len(one) > 1), key=min)


@pytest.mark.parametrize(
    "heading",
    ["item_id", "PatientID", "patient", "Lesion No.", "subject", "video_name", "StudyInstanceUID"],
)
def test_a_column_that_names_things_groups_them_and_the_summary_says_so(heading):
    build(FLAT, **{"metadata.csv": table(**{heading: BY_THREES})})
    images = read()
    assert (together(images), images.doubtful_groups) == (THREES, None)
    assert f"by the column {heading}: 4 groups" in summary.describe(images, "classes")[-1]


@pytest.mark.parametrize(
    ("heading", "cells"),
    [("batch", BY_THREES), ("tray_id", BY_THREES), ("item", np.repeat(list("pqrs"), 3))],
)
def test_a_column_in_doubt_is_kept_beside_the_groups(heading, cells):
    build(FLAT, **{"labels.csv": table(**{heading: cells})})
    images = read()
    assert (together(images), images.doubtful_groups.origin) == ([], f"the column {heading}")
    assert together(images, images.doubtful_groups.groups) == THREES
    fewer = splits.distinct(images.without(images.labels == 0, "a test"))
    assert together(fewer, fewer.doubtful_groups.groups) == THREES[2:]
    pair = [images.groups[images.images == f"img/{n}.png"][0] for n in (0, 3)]
    joined = splits.with_groups_joined(images, [pair])
    assert together(joined, joined.doubtful_groups.groups) == [set(range(6)), *THREES[2:]]


@pytest.mark.parametrize(
    "columns",
    [
        {"item_id": range(20, 32)},
        {"subject_id": [7] * 6 + [8] * 6},
        {"person": [0, 1] * 6},
        {"class_id": BY_THREES, "colour": BY_THREES},
        {"patient_id": ["unknown", "", "N/A"] * 4},
        {"site": ["Oslo"] * 12},
    ],
)
def test_a_column_that_names_no_things_changes_nothing(columns):
    build(FLAT, **{"labels.csv": table()})
    plain = read().fingerprint()
    build("", **{"labels.csv": table(**columns)})
    assert (read().fingerprint(), read().doubtful_groups) == (plain, None)


def test_lesions_numbered_within_each_patient_do_not_chain_the_patients():
    build(FLAT, **{"labels.csv": table(lesion_id=[1, 2, 3] * 4, patient_id=BY_THREES)})
    assert together(read()) == THREES


@pytest.mark.parametrize("labelled", [False, True])
def test_a_table_gives_groups_whatever_gives_the_labels(labelled):
    build(FILED, **{"metadata.csv": table(with_labels=False, patient_id=BY_THREES)})
    build("", **({"labels.csv": table()} if labelled else {}))
    for images in (read(), read(from_folders=True)):
        assert (images.classes, together(images)) == (("a", "b"), THREES)


def test_the_user_may_name_the_column_or_none():
    build(FLAT, **{"labels.csv": table(item_id=[5, 6] * 6, cage=BY_THREES, group=BY_THREES)})
    assert together(read(group_column="Cage")) == THREES
    assert together(read(group_column="none")) == []
    with pytest.raises(InputError, match="no column 'pen'.* have item_id, cage"):
        read(group_column="pen")


def build_in(pattern):
    names = (pattern.format(c="ab"[n // 6], t=n // 3 % 2, n=n) for n in range(12))
    build(" ".join(names))


@pytest.mark.parametrize(
    "pattern",
    [
        "{c}/take{t}/{n}.png",
        "{c}/Video_0{t}/frames/{n}.png",
        "{c}/IMG_{t}.MOV/{n}.png",
        "{c}/x{t}/frame{n}.png",
        "{c}/monday/item-{t}/{n}.png",
    ],
)
def test_sub_folders_of_takes_are_groups(pattern):
    build_in(pattern)
    assert together(read()) == THREES
    assert read().grouped_by[0].startswith("sub-folders such as a/")
    assert together(read(group_column="none")) == []


def test_one_person_is_one_group_in_every_class():
    build_in("{c}/subject{t}/{n}.png")
    assert together(read()) == [THREES[0] | THREES[2], THREES[1] | THREES[3]]


def test_other_sub_folders_are_in_doubt():
    build_in("{c}/kind{t}/{n}.png")
    images = read()
    assert (together(images), together(images, images.doubtful_groups.groups)) == ([], THREES)
    assert images.fingerprint() != read(group_column="none").fingerprint()


@pytest.mark.parametrize(
    "pattern", ["item_{c}1/{n}.png", "{c}/raw/frame{n}.png", "{c}/frame{n}.png"]
)
def test_class_folders_and_wrappers_are_no_takes(pattern):
    build_in(pattern)
    assert (together(read()), read().doubtful_groups) == ([], None)


def test_a_split_that_cuts_a_group_trains_without_it():
    split = ["test", *["train"] * 5] * 2
    build(FLAT, **{"labels.csv": table(item_id=BY_THREES, split=split)})
    assert set(labels(read())) == {"0", "3", "4", "5", "6", "9", "10", "11"}
    build("", **{"labels.csv": table(item_id=BY_THREES, split=["test", "train", "train"] * 4)})
    with pytest.raises(InputError, match="every training image of a .*--group-column none"):
        read()
    assert len(read(group_column="none")) == 12
    assert len(read(allow_empty_classes=True)) == 4


def test_mirrored_and_turned_copies_are_one_group():
    Path("data/a").mkdir(parents=True)
    rng = np.random.default_rng(0)
    for n, turn in enumerate(Image.Transpose):
        picture = Image.fromarray(rng.integers(0, 256, (9, 12, 3), np.uint8)).resize((120, 90))
        picture.save(f"data/a/{n}.jpg")
        picture.transpose(turn).save(f"data/a/{n + 10}.jpg")
    images = read()
    copies = copies_in(images)
    assert together(with_copies_joined(images, copies)) == [{n, n + 10} for n in range(7)]
    assert copies_in(dataclasses.replace(images, sketches={})) == copies
