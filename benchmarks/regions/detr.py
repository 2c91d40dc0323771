"""Fine-tunes DETR on the first draw of ten images, for so many seconds. It needs PyTorch."""

import argparse
import itertools
import time

import numpy as np
import torch
from PIL import Image
from transformers import DetrForObjectDetection

from benchmarks.regions.data import Annotated, drawn, train_and_test
from benchmarks.regions.scores import average_precision

_SIDE = 512
_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


def pixels_of(picture: Image.Image, side: float) -> torch.Tensor:
    size = [round(side * length / max(picture.size)) for length in picture.size]
    values = (
        np.asarray(picture.convert("RGB").resize(size), np.float32) / 255 - _MEAN
    ) / _DEVIATION
    return torch.from_numpy(values).permute(2, 0, 1)[None]


def tuned(train: Annotated, seconds: float) -> DetrForObjectDetection:
    """The backbone is frozen, which gives about twice the steps. The rate falls near the end."""
    model = DetrForObjectDetection.from_pretrained(
        "facebook/detr-resnet-50", num_labels=len(train.names), ignore_mismatched_sizes=True
    )
    model.model.backbone.requires_grad_(False)
    head = list(model.class_labels_classifier.parameters())
    rest = [p for p in model.parameters() if p.requires_grad and all(p is not h for h in head)]
    optimizer = torch.optim.AdamW([{"params": head}, {"params": rest}], fused=True)
    rng, began = np.random.default_rng(0), time.monotonic()
    for row in itertools.cycle(range(len(train.paths))):
        if (share := (time.monotonic() - began) / seconds) > 1:
            break
        for group, rate in zip(optimizer.param_groups, (1e-3, 5e-5), strict=True):
            group["lr"] = rate * min(1, 3 * (1 - share))
        picture, boxes = Image.open(train.paths[row]), train.truths[row]
        edges = np.reshape([box[1:] for box in boxes], (-1, 4)) / np.tile(picture.size, 2)
        centred = np.hstack([(edges[:, :2] + edges[:, 2:]) / 2, edges[:, 2:] - edges[:, :2]])
        pixels = pixels_of(picture, _SIDE * rng.uniform(0.8, 1.2))
        if rng.random() < 0.5:
            pixels, centred[:, 0] = pixels.flip(-1), 1 - centred[:, 0]
        classes = torch.tensor([train.names.index(box[0]) for box in boxes], dtype=torch.long)
        labels = [{"class_labels": classes, "boxes": torch.from_numpy(centred).float()}]
        model(pixels, labels=labels).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()
        optimizer.zero_grad()
    return model


@torch.inference_mode()
def boxes_in(model: DetrForObjectDetection, picture: Image.Image, names: list[str]) -> list[tuple]:
    outputs = model(pixels_of(picture, _SIDE))
    scores, classes = outputs.logits[0].softmax(-1)[:, :-1].max(-1)
    centres, sides = np.split(outputs.pred_boxes[0].numpy() * np.tile(picture.size, 2), 2, axis=1)
    rows = np.column_stack([centres - sides / 2, centres + sides / 2, scores]).tolist()
    return [(names[label], *row) for label, row in zip(classes, rows, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", help="such as boxes/cars")
    parser.add_argument("seconds", type=float)
    flags = parser.parse_args()
    everything, test = train_and_test(flags.set)
    model = tuned(drawn(everything, 10, 0), flags.seconds)
    found = [boxes_in(model, Image.open(path), test.names) for path in test.paths]
    print(f"{flags.set}, AP: {average_precision(test, found):.1f}")


if __name__ == "__main__":
    main()
