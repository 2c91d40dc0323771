"""Says what images show: files, a clip, a growing folder or a live stream.

    keras-attr predict my_model photo.jpg more_photos --format csv
    keras-attr predict my_model inbox --watch --out answers.csv

An unreadable image is named, and the rest are answered. JSON has the fields of
`keras_attr.Prediction`. CSV has one row for each image, or with `--top-k` one for each of its
best labels. Nothing is overwritten: a different file of the same name gets a number.

`--sort-into` uses the folders `unknown` and `review` too. An image with tags goes to the folder
of each, or to `untagged`. It and `--explain` need image files, and no clip or archive.

`--explain` shows the nearest training images only if this machine's cache has them. For a
zero-shot model it lists the attributes that most raised the winner above the runner-up, where
"not x" means that less of x did. JSON gives each one's `place` as shares of the width and
height. With few photographed classes, or for an attribute such as "fast", that is only a rough
guide.

`--correct` takes `yes`, `no`, a word from that column, or a number in the table's units. One
correction in ten is taken to be wrong, so none rules a class out, and the model does not
change. It needs a table of at most 500,000 cells, and the other exports take no corrections.

`--draw` keeps each image's name and sub-folders, and gives the path in `drawn`. A PNG stays a
PNG, and other images become JPEGs. A clip or a stream becomes an MP4 without sound, of at most
1,024 pixels a side. Letters other than Latin, Greek, Cyrillic, Arabic and Hebrew need an
installed font, such as Noto Sans CJK.

Under `--watch`, Ctrl-C or SIGTERM is the usual way to stop, and gives exit code 0. In a folder:

- A file is answered once it is whole and has rested, for half a second if it is a JPEG or PNG
  and otherwise for two. A hidden file, or one such as `a.jpg.part`, waits to be renamed.
- A file that stays unreadable gets a row with an `error`. One that is mended, renamed or
  overwritten with another image gets another row.
- With `--out`, or on Linux with `>>`, the same command continues after a stop. The answered
  files are listed beside the output, as in `.answers.csv.journal`. Remove the output to start
  over. One that was edited, or was begun with another folder, model or flags, is refused.
- A newer version of the model is taken at the next start.
- Clips, archives and links to folders are left out. On a network drive that reports no changes,
  a sweep of about 2,000 files a second finds them.

A camera is `camera:0`, `/dev/video0`, or on Windows `"camera:USB Camera"`. A stream's address
begins with rtsp, rtsps, rtmp, rtmps, http, https, tcp or udp:

- Each row has the `seconds` since the start, and the `time` at which its frame arrived.
- Every frame is decoded, so the machine must decode as fast as the stream plays.
- A connection that breaks or is silent for 10 seconds is tried again, for `--patience`.
- Rows and messages hide the address's user, password and query, but not a key in its path.
  Other users of the machine can see the whole command.
- A server's certificate is checked. To trust a camera's own, name it in `SSL_CERT_FILE`.
"""

import argparse
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from input_pipelines.live import is_live, without_secrets
from input_pipelines.shots import holds_images
from keras_attr.errors import InputError
from train.commands import console
from train.commands.exports import add_engine_flag, command_parser
from train.predicting import drawing, jobs
from train.predicting.formats import FORMATS
from train.predicting.output import check_unused


def main(argv: Sequence[str] | None = None) -> int:
    given, parser = list(sys.argv[1:] if argv is None else argv), _parser()
    refuse = parser.error

    def refuse_without_secrets(message: str) -> NoReturn:
        for address in filter(is_live, given):
            for quoted in (repr(address)[1:-1], address):
                message = message.replace(quoted, without_secrets(address))
        refuse(message)

    parser.error = refuse_without_secrets  # type: ignore[method-assign]
    flags = parser.parse_intermixed_args(given)
    return console.run_command(lambda: _predict(flags))


