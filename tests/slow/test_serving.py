import csv
import io
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import keras_attr
from keras_attr.metrics import class_average_accuracy
from tests.support import CLASSES, UNPHOTOGRAPHED, draw_class, python, read_csv
from train import api, evaluate, predict

# Cached features are float16, which can tip a near tie.
ONE_IMAGE = 5.01

# As TF Serving does it: a graph, run by its SignatureDef, with none of our code at hand.
AS_A_SERVER = """
import json, pathlib, sys
sys.modules["keras_attr"] = sys.modules["keras_hub"] = None
import tensorflow.compat.v1 as tf
uploads = [pathlib.Path(path).read_bytes() for path in sys.argv[2:]] + [b"", b"no image"]
with tf.Session(graph=tf.Graph()) as session:
    graph = tf.saved_model.load(session, ["serve"], sys.argv[1])
    answers = {"ops": sorted({n.op for f in graph.graph_def.library.function for n in f.node_def})}
    answers["xla"] = "_XlaMustCompile" in str(graph.graph_def.library)
    for name in ("serving_default", "scores", "encode", "explain"):
        signature = graph.signature_def[name]
        fetches = {key: tensor.name for key, tensor in signature.outputs.items()}
        outputs = session.run(fetches, {signature.inputs["image_bytes"].name: uploads})
        answers[name] = {key: value.tolist() for key, value in outputs.items()}
print(json.dumps(answers, default=bytes.decode))
"""


@pytest.fixture(scope="module")
def held_out(zero_shot, zoo):
    return [
        zoo / row["image"]
        for row in read_csv(zero_shot.out / "splits.csv")
        if row["split"] == "test"
    ]


@pytest.fixture(scope="module")
def served(zero_shot, held_out):
    done = python("-c", AS_A_SERVER, zero_shot.export, *held_out)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_server_without_this_package_gives_the_reported_scores(served, zero_shot, held_out):
    truth = np.array([path.parent.name for path in held_out])
    guesses = np.array(served["serving_default"]["labels"])[:-2, 0]
    unseen = np.isin(truth, zero_shot.results["zsl_classes"])
    for name, rows in (("unseen", unseen), ("seen", ~unseen)):
        assert class_average_accuracy(truth[rows], guesses[rows]) == pytest.approx(
            zero_shot.metrics[name], abs=ONE_IMAGE
        )
    flagged = 100 * np.mean(served["serving_default"]["unknown"][:-2])
    assert flagged == pytest.approx(zero_shot.metrics["flagged_unknown"])
    assert not served["xla"] and not any("PyFunc" in op for op in served["ops"])


def test_signatures_have_their_documented_shapes(served, held_out):
    shapes = {
        name: {key: np.shape(value)[1:] for key, value in served[name].items()}
        for name in ("serving_default", "scores", "encode", "explain")
    }
    assert shapes == {
        "serving_default": {
            "labels": (5,),
            "probabilities": (5,),
            "unknown": (),
            "unknown_score": (),
            "review": (),
            "valid": (),
        },
        "scores": {
            "labels": (11,),
            "scores": (11,),
            "probabilities": (11,),
            "unknown": (),
            "unknown_score": (),
            "review": (),
            "valid": (),
        },
        "encode": {"code": (160,), "embedding": (28,), "summary": (128,), "valid": ()},
        "explain": {"attention": (4, 4, 4), "attributes": (28,), "valid": ()},
    }
    assert served["scores"]["labels"][0] == [*CLASSES, UNPHOTOGRAPHED]
    for name in shapes:
        assert served[name]["valid"] == [True] * len(held_out) + [False, False]
    assert served["serving_default"]["probabilities"][-1] == [0] * 5


def test_the_python_api_gives_the_servers_answers_whatever_the_batch(served, zero_shot, held_out):
    model = keras_attr.load(zero_shot.export.parent)
    alone, expected = model.predict(held_out[3])[0], served["serving_default"]
    assert alone.labels == expected["labels"][3]
    np.testing.assert_allclose(alone.probabilities, expected["probabilities"][3], atol=1e-5)
    np.testing.assert_allclose(model.encode(held_out), served["encode"]["code"][:-2], atol=1e-4)


def test_the_weights_are_stored_once(zero_shot):
    stored = sum(path.stat().st_size for path in (zero_shot.export / "variables").iterdir())
    assert stored < 1.1 * (zero_shot.out / "model.keras").stat().st_size


