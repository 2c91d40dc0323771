"""`keras-attr COMMAND`: the same as `python -m train.COMMAND`, which a `train.py` would hide."""

import argparse
import importlib
import sys
from typing import NoReturn

from train.commands import console

COMMANDS = {
    "run": "make a model from images, score it and export it",
    "predict": "say what images show",
    "teach": "add, replace or remove classes, without training",
    "shrink": "teach a smaller and quicker model, from a pile of images",
    "evaluate": "score a model on labelled images",
    "compare": "score two versions of a model on the same images",
    "export": "write a model for phones, ONNX Runtime, a web page or a container",
    "versions": "list a model's versions, or go back to one",
    "serve": "answer over HTTP, with a page to drop images on",
    "audit": "find wrong labels, duplicates and strays",
    "label": "go from a pile of images to a model, in the browser",
    "search": "find images by an example, or by words",
    "tables": "make the LDVA paper's tables",
    "study": "run the attribute transfer paper's study",
}


def main() -> int:
    parser = argparse.ArgumentParser("keras-attr", epilog="COMMAND --help describes each.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        commands.add_parser(name, help=purpose)
    command = parser.parse_args(sys.argv[1:2]).command
    return importlib.import_module(f"train.{command}").main(sys.argv[2:])


def program() -> NoReturn:
    console.run_program(main)
