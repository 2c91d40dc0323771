"""An export's engines, and the file for devices."""

import io
import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import keras_attr
from keras_attr.preprocessing.pixels import resize, resize_array
from tests.support import ROOT, draw_class, encoded, python, quick
from train import export

WITHOUT_TENSORFLOW = "import sys; sys.modules['tensorflow'] = sys.modules['keras'] = None\n"


@pytest.fixture(scope="module")
def photos(zoo):
    return sorted(zoo.glob("images/*/0-0.png"))


@given(st.integers(1, 90), st.integers(1, 90), st.integers(1, 40), st.integers(0, 9))
def test_numpy_resizes_as_tensorflow_does(height, width, size, seed):
    pixels = np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    np.testing.assert_array_equal(resize_array(pixels, size), resize(pixels, size))


def test_both_forms_of_an_export_give_the_same_answers(zero_shot, photos):
    lite, saved = (keras_attr.load(zero_shot.export, engine=e) for e in ("auto", "tensorflow"))
    assert (lite.engine, saved.engine) == ("onnx", "tensorflow")
    for one, other in zip(lite.predict(photos, 99), saved.predict(photos, 99), strict=True):
        assert (one.labels, one.unknown) == (other.labels, other.unknown)
        np.testing.assert_allclose(one.probabilities, other.probabilities, atol=1e-4)


def test_evaluate_needs_no_tensorflow_and_gives_the_runs_score(zoo, tmp_path):
    result = quick("transfer", zoo, tmp_path, export=True, engine="onnx")
    scored = python(
        "-c",
        WITHOUT_TENSORFLOW + "from train.cli import program; program()",
        *(
            "evaluate",
            result.export,
            zoo,
            "--splits",
            result.out / "splits.csv",
            "--format",
            "json",
        ),
    )
    assert json.loads(scored.stdout)["metrics"]["f1"] == pytest.approx(
        result.metrics["f1"], abs=0.5
    )


def test_predict_needs_no_tensorflow(zero_shot, photos):
    program = WITHOUT_TENSORFLOW + "from train.cli import program; program()"
    done = python("-c", program, "predict", zero_shot.export, photos[3], "--explain", "why")
    assert (done.returncode, done.stderr) == (0, "") and "fox" in done.stdout


def test_importing_the_package_turns_onnx_runtimes_telemetry_off(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    program = "import keras_attr, os; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    assert python("-c", program).stdout == "1\n"


def test_every_form_of_an_image_gives_the_same_answer(zero_shot, photos):
    model, picture = keras_attr.load(zero_shot.export), Image.open(photos[0])
    exif = Image.Exif()
    exif[0x0112] = 6
    sideways = encoded(picture.transpose(Image.Transpose.ROTATE_90), exif=exif)
    pixels, (expected,) = np.asarray(picture), model.predict(photos[0])
    with photos[0].open("rb") as file:
        for form in (
            picture,
            picture.convert("RGBA"),
            Image.open(io.BytesIO(sideways)),
            pixels,
            file,
        ):
            assert model.predict(form) == [expected]
    assert model.predict(np.stack([pixels, pixels])) == [expected] * 2
    assert model.predict(np.array([str(photos[0])])) == [expected]
    assert model.explain(io.BytesIO(sideways)).winner == expected.labels[0]
    for wrong, cause in ((pixels / 255, "uint8"), (pixels.T, "RGB order"), ([7], "Received: int")):
        with pytest.raises(keras_attr.UsageError, match=cause):
            model.predict(wrong)


def test_each_file_runs_as_the_docs_say_with_its_taught_classes(zero_shot, tmp_path):
    dodos = draw_class(tmp_path / "dodos", 40, 4)
    taught = keras_attr.load(zero_shot.export).teach(
        examples={"dodo": dodos[1:]}, export_dir="birds"
    )
    assert [export.main(["birds", "--format", one]) for one in ("litert", "onnx")] == [0, 0]
    # At the model's own size, where Pillow's resizing changes nothing.
    Image.fromarray(keras_attr.preprocessing.load_image(dodos[0], 16)).save("photo.jpg", "PNG")
    page = (ROOT / "docs/guides/export.md").read_text("utf-8")
    examples = "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    alone = WITHOUT_TENSORFLOW + "sys.modules['keras_attr'] = None\n"
    (expected,) = taught.predict("photo.jpg")
    printed = python("-c", alone + examples.replace("my_model", "birds")).stdout.splitlines()
    for line, kind in zip(printed, (bool, float), strict=True):
        label, probability, unknown = line.split()
        assert (label, unknown) == ("dodo", str(kind(expected.unknown)))
        assert expected.labels[0] == "dodo"
        assert float(probability) == pytest.approx(expected.probabilities[0], abs=1e-4)


def test_the_file_for_devices_replaces_no_other_kind_of_file(zero_shot, capsys):
    Path("notes.txt").write_text("mine")
    assert export.main([str(zero_shot.export), "--format", "litert", "--out", "notes.txt"]) == 2
    assert "is no LiteRT file" in capsys.readouterr().err


def test_a_cut_off_backbone_is_named(zero_shot, photos, tmp_path):
    version = shutil.copytree(zero_shot.export, tmp_path / "1")
    os.truncate(next(version.rglob("*.onnx")), 1000)
    with pytest.raises(keras_attr.UsageError, match="1 is damaged"):
        keras_attr.load(tmp_path).predict(photos[0])


def test_a_traced_graph_serves_other_classes_in_a_session_as_tf_serving_does(
    zoo, photos, dinov2, monkeypatch
):
    def saved(names):
        images = [path for name in names for path in zoo.glob(f"images/{name}/*")]
        model = keras_attr.ImageClassifier(dinov2, 28).fit(images, [p.parent.name for p in images])
        return model, model.save("".join(names)).path

    saved(["fox", "gnu"])
    monkeypatch.setattr(tf.saved_model, "save", None)
    model, version = saved(["hen", "jay", "猫"])
    expected = model.predict_proba(photos[0])  # With int8 weights, where the graph has float32.
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        signature = tf.compat.v1.saved_model.load(session, ["serve"], str(version)).signature_def[
            "scores"
        ]
        fetches = {key: tensor.name for key, tensor in signature.outputs.items()}
        served = session.run(
            fetches, {signature.inputs["image_bytes"].name: [photos[0].read_bytes()]}
        )
    np.testing.assert_allclose(served["probabilities"], expected, atol=0.1)
    assert [label.decode() for label in served["labels"][0]] == ["hen", "jay", "猫"]


def test_each_signature_has_a_warm_up_request(zero_shot):
    from google.protobuf import empty_pb2, unknown_fields

    def fields(content):
        found = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(content))
        return {field.field_number: field.data for field in found}

    signatures = []
    for log in tf.data.TFRecordDataset(
        zero_shot.export / "assets.extra/tf_serving_warmup_requests"
    ):
        request = fields(fields(fields(log.numpy())[6])[1])
        signatures.append(fields(request[1])[3])
        name, tensor = fields(request[2]).values()
        (image,) = tf.io.parse_tensor(tensor, tf.string)
        assert name == b"image_bytes" and tf.io.is_jpeg(image)
    assert signatures == [b"serving_default", b"scores", b"encode", b"explain"]
