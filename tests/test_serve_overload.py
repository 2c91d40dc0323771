"""How the server meets more than it can take, and uploads that are cut or stall."""

import asyncio
import concurrent.futures
import dataclasses
import gzip
import http.client
import json
import urllib.error
import urllib.request
from urllib.parse import urlsplit

import numpy as np
import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

import keras_attr
from keras_attr.parallel import worker_count
from tests.served import LIMITS, metric, running, shared_model, until, upload
from tests.support import encoded
from train.web import admission, bodies


@pytest.fixture(scope="module")
def pets(dinov2):
    return shared_model(dinov2)


@pytest.fixture(scope="module")
def fox(pets):
    return (pets.parent / "3/0-0.png").read_bytes()


def begin_upload(server, stated, sent):
    connection = http.client.HTTPConnection(urlsplit(server.address).netloc, timeout=60)
    connection.request("POST", "/predict", bytes(sent), {"Content-Length": str(stated)})
    return connection


def test_a_full_queue_is_refused_while_health_and_status_answer(pets, fox):
    at_once, limits = 2 * worker_count(), dataclasses.replace(LIMITS, most_waiting=2)
    with running(pets, limits) as server, concurrent.futures.ThreadPoolExecutor(40) as pool:
        gate = server.gate()
        taken = []
        for count in range(1, at_once + 3):
            taken.append(pool.submit(upload, server, fox))
            until(lambda n=count: gate.entered + metric(server, "waiting_requests") == n)

        refused = requests.post(f"{server.address}/predict", fox)
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        assert "busy" in refused.json()["error"]
        # This client sends all before it reads, and asks for the connection to be closed.
        with pytest.raises(urllib.error.HTTPError, match="503"):
            urllib.request.urlopen(f"{server.address}/predict", bytes(2**20))
        for path in ("healthz", "stats", "v1/models/pets", "v1/models/pets/metadata", ""):
            assert requests.get(f"{server.address}/{path}", timeout=30).ok

        gate.is_open.set()
        assert {one.result()[0]["labels"][0] for one in taken} == {"fox"}
        assert metric(server, "held_bytes") == metric(server, "waiting_requests") == 0


def test_a_lone_refusal_does_not_wait_and_a_crowds_are_spread_over_a_second_at_most():
    pace = admission.Pace()
    delays = [pace.delay(now=100.0) for _ in range(500)]
    assert delays[0] == 0 < delays[1] < delays[100] < max(delays) == 1
    assert pace.delay(now=102.0) == 0


def test_no_work_is_done_for_a_client_that_left_or_waited_too_long(pets, fox, monkeypatch):
    at_once = 2 * worker_count()
    with running(pets) as server, concurrent.futures.ThreadPoolExecutor(at_once) as pool:
        gate = server.gate()
        taken = [pool.submit(upload, server, fox) for _ in range(at_once)]
        until(lambda: gate.entered == at_once)
        leaver = begin_upload(server, 100, 100)
        until(lambda: metric(server, "waiting_requests") == 1)
        leaver.close()
        monkeypatch.setattr(admission, "MOST_SECONDS_WAITING", 0.05)
        late = requests.post(f"{server.address}/predict", fox)
        assert late.status_code == 503 and "waited too long" in late.json()["error"]
        gate.is_open.set()
        assert all(one.result() for one in taken)
        until(lambda: metric(server, "held_bytes") == 0)
        assert gate.entered == at_once


def test_stalled_uploads_take_bounded_room_and_leave_some_for_small_ones(pets, fox):
    with running(pets) as server:
        stalled = [begin_upload(server, 2**20, 1000) for _ in range(2)]
        until(lambda: metric(server, "held_bytes") == 2 * 2**20)
        refused = begin_upload(server, 2**20, 1000).getresponse()
        assert refused.status == 503 and "too much at once" in json.load(refused)["error"]
        unstated = requests.post(f"{server.address}/predict", (bytes(2**16) for _ in range(15)))
        assert unstated.status_code == 503
        assert upload(server, fox)[0]["labels"][0] == "fox"
        for connection in stalled:
            connection.close()
        until(lambda: metric(server, "held_bytes") == 0)


def test_a_stalled_upload_is_answered_and_its_connection_closed(pets, monkeypatch):
    monkeypatch.setattr(bodies, "PATIENCE_SECONDS", 0.1)
    with running(pets) as server:
        reply = begin_upload(server, 2000, 1000).sock.makefile("rb").read().decode()
        assert reply.startswith("HTTP/1.1 503") and "stalled" in reply and "retry-after" in reply
        assert metric(server, "held_bytes") == 0


def received(pieces, most_bytes=2**20, pause=0.0, **headers):
    async def read():
        left, content, message = list(pieces), b"", {"more_body": True}

        async def receive():
            await asyncio.sleep(pause)
            return {"type": "http.request", "body": left.pop(0), "more_body": bool(left)}

        own = {"transfer-encoding": "chunked"} | {
            k.replace("_", "-"): v for k, v in headers.items()
        }
        body = bodies.Body(Headers(own), receive, most_bytes)
        while message["more_body"]:
            message = await body.receive()
            content += message["body"]
        return content

    return asyncio.run(read())


def test_a_trickle_counts_as_a_stall(monkeypatch):
    monkeypatch.setattr(bodies, "PATIENCE_SECONDS", 0.1)
    with pytest.raises(HTTPException, match="stalled"):
        received([b"x"] * 20, pause=0.02)


@given(st.binary(max_size=9), st.sampled_from([1, 2**15, 2**16, 100_001]), st.integers(1, 400))
def test_a_gzipped_body_arrives_whole_however_it_is_cut(unit, repeats, size):
    packed = gzip.compress(unit * repeats)
    pieces = [packed[at : at + size] for at in range(0, len(packed), size)]
    assert received(pieces, content_encoding="gzip") == unit * repeats


@pytest.mark.parametrize(
    ("packed", "cause"),
    [
        (gzip.compress(bytes(2**21)), "larger than 1 MiB"),
        (gzip.compress(b"{}")[:-3], "cut short"),
        (gzip.compress(b"{}") * 2, "goes on"),
        (b"{}", "is not"),
    ],
    ids=range(4),
)
def test_a_bad_gzipped_body_is_refused_with_its_cause(packed, cause):
    with pytest.raises(HTTPException, match=cause):
        received([packed], content_encoding="gzip")


NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP", "JPEG2000", "AVIF"])
def test_a_file_that_is_cut_anywhere_gets_a_reason_in_plain_words(kind, pets):
    whole = encoded(NOISE, kind)
    cuts = [whole[:end] for end in (0, 30, 200, len(whole) // 2)]
    reasons = [one.error for one in keras_attr.load(pets).predict(cuts)]
    assert all(reason.startswith(("this image is", "this file is")) for reason in reasons)
    if kind in ("JPEG", "PNG"):
        assert reasons[0] == "this file is empty" and reasons[3] == "this image is cut short"
