"""Makes image models from a few labels, and says how far to trust them.

    keras-attr run my_photos
    keras-attr run --help

`keras-attr COMMAND` is the same as `python -m train.COMMAND`. Results go to standard output,
and messages to standard error. The exit code is 2 for a mistake in the input, 1 for a failed
run, and 130 for an interruption. The commands read these from the environment:

- `KERAS_ATTR_DATA` and `KERAS_ATTR_CACHE` are the defaults of `--data-dir` and `--cache-dir`.
- `KERAS_ATTR_CACHE_GB` limits the features and graphs in the cache. The default is 10.
- `KERAS_ATTR_BOXES_ON` is `stored` or `upright`, as your labelling tool showed photographs.
- `TF_CPP_MIN_LOG_LEVEL=0` shows TensorFlow's notices, which are otherwise hidden.
- `TF_ENABLE_ONEDNN_OPTS=0` turns off oneDNN, the fast CPU routines that are turned on for x86.
"""

import importlib
import sys
from typing import NoReturn

from train.commands import console
from train.commands.parsers import documented_parser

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
    "audit": "find wrong labels, duplicates and images of no class",
    "label": "go from a pile of images to a model, in the browser",
    "search": "find images by an example, or by words",
    "tables": "make the LDVA paper's tables",
    "study": "run the attribute transfer paper's study",
}


def main() -> int:
    parser = documented_parser("", __doc__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        commands.add_parser(name, help=purpose)
    command = parser.parse_args(sys.argv[1:2]).command
    return importlib.import_module(f"train.{command}").main(sys.argv[2:])


def program() -> NoReturn:
    console.run_program(main)
