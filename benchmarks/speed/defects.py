"""A defect model's time against its backbone's, and how it grows with the good images.

python -m benchmarks.speed.defects

The parts are synthetic washers of 448 px.
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import keras_attr
from benchmarks import internals
from tests.washers import washer

_GOOD_IMAGES, _TURNS = (20, 200), 15


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    encoder, image = internals.backbone(448), np.asarray(washer(999, True)[0])
    with tempfile.TemporaryDirectory() as scratch:
        for count in _GOOD_IMAGES:
            detector = keras_attr.DefectDetector().fit([washer(seed)[0] for seed in range(count)])
            detector.save(Path(scratch, str(count)))
            model = keras_attr.load(Path(scratch, str(count)))
            ratio = statistics.median(
                seconds(lambda: model.predict([image])) / seconds(lambda: encoder(image))  # noqa: B023
                for _ in range(_TURNS)
            )
            size = sum(file.stat().st_size for file in model.path.rglob("*")) / 1e6
            print(f"{count} good images: {ratio:.2f} of the bare pass's time, and {size:.0f} MB")


if __name__ == "__main__":
    main()
