"""Chooses precision and XLA by device."""

import tensorflow as tf
from numpy._core._multiarray_umath import __cpu_features__

from train.recipes.fields import Recipe


def precision(recipe: Recipe) -> str:
    """bfloat16 where the hardware has it; elsewhere it is emulated, and slower than float32."""
    if recipe.precision != "auto":
        return recipe.precision
    if gpus := tf.config.get_visible_devices("GPU"):
        details = [tf.config.experimental.get_device_details(gpu) for gpu in gpus]
        native = all(detail.get("compute_capability", (0, 0)) >= (8, 0) for detail in details)
    else:
        native = __cpu_features__.get("AVX512BF16", False)
    return "bfloat16" if native else "float32"


def use_xla(recipe: Recipe, pays_on_cpu: bool) -> bool:
    """On a CPU, XLA speeds up a transformer, and slows down convolutions and LDVA's head."""
    if recipe.xla != "auto":
        return recipe.xla == "on"
    return bool(tf.config.get_visible_devices("GPU")) or pays_on_cpu
