"""A clip gives varied frames, as one group."""

import contextlib
import struct
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from input_pipelines.folders import read_folder
from input_pipelines.folders.indexing import index_pile
from input_pipelines.packed import clips
from input_pipelines.shots import shots_of, sources_in
from keras_attr.errors import InputError
from keras_attr.preprocessing.files import decode
from tests.layouts import build, read
from tests.support import pattern
from tests.tool_formats import clip, write, zipped

DATA = Path("data")


def scenes(*seeds, **options):
    """A second of each."""
    return clip([pattern(seed) for seed in seeds for _ in range(10)], **options)


def scene_of(jpeg):
    return np.argmin([abs(decode(jpeg) - np.asarray(pattern(n), float)).mean() for n in range(4)])


@pytest.fixture(scope="module")
def files():
    return {
        "cat/a.mp4": scenes(0, 0, 0, 1),
        "cat/b.MOV": scenes(2),
        "dog/c.webm": scenes(3, kind="webm"),
    }


def test_each_scene_of_a_clip_gives_one_frame(files):
    write(DATA, files)
    Path("a.zip").write_bytes(zipped(files))
    for images in (read(), read(group_column="none"), read_folder(Path("a.zip"))):
        rows = np.argsort(images.images)
        assert [scene_of(images.read(row)) for row in rows] == [0, 1, 2, 3]
        assert [images.classes[at] for at in images.labels[rows]] == ["cat", "cat", "cat", "dog"]
        assert len(set(images.groups[rows[:2]])) == 1 and len(set(images.groups)) == 3


def test_a_table_may_label_clips_or_their_frames(files):
    write(DATA, {Path(name).name: content for name, content in files.items()})
    write(DATA, {"labels.csv": "file,label\na.mp4,x\nb.MOV,y\nc.webm,y"})
    assert sorted(read().labels) == [0, 0, 1, 1]
    first, second, *_ = index_pile(DATA).names
    write(DATA, {"labels.csv": f"image,label\n{first},x\n{second},y"})
    assert read().classes == ("x", "y") and len(set(read().groups)) == 1


@pytest.mark.parametrize("kind", ["mp4", "avi", "matroska"])
def test_frames_come_with_their_times(kind):
    Path("a").write_bytes(clip([pattern(n // 20) for n in range(61)], rate=2, kind=kind))
    frames = map(clips.Still.as_frame, clips.stills_every(Path("a"), 10))
    found = [(frame.seconds, scene_of(frame.jpeg)) for frame in frames]
    assert found == [(0, 0), (10, 1), (20, 2), (30, 3)]


def test_a_clip_from_an_upright_phone_is_turned_and_its_fade_passed_over():
    content = bytearray(clip([Image.new("RGB", (160, 120))] * 3 + [pattern(0)] * 9))
    at = content.index(b"tkhd") + 44  # The track's matrix: a quarter turn clockwise.
    content[at : at + 20] = struct.pack(">5i", 0, 2**16, 0, -(2**16), 0)
    Path("a.mp4").write_bytes(content)
    (frame,) = clips.varied_frames(Path("a.mp4"))
    assert abs(decode(frame.jpeg) - np.rot90(np.asarray(pattern(0), float), -1)).mean() < 10


def test_a_live_photographs_clip_and_clips_without_the_extra_are_named(files, monkeypatch):
    build("cat/a.png dog/2.png")
    write(DATA, {name: files[name] for name in ("cat/a.mp4", "cat/b.MOV")})
    assert len(read()) == 3 and read().names_left_out() == ["cat/a.mp4"]
    monkeypatch.setattr(clips, "can_read_clips", lambda: False)
    assert len(read()) == 2 and (clips.NEEDS_EXTRA, ("cat/b.MOV",), True) in read().left_out


def test_a_playlist_in_disguise_and_a_long_clip_are_refused(files, monkeypatch):
    write(
        Path(), {"own.mp4": files["cat/a.mp4"], "list.mp4": "ffconcat version 1.0\nfile own.mp4\n"}
    )
    with pytest.raises(InputError, match="list.mp4 is not a readable clip"):
        clips.varied_frames(Path("list.mp4"))
    monkeypatch.setattr(clips, "MAX_FRAMES", 39)
    with pytest.raises(InputError, match="too long"):
        clips.varied_frames(Path("own.mp4"))


@given(st.sampled_from(["cat/b.MOV", "dog/c.webm"]), st.integers(-900, 900), st.binary(max_size=4))
def test_a_damaged_clip_is_read_or_refused_with_a_message(files, name, at, added):
    content = files[name][:at] + added + files[name][at:][len(added) :] * bool(added)
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(InputError):
        assert clips.varied_frames(write(Path(folder), {name: content}) / name)


def test_predict_answers_for_the_clips_in_a_folder_or_names_them(files, logged):
    build("cat/a.png")
    write(DATA, files | {"broken.avi": "x", "more.zip": zipped(files)})
    names = [Path(shot.name).relative_to(DATA).as_posix() for shot in shots_of(sources_in(DATA), 1)]
    assert names == ["cat/a.png", "cat/b.MOV#t=0.00", "dog/c.webm#t=0.00"]
    assert all(name in logged() for name in ("cat/a.mp4", "broken.avi", "more.zip"))
    assert len(sources_in(DATA, files_only=True)) == 1 and "cat/b.MOV" in logged()
    packed = shots_of(sources_in(DATA / "more.zip"), 1)
    assert [scene_of(shot.image) for shot in packed] == [0, 0, 0, 1, 2, 3]


@pytest.mark.parametrize("kind", ["mp4", "avi", "webm"])
def test_the_refusal_of_a_folder_of_huge_clips_names_the_limit(kind, monkeypatch):
    write(DATA, {f"{name}/a.{kind}": scenes(0, kind=kind) for name in ("cat", "dog")})
    monkeypatch.setattr(clips, "MAX_PIXELS", 1000)
    with pytest.raises(InputError, match="a frame may have 1,000 pixels"):
        read()
