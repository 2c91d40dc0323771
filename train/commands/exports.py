"""What the commands on an exported model share."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from keras_attr.errors import InputError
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


def open_model(path: Path) -> "ExportedModel":
    # Checked here too, so that a wrong path is answered before TensorFlow loads.
    if not any(path.glob("saved_model.pb")) and not any(path.glob("*/saved_model.pb")):
        raise InputError(
            f"{path} holds no exported model. A run writes one to saved_models/<name>."
        )
    console.import_tensorflow()
    import keras_attr

    return keras_attr.load(path)


def printable(text: object) -> str:
    """Names cannot then move the cursor or recolour the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))
