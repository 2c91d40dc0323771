"""Pictures for TensorBoard, the report and `predict --explain`, as uint8 RGB arrays."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

PART_COLOURS = np.array(
    [
        (255, 60, 60),
        (60, 220, 60),
        (70, 130, 255),
        (255, 220, 40),
        (240, 80, 240),
        (40, 230, 230),
        (255, 150, 30),
        (255, 255, 255),
    ]
)
TILE, SHEET_IMAGES = 128, 8
_MOST_TICKS = 110


def overlay(pixels: np.ndarray, attention: np.ndarray) -> np.ndarray:
    """Tints each part's region of the image, which turns grey so that the tints stand out."""
    size = pixels.shape[1::-1]
    maps = np.stack(
        [
            np.asarray(Image.fromarray(part).resize(size, Image.Resampling.BICUBIC))
            for part in attention.astype(np.float32)
        ]
    ).clip(0, 1)
    tint = PART_COLOURS[maps.argmax(axis=0) % len(PART_COLOURS)]
    strength = 0.65 * maps.max(axis=0)[..., None]
    grey = 0.85 * pixels.mean(axis=-1, keepdims=True)
    return (grey * (1 - strength) + tint * strength).astype("uint8")


def spotlight(pixels: np.ndarray, strength: np.ndarray) -> np.ndarray:
    """Dims the image where a map in 0–1 is low. Its colours may be the evidence, so they stay."""
    light = Image.fromarray(strength.astype(np.float32)).resize(
        pixels.shape[1::-1], Image.Resampling.BICUBIC
    )
    return (pixels * (0.2 + 0.8 * np.asarray(light).clip(0, 1)[..., None] ** 0.7)).astype("uint8")


def outlined(pixels: np.ndarray, heat_map: np.ndarray) -> np.ndarray:
    """Draws a line around the places where the map passes both 1 and half of its peak.

    A glaring flaw changes how the backbone sees the whole part, and lifts all of it over 1.
    """
    heat_map = heat_map / max(heat_map.max() / 2, 1)
    size, width = pixels.shape[1::-1], max(max(pixels.shape[:2]) // 200, 2)
    inside = np.asarray(Image.fromarray(heat_map).resize(size, Image.Resampling.BICUBIC)) > 1
    # Reaching over the image's edge closes the line there.
    padded, lined = np.pad(inside, width), pixels.copy()
    shifted = [np.roll(padded, step, axis) for step in (-width, width) for axis in (0, 1)]
    lined[inside & ~np.all(shifted, axis=0)[width:-width, width:-width]] = (255, 0, 60)
    return lined


def part_sheet(images: Sequence[np.ndarray], attention: np.ndarray) -> np.ndarray:
    """A row of images above a row of their overlays."""
    tiles = [np.asarray(Image.fromarray(image).resize((TILE, TILE))) for image in images]
    tinted = [overlay(tile, maps) for tile, maps in zip(tiles, attention, strict=True)]
    return np.vstack([np.hstack(tiles), np.hstack(tinted)])


def trade_off(curve: Sequence[dict[str, float]], chosen: dict[str, float]) -> np.ndarray:
    axes = small_figure().add_subplot()
    axes.plot([point["seen"] for point in curve], [point["unseen"] for point in curve])
    axes.plot(chosen["seen"], chosen["unseen"], "o", label="the penalty that was chosen")
    axes.set(xlabel="Seen classes, %", ylabel="Unseen classes, %", xlim=(0, 101), ylim=(0, 101))
    axes.legend(loc="lower left")
    axes.grid(alpha=0.3)
    return render(axes.figure)


def heat_map(weights: np.ndarray, rows: Sequence[str], columns: Sequence[str]) -> np.ndarray:
    """Attention from targets (`rows`) to sources; a run of equal column names shares one tick."""
    axes = new_figure(9, min(2 + 0.13 * len(rows), 15)).add_subplot()
    image = axes.imshow(weights, aspect="auto", interpolation="nearest", vmin=0)
    axes.figure.colorbar(image, label="attention", aspect=40)
    starts = [
        index for index, name in enumerate(columns) if index == 0 or columns[index - 1] != name
    ]
    ends = [*starts[1:], len(columns)]
    middles = [(start + end - 1) / 2 for start, end in zip(starts, ends, strict=True)]
    axes.set_xticks(middles, [columns[index][:40] for index in starts], parse_math=False)
    for start in starts[1:]:
        axes.axvline(start - 0.5, color="white", linewidth=0.8)
    if len(rows) <= _MOST_TICKS:
        size = 7 if len(rows) > 20 else 10
        axes.set_yticks(range(len(rows)), [r[:40] for r in rows], fontsize=size, parse_math=False)
    axes.set(xlabel="Source", ylabel="Target")
    return render(axes.figure)


def small_figure() -> Any:
    """One whose letters can be read when it is shrunk to a phone's width."""
    return new_figure(3.4, 3.4, dpi=140)


def new_figure(width: float, height: float, dpi: int = 100) -> Any:
    from matplotlib.figure import Figure  # Slow to import, and overlays do without it.

    return Figure((width, height), dpi=dpi, layout="constrained")


def render(figure: Any) -> np.ndarray:
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    canvas = FigureCanvasAgg(figure)
    with warnings.catch_warnings():
        # The bundled font lacks some scripts; the tables give the same names in full.
        warnings.filterwarnings("ignore", "Glyph")
        canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]
