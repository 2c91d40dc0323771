"""`keras-attr COMMAND`: the same as `python -m train.COMMAND`, which a `train.py` would hide."""

import argparse
import importlib
import sys
from typing import NoReturn

from train.commands import console

COMMANDS = (
    "run",
    "predict",
    "teach",
    "evaluate",
    "export",
    "versions",
    "serve",
    "audit",
    "label",
    "tables",
    "study",
)


def main() -> int:
    parser = argparse.ArgumentParser("keras-attr", epilog="COMMAND --help describes each.")
    parser.add_argument("command", choices=COMMANDS)
    command = parser.parse_args(sys.argv[1:2]).command
    return importlib.import_module(f"train.{command}").main(sys.argv[2:])


def program() -> NoReturn:
    console.run_program(main)
