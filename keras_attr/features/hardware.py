"""Chooses precision and XLA by device."""

from pathlib import Path

import tensorflow as tf


def has_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def precision(asked: str) -> str:
    """bfloat16 where the hardware has it; elsewhere it is emulated, and slower than float32."""
    if asked != "auto":
        return asked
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
    """On a CPU, XLA speeds up a transformer, and slows down convolutions and LDVA's head."""
    if asked != "auto":
        return asked == "on"
    return has_gpu() or pays_on_cpu
