"""Two logical devices in this process, and two worker processes on loopback."""

import json
import socket
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from input_pipelines import batches
from keras_attr.layers import PartEncoder
from keras_attr.losses import masked_multilabel_loss
from tests.support import QUICK, assert_same_weights, checkpoint, quick, start_python, wait_for
from train.papers.cluster import connect
from train.papers.mapper import Mapper

# Randomness is off, and the batch does not divide between two replicas.
STILL = {"batch_size": 15, "epochs": 1, "dropout": 0}
LDVA = STILL | {"learning_rate": 1e-3}
CASES = {
    "gzsl": ("train", LDVA | {"alternate": True}),
    "fsl": ("train", LDVA | {"fine_tune": True, "learning_rate": 1e-5}),
    "da": ("adapt", LDVA),
    "transfer": ("attention", STILL | {"method": "attention-ad", "learning_rates": "1e-3,1e-3"}),
}
WORKER = """
import json, sys
from tests.support import quick
for task, dataset, options in json.loads(sys.argv[1]):
    quick(task, dataset, task, export=task == "gzsl", cache_dir="cache", **options)
"""


def options_for(task, sketches):
    return CASES[task][1] | ({"source": str(sketches)} if task in ("da", "transfer") else {})


@pytest.fixture(scope="module")
def single(zoo, sketches, tmp_path_factory):
    return {
        task: quick(task, zoo, tmp_path_factory.mktemp(task), **options_for(task, sketches))
        for task in QUICK
    }


def assert_like_one_device(out, expected, task):
    stage = CASES[task][0]
    assert_same_weights(checkpoint(out, stage), checkpoint(expected.out, stage), 1e-3)
    results = json.loads((out / "results.json").read_text("utf-8"))
    assert results["devices"] == 2
    assert results["metrics"].keys() == expected.metrics.keys()


@pytest.mark.parametrize("task", QUICK)
def test_two_replicas_train_as_one_device_does(task, single, zoo, sketches, tmp_path):
    options = options_for(task, sketches) | {
        "strategy": "mirrored",
        "cache_dir": tmp_path / "cache",
    }
    result = quick(task, zoo, tmp_path, export=task == "fsl", **options)
    assert_like_one_device(result.out, single[task], task)


def test_a_transformer_is_encoded_on_two_replicas_with_xla_left_to_itself(zoo, tmp_path):
    import keras_hub

    keras_hub.models.DINOV2Backbone(8, 1, 8, 2, 8, image_shape=(16, 16, 3)).save_to_preset("tiny")
    runs = [
        quick("fsl", zoo, tmp_path / how, cache_dir=how, strategy=how, backbone="tiny", **LDVA)
        for how in ("mirrored", "single")
    ]
    assert_same_weights(*(checkpoint(run.out, "train") for run in runs), 1e-2)


@pytest.mark.parametrize("count", [1, 7, 8])
def test_an_uneven_last_batch_neither_drops_nor_doubles_an_example(count):
    mapper = Mapper(connect("mirrored"), lambda rows: {"rows": rows}, lambda rows: rows, 2)
    assert mapper(np.arange(count))["rows"].tolist() == list(range(count))


def test_replicas_draw_different_dropout_masks_and_distortion_seeds():
    strategy = connect("mirrored").strategy
    features = {"maps": tf.random.normal((2, 3, 3, 8)), "summary": tf.random.normal((2, 8))}
    with strategy.scope():
        encoder = PartEncoder(dropout=0.5)
        encoder(features)
    codes = tf.function(lambda: strategy.run(lambda: encoder(features, training=True)["code"]))()
    assert not np.allclose(*codes.values)
    seeds = batches.distribute(strategy, np.zeros((2, 2), int), lambda _, seed: seed)
    assert len({tuple(seed.numpy()) for step in seeds for seed in step.values}) == 4


def test_the_masked_loss_is_a_mean_over_all_replicas_annotated_cells():
    strategy = connect("mirrored").strategy
    labels, logits = (
        tf.constant([[[1, -1, -1]], [[0, 1, 0]]]),
        tf.constant([[[2.0, 0, 0]], [[1.0, 3, -1]]]),
    )

    def share():
        at = tf.distribute.get_replica_context().replica_id_in_sync_group
        return masked_multilabel_loss(labels[at], logits[at])

    total = strategy.reduce("SUM", tf.function(lambda: strategy.run(share))(), axis=None)
    assert float(total) == pytest.approx(float(masked_multilabel_loss(labels[:, 0], logits[:, 0])))


@pytest.fixture
def start_workers():
    started = []

    def start(runs):
        with socket.socket() as first, socket.socket() as second:
            for listener in (first, second):
                listener.bind(("127.0.0.1", 0))
            addresses = [f"127.0.0.1:{listener.getsockname()[1]}" for listener in (first, second)]
        for index in range(2):
            config = {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": index}}
            Path(f"worker{index}").mkdir(exist_ok=True)
            environment = {"TF_CONFIG": json.dumps(config), "no_proxy": "127.0.0.1"}
            started.append(
                start_python("-c", WORKER, json.dumps(runs), env=environment, cwd=f"worker{index}")
            )
        return started[-2:]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def test_two_workers_survive_a_kill_and_train_as_one_device_does(
    single, zoo, sketches, start_workers
):
    tasks = ("gzsl", "da", "transfer")  # Few-shot trains as adaptation's first stage does.
    runs = [(task, str(zoo), options_for(task, sketches)) for task in tasks]
    chief, peer = start_workers(runs)
    wait_for(chief, "worker0/gzsl/out/checkpoints/calibrate.npz")
    peer.kill()
    chief.communicate(timeout=400)
    assert chief.returncode != 0

    for worker in start_workers(runs):
        _, errors = worker.communicate(timeout=400)
        assert worker.returncode == 0, errors[-3000:]
    for task in tasks:
        assert_like_one_device(Path("worker0", task, "out"), single[task], task)
    assert Path("worker0/gzsl/model/1").is_dir()
    assert [path.name for path in Path("worker1").iterdir()] == ["cache"]
    assert any(Path("worker1/cache").rglob("*.rows"))
