"""What the probes of both frameworks share."""

import json
import sys
import time
from collections.abc import Callable, Mapping

BATCH_SIZE = 16
IMAGE_SIZE = 224
HEAD_BATCH_SIZE = 64
HEAD_IMAGES = 1024
HEAD_CLASSES, HEAD_ATTRIBUTES = 150, 312


def rate(work: Callable[[], object], images: int, seconds: float = 3.0) -> float:
    """Images a second, once two calls have paid for compiling."""
    work(), work()
    calls, began = 0, time.monotonic()
    while time.monotonic() - began < seconds:
        work()
        calls += 1
    return calls * images / (time.monotonic() - began)


def answer(probes: Mapping[str, Callable[..., dict[str, float]]]) -> None:
    """Each probe has a process to itself, so that the frameworks' thread pools never compete."""
    name, *arguments = sys.argv[1:]
    print(json.dumps(probes[name](*arguments)))