def test_predict_answers_for_the_others_and_keeps_csv_cells_as_text(zero_shot, tmp_path, capsys):
    draw_class(tmp_path / "in", 0, 1)
    (tmp_path / "in/broken.jpg").write_bytes(b"junk")
    assert predict.main([str(zero_shot.export), "in", "--format", "csv", "--top-k", "99"]) == 0
    printed = capsys.readouterr()
    *answers, failure = csv.DictReader(io.StringIO(printed.out))
    assert {row["label"] for row in answers} == {"'=1+1", *CLASSES[1:], UNPHOTOGRAPHED}
    assert sum(float(row["probability"]) for row in answers) == pytest.approx(1, abs=1e-4)
    assert "not a JPEG" in failure["error"] and "broken.jpg" in printed.err


def test_any_file_is_explained_and_only_the_table_escapes_its_path(zero_shot, capsysbinary):
    names = ["Shot 9.41\u202fAM.png", "=1+1.png", "\x1b[2J.png", "鳥" * 83 + ".png"]
    if sys.platform == "linux":
        names.append(os.fsdecode(b"caf\xe9.png"))
    for name in names:
        Image.new("RGB", (4096, 3)).save(name)

    def printed(format):
        flags = ["--format", format, "--top-k", "1", "--explain", "why"]
        assert predict.main([str(zero_shot.export), *names, *flags]) == 0
        return os.fsdecode(capsysbinary.readouterr().out)

    answers = json.loads(printed("json"))
    assert [answer["image"] for answer in answers] == names
    assert {Image.open(answer["picture"]).size for answer in answers} == {(1024, 572)}
    rows = csv.DictReader(io.StringIO(printed("csv")))
    assert [row["image"] for row in rows] == [name.replace("=", "./=") for name in names]
    assert "\x1b" not in printed("table")


def test_explain_draws_the_parts_and_gives_attributes_that_tell_the_two_apart(
    zero_shot, zoo, capsys
):
    image = zoo / "images/fox/0-0.png"
    assert (
        predict.main([str(zero_shot.export), str(image), "--explain", "why", "--format", "json"])
        == 0
    )
    (answer,) = json.loads(capsys.readouterr().out)
    assert Image.open(answer["picture"]).size == (1024, 1020)
    table = {row["class"]: row for row in read_csv(zoo / "classes.csv")}
    winner, rival = table[answer["labels"][0]], table[answer["runner_up"]]
    best = answer["reasons"][0]
    assert (winner[best["attribute"]], rival[best["attribute"]]) == (
        ("1", "0") if best["present"] else ("0", "1")
    )


def test_evaluate_repeats_the_runs_scores_and_leaves_out_training_images(
    zero_shot, zoo, held_out, tmp_path, capsys
):
    for path in held_out:
        (tmp_path / "test" / path.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, tmp_path / "test" / path.parent.name)
    assert evaluate.main([str(zero_shot.export), "test", "--format", "json"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["metrics"]["h"] == pytest.approx(
        zero_shot.metrics["h"], abs=ONE_IMAGE
    )
    assert "warning" not in printed.err
    assert api.evaluate(zero_shot.export, zoo)["metrics"] == json.loads(printed.out)["metrics"]
    assert evaluate.main([str(zero_shot.export), str(zoo), "--split", "all"]) == 0
    assert f"trained on {100 - len(held_out)} of these 100 images" in capsys.readouterr().err


def test_evaluate_reads_split_folders_and_scores_the_rest_when_a_class_is_empty(zero_shot, zoo):
    for split, name in (("train", "fox"), ("test", "gnu"), ("test", "hen")):
        shutil.copytree(zoo / "images" / name, Path("more", split, name))
    Path("more/test/jay").mkdir()
    for split, expected in (("test", ["gnu", "hen"]), ("all", ["fox", "gnu", "hen"])):
        results = api.evaluate(zero_shot.export, "more", split=split)
        assert [row["name"] for row in results["classes"] if row["count"] == 10] == expected
    results = api.evaluate(zero_shot.export, zoo, splits=zero_shot.out / "splits.csv")
    assert results["metrics"]["h"] == pytest.approx(zero_shot.metrics["h"], abs=ONE_IMAGE)


def test_a_newer_export_format_is_refused(zero_shot, tmp_path):
    manifest = shutil.copytree(zero_shot.export, tmp_path / "1") / "assets.extra/manifest.json"
    manifest.write_text('{"format": 99, "novelty": true}')
    with pytest.raises(keras_attr.UsageError, match="has format 99.*Upgrade"):
        keras_attr.load(tmp_path)
