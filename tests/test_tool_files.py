"""Label Studio's and Vertex AI's exports and parquet files, and that every format reads alike."""

import contextlib
import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from input_pipelines import documents
from input_pipelines.folders import ReadOptions, read_folder
from input_pipelines.packed import parquet
from input_pipelines.tables.reading import read_table
from input_pipelines.tables.writing import to_csv
from keras_attr.errors import InputError
from tests import tool_formats
from tests.layouts import build, labels, read, read_crops
from tests.support import encoded, pattern, python
from tests.tool_formats import Photo, studio_answer, write

DATA = Path("data")
NUMBERED = " ".join(f"images/{n}.png" for n in range(1, 6))
PHOTOS = [
    Photo.of_class(f"{n}.png", encoded(pattern(n).reduce(8)), label)
    for n, label in enumerate(["no", "a&b 'i'", "猫", "wet, dirty"] * 2)
]


def facts(images):
    classes = [images.classes[label] for label in images.labels]
    contents = [images.read(row) for row in range(len(images))]
    return images.classes, classes, contents, list(images.groups), list(images.splits)


@pytest.mark.parametrize("name", list(tool_formats.WRITERS)[1:])
def test_every_format_reads_as_class_folders_do_unpacked_or_not(name):
    wanted = facts(read_folder(write(Path("plain"), tool_formats.class_folders(PHOTOS))))
    files = tool_formats.WRITERS[name](PHOTOS)
    images = read_crops(write(DATA, files))
    assert facts(images) == wanted and not images.left_out
    Path("data.zip").write_bytes(tool_formats.zipped({f"x/{n}": c for n, c in files.items()}))
    assert facts(read_crops(Path("data.zip"))) == wanted


@given(st.sampled_from(list(tool_formats.WRITERS)[1:]), st.data())
def test_a_damaged_file_is_read_or_refused_with_a_message(name, data):
    files = dict(tool_formats.WRITERS[name](PHOTOS))
    for _ in range(4):
        path = data.draw(st.sampled_from([n for n in files if not n.endswith(".png")]))
        content = files[path].encode() if isinstance(files[path], str) else files[path]
        start = data.draw(st.integers(0, len(content)))
        added = data.draw(st.sampled_from([b"", b"-", b"1e999", b"\xff\0", b"null", b'"', b"[]"]))
        damaged = content[:start] + added + content[start + data.draw(st.integers(0, 9)) :]
        with tempfile.TemporaryDirectory() as folder, contextlib.suppress(InputError):
            assert len(read_folder(write(Path(folder), files | {path: damaged}))) <= len(PHOTOS)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.sampled_from(["1.png", "cat", ""]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text("ab", max_size=1), inner),
    max_leaves=3,
)


def with_one_replaced(value, data):
    if not (isinstance(value, dict | list) and value) or not data.draw(st.integers(0, 7)):
        return data.draw(JSON)
    key = data.draw(st.sampled_from(list(value if isinstance(value, dict) else range(len(value)))))
    value[key] = with_one_replaced(value[key], data)
    return value


@pytest.mark.parametrize("name", ["Label Studio JSON", "Vertex AI JSON Lines", "COCO"])
@given(st.data())
def test_json_of_another_shape_is_read_or_refused_with_a_message(name, data):
    files = dict(tool_formats.WRITERS[name](PHOTOS[:1]))
    (path,) = (n for n in files if ".json" in n)
    files[path] = json.dumps(with_one_replaced(json.loads(files[path]), data))
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(InputError):
        assert len(read_folder(write(Path(folder), files))) == 1


def studio(*tasks, **more):
    tasks = [
        {"data": {"image": f"/data/upload/1/0a5d2f34-{n}.png", **more}, "annotations": answers}
        for n, answers in enumerate(tasks, 1)
    ]
    build(NUMBERED, **{"export.json": json.dumps(tasks)})


