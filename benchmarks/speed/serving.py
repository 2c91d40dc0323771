"""`keras-attr serve` with eight clients, against its backbone alone on ONNX Runtime."""

import base64
import concurrent.futures
import contextlib
import http.client
import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.speed.ours import bare_engine
from benchmarks.speed.timing import IMAGE_SIZE, show
from keras_attr.preprocessing import load_image

_CLIENTS, _TURNS, _REQUESTS_A_TURN = 8, 5, 80
_BARE_CALLS = 3


@contextlib.contextmanager
def started(model: Path) -> Iterator[tuple[psutil.Process, str]]:
    """A server, and its host and port."""
    command = [sys.executable, "-m", "train.serve", str(model), "--port", "0"]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            (address,) = re.findall(r"http://([\d.:]+)", server.stdout.readline())
            yield server, address
        finally:
            server.terminate()


def bodies_of(photographs: list[Path]) -> list[str]:
    uploads = [base64.b64encode(path.read_bytes()).decode() for path in photographs]
    return [json.dumps({"instances": [{"b64": upload}]}) for upload in uploads]


def serving(model: Path, photographs: list[Path]) -> None:
    bare, images = bare_engine(load_image(photographs[0], IMAGE_SIZE))["an image a core"]
    bodies = bodies_of(photographs)

    def client(numbers: range) -> None:
        connection = http.client.HTTPConnection(address)
        for number in numbers:
            connection.request(
                "POST", f"/v1/models/{model.name}:predict", bodies[number % len(bodies)]
            )
            assert json.load(connection.getresponse())["predictions"][0]["valid"]

    with started(model) as (_, address):
        client(range(1))
        bare()
        served_seconds = bare_seconds = 0.0
        for _ in range(_TURNS):
            began = time.monotonic()
            with concurrent.futures.ThreadPoolExecutor(_CLIENTS) as pool:
                shares = [range(first, _REQUESTS_A_TURN, _CLIENTS) for first in range(_CLIENTS)]
                list(pool.map(client, shares))
            served_seconds, began = served_seconds + time.monotonic() - began, time.monotonic()
            for _ in range(_BARE_CALLS):
                bare()
            bare_seconds += time.monotonic() - began
    served = _TURNS * _REQUESTS_A_TURN / served_seconds
    alone = _TURNS * _BARE_CALLS * images / bare_seconds
    print(f"  {served:.1f} requests/s against {alone:.1f} images/s")
    show("serve with 8 clients, against the bare engine", served / alone)
