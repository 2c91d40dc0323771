"""Serves a model over HTTP, with TF Serving's REST API and a page to drop images on.

    keras-attr serve my_model

Given a model's folder, it takes up each new version, and skips one that is damaged. Given one
version's folder, it serves only that. On your own machine's address, it refuses other web
sites' pages and other host names. Like TF Serving, it takes gzipped bodies, and refuses
URL-safe base64 and a mix of named and bare `instances`.

A request that is too large, or has too many images, gets a 413. An unreadable image fails
alone. These get a 503 with `Retry-After: 1`, though health, status and metrics never wait:

- A request that finds the queue full, or has waited 30 seconds.
- A request while the bodies under way fill three times `--max-megabytes`. No body may take over
  half of what is free.
- An upload that is silent for 10 seconds, or stays under 16 KiB a second.

Beyond 200 refusals a second, further ones are held for up to a second. Large images take turns
to be decoded, so that together they hold at most 800 MB.

`--record` keeps each image once, with its EXIF data but not its name. It never deletes, so move
images out to make room.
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
    add(
        "--host",
        default="127.0.0.1",
        help="the address to listen on; 0.0.0.0 lets other machines in, with no password",
    )
    add(
        "--port",
        type=int,
        default=8501,
        metavar="N",
        help="the port to listen on, or 0 for a free one; default: %(default)s",
    )
    add(
        "--max-megabytes",
        type=int,
        default=_MOST_MEGABYTES,
        metavar="N",
        help="the largest request, also once it is unpacked; default: %(default)s",
    )
    add(
        "--max-images",
        type=int,
        default=_MOST_IMAGES,
        metavar="N",
        help="the most images in a request; default: %(default)s",
    )
    add(
        "--max-waiting",
        type=int,
        default=_MOST_WAITING,
        metavar="N",
        help="the most requests that may wait for a turn; default: %(default)s",
    )
    add("--record", type=Path, metavar="DIR", help="keep the images that go to review, for `label`")
    add(
        "--record-megabytes",
        type=int,
        default=_RECORDED_MEGABYTES,
        metavar="N",
        help="stop recording at this size; default: %(default)s",
    )
    add_engine_flag(parser)
    flags = parser.parse_args(argv)
    return console.run_command(lambda: serve(**vars(flags)))


if __name__ == "__main__":
    console.run_program(main)
