"""Only the tensors that are needed are downloaded. The hub here is a server on loopback."""

import http.server
import threading

import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy

from keras_attr.errors import NoNetwork
from keras_attr.hub_pieces import HubPieces

RNG = np.random.default_rng(0)
TENSORS = {
    "text.words": RNG.normal(size=(2000, 8)).astype("f"),
    "text.layer": RNG.normal(size=(3, 3)).astype("f"),
    "vision.first": RNG.normal(size=(5, 4)).astype("f"),
    "vision.second": RNG.normal(size=7).astype("f"),
}
FILES = {"model.safetensors": safetensors.numpy.save(TENSORS), "config.json": b"{}"}


class Hub(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        content, status = FILES[self.path.rpartition("/")[2]], 200
        if (asked := self.headers["Range"]) and self.server.fault != "ignores ranges":
            first, last = map(int, asked.removeprefix("bytes=").split("-"))
            content, status = content[first : last + 1], 206
        content = content[:-1] if self.server.fault == "cuts short" and asked else content
        self.server.sent += len(content)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch):
    server = http.server.HTTPServer(("127.0.0.1", 0), Hub)
    server.sent, server.fault = 0, None
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setattr(
        huggingface_hub, "hf_hub_url", lambda _, name, revision: f"{address}/{name}"
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def images_of(folder):
    tower = HubPieces("a/b", "c", folder).tensors("images", lambda name: "vision" in name)
    return safetensors.numpy.load_file(tower / "model.safetensors")


def test_it_fetches_a_tower_and_some_rows_once(hub, tmp_path, logged):
    for _ in range(2):
        hub.sent, found = 0, images_of(tmp_path)
        assert found.keys() == {"vision.first", "vision.second"}
        assert all(np.array_equal(TENSORS[name], found[name]) for name in found)
        rows = HubPieces("a/b", "c", tmp_path).rows("text.words", [1999, 3, 3])
        assert np.array_equal(rows, TENSORS["text.words"][[1999, 3, 3]])
        assert hub.sent < 0.55 * len(FILES["model.safetensors"])
    assert hub.sent == 0
    assert logged().count("Downloading the part of a/b that reads images") == 1


@pytest.mark.parametrize("fault", ["ignores ranges", "cuts short"])
def test_a_faulty_download_leaves_nothing_that_is_taken_for_whole(hub, tmp_path, fault):
    hub.fault = fault
    with pytest.raises(NoNetwork, match="a/b is not on this machine"):
        images_of(tmp_path)
    hub.fault = None
    assert np.array_equal(images_of(tmp_path)["vision.second"], TENSORS["vision.second"])
