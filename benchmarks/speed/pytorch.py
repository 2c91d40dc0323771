"""The same work in PyTorch eager, with random weights and inputs that are already in memory."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
import transformers

from benchmarks.speed import timing

_PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16}
_CHANNELS, _SIDE, _PARTS, _PROTOTYPES = 384, 16, 4, 64


def backbone(name: str) -> timing.Variants:
    if name == "resnet18":
        config: Any = transformers.ResNetConfig(
            layer_type="basic", depths=[2, 2, 2, 2], hidden_sizes=[64, 128, 256, 512]
        )
    else:
        config = transformers.Dinov2Config(hidden_size=_CHANNELS, num_attention_heads=6)
    pixels = torch.rand(timing.BATCH_SIZE, 3, timing.IMAGE_SIZE, timing.IMAGE_SIZE)
    variants: timing.Variants = {}
    for precision, dtype in _PRECISIONS.items():
        layout = {"dtype": dtype, "memory_format": torch.channels_last}
        network = transformers.AutoModel.from_config(config).eval().to(**layout)
        forward = torch.inference_mode()(network.forward)
        variants[precision] = (partial(forward, pixels.to(**layout)), len(pixels))
    return variants


class Head(torch.nn.Module):
    """`tuned`'s zero-shot model without its backbone. Gives the loss."""

    def __init__(self) -> None:
        super().__init__()
        self.grouping = torch.nn.Linear(_CHANNELS, _PARTS * _CHANNELS)
        self.projection, self.dictionary = (
            torch.nn.Parameter(0.03 * torch.randn(_PARTS + 1, _PROTOTYPES, _CHANNELS))
            for _ in range(2)
        )
        self.predictor = torch.nn.Linear((_PARTS + 1) * _PROTOTYPES, timing.HEAD_ATTRIBUTES)
        self.classes = F.normalize(torch.randn(timing.HEAD_CLASSES, timing.HEAD_ATTRIBUTES))
        self.mean = torch.zeros(_PARTS + 1, _CHANNELS)
        places = torch.cartesian_prod(*[torch.linspace(0, 1, _SIDE)] * 2)
        self.distances = torch.cdist(places, places) ** 2

    def forward(self, cells: Any, summary: Any, labels: Any) -> Any:
        grouping = self.grouping(_standardized(cells.mean(1)) / _CHANNELS)
        logits = grouping.view(-1, _PARTS, _CHANNELS) @ cells.mT
        attention = torch.sigmoid(3 * (_standardized(logits) - 1.5))
        weights = attention / attention.sum(-1, keepdim=True)
        pooled = torch.cat([weights @ cells, summary[:, None]], 1)
        slots = _standardized(pooled - self.mean)
        self.mean = self.mean.lerp(pooled.detach().mean(0), 0.05)
        code = torch.einsum("nmc,mkc->nmk", F.dropout(slots, 0.2), self.projection)
        rebuilt = torch.einsum("nmk,mkc->nmc", code, self.dictionary)
        scores = F.normalize(self.predictor(code.flatten(1))) @ self.classes.T

        compactness = (weights * self.distances[weights.argmax(-1)]).sum((1, 2))
        rivals = weights / weights.amax(-1, keepdim=True)
        strongest = (rivals[:, None] * (1 - torch.eye(_PARTS))[..., None]).amax(2)
        diversity = (weights * (strongest - 0.02)).sum((1, 2))
        error = (rebuilt - slots.detach()).square().mean(-1).sum(-1)
        others = 1.25 * compactness + 0.25 * diversity + 0.06 * error
        return F.cross_entropy(15 * scores, labels) + others.mean()


def _standardized(values: Any) -> Any:
    return F.layer_norm(values, values.shape[-1:])


def head() -> timing.Variants:
    cells = torch.randn(timing.HEAD_IMAGES, _SIDE**2, _CHANNELS).half()
    summaries = torch.randn(timing.HEAD_IMAGES, _CHANNELS).half()
    labels = torch.randint(timing.HEAD_CLASSES, (timing.HEAD_IMAGES,))
    model = Head()
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3, weight_decay=0.05)

    def step() -> None:
        rows = torch.randint(timing.HEAD_IMAGES, (timing.HEAD_BATCH_SIZE,))
        optimizer.zero_grad()
        model(cells[rows].float(), summaries[rows].float(), labels[rows]).backward()
        optimizer.step()

    return {"float32": (step, timing.HEAD_BATCH_SIZE)}


if __name__ == "__main__":
    timing.answer({"backbone": backbone, "head": head})
