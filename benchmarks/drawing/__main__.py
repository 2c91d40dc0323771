"""Counts a simulated person's actions in the workbench, and times its answers.

python -m benchmarks.drawing boxes/cars boxes/nuclei
"""

import argparse
import functools
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.drawing.boxer import boxed
from benchmarks.drawing.painter import with_stroke
from benchmarks.drawing.server import Server, started
from benchmarks.regions.data import UNLABELLED, Annotated, train_and_test
from train.drawing.marks import run_lengths

_OF_BOXES, _OF_MASKS, _STROKES = 10, 5, 6


def box(server: Server, images: Annotated, clicks: bool, seed: int) -> str:
    actions, things, waits = [], [], []

    def propose(opened: dict[str, Any], marks: dict[str, Any]) -> list[dict[str, Any]]:
        began = time.perf_counter()
        boxes = server.propose(opened, marks)["boxes"]
        waits.append(time.perf_counter() - began)
        return boxes

    for _ in range(_OF_BOXES):
        opened = server.next_image()
        truth = images.truths[int(Path(opened["image"]).stem)]
        marks, count = boxed(truth, functools.partial(propose, opened), clicks, seed)
        server.save(opened, marks)
        actions.append(count)
        things.append(len(truth))
    return (
        f"{sum(actions)} actions for {sum(things)} things, {sum(actions) / sum(things):.2f} each "
        f"({actions} for {things}); a proposal takes {np.median(waits):.2f} s"
    )


def paint(server: Server, images: Annotated) -> str:
    fills, truths, waits = [], [], []
    for _ in range(_OF_MASKS):
        opened = server.next_image()
        truths.append(truth := images.truths[int(Path(opened["image"]).stem)])
        strokes, fill = np.full_like(truth, UNLABELLED), None
        for stroke in range(_STROKES + 1):
            strokes = with_stroke(strokes, fill, truth) if stroke else strokes
            marks = {"classes": images.names, "strokes": run_lengths(strokes), "whole": None}
            began = time.perf_counter()
            reply = server.propose(opened, marks)
            waits += [time.perf_counter() - began] * bool(stroke)
            if runs := reply["fill"]:
                numbers = np.array([images.names.index(name) for name in reply["classes"]])
                fill = np.repeat(numbers[runs[::2]], runs[1::2]).reshape(truth.shape)
        assert fill is not None
        fills.append(fill)
        server.save(opened, marks | {"whole": run_lengths(fill)})
    found, true = (np.concatenate([mask.ravel() for mask in masks]) for masks in (fills, truths))
    overlaps = [
        np.sum((found == label) & (true == label)) / np.sum((found == label) | (true == label))
        for label in range(1, len(images.names))
    ]
    return (
        f"overlap {100 * np.mean(overlaps):.1f} from {_STROKES} strokes an image; "
        f"a fill takes {1000 * np.median(waits):.0f} ms"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--train", action="store_true", help="use the training images")
    parser.add_argument("--clicks", action="store_true", help="click, and draw no boxes")
    parser.add_argument("--whole-pile", action="store_true", help="let it choose the images")
    flags = parser.parse_args()
    for name in flags.sets:
        pile, is_masks = train_and_test(name)[not flags.train], "masks" in name
        count = len(pile.paths) if flags.whole_pile else _OF_MASKS if is_masks else _OF_BOXES
        for seed in range(flags.draws):
            images = pile.take(np.random.default_rng(seed).permutation(len(pile.paths))[:count])
            with started(images.paths, "masks" if is_masks else "boxes") as server:
                told = (
                    paint(server, images) if is_masks else box(server, images, flags.clicks, seed)
                )
            print(f"{name}, draw {seed}: {told}", flush=True)


if __name__ == "__main__":
    main()
