"""Columns that are no labels, and files of labels that are too large."""

import tracemalloc
from pathlib import Path

import pytest

from input_pipelines import documents
from input_pipelines.tables.reading import read_table
from keras_attr.errors import InputError
from tests.layouts import build, read


def build_column(heading, cells):
    rows = [f"{row}.png,{cell}" for row, cell in enumerate(cells)]
    images = " ".join(f"{row}.png" for row in range(len(rows)))
    build(images, **{"labels.csv": "\n".join([f"image,{heading}", *rows])})


@pytest.mark.parametrize("heading", ["patient_id", "PatientID", "patient", "order_id", "image_id"])
def test_identifiers_are_classes_only_if_they_are_named(heading):
    build_column(heading, ["p1", "p1", "p2", "p2"])
    with pytest.raises(InputError, match=f"no column of labels: '{heading}'.*--label-column"):
        read()
    assert read(columns=(heading,)).classes == ("p1", "p2")


@pytest.mark.parametrize("heading", ["animal", "item", "class_id", "species_id"])
def test_kinds_of_thing_are_classes(heading):
    build_column(heading, ["cat", "cat", "dog", "dog"])
    assert read().classes == ("cat", "dog")


@pytest.mark.parametrize("kind", [None, "classes", "tags"])
@pytest.mark.parametrize(("heading", "count"), [("label", 60), ("taken", 8)])
def test_a_column_with_another_value_in_every_row_is_refused(heading, count, kind):
    build_column(heading, [f"v{row}" for row in range(count)])
    with pytest.raises(InputError, match=f"{count} different values in {count} rows"):
        read(kind=kind)
    assert len(read(columns=(heading,)).classes) == count


def test_some_classes_of_one_image_each_are_read():
    build_column("label", [f"v{row}" for row in range(20)])
    assert len(read().classes) == 20


@pytest.mark.parametrize(("name", "line"), [("a.csv", "é,1\r"), ("a.jsonl", "{}\n")])
def test_too_many_rows_are_refused_before_they_are_parsed(name, line):
    Path(name).write_bytes(line.encode() * 2_000_001)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="may have 2,000,000 lines"):
            read_table(Path(name), "image")
        assert tracemalloc.get_traced_memory()[1] < 3 * Path(name).stat().st_size
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("images", ["1.png", "a/1.png b/2.png"])
@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_VALUES"])
def test_the_refusal_of_a_huge_coco_file_names_the_limit(limit, images, monkeypatch):
    build(images, **{"instances.json": '{"annotations": [{"category_id": 1}, {}, {}]}'})
    monkeypatch.setattr(documents, limit, 5)
    with pytest.raises(InputError, match="instances.json is too large.* may have 5 "):
        read()
