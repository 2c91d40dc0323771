"""Paths in the tables that commands print."""

import os


def not_a_formula(path: str) -> str:
    """The apostrophe that guards other cells would make a path name no file."""
    return os.path.join(os.curdir, path) if path.startswith(tuple("=+-@'\t\r")) else path
