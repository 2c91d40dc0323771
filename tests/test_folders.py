import os
import shutil
import unicodedata

import numpy as np
import pytest
from PIL import ExifTags, Image

from input_pipelines import splits
from input_pipelines.folders import ReadOptions, read_folder
from input_pipelines.tables import annotations
from input_pipelines.tables.split_table import apply_split_table, format_split_table
from keras_attr.errors import InputError
from tests.support import draw_class, encoded, write_csv


@pytest.fixture
def folder(tmp_path):
    for number, name in enumerate(("café", "gnu")):
        draw_class(tmp_path / "pets" / name, number, 12)
    return tmp_path / "pets"


def read(folder, **options):
    return read_folder(folder, ReadOptions(**options))


def test_sub_folders_and_any_name_are_read_and_clutter_is_passed_over(folder):
    draw_class(folder / "gnu" / "day 2", 1, 1, seed=1)[0].rename(folder / "gnu/day 2/猫 [1].PNG")
    for clutter in (
        ".DS_Store",
        "gnu/._0-0.png",
        "gnu/Thumbs.db",
        "gnu/notes.txt",
        "__MACOSX/gnu/a.png",
        ".git/a.png",
    ):
        (folder / clutter).parent.mkdir(parents=True, exist_ok=True)
        (folder / clutter).write_bytes(b"junk")
    images = read(folder)
    assert (images.classes, np.bincount(images.labels).tolist(), images.missing) == (
        ("café", "gnu"),
        [12, 13],
        0,
    )
    assert "gnu/day 2/猫 [1].PNG" in images.images


def test_a_corrupt_image_is_named_skipped_and_counted(folder, logged):
    (folder / "gnu/broken.jpg").write_bytes(b"\xff\xd8\xff")
    assert read(folder).missing == 1
    assert "broken.jpg" in logged()


def test_too_many_corrupt_images_stop_the_run(folder):
    for name in ("a.jpg", "b.jpg"):
        (folder / "gnu" / name).touch()
    with pytest.raises(InputError, match="2 of 26 images are unreadable"):
        read(folder)


def test_a_class_without_a_readable_image_stops_the_run(folder):
    (folder / "yak").mkdir()
    with pytest.raises(InputError, match="no readable image in the class folder yak"):
        read(folder)


def test_identical_files_under_two_labels_are_warned_of_and_stay_together(folder, logged):
    shutil.copy(folder / "gnu/0-0.png", folder / "café/twin.png")
    images = read(folder)
    assert "café/twin.png, gnu/0-0.png" in logged()
    twins = np.isin(images.images, ["café/twin.png", "gnu/0-0.png"])
    for seed in range(10):
        assert len(set(splits.by_group(images, splits.BY_IMAGE, seed).splits[twins])) == 1


def shoot(folder, *times):
    for number, time in enumerate(times):
        exif = Image.Exif()
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"2024:05:01 {time}"
        pixels = np.full((8, 8, 3), 50 * number, "uint8")
        (folder / f"shot{number}.jpg").write_bytes(encoded(pixels, "JPEG", exif=exif))


@pytest.mark.parametrize("misfiled", [None, 0, 1, 2])
def test_a_burst_is_one_group_even_if_a_frame_is_also_in_another_class(misfiled, folder):
    shoot(folder / "gnu", "10:00:58", "10:01:00", "10:01:02", "10:05:00")
    if misfiled is not None:
        shutil.copy(folder / f"gnu/shot{misfiled}.jpg", folder / "café")
    images = read(folder)
    groups = [images.groups[images.images == f"gnu/shot{number}.jpg"][0] for number in range(4)]
    assert groups[0] == groups[1] == groups[2] != groups[3]
    assert groups[0] == images.digests[images.images == "gnu/shot0.jpg"][0]


def test_a_split_table_that_cuts_a_burst_is_warned_of(folder, tmp_path, logged):
    shoot(folder / "gnu", "10:00:00", "10:00:01")
    rows = [["image", "split"], ["gnu/shot0.jpg", "train"], ["gnu/shot1.jpg", "test"]]
    apply_split_table(read(folder), write_csv(tmp_path / "splits.csv", rows))
    assert "one burst or group into different splits" in logged()


def test_augmented_copies_of_one_photograph_are_one_group(folder):
    for name in ("gnu", "café"):
        for number in range(3):
            (folder / name / f"0-{number}.png").rename(folder / name / f"a_jpg.rf.{number}f.png")
    images = read(folder)
    copies = np.array([".rf." in name for name in images.images])
    assert len(set(images.groups[copies])) == 2
    assert len(set(images.groups)) == 24 - 4


def left_out(images):
    return {name: one.reason for one in images.left_out for name in one.names}


def test_whatever_is_not_read_is_accounted_for(folder):
    for name in ("gnu/raw.CR2", "gnu/film.mp4", "gnu/no suffix"):
        (folder / name).write_bytes(b"junk")
    shutil.copy(folder / "gnu/0-0.png", folder / "loose.png")
    (folder / "gnu/up").symlink_to(folder)
    (folder / "gnu/higher").symlink_to(folder.parent)
    (folder / "gnu/gone").symlink_to("nowhere")
    images = read(folder)
    assert (np.bincount(images.labels).tolist(), images.missing) == ([12, 12], 2)
    assert left_out(images) == {
        "gnu/raw.CR2": ".cr2 images cannot be read",
        "gnu/film.mp4": "unreadable",
        "gnu/no suffix": "not named as an image",
        "loose.png": "not in a class folder",
        "gnu/up": "a link to a folder that holds it",
        "gnu/higher": "a link to a folder that holds it",
        "gnu/gone": "a broken link",
    }