def _parser() -> argparse.ArgumentParser:
    parser = command_parser("predict", __doc__)
    add = parser.add_argument
    add(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="an image, a folder, an archive, a clip, camera:0, or an address such as rtsp://…",
    )
    add(
        "--watch",
        action="store_true",
        help="follow a folder as it grows, or a stream across breaks",
    )
    add(
        "--every",
        type=float,
        metavar="SECONDS",
        help="the time between answered frames, or 0 for all; default: 1 for a clip, and 0 for a"
        " live source",
    )
    add(
        "--patience",
        type=float,
        default=30,
        metavar="SECONDS",
        help="how long to wait for an unfinished file or a broken stream; default: 30",
    )
    add(
        "--top-k",
        type=int,
        metavar="N",
        help="how many labels to give; default: 5 classes or every tag, and in CSV the best",
    )
    add(
        "--format",
        choices=FORMATS,
        help="how to print the answers; default: the suffix of --out, or else table",
    )
    add("--out", type=Path, metavar="FILE", help="write to a new file, which --watch can continue")
    add("--draw", type=Path, metavar="DIR", help="write the images or clips with their answers")
    add("--masks", type=Path, metavar="DIR", help="for a model of masks: write a PNG of each")
    add(
        "--explain",
        type=Path,
        metavar="DIR",
        help="draw the evidence, the parts and the nearest training images there",
    )
    add(
        "--unknown-threshold",
        type=float,
        metavar="X",
        help="flag images whose unknown score is higher; default: the model's own",
    )
    add(
        "--correct",
        action="append",
        default=[],
        metavar="ATTRIBUTE=VALUE",
        help="for a zero-shot model: what you know of the images, as in stripes=yes; repeatable",
    )
    add("--sort-into", type=Path, metavar="DIR", help="copy each image to a folder for its class")
    add("--link", action="store_true", help="with --sort-into: make links in place of copies")
    add_engine_flag(parser)
    return parser


def _predict(flags: argparse.Namespace) -> int | None:
    if not flags.format:
        suffix = flags.out.suffix[1:].lower() if flags.out else ""
        flags.format = suffix if suffix in FORMATS else "table"
    address = next(filter(is_live, flags.sources), None)
    _check_values(flags)
    _check_combination(flags, has_live_source=bool(address))
    if flags.out and not flags.watch:
        check_unused(flags.out)
    for flag, folder in (("--draw", flags.draw), ("--masks", flags.masks)):
        if folder:
            drawing.check_folder(flag, folder, [] if address else list(map(Path, flags.sources)))
    try:
        if address:
            jobs.follow_live(flags, address)
        elif flags.watch:
            jobs.watch_folders(flags)
        else:
            jobs.answer_files(flags)
    except KeyboardInterrupt:
        # The usual message promises that the same command continues.
        print("Interrupted. Not every image was answered.", file=sys.stderr)
        return 130
    return None


def _check_values(flags: argparse.Namespace) -> None:
    if is_live(str(flags.model)):
        raise InputError("The model's folder comes first, and then the camera or the address.")
    if flags.top_k is not None and flags.top_k < 1:
        raise InputError(f"--top-k must be at least 1. Received: {flags.top_k}")
    for name, seconds in (("--every", flags.every), ("--patience", flags.patience)):
        if seconds is not None and not 0 <= seconds < math.inf:
            raise InputError(f"{name} must be 0 or more seconds. Received: {seconds}")


def _check_combination(flags: argparse.Namespace, has_live_source: bool) -> None:
    if flags.link and not flags.sort_into:
        raise InputError("--link needs --sort-into DIR.")
    if flags.correct and flags.explain:
        raise InputError("--explain shows what the image alone says, so it takes no --correct.")
    if has_live_source and len(flags.sources) > 1:
        raise InputError("A camera or a stream must be the only source. Start a command for each.")
    if flags.watch and flags.format in ("json", "coco"):
        raise InputError("--watch never finishes a JSON list. Use --format jsonl or csv.")
    if flags.sort_into or flags.explain:
        if flags.watch:
            raise InputError("--sort-into and --explain do not work with --watch.")
        if has_live_source or any(holds_images(Path(text)) for text in flags.sources):
            raise InputError(
                "--sort-into and --explain need image files, and no clip, stream or archive."
            )


if __name__ == "__main__":
    console.run_program(main)
