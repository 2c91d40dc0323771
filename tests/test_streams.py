"""`predict` follows folders and streams, and draws its answers."""

import contextlib
import csv
import io
import json
import os
import signal
import sys
import time
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

import keras_attr
from input_pipelines import arrivals, folder_changes, live
from keras_attr.answers import Prediction
from keras_attr.errors import InputError
from keras_attr.kinds import KINDS
from keras_attr.preprocessing.files import decode
from keras_attr.reporting.confidence import Confidence
from tests.streams import COLOURS, camera, coloured, tiny_model
from tests.support import encoded, read_csv, start_python
from tests.tool_formats import clip, write
from train import predict
from train.commands.console import RunFailed
from train.predicting import formats, lettering
from train.predicting.answering import Answerer
from train.predicting.drawing import Drawings
from train.predicting.journal import Entry, FileJournal
from train.predicting.watching import Watcher
from train.predicting.wording import Wording

IN, OUT = Path("in"), Path("out.jsonl")


def jpeg(number):
    return encoded(coloured(number), "JPEG")


def json_rows(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return str(tiny_model(tmp_path_factory.mktemp("tiny")))


@pytest.fixture
def watching(model, monkeypatch):
    """Starts a watcher of IN. Its `rows(n)` polls until OUT has that many, and a little longer."""
    monkeypatch.setattr(arrivals, "_REST_IF_MARKED", 0.02)
    monkeypatch.setattr(folder_changes, "_IDLE_MILLISECONDS", 10)
    IN.mkdir()

    @contextlib.contextmanager
    def start(patience=30, draw=None):
        answerer, journal = Answerer(keras_attr.load(model)), FileJournal(OUT, "", {})
        drawings = draw and Drawings(draw, answerer.wording, None, in_full=False)
        watcher = Watcher([IN], answerer, formats.JsonLines(), journal, drawings, patience)

        def rows(count):
            deadline = time.monotonic() + 10
            while OUT.read_text().count("\n") < count and time.monotonic() < deadline:
                watcher.poll()
            deadline = time.monotonic() + 0.2
            while time.monotonic() < deadline:
                watcher.poll()
            return [
                (Path(row["image"]).relative_to(IN).as_posix(), row["error"] or row["labels"][0])
                for row in json_rows(OUT.read_text())
            ]

        with contextlib.closing(journal), contextlib.closing(watcher):
            watcher.start()
            yield rows

    return start


def test_a_file_is_answered_when_whole_and_again_only_with_another_content(watching):
    half = len(jpeg(1)) - 20
    reserved = jpeg(1)[:half] + bytes(1000)
    assert Image.open(io.BytesIO(reserved)).load()
    write(IN, {"a.jpg": jpeg(0), "slow.jpg": jpeg(1)[:half], "reserved.jpg": reserved})
    write(IN, {"b.jpg.part": jpeg(2), ".hidden/c.jpg": jpeg(2)})
    with watching() as rows:
        assert rows(1) == [("a.jpg", "red")]
        write(IN, {"a.jpg": jpeg(0), "slow.jpg": jpeg(1), "reserved.jpg": jpeg(1)})
        (IN / "b.jpg.part").rename(IN / "b.jpg")
        wanted = [("b.jpg", "blue"), ("reserved.jpg", "green"), ("slow.jpg", "green")]
        assert sorted(rows(4)[1:]) == wanted
    write(IN, {"a.jpg": jpeg(2)})
    with watching() as rows:
        assert rows(5)[4:] == [("a.jpg", "blue")]


def test_a_file_that_stays_unreadable_gets_one_error_row(watching):
    write(IN, {"cut.png": encoded(coloured(0))[:-6], "junk.jpg": b"junk"})
    with watching(patience=0.1) as rows:
        (_, cut), (_, junk) = sorted(rows(2))
        assert "cut short" in cut and "not a JPEG" in junk
    with watching(patience=0) as rows:
        assert len(rows(2)) == 2


@pytest.mark.parametrize("only", ["notifications", "sweep"])
def test_new_sub_folders_are_found_and_drawings_are_not(watching, monkeypatch, logged, only):
    def refuse(*_, **__):
        raise OSError("OS file watch limit reached")

    with monkeypatch.context() as patch:
        if only == "sweep":
            patch.setattr("watchfiles.watch", refuse)
        else:
            patch.setattr(folder_changes, "_SWEPT_A_POLL", 0)
        with watching(draw=IN / "drawn") as rows:
            write(Path("day"), {"line/a.jpg": jpeg(0)}).rename(IN / "day")
            write(IN, {"b.jpg": jpeg(1)})
            assert sorted(rows(2)) == [("b.jpg", "green"), ("day/line/a.jpg", "red")]
    assert (IN / "drawn/day/line/a.jpg").exists()
    assert ("does not report changes" in logged()) == (only == "sweep")


def test_a_row_that_was_cut_anywhere_is_completed():
    with contextlib.closing(FileJournal(OUT, "head\n", {})) as journal:
        journal.write([Entry("a", "", "")], "one\n")
        journal.write([Entry("b", "", "")], "two\nand\n")
    for size in range(len("head\none\n"), OUT.stat().st_size + 1):
        os.truncate(OUT, size)
        with contextlib.closing(FileJournal(OUT, "head\n", {})) as journal:
            assert (OUT.read_text(), len(journal)) == ("head\none\ntwo\nand\n", 2)
    OUT.unlink()
    with contextlib.closing(FileJournal(OUT, "head\n", {})) as journal:
        assert (OUT.read_text(), len(journal)) == ("head\n", 0)


def test_an_output_that_is_in_use_edited_or_foreign_is_left_alone():
    with contextlib.closing(FileJournal(OUT, "head\n", {"model": 1})) as journal:
        with pytest.raises(InputError, match="Another predict"):
            FileJournal(OUT, "head\n", {"model": 1})
        OUT.write_text("my own notes")
        with pytest.raises(RunFailed, match="was changed"):
            journal.write([], "one\n")
    for settings, message in [({"model": 2}, "another model"), ({"model": 1}, "has changed")]:
        with pytest.raises(InputError, match=message):
            FileJournal(OUT, "head\n", settings)
    with pytest.raises(InputError, match="overwrites nothing"):
        FileJournal(OUT.rename("mine"), "head\n", {})
    assert Path("mine").read_text() == "my own notes"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux names a redirected file")
def test_the_command_resumes_after_a_kill_and_ends_on_ctrl_c(model):
    out = IN / "answers.csv"
    for stop, count, flags in [(signal.SIGKILL, 3, ["--out", out]), (signal.SIGINT, 6, [])]:
        write(IN, {f"{number}.jpg": jpeg(number) for number in range(count)})
        with out.open("a") as appended:
            command = ["-m", "train.predict", model, IN, "--watch", "--format", "csv", *flags]
            process = start_python(*command, stdout=appended)
        try:
            while len(read_csv(out)) < count:
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.02)
        finally:
            process.send_signal(stop)
            _, messages = process.communicate()
    assert process.returncode == 0 and "already has the answers for 3 files" in messages
    assert [row["label"] for row in read_csv(out)] == [*COLOURS, *COLOURS]


