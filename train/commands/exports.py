"""What the commands on an exported model share."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from keras_attr.errors import InputError
from keras_attr.serving import versions
from keras_attr.serving.manifest import Manifest
from train.commands import console

if TYPE_CHECKING:
    from keras_attr import ExportedModel


def command_parser(name: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        f"keras-attr {name}", description=description, allow_abbrev=False
    )
    parser.add_argument(
        "model", type=Path, metavar="MODEL", help="a model's folder, or one version's"
    )
    return parser


def read_manifest(path: Path) -> Manifest:
    """What a model says about itself, which needs no TensorFlow."""
    if not any(path.glob("saved_model.pb")) and not any(path.glob("*/saved_model.pb")):
        raise InputError(
            f"{path} holds no exported model. A run writes one to saved_models/<name>."
        )
    return Manifest.read(versions.resolve(path))


def open_model(path: Path) -> "ExportedModel":
    # Read here too, so that a wrong path is answered before TensorFlow loads.
    read_manifest(path)
    console.import_tensorflow()
    import keras_attr

    return keras_attr.load(path)
