"""Pictures of LDVA's codes, after Figures 2 and 3 of its paper, as uint8 RGB arrays."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from keras_attr.reporting.pictures import PART_COLOURS, new_figure, render


class Attribute(NamedTuple):
    name: str
    of_class: float
    predicted: float


def mixture(
    overlay: np.ndarray, name: str, code: np.ndarray, attributes: Sequence[Attribute]
) -> np.ndarray:
    """An image's parts, its `code` `[parts, prototypes]`, and the attributes of its class."""
    figure = new_figure(10.5, 3.6)
    grid = figure.add_gridspec(len(code), 3, width_ratios=(3, 3, 2))
    picture = figure.add_subplot(grid[:, 0])
    bars = figure.add_subplot(grid[:, 2])
    picture.imshow(overlay)
    picture.set_title(name[:40], parse_math=False)
    picture.axis("off")
    for part, (weights, colour) in enumerate(zip(code, PART_COLOURS, strict=False)):
        axes = figure.add_subplot(grid[part, 1], facecolor="0.25")
        axes.bar(np.arange(1, len(weights) + 1), weights, color=colour / 255)
        axes.set(yticks=[], ylim=(min(code.min(), 0), code.max() or 1))
        axes.tick_params(labelbottom=part == len(code) - 1)
    axes.set_xlabel("The weight of each prototype")
    names, of_class, predicted = zip(*attributes, strict=True)
    places = -np.arange(len(names))
    bars.barh(places, of_class, color="0.8", label="its class")
    bars.plot(predicted, places, "o", label="from the code")
    bars.set_yticks(places, [label[-36:] for label in names], fontsize=8, parse_math=False)
    bars.set_xticks([0], ["average class"], fontsize=8)
    bars.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, fontsize=8, frameon=False)
    return render(figure)


def code_grid(rows: Mapping[str, np.ndarray], classes: Sequence[str]) -> np.ndarray:
    """Each row holds a code for each class, which is drawn as a square."""
    figure = new_figure(1.4 + 0.85 * len(classes), 0.3 + 0.85 * len(rows))
    grid = figure.subplots(len(rows), len(classes), squeeze=False)
    reach = np.percentile(np.abs(list(rows.values())), 99) or 1
    for line, (caption, codes) in zip(grid, rows.items(), strict=True):
        side = math.ceil(math.sqrt(codes.shape[1]))
        for axes, code in zip(line, codes, strict=True):
            square = np.pad(code, (0, -len(code) % side)).reshape(-1, side)
            axes.imshow(square, "RdBu_r", vmin=-reach, vmax=reach)
            axes.set(xticks=[], yticks=[])
        line[0].set_ylabel(caption, rotation=0, ha="right", va="center", fontsize=9)
    for axes, name in zip(grid[0], classes, strict=True):
        axes.set_title(name[:11], fontsize=9, parse_math=False)
    return render(figure)
