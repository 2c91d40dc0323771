"""Chooses the engine for a frozen backbone, without importing TensorFlow if it can."""

import shutil
import sys

ENGINES = ("auto", "litert", "tensorflow")


def uses_litert(engine: str, precision: str, is_pretrained: bool) -> bool:
    """`auto` takes LiteRT on a CPU, unless a precision was asked for.

    A backbone that starts at random is small, or is trained. Converting it would not pay.
    """
    if engine != "auto":
        return engine == "litert"
    return precision == "auto" and is_pretrained and not _has_gpu()


def may_have_gpu() -> bool:
    """If so, choosing imports TensorFlow to ask."""
    return shutil.which("nvidia-smi") is not None


def _has_gpu() -> bool:
    if "tensorflow" not in sys.modules and not may_have_gpu():
        return False
    from keras_attr.features import hardware

    return hardware.has_gpu()
