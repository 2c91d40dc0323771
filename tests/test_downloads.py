"""Finding raw files, against a server on loopback."""

import dataclasses
import functools
import hashlib
import http.server
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds

from input_pipelines.datasets import records
from input_pipelines.datasets.cub import Cub
from keras_attr.errors import InputError
from keras_attr.preprocessing.files import decode
from tests.support import encoded

IMAGE = Path("CUB_200_2011/images/001.Auk/a.jpg")


@pytest.fixture
def archive(tmp_path):
    """A one-bird CUB, unpacked in `raw` and packed in `site`."""
    (tmp_path / "raw" / IMAGE).parent.mkdir(parents=True)
    (tmp_path / "raw" / IMAGE).write_bytes(encoded(np.zeros((10, 20, 3), "uint8"), "JPEG"))
    (tmp_path / "raw/CUB_200_2011/parts").mkdir()
    for name, text in {
        "attributes.txt": "1 has_bill",
        "CUB_200_2011/classes.txt": "1 001.Auk",
        "CUB_200_2011/images.txt": "1 001.Auk/a.jpg",
        "CUB_200_2011/parts/part_locs.txt": "1 1 5 5 1\n1 2 0 0 0",
    }.items():
        (tmp_path / "raw" / name).write_text(text)
    packed = Path(shutil.make_archive(tmp_path / "site/cub", "gztar", tmp_path / "raw"))
    return packed.rename(packed.with_name("CUB_200_2011.tgz"))


@pytest.fixture
def serve(archive, monkeypatch):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=archive.parent)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def point_at(name=archive.name, sha256=None):
        url = f"http://127.0.0.1:{server.server_port}/{name}"
        sha256 = sha256 or hashlib.sha256(archive.read_bytes()).hexdigest()
        monkeypatch.setattr(Cub, "RAW", (dataclasses.replace(Cub.RAW[0], url=url, sha256=sha256),))

    yield point_at
    server.shutdown()


def load(tmp_path, data=None):
    return records.load("cub", data, tmp_path / "cache", split_classes=False)


def test_download_archive_and_folder_give_the_same_records(serve, archive, tmp_path):
    serve()
    downloaded = load(tmp_path)
    np.testing.assert_array_equal(downloaded.keypoints, [[[0.25, 0.5], [np.nan, np.nan]]])

    serve("gone")
    shutil.copytree(archive.parent, tmp_path / "packed/cub")
    shutil.copytree(tmp_path / "raw", tmp_path / "unpacked/cub")
    for data in (None, tmp_path / "packed", tmp_path / "unpacked"):
        assert load(tmp_path, data).fingerprint() == downloaded.fingerprint()
    assert [path.name for path in (tmp_path / "packed/cub").iterdir()] == [archive.name]

    (tmp_path / "unpacked/cub" / IMAGE).write_bytes(encoded(np.ones((9, 9, 3), "uint8"), "JPEG"))
    assert load(tmp_path, tmp_path / "unpacked").fingerprint() != downloaded.fingerprint()


def test_a_failed_download_names_the_file_its_address_and_its_place(serve, tmp_path):
    serve("gone")
    with pytest.raises(
        InputError, match=r"CUB_200_2011.tgz from http://127.0.0.1.*Put .* in .*cub"
    ):
        load(tmp_path, tmp_path)


def test_a_wrong_checksum_is_refused(serve, tmp_path):
    serve(sha256="0" * 64)
    with pytest.raises(InputError, match="wrong checksum"):
        load(tmp_path)


def test_a_cut_off_archive_is_named(archive, tmp_path):
    (tmp_path / "data/cub").mkdir(parents=True)
    (tmp_path / "data/cub" / archive.name).write_bytes(archive.read_bytes()[:200])
    with pytest.raises(InputError, match="damaged or incomplete"):
        load(tmp_path, tmp_path / "data")


class TinyShapes(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = {
            "picture": tfds.features.Image(),
            "kind": tfds.features.ClassLabel(names=["a", "b"]),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("picture", "kind"),
        )

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples(4), "test": self._generate_examples(2)}

    def _generate_examples(self, count):
        for at in range(count):
            yield at, {"picture": np.full((4, 4, 3), at % 2, "uint8"), "kind": at % 2}


def test_any_tfds_classification_set_gives_the_same_records(tmp_path):
    images = records.load("tfds:tiny_shapes", None, tmp_path)
    assert (images.classes, len(images.rows("train")), len(images.rows("test"))) == (
        ("a", "b"),
        4,
        2,
    )
    assert [decode(images.read(row))[0, 0, 0] for row in range(6)] == images.labels.tolist()
