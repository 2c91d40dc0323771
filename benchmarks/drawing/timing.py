"""Times a stroke's fill in the browser, beside the backbone's bare pass over as many pixels.

python -m benchmarks.drawing.timing
"""

import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

from benchmarks.drawing.server import started
from benchmarks.internals import backbone, worker_count
from benchmarks.regions.data import train_and_test

_SIZE, _SQUARE_SIDE = (640, 480), 560  # Of about the same area.
_STROKES, _PASSES = 20, 6
# From lifting the pointer until the new fill has been painted on the canvas.
_STOPWATCH = """() => {
  window.waits = [];
  let lifted;
  addEventListener("pointerup", (event) => (lifted = event.timeStamp), true);
  import("./draw.session.js").then(({ editor }) => {
    const { take } = editor;
    editor.take = (reply) => {
      const outcome = take(reply);
      Konva.stages[0].children[1].draw();
      waits.push(performance.now() - lifted);
      return outcome;
    };
  });
}"""


def fill_seconds(address: str) -> float:
    rng = np.random.default_rng(0)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"{address}/draw?task=masks")
        page.wait_for_selector("[data-settled=true]")
        page.evaluate(_STOPWATCH)
        for stroke in range(_STROKES):
            page.wait_for_timeout(500)
            page.keyboard.press("12"[stroke % 2])
            start = rng.uniform((450, 220), (750, 520))
            page.mouse.move(*start)
            page.mouse.down()
            page.mouse.move(*(start + rng.uniform(-60, 60, 2)), steps=8)
            page.mouse.up()
            page.wait_for_selector("[data-settled=true]")
        return float(np.median(page.evaluate("waits")[1:])) / 1000


def pass_seconds() -> tuple[float, float]:
    """Of one image alone, and of each when all cores have one."""
    encode, blank = backbone(_SQUARE_SIDE), np.zeros((_SQUARE_SIDE, _SQUARE_SIDE, 3), np.uint8)
    encode(blank)
    seconds = []
    for workers in (1, worker_count()):
        with ThreadPoolExecutor(workers) as pool:
            began = time.perf_counter()
            list(pool.map(encode, [blank] * _PASSES))
            seconds.append((time.perf_counter() - began) / _PASSES)
    return seconds[0], seconds[1]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "weeds.jpg")
        Image.open(train_and_test("masks/weeds")[1].paths[0]).resize(_SIZE).save(path)
        with started([path], "masks") as server:
            fill = fill_seconds(server.address)
    alone, shared = pass_seconds()
    print(f"A fill takes {1000 * fill:.0f} ms.")
    print(f"One pass takes {1000 * alone:.0f} ms, so the ratio is {fill / alone:.2f}.")
    print(f"With all cores busy it takes {1000 * shared:.0f} ms: {fill / shared:.2f}.")


if __name__ == "__main__":
    main()
