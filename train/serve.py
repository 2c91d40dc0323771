"""Serves a model over HTTP, with TF Serving's REST API and a page to drop images on.

python -m train.serve saved_models/fsl-birds
"""

import os
import threading
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from keras_attr.errors import InputError
from keras_attr.names import printable
from train.commands import console
from train.commands.console import require_serve_extra
from train.commands.exports import add_engine_flag, command_parser, read_manifest

_MOST_MEGABYTES = 64
_MOST_IMAGES = 64
_MOST_WAITING = 64
_RECORDED_MEGABYTES = 1024


def serve(
    model: str | os.PathLike[str],
    host: str = "127.0.0.1",
    port: int = 8501,
    *,
    engine: str = "auto",
    max_megabytes: int = _MOST_MEGABYTES,
    max_images: int = _MOST_IMAGES,
    max_waiting: int = _MOST_WAITING,
    record: str | os.PathLike[str] | None = None,
    record_megabytes: int = _RECORDED_MEGABYTES,
) -> None:
    """Does what `keras-attr serve` does, until the process is interrupted."""
    sizes = {
        "--max-megabytes": max_megabytes,
        "--max-images": max_images,
        "--max-waiting": max_waiting,
        "--record-megabytes": record_megabytes,
    }
    for flag, size in sizes.items():
        if size < 1:
            raise InputError(f"{flag} must be at least 1. Received: {size}")
    read_manifest(Path(model))
    require_serve_extra()
    console.quieten_tensorflow()
    from train.web import hosting
    from train.web.admission import Limits
    from train.web.recording import Recorder
    from train.web.served_model import ServedModel
    from train.web.serving_app import serving_app

    with hosting.listen(host, port) as listener:
        served, stop = ServedModel(Path(model), engine), threading.Event()
        limits = Limits(max_megabytes * 2**20, max_images, max_waiting)
        recorder = None if record is None else Recorder(Path(record), record_megabytes * 2**20)
        app = serving_app(served, limits, hosting.is_loopback(listener.getsockname()[0]), recorder)
        threading.Thread(target=served.watch, args=(stop,), daemon=True).start()
        address, name = hosting.address_of(listener), printable(served.name)
        print(f"Serving {name}, version {served.newest.number}, at {address}/")
        if warning := served.newest.manifest.warning:
            print(printable(warning))
        if recorder:
            print(f"Images that go to review are kept in {printable(recorder.folder)}.")
        print(f"TF Serving's API: {address}/v1/models/{quote(served.name)}", flush=True)
        try:
            hosting.run(app, listener)
        finally:
            stop.set()


def main(argv: Sequence[str] | None = None) -> int:
    parser = command_parser("serve", __doc__)
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="0.0.0.0 lets other machines in, with no password")
    add("--port", type=int, default=8501, metavar="N", help="0 takes a free one")
    add("--max-megabytes", type=int, default=_MOST_MEGABYTES, metavar="N", help="of a request")
    add("--max-images", type=int, default=_MOST_IMAGES, metavar="N", help="in a request")
    add(
        "--max-waiting",
        type=int,
        default=_MOST_WAITING,
        metavar="N",
        help="requests that may wait for a turn; more are told to try again",
    )
    add("--record", type=Path, metavar="DIR", help="keep the images that go to review, for `label`")
    add(
        "--record-megabytes",
        type=int,
        default=_RECORDED_MEGABYTES,
        metavar="N",
        help="keep no more than this; default: %(default)s",
    )
    add_engine_flag(parser)
    flags = parser.parse_args(argv)
    return console.run_command(lambda: serve(**vars(flags)))


if __name__ == "__main__":
    console.run_program(main)
