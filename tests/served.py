"""A server in this process, on a tiny model, whose answers a test can hold back or rewrite."""

import base64
import contextlib
import dataclasses
import functools
import threading
import time
from pathlib import Path

import requests
import uvicorn
from prometheus_client.parser import text_string_to_metric_families

from keras_attr import ImageClassifier
from tests.support import CLASSES, draw_class
from train.web import hosting
from train.web.admission import Limits
from train.web.served_model import ServedModel
from train.web.serving_app import serving_app

LIMITS = Limits(most_bytes=2**20, most_images=64, most_waiting=64)


@functools.cache
def shared_model(dinov2):
    """A model's folder, which tests must not change. `draw_class` draws more of its ten classes."""
    folder = Path(dinov2).with_name("served")
    paths = [draw_class(folder / str(number), number, 12) for number in range(len(CLASSES))]
    labels = [name for name, own in zip(CLASSES, paths, strict=True) for _ in own]
    ImageClassifier(dinov2, 28).fit([path for own in paths for path in own], labels).save(
        folder / "pets"
    )
    return folder / "pets"


class Gate:
    """A runtime that answers only while it is open."""

    def __init__(self, runtime):
        self._runtime, self.is_open, self.entered = runtime, threading.Event(), 0

    def run(self, signature, images):
        self.entered += 1
        assert self.is_open.wait(60)
        return self._runtime.run(signature, images)


@dataclasses.dataclass
class Running:
    address: str
    model: ServedModel
    gates: list

    def gate(self):
        self.gates.append(Gate(self.model.newest.runtime))
        self.model.newest = dataclasses.replace(self.model.newest, runtime=self.gates[-1])
        return self.gates[-1]


@contextlib.contextmanager
def running(folder, limits=LIMITS, recorder=None):
    model = ServedModel(folder, "auto")
    app = serving_app(model, limits, local_only=True, recorder=recorder)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
    with hosting.listen("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        own = Running(hosting.address_of(listener), model, [])
        thread.start()
        try:
            yield own
        finally:
            for gate in own.gates:
                gate.is_open.set()
            server.should_exit = True
            thread.join()


def until(is_so):
    deadline = time.monotonic() + 60
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def upload(server, *images):
    reply = requests.post(f"{server.address}/predict", files=[("image", one) for one in images])
    return reply.json()["predictions"]


def metric(server, name, **labels):
    families = text_string_to_metric_families(requests.get(f"{server.address}/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return sum(s.value for s in samples if (s.name, s.labels) == (f"keras_attr_{name}", labels))


def b64(content):
    return {"b64": base64.b64encode(content).decode()}