def test_most_annotations_decide_and_a_skipped_task_has_no_label(logged):
    cat, dog = studio_answer("cat"), studio_answer("dog")
    studio(
        [dog, cat, cat],
        [cat, cat, studio_answer("dog", ground_truth=True)],
        [studio_answer("cat", was_cancelled=True)],
        [cat, dog],
        [studio_answer("cat", was_cancelled=True), studio_answer(), dog],
        source="camera",
    )
    images = read()
    assert labels(images) == labels(read(columns=("kind",))) == {"1": "cat", "2": "dog", "5": "dog"}
    assert len(images.unlabelled) == 2 and "evenly split, so they give no label: 0a5d" in logged()


def test_several_choices_are_voted_on_tag_by_tag():
    both, wet = studio_answer("wet", "tin"), studio_answer("wet")
    studio([both], [both, wet, wet], [studio_answer()], [], [both, wet])
    images = read()
    assert labels(images)["1"] == {"wet", "tin"} and labels(images)["2"] == {"wet"}
    cells = dict(zip(images.images, images.attributes.tolist(), strict=True))
    assert [cells[f"images/{n}.png"] for n in (3, 4, 5)] == [[0, 0], [-1, -1], [-1, -1]]


@pytest.mark.parametrize("suffix", ["csv", "json"])
def test_flat_exports_have_a_row_for_each_annotation(suffix):
    header = ["annotation_id", "annotator", "choice", "image", "source"]
    rows = [(1, 1, "dog", "1.png"), (2, 2, "cat", "1.png"), (3, 3, "cat", "1.png")]
    rows = [(*row, "x") for row in [*rows, (4, 1, "dog", "2.png"), (None, None, None, "3.png")]]
    records = [dict(zip(header, row, strict=True)) for row in rows]
    text = to_csv([header, *rows]) if suffix == "csv" else json.dumps(records)
    build(NUMBERED, **{f"export.{suffix}": text})
    assert labels(read()) == {"1": "cat", "2": "dog"}


def test_other_json_is_no_table():
    stray = json.dumps([{"image": "1.png", "label": "x"}])
    build("cat/1.png dog/2.png", **{"labels.json": stray, "classes.json": "[", "cat/1.json": "{}"})
    assert labels(read()) == {"1": "cat", "2": "dog"}
    assert labels(read(table=DATA / "labels.json")) == {"1": "x"}


def test_vertexs_rows_may_have_a_split_and_any_number_of_labels():
    rows = "training,gs://b/x/1.png,cat\n,gs://b/x/2.png,dog\ntest,gs://b/x/3.png,cat\ngs://b/x/4.png\n"
    build(NUMBERED, **{"import.csv": rows})
    assert labels(read()) == {"1": ("cat", "train"), "2": ("dog", "train"), "3": ("cat", "test")}
    build("", **{"import.csv": "gs://b/1.png,cat,wet\ngs://b/2.png,dog\ngs://b/2.png,big"})
    assert labels(read()) == {"1": {"cat", "wet"}, "2": {"dog", "big"}}
    for rows, cause in [
        ("gs://b/1.png,cat\ntset,gs://b/2.png,dog", "row 2: 'tset' is not training"),
        ("test,gs://b/1.png,cat,0.1,0.1,,,0.3,0.3,,", "holds Vertex AI's boxes"),
    ]:
        build("", **{"import.csv": rows})
        with pytest.raises(InputError, match=cause):
            read()


def test_a_column_of_notes_in_vertexs_table_is_warned_of(logged):
    build(NUMBERED, **{"import.csv": "gs://b/1.png,cat,wet\ngs://b/2.png,wet,dog"})
    assert labels(read()) == {"1": {"cat", "wet"}, "2": {"dog", "wet"}} and "last" not in logged()
    build("", **{"import.csv": "gs://b/1.png,cat,checked\ngs://b/2.png,dog,checked"})
    read()
    assert "its last column (checked) is read as more labels" in logged()


