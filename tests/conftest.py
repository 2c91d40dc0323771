import logging
import os
import shutil
import signal
import sys
import types
from pathlib import Path
from unittest import mock

import pytest
import wrapt
from hypothesis import settings

from keras_attr.export import writing
from keras_attr.features.cache import checksum
from tests import support, tiny_dinov2
from train.commands import console

_SLOW = Path(__file__).with_name("slow")
_SLOW_FIXTURES = {"browser", "firefox", "mediapipe", "real_data", "zero_shot"}


def _make_two_devices(tf):
    """For the replica tests. Everything else uses the first."""
    tf.config.set_visible_devices([], "GPU")
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)


console.quieten_tensorflow()
wrapt.register_post_import_hook(_make_two_devices, "tensorflow")
# wrapt's finder goes on to ask the others, but the quiet one does not, so wrapt's must come first.
sys.meta_path.sort(key=lambda finder: not isinstance(finder, wrapt.importer.ImportHookFinder))

# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


def pytest_itemcollected(item):
    if item.path.is_relative_to(_SLOW) or _SLOW_FIXTURES & set(item.fixturenames):
        item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    # The workers share it, as runs may, so that a backbone is converted once.
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "cache"
    os.environ["KERAS_ATTR_CACHE"] = str(folder)
    return folder


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("KERAS_ATTR_DATA"):
        pytest.skip("needs the real data sets: set KERAS_ATTR_DATA to their folder")
    return Path(os.environ["KERAS_ATTR_DATA"])


@pytest.fixture(scope="session")
def dinov2(tmp_path_factory):
    """A tiny one with random weights. Like the real one, it is read without TensorFlow."""
    return str(tiny_dinov2.write(tmp_path_factory.mktemp("weights") / "dinov2"))


@pytest.fixture(scope="session")
def zoo(tmp_path_factory):
    """A folder of synthetic creatures that all four tasks can read."""
    return support.write_zoo(tmp_path_factory.mktemp("data") / "zoo")


@pytest.fixture(scope="session")
def sketches(tmp_path_factory):
    return support.write_zoo(tmp_path_factory.mktemp("data") / "sketches", sketch=True)


@pytest.fixture(scope="session")
def zero_shot(zoo, tmp_path_factory):
    """A finished and exported zero-shot run. Tests must not change it."""
    # Whether so short a run draws this warning differs from one CPU to the next.
    with mock.patch("keras_attr.kinds.zero_shot.report._LEAST_KEPT_ACCURACY", 0):
        return support.quick(
            "gzsl", zoo, tmp_path_factory.mktemp("gzsl"), export=True, steps_per_epoch=45
        )


@pytest.fixture
def logged(caplog):
    """Gives all that has been logged, whether or not a command has set up its own handlers."""
    loggers = [logging.getLogger(name) for name in ("train", "input_pipelines", "keras_attr")]
    for logger in loggers:
        logger.handlers, logger.propagate = [], True
        logger.setLevel(logging.INFO)
    return lambda: caplog.text


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if not program:
        pytest.skip("needs chromium or google-chrome on the PATH")
    with sync_playwright() as playwright:
        camera = ["--use-fake-device-for-media-stream"]
        yield playwright.chromium.launch(executable_path=program, args=camera)


@pytest.fixture(scope="module")
def firefox():
    from tests import firefox

    if not firefox.PROGRAM:
        pytest.skip("needs firefox-esr or firefox on the PATH")
    with firefox.started() as tab:
        yield tab


@pytest.fixture(scope="session")
def mediapipe(tmp_path_factory):
    from tests import clients

    if not clients.can_run_mediapipe():
        pytest.skip("needs Linux's `unshare`, and the libraries EGL and GLESv2")
    return clients.install_mediapipe(tmp_path_factory.mktemp("mediapipe"))


@pytest.fixture
def untraced(monkeypatch, tmp_path):
    """Versions get an empty SavedModel, which saves seconds where no client reads it."""
    (graph := tmp_path / "saved_model.pb").touch()
    template = types.SimpleNamespace(path=tmp_path, checksums={graph.name: checksum(graph)})
    monkeypatch.setattr(writing, "_template", lambda *_: template)
