"""`keras-attr serve`, as a process on loopback."""

import base64
import concurrent.futures
import gzip
import http.client
import json
import shutil
import signal
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
import requests
import tensorflow as tf

import keras_attr
from tests.served import b64
from tests.support import listening
from train import serve
from train.web.served_model import ServedModel

SIGNATURES = ("serving_default", "scores", "encode", "explain")


@pytest.fixture(scope="module")
def fox(zoo):
    return zoo / "images/fox/0-0.png"


@pytest.fixture(scope="module")
def server(zero_shot):
    limits = ["--max-megabytes", "1", "--max-images", "3"]
    with listening("serve", zero_shot.export.parent, *limits) as (_, address):
        yield address


@pytest.mark.parametrize("signature", SIGNATURES)
def test_rows_columns_and_metadata_are_the_saved_models(signature, server, zero_shot, fox):
    uploads, url = [fox.read_bytes(), b"junk"], f"{server}/v1/models/model"
    function = tf.saved_model.load(str(zero_shot.export)).signatures[signature]
    expected = {key: value.numpy() for key, value in function(tf.constant(uploads)).items()}

    def ask(where=url, **body):
        return requests.post(f"{where}:predict", json={"signature_name": signature, **body}).json()

    images = list(map(b64, uploads))
    columns, rows = ask(inputs=images)["outputs"], ask(instances=images)["predictions"]
    assert ask(inputs={"image_bytes": images, "ignored": [1]})["outputs"] == columns
    named = [{"image_bytes": image} for image in images]
    assert ask(f"{url}/versions/1", instances=named)["predictions"] == rows
    assert {key: [row[key] for row in rows] for key in rows[0]} == columns

    described = requests.get(f"{url}/metadata").json()
    assert described["model_spec"] == {"name": "model", "signature_name": "", "version": "1"}
    outputs = described["metadata"]["signature_def"]["signature_def"][signature]["outputs"]
    assert columns.keys() == outputs.keys() == expected.keys()
    for key, value in expected.items():
        sizes = [int(axis["size"]) for axis in outputs[key]["tensor_shape"]["dim"]]
        assert sizes == [-1, *value.shape[1:]]
        if key == "labels":
            assert columns[key] == np.char.decode(value.astype(bytes)).tolist()
        else:
            np.testing.assert_allclose(columns[key], value, atol=1e-4, err_msg=key)


