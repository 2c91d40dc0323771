"""What the commands on an exported model share."""

import argparse
from pathlib import Path

from keras_attr.errors import InputError
from keras_attr.features.choice import ENGINES
from keras_attr.serving import versions
from keras_attr.serving.exported_model import ExportedModel
from keras_attr.serving.manifest import Manifest
from train.commands import console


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
        help="tensorflow runs the SavedModel itself; default: the LiteRT form, if there is one",
    )


def read_manifest(path: Path) -> Manifest:
    """What a model says about itself, which needs no TensorFlow."""
    if not any(path.glob("saved_model.pb")) and not any(path.glob("*/saved_model.pb")):
        raise InputError(
            f"{path} holds no exported model. A run writes one to saved_models/<name>."
        )
    return Manifest.read(versions.resolve(path))


def open_model(path: Path, engine: str = "auto") -> ExportedModel:
    read_manifest(path)
    model = ExportedModel(path, engine=engine)
    if model.engine == "tensorflow":
        console.import_tensorflow()
    return model
