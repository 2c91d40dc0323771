"""Finding raw files, against a server on loopback."""

import contextlib
import dataclasses
import hashlib
import http.server
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds

from input_pipelines.datasets import download, records
from input_pipelines.datasets.apy import Apy
from input_pipelines.datasets.cub import Cub
from input_pipelines.datasets.digits import Mnist, Svhn
from input_pipelines.datasets.omniglot import Omniglot
from input_pipelines.datasets.raw_files import RawFile, RawFiles
from keras_attr.errors import InputError
from keras_attr.preprocessing.files import decode
from tests.support import ROOT, encoded

IMAGE = Path("CUB_200_2011/images/001.Auk/a.jpg")
LARGE = np.random.default_rng(0).bytes(3 * 2**19)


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


class Site(http.server.BaseHTTPRequestHandler):
    """Sends the server's `content`, and misbehaves as its other attributes say."""

    def do_GET(self):
        site = self.server
        if self.path == "/gone":
            return self.send_error(404)
        asked = self.headers["Range"]
        start = int(asked.removeprefix("bytes=").rstrip("-")) if asked and site.resumes else 0
        site.starts.append(start)
        length = len(site.content)
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(length - start))
        if start:
            self.send_header("Content-Range", f"bytes {start}-{length - 1}/{length}")
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(site.content[start : site.stops_at])
            if site.stalls:
                site.closing.wait()

    def log_message(self, *_):
        pass


@pytest.fixture
def site(monkeypatch):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Site)
    server.content, server.starts, server.closing = LARGE, [], threading.Event()
    server.resumes, server.stops_at, server.stalls = True, None, False
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "_RETRIES", 0)
    yield server
    server.closing.set()
    server.shutdown()
    server.server_close()


@pytest.fixture
def serve(site, archive, monkeypatch):
    site.content = archive.read_bytes()

    def point_at(name=archive.name, **changes):
        changes = {"sha256": hashlib.sha256(site.content).hexdigest()} | changes
        raw = dataclasses.replace(Cub.RAW[0], url=f"{site.url}/{name}", **changes)
        monkeypatch.setattr(Cub, "RAW", (raw,))

    return point_at


def fetch(site):
    sha256 = hashlib.sha256(LARGE).hexdigest()
    download.download(f"{site.url}/file", Path("file"), sha256, Path("unfinished"))
    return Path("file").read_bytes()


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
        InputError,
        match=r"CUB_200_2011.tgz from http://127.0.0.1.*HTTP 404.*Put .* in .*cub",
    ):
        load(tmp_path, tmp_path)


def test_a_wrong_checksum_is_refused(serve, tmp_path):
    serve(sha256="0" * 64)
    with pytest.raises(InputError, match="wrong checksum"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("content", "reason"),
    [(b"\n<!DOCTYPE html><p>Sign in", "web page"), (b'{"error": 1}', "downloads it again")],
)
def test_what_is_not_the_file_is_not_kept(content, reason, site, serve, archive, tmp_path):
    serve(sha256=None)
    site.content = content
    with pytest.raises(InputError, match=reason):
        load(tmp_path)
    site.content = archive.read_bytes()
    assert len(load(tmp_path)) == 1


def test_an_error_page_in_the_cache_is_replaced(serve, archive, tmp_path):
    serve()
    (tmp_path / "cache/downloads/cub").mkdir(parents=True)
    (tmp_path / "cache/downloads/cub" / archive.name).write_text("<html>Moved</html>")
    assert len(load(tmp_path)) == 1


@pytest.mark.parametrize("resumes", [True, False])
def test_a_broken_download_resumes_or_starts_over(resumes, site):
    site.resumes, site.stops_at = resumes, 2**20
    with pytest.raises(download.DownloadFailed, match="1048576 bytes"):
        fetch(site)
    assert not Path("file").exists()
    site.stops_at = None
    assert fetch(site) == LARGE
    assert site.starts[-1] == (2**20 if resumes else 0)
    assert not Path("unfinished").exists()


def test_a_silent_server_times_out(site, monkeypatch):
    monkeypatch.setattr(download, "_SILENT_SECONDS", 0.2)
    site.stops_at, site.stalls = 10, True
    with pytest.raises(download.DownloadFailed, match="timed out"):
        fetch(site)


def test_ctrl_c_ends_the_process_and_keeps_what_came(site):
    site.stops_at, site.stalls = 2**20, True
    script = (
        "import signal, sys; from pathlib import Path;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from input_pipelines.datasets.download import download;"
        "download(sys.argv[1], Path('file'), None, Path('unfinished'))"
    )
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    with subprocess.Popen([sys.executable, "-c", script, site.url], env=environment) as process:
        while process.poll() is None and not any(
            path.stat().st_size == 2**20 for path in Path().glob("unfinished/*")
        ):
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT
    site.stops_at, site.stalls = None, False
    assert fetch(site) == LARGE
    assert site.starts == [0, 0, 2**20]


def test_a_dead_address_is_called_so_and_every_absent_file_is_placed(site, tmp_path):
    wanted = [dataclasses.replace(raw, url=f"{site.url}/gone") for raw in Apy.raw_files(True)]
    places = r"attribute_data.tar.gz, VOC.*, ayahoo.* in .*apy; xlsa17.zip in .*xlsa17"
    with pytest.raises(InputError, match=f"reported dead.*Put {places}"):
        RawFiles(wanted, tmp_path, tmp_path / "cache", allow_missing=False)


def test_the_checksums_are_those_that_tfds_publishes_for_the_same_addresses():
    published = {
        str(url): info.checksum
        for name in ("mnist", "svhn_cropped", "omniglot")
        for url, info in tfds.builder_cls(name).url_infos.items()
    }
    for raw in (*Mnist.RAW, *Svhn.RAW, *Omniglot.RAW[:2]):
        assert raw.sha256 == published[raw.url]


def test_an_archive_unpacks_on_any_python_and_only_into_its_folder(tmp_path, monkeypatch):
    # Python 3.11.2 has these, but without their `filter`.
    monkeypatch.delattr(tarfile.TarFile, "extractall")
    monkeypatch.delattr(tarfile.TarFile, "extract")

    def unpacked(name):
        (tmp_path / "set").mkdir(exist_ok=True)
        with tarfile.open(tmp_path / "set/a.tgz", "w:gz") as tar:
            tar.addfile(tarfile.TarInfo(name))
            for link, target in (("in/copy", "file"), ("in/out", str(tmp_path))):
                member = tarfile.TarInfo(link)
                member.type, member.linkname = tarfile.SYMTYPE, target
                tar.addfile(member)
        raw = RawFile("set", "a.tgz", None, "in")
        return RawFiles([raw], tmp_path, tmp_path / "cache", False).unpack(tmp_path / "to")[raw]

    assert sorted(path.name for path in unpacked("in/file").iterdir()) == ["copy", "file"]
    for name in ("../stray", str(tmp_path / "stray")):
        with pytest.raises(InputError, match="outside"):
            unpacked(name)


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
        counts = {"train": 4, "valid": 2, "test": 2}
        return {split: self._generate_examples(count) for split, count in counts.items()}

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
    assert [decode(images.read(row))[0, 0, 0] for row in range(8)] == images.labels.tolist()
    assert len(images.rows("validation")) == 2