def test_the_status_and_the_errors_have_tf_servings_form(server):
    fine = {
        "version": "1",
        "state": "AVAILABLE",
        "status": {"error_code": "OK", "error_message": ""},
    }
    for path in ("model", "model/versions/1"):
        assert requests.get(f"{server}/v1/models/{path}").json() == {"model_version_status": [fine]}
    reply = requests.post(f"{server}/v1/models/half:predict", json={"instances": ["x"]})
    assert reply.status_code == 404
    assert reply.json() == {"error": "Servable not found for request: Latest(half)"}
    assert requests.get(f"{server}/v1/models/model/versions/7/metadata").status_code == 404


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ("{", 400, "not JSON"),
        ("[]", 400, "JSON object"),
        ('{"instances": [], "inputs": []}', 400, "not both"),
        ('{"instances": []}', 400, "list of images"),
        ('{"instances": [1]}', 400, "b64"),
        ('{"instances": [{"b64": "?"}]}', 400, "base64"),
        ('{"instances": [{"b64": "-_-_"}]}', 400, "URL-safe"),
        ('{"instances": [{"image_bytes": "a"}, "b"]}', 400, "all are alone or all under"),
        ('{"instances": [{"image_bytes": "a", "more": 1}]}', 400, "all are alone or all under"),
        ('{"inputs": {"image": ["a"]}}', 400, "list of images"),
        pytest.param(json.dumps({"inputs": [0] * 100_001}), 400, "pixels as numbers", id="pixels"),
        ('{"signature_name": ["x"], "inputs": ["x"]}', 400, "not found"),
        ('{"inputs": ["a", "b", "c", "d"]}', 413, "the limit is 3"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(body, status, cause, server):
    reply = requests.post(f"{server}/v1/models/model:predict", body)
    assert reply.status_code == status and cause in reply.json()["error"]


def test_a_gzipped_body_and_base64_in_lines_or_unpadded_are_read(server, fox):
    url, content = f"{server}/v1/models/model:predict", fox.read_bytes()
    expected = requests.post(url, json={"instances": [b64(content)]}).json()
    body = json.dumps({"instances": [{"b64": base64.encodebytes(content).decode().rstrip("=\n")}]})
    packed = requests.post(url, gzip.compress(body.encode()), headers={"Content-Encoding": "gzip"})
    assert packed.json() == expected and expected["predictions"][0]["valid"]


def test_a_large_request_is_refused_before_it_is_sent_or_as_it_comes(server):
    connection = http.client.HTTPConnection(urlsplit(server).netloc, timeout=20)
    connection.request("POST", "/predict", headers={"Content-Length": str(2**30)})
    assert connection.getresponse().status == 413
    reply = requests.post(f"{server}/predict", (bytes(2**16) for _ in range(17)))
    assert (reply.status_code, reply.json()) == (
        413,
        {"error": "The request is larger than 1 MiB."},
    )


def test_other_sites_are_kept_out_of_a_loopback_server(server):
    for headers in ({"Host": "example.org"}, {"Origin": "http://example.org"}):
        assert requests.get(f"{server}/about", headers=headers).status_code == 403


def test_an_upload_is_answered_as_predict_does(server, zero_shot, fox):
    files = [("image", ("fox.png", fox.read_bytes())), ("image", ("junk.png", b"junk"))]
    good, bad = requests.post(f"{server}/predict", files=files).json()["predictions"]
    (expected,) = keras_attr.load(zero_shot.export).predict(fox)
    assert good == {"image": "fox.png", **expected.fields()}
    assert bad["labels"] == [] and "not a JPEG" in bad["error"]
    whole_body = requests.post(f"{server}/predict", fox.read_bytes()).json()
    assert whole_body["predictions"] == [good | {"image": None}]


def test_no_good_request_fails_while_versions_change_and_bad_ones_come(zero_shot, fox):
    shutil.copytree(zero_shot.export, "pets/1")
    done, versions = threading.Event(), set()

    def good(address):
        while not done.is_set():
            reply = requests.post(f"{address}/predict", fox.read_bytes()).json()
            assert reply["predictions"][0]["labels"][0] == "fox"
            versions.add(reply["version"])

    def bad(address):
        while not done.is_set():
            for content in (b"junk", fox.read_bytes()[:60]):
                assert requests.post(f"{address}/predict", content).json()["predictions"][0][
                    "error"
                ]
            assert requests.post(f"{address}/v1/models/pets:predict", b"\xff").status_code == 400

    def wait_for(number, clients):
        deadline = time.monotonic() + 60
        while number not in versions and not any(client.done() for client in clients):
            assert time.monotonic() < deadline
            time.sleep(0.05)

    with listening("serve", "pets") as (process, address):
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            clients = [pool.submit(client, address) for client in (good, good, good, bad)]
            try:
                wait_for(1, clients)
                keras_attr.load("pets").teach(remove="gnu")
                wait_for(2, clients)
                keras_attr.load("pets").teach(remove="hen")
                shutil.rmtree("pets/2")
                wait_for(3, clients)
            finally:
                done.set()
        assert [client.exception() for client in clients] == [None] * 4
        status = requests.get(f"{address}/v1/models/pets").json()["model_version_status"]
        assert versions == {1, 2, 3} and [one["version"] for one in status] == ["3", "1"]
        body = {"signature_name": "scores", "inputs": [b64(fox.read_bytes())]}
        first = requests.post(f"{address}/v1/models/pets/versions/1:predict", json=body).json()
        assert "gnu" in first["outputs"]["labels"][0]
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0


def test_a_half_copied_version_is_served_only_once_it_is_whole(zero_shot, logged):
    shutil.copytree(zero_shot.export, "pets/1")
    model = ServedModel(Path("pets"), "auto")
    stage = shutil.copytree(zero_shot.export, Path("pets/2")) / "assets/fitted.safetensors"
    content = stage.read_bytes()
    stage.write_bytes(content[:500])
    model.refresh()
    assert model.newest.number == 1 and "Version 1 stays" in logged()
    stage.write_bytes(content)
    model.refresh()
    assert model.newest.number == 2


def test_a_port_in_use_is_named(server, zero_shot, capsys):
    assert serve.main([str(zero_shot.export), "--port", str(urlsplit(server).port)]) == 2
    assert "Cannot listen on 127.0.0.1" in capsys.readouterr().err