def test_an_export_in_which_nothing_was_chosen_is_no_tag():
    rows = "image,kind,annotator,annotation_id\n1.png,,1,1\n2.png,,1,2"
    build(NUMBERED, **{"export.csv": rows})
    with pytest.raises(InputError, match="the column 'kind' is empty"):
        read()


def test_files_that_were_pasted_or_edited_are_read_or_their_fault_is_named():
    build(NUMBERED, **{"import.csv": "```csv\nGS://B/1.PNG,cat\ngs://b/2.png,dog\n```"})
    assert labels(read()) == {"1": "cat", "2": "dog"}
    photos = [PHOTOS[0], PHOTOS[1]._replace(boxes=[(None, 0, 0, 9, 9)])]
    assert read_folder(write(Path("null"), tool_formats.vertex_lines(photos))).classes == ("no",)
    for writer in (tool_formats.studio_json, tool_formats.coco):
        files = {
            n: "// Mine\n" + c.replace("/", "\\/") if ".json" in n else c
            for n, c in writer(PHOTOS).items()
        }
        with pytest.raises(InputError, match="json is not JSON.*line 1"):
            read_folder(write(Path(writer.__name__), files))


def test_parquet_files_are_splits_and_a_hidden_label_is_none():
    feature = {"_type": "ClassLabel", "names": ["dog", "cat", "unused"]}
    shards = {"train-00000-of-00002": [0, 1], "train-00001-of-00002": [1, 0], "test": [1, -1]}
    for at, (name, numbers) in enumerate(shards.items()):
        file = tool_formats.parquet_file(PHOTOS[2 * at : 2 * at + 2], numbers, feature)
        write(DATA, {f"{name}.parquet": file})
    images = read()
    found = {images.images[r]: images.classes[images.labels[r]] for r in images.rows("test")}
    assert images.classes == ("cat", "dog") and len(images.rows("train")) == 4
    assert found == {"test.parquet#row=0": "cat"}
    assert len(read_folder(DATA / "train-00000-of-00002.parquet")) == 2


def test_a_readmes_picture_does_not_hide_the_images_in_parquet():
    write(DATA, tool_formats.parquet(PHOTOS) | {"assets/cover.png": encoded(pattern(9))})
    assert len(read()) == 8 and read().names_left_out() == ["assets/cover.png"]


def test_a_list_of_classes_in_parquet_is_tags():
    feature = {"_type": "List", "feature": {"_type": "ClassLabel", "names": ["wet", "tin"]}}
    write(DATA, {"a.parquet": tool_formats.parquet_file(PHOTOS[:3], [[0, 1], [], [1]], feature)})
    images = read()
    tags = dict(zip(images.images, images.attributes.tolist(), strict=True))
    assert images.attribute_names == ("tin", "wet")
    assert [tags[f"a.parquet#row={row}"] for row in range(3)] == [[1, 1], [0, 0], [1, 0]]


def test_limits_are_named(monkeypatch):
    write(DATA, tool_formats.parquet(PHOTOS))
    monkeypatch.setattr(parquet, "MAX_ROWS", 7)
    with pytest.raises(InputError, match="may have 7 rows"):
        read_folder(DATA, ReadOptions())
    Path("deep.json").write_text("[" * 100_000)
    with pytest.raises(InputError, match="nested too deeply"):
        read_table(Path("deep.json"), "image")
    monkeypatch.setattr(documents, "MAX_VALUES", 99)
    with pytest.raises(InputError, match="may have 99 values"):
        read_table(Path("deep.json"), "image")


def test_a_plain_folder_needs_no_readers_library():
    build("cat/1.png dog/2.png")
    script = (
        "import pathlib, sys; from input_pipelines.folders import read_folder\n"
        "read_folder(pathlib.Path('data'))\n"
        "print({'av', 'chardet', 'defusedxml', 'pyarrow', 'yaml'} & set(sys.modules))"
    )
    assert python("-c", script).stdout.strip() == "set()"
