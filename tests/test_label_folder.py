"""What the workbench notices in its folder, and what it remembers there over a restart."""

import threading
from pathlib import Path

import pytest
from PIL import Image

from keras_attr.errors import InputError
from tests.served import until
from tests.workbench import paint, workbench
from train.curation.export_job import ExportJob, ExportResult


def test_a_copied_image_joins_once_it_is_whole_and_a_mask_never_does(dinov2):
    paint("pile", range(100, 104))
    Image.new("L", (100, 100)).save("pile/100_mask.png")
    whole = Path(paint("new", [150])[0]).read_bytes()
    with workbench(dinov2) as bench:
        pile = bench.pile
        Path("pile/half.png").write_bytes(whole[:-20])
        paint("pile/painted_masks", [101, 999])
        Path("pile/painted_masks/classes.txt").write_text("background")
        Path("pile/drawn_boxes.json").write_text("{}")
        Image.new("L", (102, 100)).save("pile/102_mask.png")
        paint("pile/more", [151])
        until(lambda: len(pile.names) > 4)
        assert pile.names[4:] == ["more/151.png"]
        Path("pile/half.png").write_bytes(whole)
        until(lambda: "half.png" in pile.encoded.rows)
        assert pile.names[4:] == ["more/151.png", "half.png"]


def test_a_paused_pile_encodes_nothing(dinov2):
    paint("pile", [100])
    with workbench(dinov2) as bench:
        with bench.pile.paused():
            bench.add_image("new.png", Path(paint("new", [150])[0]).read_bytes())
            threading.Event().wait(0.4)
            assert bench.pile.done == 1
        until(lambda: bench.pile.done == 2)


def test_an_export_is_remembered_whether_it_ended_or_was_cut_off():
    Path("pile").mkdir()
    job, may_end = ExportJob(Path("pile"), {}), threading.Event()
    result = ExportResult("Fine.", [], "report.html", "model", ["tiny"], "model/1")
    job.run = lambda *_: (may_end.wait() and result, "")
    with pytest.raises(InputError, match="Export one first"):
        job.shrink("small")
    job.start({"label_column": ["label"]}, "revision", "label")
    assert ExportJob(Path("pile"), {}).status()["stage"] == "stopped"
    may_end.set()
    job.thread.join()
    job.run = lambda *_: (None, "error: No room.")
    job.shrink("tiny")
    job.thread.join()
    restarted = ExportJob(Path("pile"), {})
    assert (restarted.state.stage, restarted.state.result) == ("done", result)
    assert restarted.status()["shrink"]["error"] == "No room."
