"""What the commands on an exported model share."""

import argparse
from pathlib import Path

from keras_attr.features.hardware import ENGINES
from keras_attr.store import versions
from keras_attr.store.manifest import Manifest
from train.commands.parsers import documented_parser


def command_parser(name: str, description: str | None) -> argparse.ArgumentParser:
    parser = documented_parser(name, description)
    parser.add_argument(
        "model",
        type=Path,
        metavar="MODEL",
        help="a model's folder, which means its newest version, or one version's folder",
    )
    return parser


def add_engine_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--engine",
        choices=ENGINES,
        default="auto",
        help="tensorflow runs the SavedModel itself, and can use a GPU; by default a quicker "
        "engine for CPUs gives the answers that the run scored",
    )


def read_manifest(path: Path) -> Manifest:
    return Manifest.read(versions.resolve(path))
