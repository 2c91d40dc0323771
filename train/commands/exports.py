"""What the commands on an exported model share."""

import argparse
from pathlib import Path

from keras_attr.features.hardware import ENGINES
from keras_attr.store import versions
from keras_attr.store.manifest import Manifest


def command_parser(name: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        f"keras-attr {name}", description=description, allow_abbrev=False
    )
    parser.add_argument(
        "model", type=Path, metavar="MODEL", help="a model's folder, or one version's"
    )
    return parser


def add_engine_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--engine",
        choices=ENGINES,
        default="auto",
        help="tensorflow runs the SavedModel itself; default: a quicker one for CPUs",
    )


def read_manifest(path: Path) -> Manifest:
    return Manifest.read(versions.resolve(path))
