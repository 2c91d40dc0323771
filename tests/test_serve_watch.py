"""What the server says of itself, and what it keeps."""

import dataclasses
import os
import shutil
from pathlib import Path

import pytest
import requests

import keras_attr
from keras_attr.answers import Prediction
from keras_attr.errors import InputError
from tests.served import b64, metric, running, shared_model, upload
from tests.support import draw_class, encoded, pattern, write_csv
from train import serve, teach
from train.curation.pile import Pile
from train.web import recording
from train.web.monitoring import Decision
from train.web.recording import Recorder

STRANGERS = [encoded(pattern(seed)) for seed in range(60)]


@pytest.fixture(scope="module")
def pets(dinov2):
    return shared_model(dinov2)


@pytest.fixture(scope="module")
def fox(pets):
    return (pets.parent / "3/0-0.png").read_bytes()


def stats(server):
    return requests.get(f"{server.address}/stats").json()


def test_stats_and_metrics_count_what_both_apis_decide(pets, fox):
    hostile = (pets.parent / "1/0-0.png").read_bytes()
    with running(pets) as server:
        assert requests.get(f"{server.address}/healthz").json() == {"status": "ok", "version": 1}
        assert (stats(server)["recent"], stats(server)["review"]) == (0, 0)
        upload(server, fox, hostile, STRANGERS[0], b"junk")
        for signature in ("scores", "encode"):
            body = {"signature_name": signature, "inputs": [b64(fox)]}
            assert requests.post(f"{server.address}/v1/models/pets:predict", json=body).ok
        requests.get(f"{server.address}/v1/models/pets/metadata")
        requests.get(f"{server.address}/made-up")

        found = stats(server)
        assert (found["images"], found["unreadable"], found["recent"]) == (5, 1, 4)
        assert found["classes"] == {"fox": 0.5, "a&b 'i'": 0.25}
        assert found["review"] == found["unknown"] == 0.25 and found["recorded"] is None
        outcomes = {"answered": 3, "review": 0, "unknown": 1, "unreadable": 1}
        assert {one: metric(server, "images_total", outcome=one) for one in outcomes} == outcomes
        assert metric(server, "answers_total", **{"class": "a&b 'i'"}) == 1
        assert metric(server, "requests_total", route="predict", status="200") == 2
        assert metric(server, "requests_total", route="other", status="404") == 1
        assert metric(server, "request_seconds_count", route="upload") == 1
    assert not list(Path().iterdir())


def test_an_image_with_tags_counts_for_each_that_is_present():
    tagged = Prediction(["hat", "vest", "mask"], [0.9, 0.6, 0.4], present=["hat", "mask"])
    assert Decision.of(tagged) == ("answered", ("hat", "mask"))
    assert Decision.of(dataclasses.replace(tagged, present=[])) == ("answered", ())


def test_review_defects_and_columns_are_counted_as_they_were_decided():
    sure = Prediction(["good", "defect"], [0.6, 0.4])
    assert Decision.of(dataclasses.replace(sure, review=True)) == ("review", ())
    assert Decision.of(dataclasses.replace(sure, defect=True)) == ("answered", ("defect",))
    columns = dataclasses.replace(sure, answers={"kind": "Shoes", "colour": "Black"})
    assert Decision.of(columns).classes == ("kind: Shoes", "colour: Black")


def test_drift_is_reported_and_a_new_version_starts_afresh(pets):
    shutil.copytree(pets, "pets")
    usual = [p.read_bytes() for n in range(10) for p in draw_class(Path(str(n)), n, 6, seed=1)]
    with running(Path("pets")) as server:
        assert stats(server)["drift"]["state"] == "waiting"
        upload(server, *usual)
        assert stats(server)["drift"]["state"] == "steady" and not metric(server, "drifted")
        for stranger in STRANGERS:
            upload(server, stranger)
        assert stats(server)["drift"]["state"] == "drifted" and metric(server, "drifted")
        keras_attr.load("pets").teach(remove="gnu")
        server.model.refresh()
        found = stats(server)
        assert (found["version"], found["images"], found["drift"]["state"]) == (2, 0, "waiting")
        assert metric(server, "model_version") == 2


def test_recorded_images_are_labelled_and_taught(pets, fox):
    shutil.copytree(pets, "pets")
    strangers = [encoded(pattern(0), kind) for kind in ("JPEG", "PNG", "TIFF", "JPEG2000", "WEBP")]
    with running(Path("pets"), recorder=Recorder(Path("kept"), 2**20)) as server:
        upload(server, fox, b"junk", *strangers[:4], strangers[0])
        requests.post(
            f"{server.address}/v1/models/pets:predict", json={"inputs": [b64(strangers[4])]}
        )
        assert stats(server)["recorded"]["images"] == 5
        kept = Pile(Path("kept")).paths
        assert sorted(path.read_bytes() for path in kept.values()) == sorted(strangers)

        rows = [(name, "rug") for name in sorted(kept)[:3]]
        write_csv("kept/labels.csv", [("image", "label"), *rows])
        assert teach.main(["pets", "--examples", "kept"]) == 0
        server.model.refresh()
        (answer,) = upload(server, strangers[1])
        assert answer["labels"][0] == "rug" and not answer["review"]


def test_recording_stops_at_its_limit_and_deletes_nothing(logged, monkeypatch):
    room = sum(map(len, STRANGERS[:2]))
    Recorder(Path("kept"), room).keep(STRANGERS[0])
    Path("kept/mine.png").write_bytes(STRANGERS[9])
    restarted = Recorder(Path("kept"), room)
    for image in STRANGERS[:5]:
        restarted.keep(image)
    on_disk = {path.read_bytes(): path for path in Path("kept").iterdir()}
    assert on_disk.keys() == {*STRANGERS[:2], STRANGERS[9]}
    assert "limit" in restarted.problem and logged().count("not being kept") == 1

    monkeypatch.setattr(recording, "_SECONDS_BETWEEN_COUNTS", 0)
    shutil.rmtree("kept")
    restarted.keep(STRANGERS[4])
    assert (restarted.images, restarted.problem) == (1, None)


def test_a_folder_that_cannot_be_written_to_costs_no_answer(pets):
    with running(pets, recorder=Recorder(Path("kept"), 2**20)) as server:
        os.rmdir("kept")
        Path("kept").touch()
        assert upload(server, STRANGERS[0])[0]["review"]
        assert "cannot be written to" in stats(server)["recorded"]["problem"]
    with pytest.raises(InputError, match="--record cannot make the folder kept"):
        serve.serve(pets, port=0, record="kept")
