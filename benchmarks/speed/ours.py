"""This project's encoding, from JPEG files on disk to shards on disk, and its bare engine."""

import concurrent.futures
import functools
import shutil
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime

from benchmarks.internals import backbone_file, worker_count
from benchmarks.sets import birds_folder
from benchmarks.speed import timing
from keras_attr import FeatureExtractor
from keras_attr.preprocessing import load_image

_IMAGES, _IMAGES_A_CORE = 48, 6


def bare_engine(pixels: np.ndarray) -> timing.Variants:
    """ONNX Runtime alone, on pixels that are already in memory."""
    cores = worker_count()
    images = _IMAGES_A_CORE * cores

    @functools.cache
    def session(threads: int) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        return onnxruntime.InferenceSession(backbone_file(), options, ["CPUExecutionProvider"])

    def run(threads: int) -> None:
        engine = session(threads)
        feed = {engine.get_inputs()[0].name: pixels[None]}
        with concurrent.futures.ThreadPoolExecutor(cores // threads) as pool:
            list(pool.map(lambda _: engine.run(None, feed), range(images)))

    return {
        "an image a core": (lambda: run(1), images),
        "all cores on one image": (lambda: run(cores), images),
    }


def encoding(scratch: Path) -> timing.Variants:
    files = sorted(birds_folder().glob("*/*.jpg"))[::50][:_IMAGES]
    extractor = FeatureExtractor(cache_dir=scratch, progress=False)

    def encode() -> None:
        shutil.rmtree(scratch / "features", ignore_errors=True)
        extractor.extract(files, maps=True)

    pixels = load_image(files[0], timing.IMAGE_SIZE)
    return {"auto": (encode, len(files))} | bare_engine(pixels)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=".") as folder:
        timing.answer(encoding(Path(folder)))