def test_a_slow_model_drops_live_frames_and_a_broken_stream_is_opened_again(
    model, capsys, monkeypatch
):
    answer = Answerer.__call__
    monkeypatch.setattr(Answerer, "__call__", lambda *given: time.sleep(0.1) or answer(*given))
    monkeypatch.setattr(live, "_RETRY_PAUSE", 0)
    with camera([[jpeg(0)] * 40, [jpeg(1)] * 39 + [jpeg(2)]]) as address:
        assert predict.main([model, address, "--format", "jsonl", "--draw", "drawn"]) == 0
    printed = capsys.readouterr()
    rows = json_rows(printed.out)
    assert len(rows) < 40 and rows[-1]["labels"][0] == "blue" and rows[0]["time"]
    assert "is back" in printed.err and "to keep up" in printed.err
    assert "hunter" not in printed.out + printed.err
    with av.open(rows[0]["drawn"]) as drawn:
        assert len(list(drawn.decode())) == len(rows)


def test_with_watch_a_stream_is_opened_again_after_it_has_ended(monkeypatch):
    monkeypatch.setattr(live, "_RETRY_PAUSE", 0)
    ended = (b"--frame\r\nContent-Type: image/jpeg\r\n\r\n" + jpeg(0) + b"\r\n") * 3
    with camera([ended, [jpeg(1)] * 100]) as address:
        source = live.LiveSource(address, None, patience=0, is_endless=True)
        with contextlib.closing(source.shots()) as shots:
            assert any(decode(shot.image)[..., 1].mean() > 200 for shot in shots)


