"""The LDVA paper's tables and figures, and the measures behind its claims."""

import json
from pathlib import Path

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_attr.metrics.closeness import class_spread, domain_gap
from keras_attr.reporting.atlas import crop
from tests.support import QUICK, board_tags, quick, read_csv
from train import tables

SEEDS = st.integers(0, 1000)


def write_digits(data):
    """Each digit is a bright row, in the layouts of MNIST and USPS."""
    rng, labels = np.random.default_rng(0), np.arange(60, dtype=np.uint8) % 10

    def drawn(side):
        images = rng.integers(0, 60, (len(labels), side, side), np.uint8)
        images[np.arange(len(labels)), (labels * side / 10).astype(int)] = 255
        return images

    for name in ("mnist", "usps"):
        (data / name).mkdir(parents=True)
    for mnist, usps in (("train", "train"), ("t10k", "test")):
        (data / f"mnist/{mnist}-images-idx3-ubyte").write_bytes(bytes(16) + drawn(28).tobytes())
        (data / f"mnist/{mnist}-labels-idx1-ubyte").write_bytes(bytes(8) + labels.tobytes())
        table = np.column_stack([labels, drawn(16).reshape(len(labels), -1) / 127.5 - 1])
        np.savetxt(data / f"usps/zip.{usps}", table)


def test_the_tables_hold_the_runs_of_the_data_that_is_present(tmp_path, capsys):
    write_digits(tmp_path / "data")
    (tmp_path / "data/mini_imagenet").mkdir()
    settings = [f"{key}={value}" for key, value in (QUICK["da"] | {"pretrain_epochs": 0}).items()]
    flags = ["--data-dir", "data", "--cache-dir", "cache", "--out", "out", "--set", *settings]
    assert tables.main(flags) == 0

    paper, source_only, _, adapted = read_csv("out/table3_adaptation.csv")
    scores = json.loads(Path("out/runs/mnist-usps/0/results.json").read_bytes())["metrics"]
    assert list(paper.values()) == ["The paper, source only", "94.8", "96.1", "82.4"]
    assert source_only["mnist → usps"] == f"{scores['source_only']:.1f}"
    assert adapted["mnist → usps"] == f"{scores['adapted']:.1f}"
    assert adapted["usps → mnist"] and not adapted["svhn → mnist"]
    assert "epochs=2" in adapted[""]
    assert [row["cub H"] for row in read_csv("out/table2_zero_shot.csv")] == [
        "48.4",
        "",
        "66.0",
        "",
    ]
    printed = capsys.readouterr().out
    assert "svhn → mnist was not run: its data is absent" in printed
    assert "mini_imagenet was not run: images.zip has no public download" in printed

    tags = board_tags("out/runs/mnist-usps/0")["results"]
    assert "Each class's mean code, before and after adapting" in tags
    assert {"test/domain_gap_codes_adapted", "test/domain_gap_features_source_only"} <= tags


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "Nothing could be run"),
        ("--tables 2 --set adapt_epochs=1", "no setting 'adapt_epochs'"),
    ],
)
def test_tables_that_cannot_be_made_are_refused(flags, message, capsys):
    assert tables.main(["--data-dir", ".", "--cache-dir", "cache", *flags.split()]) == 2
    assert message in capsys.readouterr().err


def test_a_zero_shot_run_shows_its_prototypes_and_a_mixture(zero_shot):
    shown = " ".join(board_tags(zero_shot.out)["results"])
    page = (zero_shot.out / "report.html").read_text("utf-8")
    for words in ("strongest attributes",):
        assert words in shown and words in page
    assert 0 < zero_shot.metrics["class_spread_codes"] < 100


@pytest.mark.parametrize(("centre", "colour"), [((0.0, 1.0), 255), ((1.0, 0.0), 0)])
def test_a_crop_is_taken_where_its_part_is(centre, colour):
    pixels = np.zeros((50, 50, 3), np.uint8)
    pixels[25:, :25] = 255
    assert (crop(pixels, np.array(centre)) == colour).all()


@given(SEEDS)
def test_spread_is_0_for_pure_classes_and_100_for_chance_at_any_length(seed):
    rng = np.random.default_rng(seed)
    labels, lengths = np.arange(400) % 200, rng.uniform(0.1, 9, (400, 1))
    pure = rng.normal(size=(200, 64))[labels] * lengths
    assert class_spread(pure, labels) == pytest.approx(0, abs=1e-3)
    assert class_spread(rng.normal(size=(400, 64)) * lengths, labels) == pytest.approx(100, abs=3)


def test_the_gap_is_0_for_equal_domains_and_undefined_without_variety():
    means = np.eye(3)
    assert domain_gap(means, 5 * means) == pytest.approx(0, abs=1e-6)
    assert domain_gap(means, np.roll(means, 1, axis=0)) == pytest.approx(200)
    assert domain_gap(means[:1], means[:1]) is None
    assert class_spread(means, np.arange(3)) is None


def test_the_penalty_tolerance_moves_the_penalty_and_nothing_else(zoo, tmp_path):
    strict, loose = (
        quick(
            "gzsl", zoo, tmp_path / str(share), penalty_tolerance=share, steps_per_epoch=30
        ).metrics
        for share in (0, 0.5)
    )
    assert strict["seen_penalty"] != loose["seen_penalty"]
    assert strict["h_uncalibrated"] == loose["h_uncalibrated"]


def test_start_scale_shrinks_the_last_layer_alone(zoo, tmp_path):
    def kernels(scale):
        settings = {"learning_rate": 0, "align": False, "hidden_units": 8, "epochs": 1}
        run = quick("gzsl", zoo, tmp_path / str(scale), start_scale=scale, **settings)
        head = keras.saving.load_model(run.out / "model.keras").head
        return [layer.kernel.numpy() for layer in head.projection]

    (hidden, last), (small_hidden, small_last) = kernels(1), kernels(0.01)
    np.testing.assert_array_equal(small_hidden, hidden)
    np.testing.assert_allclose(small_last, last / 100, atol=1e-8)
