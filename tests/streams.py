"""A network camera on loopback, and a tiny model to point at it."""

import base64
import contextlib
import http.server
import socket
import struct
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
from PIL import Image

from keras_attr.export import writing
from keras_attr.features.cache import checksum
from tests import tiny_dinov2
from train import api

COLOURS = ("red", "green", "blue")
LOGIN = "admin:hunter2"


def coloured(number: int, size: tuple[int, int] = (64, 48)) -> Image.Image:
    """A picture of the class `COLOURS[number % 3]`, unlike that of any other number."""
    spots = np.random.default_rng(number).integers(0, 50, (6, 6, 3))
    return Image.fromarray((spots + 200 * np.eye(3)[number % 3]).astype(np.uint8)).resize(size)


def tiny_model(folder: Path) -> Path:
    """It tells `COLOURS` apart. Its SavedModel is empty, since one takes long to write."""
    for number in range(18):
        (parent := folder / "data" / COLOURS[number % 3]).mkdir(parents=True, exist_ok=True)
        coloured(number).save(parent / f"{number}.png")
    (graph := folder / "saved_model.pb").touch()
    template = SimpleNamespace(path=folder, checksums={graph.name: checksum(graph)})
    with mock.patch.object(writing, "_template", lambda *_: template):
        api.train(
            dataset=folder / "data",
            backbone=str(tiny_dinov2.write(folder / "backbone")),
            recipe="fast",
            overrides={"image_size": 28},
            out=folder / "out",
            export_dir=folder / "model",
        )
    return folder / "model"


@contextlib.contextmanager
def camera(visits: Sequence[Sequence[bytes] | bytes], rate: float = 100) -> Iterator[str]:
    """Gives the address. Each visit gets the next JPEGs as Motion JPEG, or the next file.

    Every connection but the last is broken off.
    """
    left = list(visits)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if (
                self.headers["Authorization"]
                != f"Basic {base64.b64encode(LOGIN.encode()).decode()}"
            ):
                self.send_response(401)
                self.send_header("WWW-Authenticate", 'Basic realm="camera"')
                return self.end_headers()
            content = left.pop(0)
            self.send_response(200)
            if isinstance(content, bytes):
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                self.wfile.write(content)
                return
            self.send_header("Content-Type", "multipart/x-mixed-replace;boundary=frame")
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                for jpeg in content:
                    head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}"
                    self.wfile.write(head.encode() + b"\r\n\r\n" + jpeg + b"\r\n")
                    time.sleep(1 / rate)
            if left:
                reset = struct.pack("ii", 1, 0)
                self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, reset)
                self.rfile.close()
                self.connection.close()

        def log_message(self, *arguments: object) -> None:
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://{LOGIN}@127.0.0.1:{server.server_port}/video?token=hunter3"
        finally:
            server.shutdown()
