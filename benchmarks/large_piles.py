"""How `audit` and `label` cope with many images, once they are encoded.

The images are synthetic: smooth random patterns, with views around 50 random class centres.
Times are CPU time.
"""

import collections
import contextlib
import dataclasses
import io
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from benchmarks import internals
from input_pipelines.image_set import ImageSet
from train.curation.answers import Answers, Change
from train.curation.auditing import findings_of
from train.curation.export_job import ExportJob
from train.curation.pile import Pile
from train.curation.sheet import LABEL
from train.curation.workbench import PileFilter, Workbench

_CLASSES = 50


def synthetic(count: int) -> tuple[ImageSet, internals.Views]:
    rng = np.random.default_rng(0)
    labels = rng.integers(_CLASSES, size=count)
    names = np.array([f"{row}.jpg" for row in range(count)], object)
    images = ImageSet("pile", bytes, names, names, labels, np.full(count, "", object), names)
    classes = tuple(f"class {label}" for label in range(_CLASSES))
    return dataclasses.replace(images, classes=classes), internals.synthetic_views(labels, rng)


def audit(count: int) -> None:
    (images, views), rng = synthetic(count), np.random.default_rng(1)
    sketches = []
    for _ in range(count):
        Image.fromarray(rng.integers(0, 256, (6, 6, 3), np.uint8)).save(file := io.BytesIO(), "BMP")
        sketches.append(internals.sketch(file.getvalue()))
    began = time.process_time()
    findings_of(images, views, internals.copies(sketches))
    print(f"audit: {time.process_time() - began:.1f} s")


def label(count: int) -> None:
    """The server's work for 20 screens, with a search and a page of browsing after each."""
    (images, views), seconds = synthetic(count), collections.defaultdict[str, list[float]](list)
    class_of = dict(
        zip(images.images, np.array(images.classes)[images.labels].tolist(), strict=True)
    )

    @contextlib.contextmanager
    def timed(work: str) -> Iterator[None]:
        began = time.process_time()
        yield
        seconds[work].append(time.process_time() - began)

    with TemporaryDirectory() as folder:
        Image.new("RGB", (8, 8)).save(blank := Path(folder, "0.jpg"))
        content = blank.read_bytes()
        for row, name in enumerate(images.images):
            Path(folder, name).write_bytes(content + b"%08d" % row)
        pile, encoder = Pile(Path(folder)), internals.KnownViews(views)
        _ = pile.encode_all(encoder).chooser
        bench = Workbench(
            pile, Answers(pile.folder, pile.paths), encoder, ExportJob(pile.folder, {})
        )
        shown = [card["image"] for card in bench.screen(LABEL)["cards"]]
        for _ in range(20):
            with timed("Saving and the next screen"):
                bench.answer(LABEL, [Change(image, None, class_of[image]) for image in shown])
                shown = [card["image"] for card in bench.screen(LABEL)["cards"]]
            with timed("A search"):
                bench.browse(LABEL, PileFilter("like", examples=shown[:1], only_unlabelled=True))
            with timed("A page of browsing"):
                bench.browse(LABEL, PileFilter("unlabelled"), start=count // 2)
    for work, times in seconds.items():
        print(f"{work}: median {1000 * statistics.median(times):.1f} ms")


if __name__ == "__main__":
    for count in (1000, 10_000):
        print(f"{count:,} images")
        label(count)
        audit(count)