def test_a_link_to_a_class_folder_is_read_and_a_broken_one_stops_the_run(folder, tmp_path):
    (folder / "yak").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(InputError, match="class folder yak. yak is left out: a broken link"):
        read(folder)
    assert read(folder, allow_missing=True).classes == ("café", "gnu")
    draw_class(tmp_path / "elsewhere", 2, 3)
    assert np.bincount(read(folder).labels).tolist() == [12, 12, 3]


def test_a_sub_folder_that_cannot_be_opened_is_named(folder, monkeypatch):
    draw_class(folder / "gnu/private", 1, 1, seed=1)
    scandir = os.scandir

    def refusing(path):
        if path.name == "private":
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    # Permissions themselves would not stop an administrator's test run.
    monkeypatch.setattr(os, "scandir", refusing)
    assert "Permission denied" in left_out(read(folder))["gnu/private"]


def test_class_names_join_whatever_their_case_and_unicode_form(folder):
    rows = [["class", "a"], ["yak", 3], ["GNU", 2], [unicodedata.normalize("NFD", "Café"), 1]]
    images = annotations.with_class_attributes(
        read(folder), write_csv(folder / "classes.csv", rows)
    )
    assert images.classes == ("café", "gnu", "yak")
    assert images.class_attributes == {"café": {"a": 1}, "gnu": {"a": 2}, "yak": {"a": 3}}


def test_a_folder_without_a_row_is_refused_with_the_nearest_name(folder):
    table = write_csv(folder / "classes.csv", [["class", "a"], ["café", 1], ["gnus", 2]])
    with pytest.raises(InputError, match="no row for 'gnu'. Did you mean 'gnus'"):
        annotations.with_class_attributes(read(folder), table)


def image_attributes(folder, rows, allow_missing=False):
    table = write_csv(folder / "attributes.csv", [["image", "group", "horns"], *rows])
    return read(folder, table=table, kind="tags", allow_missing=allow_missing)


def test_image_attributes_join_by_path_however_it_is_written(folder):
    images = image_attributes(
        folder,
        [["gnu\\0-0.png", "herd", "yes"], ["./GNU/0-1.PNG", "herd", ""], ["café/0-0.png", "", 0]],
    )
    assert dict(zip(images.images, images.attributes[:, 0], strict=True)) == {
        "gnu/0-0.png": 1,
        "gnu/0-1.png": -1,
        "café/0-0.png": 0,
    }
    assert len(set(images.groups)) == 2


def test_a_column_of_flags_named_group_is_an_attribute(folder):
    images = image_attributes(folder, [[f"gnu/0-{n}.png", ["yes", 0][n % 2], 1] for n in range(6)])
    assert images.attribute_names == ("group", "horns")
    assert len(set(images.groups)) == 6


def test_mistakes_in_image_attributes_are_named(folder):
    good, gone = ["gnu/0-0.png", "", 1], ["gnu/gone.png", "", 1]
    for rows, message in (
        ([good, ["gnu/0-1.png", "", 0.5]], "row 3, column 'horns': '0.5' is not 1, 0 or blank"),
        ([good, ["gnu\\0-0.png", "", 0]], "row 3: .* repeats"),
        ([good, gone], "row 3: 1 of the listed images cannot be found: gnu/gone.png"),
    ):
        with pytest.raises(InputError, match=message):
            image_attributes(folder, rows)
    assert image_attributes(folder, [good, gone], allow_missing=True).missing == 1


def test_the_written_split_reads_back(folder, tmp_path):
    shutil.copy(folder / "gnu/0-0.png", folder / "gnu/copy.png")
    images = splits.by_group(read(folder), splits.BY_IMAGE, 0)
    (tmp_path / "splits.csv").write_text(format_split_table(images), "utf-8")
    assert (
        apply_split_table(read(folder), tmp_path / "splits.csv").fingerprint()
        == images.fingerprint()
    )


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (["gnu/0-0.png", "test", ""], "repeats"),
        (["gnu/copy.png", "test", ""], "overlap.*is the same file as"),
        (["gnu/0-1.png", "test", "herd"], "overlap.*is in one group with"),
        (["gnu/0-1.png", "test", "Herd"], "overlap.*is in one group with"),
        (["gnu/0-1.png", "holdout", ""], "row 3, column 'split': 'holdout' is not train"),
    ],
)
def test_a_split_table_that_overlaps_is_refused(second, message, folder, tmp_path):
    shutil.copy(folder / "gnu/0-0.png", folder / "gnu/copy.png")
    rows = [["image", "split", "group"], ["gnu/0-0.png", "train", "herd"], second]
    with pytest.raises(InputError, match=message):
        apply_split_table(read(folder), write_csv(tmp_path / "splits.csv", rows))


def test_a_folder_of_blank_images_is_named_as_that(tmp_path):
    for name, side in (("cat", 8), ("dog", 9)):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "1.png").write_bytes(encoded(np.full((side, side), 255, np.uint8)))
    with pytest.raises(InputError, match="Every image is blank"):
        read_folder(tmp_path)
