"""The same work in PyTorch eager, with random weights and inputs that are already in memory."""

from functools import partial

import torch
import transformers

from benchmarks.speed import timing

_PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16}
_BATCH_SIZES = (1, 4, 16)


def backbone() -> timing.Variants:
    config = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6)
    pixels = torch.rand(max(_BATCH_SIZES), 3, timing.IMAGE_SIZE, timing.IMAGE_SIZE)
    variants: timing.Variants = {}
    for precision, dtype in _PRECISIONS.items():
        layout = {"dtype": dtype, "memory_format": torch.channels_last}
        network = transformers.AutoModel.from_config(config).eval().to(**layout)
        forward = torch.inference_mode()(network.forward)
        # Where bfloat16 is emulated, it is many times slower.
        is_native = dtype == torch.float32 or torch.cpu.get_capabilities().get("avx512_bf16")
        for size in _BATCH_SIZES if is_native else _BATCH_SIZES[:1]:
            variants[f"{precision}, batch {size}"] = (
                partial(forward, pixels[:size].to(**layout)),
                size,
            )
    return variants


if __name__ == "__main__":
    timing.answer(backbone())