def test_a_clip_loses_no_frame_from_a_file_or_an_address(model, capsys):
    pictures = [coloured(number // 10) for number in range(30)]
    write(Path(), {"a.mp4": clip(pictures)})
    with camera([clip(pictures, kind="webm")]) as address:
        for source in ("a.mp4", address):
            assert predict.main([model, source, "--every", "0", "--format", "jsonl"]) == 0
            labels = [row["labels"][0] for row in json_rows(capsys.readouterr().out)]
            assert labels == [colour for colour in COLOURS for _ in range(10)]


def test_a_drawn_clip_has_every_frame_with_the_latest_answer(model, monkeypatch):
    written = []
    monkeypatch.setattr(lettering, "write_on", lambda *given: written.append(given[1]))
    write(Path(), {"a.mp4": (film := clip([coloured(number // 10) for number in range(30)]))})
    assert predict.main([model, "a.mp4", "--draw", "."]) == 0
    assert [lines[-1].split(",")[0] for lines in written] == [c for c in COLOURS for _ in range(10)]
    with av.open("a-2.mp4") as drawn:
        assert [frame.time for frame in drawn.decode()] == pytest.approx(np.arange(30) / 10)
    assert Path("a.mp4").read_bytes() == film


@pytest.mark.parametrize(
    "address",
    [
        "rtsp://admin:hunter2@cam/live",
        "rtsp://admin:a/hunter@2#@cam/live",
        "rtsp:/admin:hunter2@cam/live",
        "admin:hunter2@cam/live",
        "http://cam/live?user=a&pwd=a@hunter2",
        "rtsp://cam/user=admin_password=hunter2_channel=1",
    ],
)
def test_a_password_is_taken_out_of_an_address(address):
    assert live.is_live(address) and "hunter" not in live.without_secrets(address)


def test_no_error_shows_a_password(model, capsys):
    with camera([]) as address:
        wrong = address.replace("hunter2", "hunter4")
        assert (predict.main([model, wrong]), predict.main([wrong, model])) == (1, 2)
        with pytest.raises(SystemExit):
            predict.main([model, "a.jpg", "--every", wrong])
    messages = capsys.readouterr().err
    assert "401" in messages and "hunter" not in messages


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in/a.jpg --watch", "needs a folder"),
        ("in --watch --format json", "jsonl"),
        ("in --out in/a.jpg", "overwrites nothing"),
        ("in --watch --out in/a.jpg", "overwrites nothing"),
        ("in --draw in", "a folder of its own"),
        ("in camera:0", "the only source"),
        ("file:///a.mp4", "An address starts with"),
    ],
)
def test_a_mistake_is_named(model, capsys, arguments, message):
    write(IN, {"a.jpg": jpeg(0)})
    assert predict.main([model, *arguments.split()]) == 2
    assert message in capsys.readouterr().err and os.listdir(IN) == ["a.jpg"]


def test_csv_has_one_row_an_image_and_drawings_are_not_answered(model, capsys):
    write(IN, {"a.jpg": jpeg(0), "more/a.png": encoded(coloured(1, (400, 300)))})
    for flags, count in [([], 2), (["--top-k", "3"], 6)]:
        assert predict.main([model, "in", "--format", "csv", "--draw", "in/drawn", *flags]) == 0
        rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
        assert len(rows) == count
    changed = np.asarray(Image.open(rows[-1]["drawn"])) != np.asarray(coloured(1, (400, 300)))
    assert changed[:20].any() and not changed[150:].any()
    assert sorted(os.listdir(IN / "drawn/more")) == ["a-2.png", "a.png"]


@pytest.mark.parametrize("kind", KINDS.values(), ids=list(KINDS))
def test_every_kind_has_a_caption_without_runners_up(kind):
    numbers = dict.fromkeys(("value", "low", "high", "defect_score"), 7.0)
    amounts = {"counts": {"best": 7, "second": 0}, "areas": {"best": 0.7, "second": 0.0}}
    found = Prediction(["best", "second"], [0.6, 0.4], present=["best"], **numbers, **amounts)
    caption = " ".join(Wording(kind, Confidence.of({})).caption(found))
    assert ("best" if kind.noun else "7") in caption and "second" not in caption


def test_letters_are_drawn_by_a_font_that_has_them_or_as_numbers():
    assert [text for text, _ in lettering._runs("стекло زجاج", 12)] == ["стекло زجاج"]
    assert [text for text, _ in lettering._runs("a\U0002fffd", 12)] == ["a", r"\U0002fffd"]
