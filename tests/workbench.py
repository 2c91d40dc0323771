"""A workbench in this process, on a pile of coloured images and a tiny backbone."""

import asyncio
import contextlib
import functools
import random
import threading
from pathlib import Path
from unittest import mock

import numpy as np
import uvicorn
from PIL import Image

from keras_attr.preprocessing.files import decode
from keras_attr.rows import unit_rows
from tests import tiny_dinov2
from tests.served import until
from tests.support import read_csv
from train.curation.answers import Answers
from train.curation.encoding import PileEncoder
from train.curation.export_job import ExportJob
from train.curation.pile import Pile
from train.curation.workbench import Workbench
from train.web import hosting
from train.web.labelling_app import Labelling

CLASSES = ["cat", "dog", "fox"]
COLOURS = ["red", "green", "blue"]


@functools.cache
def coarse(dinov2):
    """Like that backbone, with patches so large that it is quick at the default image size."""
    with mock.patch.object(tiny_dinov2, "PATCH", 32):
        return str(tiny_dinov2.write(Path(dinov2).with_name("coarse")))


def paint(folder, widths):
    """Each image is named for its width, which also gives its class and its colour."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    for width in widths:
        spots = np.random.default_rng(width).integers(0, 50, (6, 6, 3))
        pixels = np.uint8(spots + 200 * np.eye(3)[width % 3])
        Image.fromarray(pixels).resize((width, 100)).save(f"{folder}/{width}.png")
    return [f"{folder}/{width}.png" for width in widths]


def class_of(image):
    return CLASSES[int(Path(image).stem) % 3]


def on_disk(column="label"):
    rows = read_csv("pile/labels.csv") if Path("pile/labels.csv").exists() else []
    return {row["image"]: row.get(column) for row in rows}


class ColourReader(PileEncoder):
    """The only words that it knows are `COLOURS`."""

    def image_vectors(self, digests, read):
        return unit_rows(np.array([decode(read(at)).mean((0, 1)) for at in range(len(digests))]))

    def text_vector(self, text):
        return np.array([colour in text for colour in COLOURS], float)


@contextlib.contextmanager
def workbench(dinov2, task=None):
    """Of the folder `pile`, once that is encoded."""
    pile = Pile(Path("pile").absolute(), may_be_empty=True)
    export = ExportJob(pile.folder, {"backbone": coarse(dinov2)})
    encoder = ColourReader(coarse(dinov2), progress=False)
    with Workbench(pile, Answers(pile.folder, pile.paths), encoder, export, task=task) as bench:
        until(lambda: pile.failure or pile.done == len(pile.names))
        assert not pile.failure
        yield bench


@contextlib.contextmanager
def serving(bench, most_delay=0.0):
    """Gives its address."""
    app, rng = Labelling(bench).app(), random.Random(0)

    async def slow(scope, receive, send):
        if scope["path"] in ("/answers", "/rename", "/screen", "/image"):
            await asyncio.sleep(rng.uniform(most_delay / 4, most_delay))
        await app(scope, receive, send)

    server = uvicorn.Server(uvicorn.Config(slow, lifespan="off", log_config=None))
    with hosting.listen("127.0.0.1", 0) as listener:
        threading.Thread(target=server.run, args=([listener.dup()],), daemon=True).start()
        try:
            yield hosting.address_of(listener)
        finally:
            server.should_exit = True
