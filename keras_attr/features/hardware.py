"""Chooses the engine, the precision and XLA by device. It imports TensorFlow only if it must."""

import shutil
import sys
from pathlib import Path

from keras_attr.errors import UsageError

# Programs and runs of earlier releases say "litert" for the engine of CPUs, which is now ONNX.
ENGINES = ("auto", "onnx", "tensorflow", "litert")


def check_options(engine: str, precision: str, xla: str) -> None:
    if engine not in ENGINES:
        raise UsageError(f"engine is one of auto, onnx, tensorflow. Received: {engine!r}")
    is_known = precision in ("auto", "float32", "bfloat16") or (
        precision == "int8" and engine != "tensorflow"
    )
    if not is_known or xla not in ("auto", "on", "off"):
        raise UsageError(
            "precision is auto, float32 or bfloat16, and xla is auto, on or off. "
            f"Received: {precision!r} and {xla!r}"
        )


def uses_onnx(engine: str, precision: str, is_pretrained: bool) -> bool:
    """Whether to use ONNX Runtime. `auto` does on a CPU, unless a precision was asked for.

    A backbone that starts at random is small, or is trained. Converting it would not pay.
    """
    if engine != "auto":
        return engine != "tensorflow"
    return precision == "int8" or (precision == "auto" and is_pretrained and not _finds_gpu())


def _finds_gpu() -> bool:
    """Imports TensorFlow to ask only if NVIDIA's driver is installed."""
    return bool(sys.modules.get("tensorflow") or shutil.which("nvidia-smi")) and has_gpu()


def has_gpu() -> bool:
    import tensorflow as tf

    return bool(tf.config.get_visible_devices("GPU"))


def precision(asked: str) -> str:
    """Resolves `auto` to bfloat16 only where the hardware has it, since emulation is slow."""
    if asked != "auto":
        return asked
    import tensorflow as tf

    if gpus := tf.config.get_visible_devices("GPU"):
        details = [tf.config.experimental.get_device_details(gpu) for gpu in gpus]
        native = all(detail.get("compute_capability", (0, 0)) >= (8, 0) for detail in details)
    else:
        processor = Path("/proc/cpuinfo")
        native = processor.exists() and "avx512_bf16" in processor.read_text()
    return "bfloat16" if native else "float32"


def dtype_policy(asked: str) -> str:
    return "mixed_bfloat16" if precision(asked) == "bfloat16" else "float32"


def use_xla(asked: str, pays_on_cpu: bool) -> bool:
    """Whether to use XLA. On a CPU, it speeds up transformers and slows convolutions."""
    if asked != "auto":
        return asked == "on"
    return has_gpu() or pays_on_cpu
