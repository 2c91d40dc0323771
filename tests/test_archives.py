"""Zips and tars are read in place, as the folders that they unpack to."""

import io
import os
import tarfile
import tempfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from input_pipelines.folders import read_folder
from input_pipelines.folders.table_search import find_class_table
from input_pipelines.packed import archives
from input_pipelines.packed.files import archive_at, read_file
from input_pipelines.tables.annotations import read_class_attributes
from keras_attr.errors import InputError
from tests.layouts import build, labels, read
from tests.support import encoded, pattern
from tests.tool_formats import tarred, write, zipped

HERE = Path()
FOLDERS = st.lists(st.sampled_from(["a/", "é 猫/", "a.b/"]), max_size=2).map("".join)
NAMES = st.builds(str.__add__, FOLDERS, st.sampled_from(["b", "Z#1", "c d.png"]))


def images(names):
    return {name: encoded(pattern(int(Path(name).stem)).reduce(20)) for name in names.split()}


def from_archive(name, content):
    return read_folder(write(HERE, {name: content}) / name)


@pytest.mark.parametrize("compression", ["", "gz", "bz2", "xz"])
def test_a_tar_is_read_without_its_wrapper_and_clutter(compression):
    files = images("./set/train/cat/1.png ./set/test/cat/2.png ./set/train/cat/3.png")
    files |= {"./set/train/cat/._1.png": "x", "__MACOSX/a.png": "x"}
    found = from_archive(f"a.tar.{compression}".rstrip("."), tarred(files, compression))
    assert labels(found) == {"1": ("cat", "train"), "2": ("cat", "test"), "3": ("cat", "train")}
    assert "test/cat/2.png" in found.images and not found.left_out and len(os.listdir()) == 1


def test_archives_in_a_folder_are_its_splits_its_images_or_its_classes():
    train, test = images("train/cat/1.png train/dog/2.png"), images("cat/3.png dog/4.png")
    write(Path("a"), {"train.zip": zipped(train), "test.tgz": tarred(test)})
    assert labels(read_folder(Path("a")))["3"] == ("cat", "test")
    table = "image,label\nimages/1.png,cat\nimages/2.png,dog"
    write(Path("b"), {"images.zip": zipped(images("1.png 2.png")), "labels.csv": table})
    assert labels(read_folder(Path("b"))) == {"1": "cat", "2": "dog"}
    names = ["cat-samples.zip", "cat-samples (1).zip", "dog.zip"]
    write(Path("c"), {name: zipped(images(f"{n}.png")) for n, name in enumerate(names)})
    assert labels(read_folder(Path("c"))) == {"0": "cat", "1": "cat", "2": "dog"}


def test_the_download_beside_what_it_unpacked_to_is_no_class():
    build("cat/1.png dog/2.png")
    write(Path("data"), {"data.zip": zipped(images("cat/1.png dog/2.png"))})
    assert read().classes == ("cat", "dog") and read().names_left_out() == ["data.zip"]
    write(Path("data"), {f"{name}-samples.zip": zipped(images("3.png")) for name in ("cat", "hen")})
    assert labels(read()) == {"1": "cat", "2": "dog", "3": "hen"}


def test_one_class_alone_and_a_table_of_classes_are_found():
    assert from_archive("new.zip", zipped(images("zebra/1.png"))).classes == ("zebra",)
    table = {"classes.csv": "class,stripes,legs\ncat,1,4\nhen,0,2"}
    write(HERE, {"zoo.zip": zipped(images("cat/1.png") | table)})
    assert read_class_attributes(find_class_table(Path("zoo.zip")))["hen"]["legs"] == 2


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("utf-8", "café thé"),
        ("cp866", "картон стекло"),
        ("cp932", "ねこ いぬ"),
        ("gbk", "纸板 玻璃"),
    ],
)
def test_a_zips_names_may_be_in_a_code_page(encoding, names):
    stand_ins = {"XY"[n] * len(name.encode(encoding)): name for n, name in enumerate(names.split())}
    content = zipped(
        images(" ".join(f"{own}\\{n}.png".replace("\\", "/") for n, own in enumerate(stand_ins)))
    )
    for stand_in, name in stand_ins.items():
        content = content.replace(f"{stand_in}/".encode(), name.encode(encoding) + b"\\")
    assert set(from_archive("a.zip", content).classes) == set(names.split())


def test_nothing_leads_out_of_an_archive():
    with tarfile.open("a.tar", "w") as archive:
        for name, content in images("cat/1.png dog/2.png ../3.png cat/../../4.png").items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
        link = tarfile.TarInfo("dog/5.png")
        link.type, link.linkname = (
            tarfile.SYMTYPE,
            str(write(HERE, images("5.png")).resolve() / "5.png"),
        )
        archive.addfile(link)
    found = read_folder(Path("a.tar"))
    assert labels(found) == {"1": "cat", "2": "dog"}
    assert found.names_left_out() == ["../3.png", "cat/../../4.png", "dog/5.png"]
    assert sorted(os.listdir()) == ["5.png", "a.tar"] and not Path("../3.png").exists()


@given(
    st.sampled_from([("a.zip", zipped), ("a.tgz", tarred)]),
    st.dictionaries(NAMES, st.binary()),
)
def test_every_member_is_read_back_as_it_was(kind, files):
    name, pack = kind
    files |= {"top": b""}
    with tempfile.TemporaryDirectory() as folder:
        path = write(Path(folder), {name: pack(files)}) / name
        assert {member: read_file(path / member) for member in archive_at(path).names} == files


def test_a_changed_archive_is_read_anew():
    assert from_archive("a.zip", zipped(images("cat/1.png"))).classes == ("cat",)
    assert from_archive("a.zip", zipped(images("horse/2.png"))).classes == ("horse",)


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tgz"])
def test_a_download_that_was_cut_off_is_refused(name):
    files = images("cat/1.png dog/2.png dog/3.png")
    content = {"a.zip": zipped(files), "a.tar": tarred(files, ""), "a.tgz": tarred(files)}[name]
    with pytest.raises(InputError, match=f"{name} is damaged"):
        from_archive(name, content[: 2048 if name == "a.tar" else -30])


@pytest.mark.parametrize(("name", "pack"), [("a.zip", zipped), ("a.tgz", tarred)])
def test_limits_are_named(name, pack, monkeypatch):
    monkeypatch.setattr(archives, "MAX_MEMBERS", 3)
    monkeypatch.setattr(archives, "ANY_GROWTH_UP_TO", 2**16)
    two = zipped(images("1.png 2.png"))
    for files, cause in [
        (images("1.png 2.png 3.png 4.png"), "over 3 files"),
        ({"a.zip": two, "b.zip": two}, "over 3 files"),
        ({"1.png": bytes(2**20)}, "over 100 times its size"),
        (images("a/" * 40 + "1.png"), "more than 32 deep"),
        ({"b.zip": zipped({"c.zip": two})}, "within 2 other archives"),
    ]:
        with pytest.raises(InputError, match=cause):
            from_archive(name, pack(files))


def test_a_zip_that_cannot_be_unpacked_here_says_why():
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_LZMA) as archive:
        archive.writestr("cat/1.png", b"x")
    with pytest.raises(InputError, match="another method"):
        read_folder(Path("a.zip"))
    locked = bytearray(zipped(images("cat/1.png")))
    locked[locked.index(b"PK\1\2") + 8] |= 1
    with pytest.raises(InputError, match="has a password"):
        from_archive("b.zip", bytes(locked))
