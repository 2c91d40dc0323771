"""Compares CPU engines on DINOv2-small: CPU time on one thread, and how faithful each is.

python -m benchmarks.engines FOLDER_OF_JPEGS [--images 48]

OpenVINO and PyTorch take part if they are installed. The engines take turns image by image, so
that a busy machine slows them all alike.
"""

import argparse
import contextlib
import os
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from sklearn.preprocessing import normalize

from benchmarks import internals
from keras_attr.preprocessing import load_image

# One image's pixels to its summary and maps.
Engine = Callable[[np.ndarray], dict[str, np.ndarray]]

_REFERENCE = "ONNX Runtime, float32"
_SIZE = 224


def litert() -> Engine:
    import tensorflow as tf
    from ai_edge_litert.interpreter import Interpreter

    from keras_attr.backbones import load_backbone

    backbone = load_backbone("dinov2-small", _SIZE)
    backbone.trainable = False
    traced = tf.function(lambda pixels: backbone(pixels, training=False)).get_concrete_function(
        tf.TensorSpec((1, _SIZE, _SIZE, 3), tf.uint8)
    )
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced])
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    interpreter = Interpreter(model_content=converter.convert(), num_threads=1)
    interpreter.allocate_tensors()

    def run(pixels: np.ndarray) -> dict[str, np.ndarray]:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], pixels[None])
        interpreter.invoke()
        outputs = [interpreter.get_tensor(one["index"]) for one in interpreter.get_output_details()]
        return {"summary" if output.ndim == 2 else "maps": output[0] for output in outputs}

    return run


def openvino(precision: str) -> Engine:
    import openvino

    options = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    compiled = openvino.Core().compile_model(internals.backbone_file(precision), "CPU", options)

    def run(pixels: np.ndarray) -> dict[str, np.ndarray]:
        outputs = compiled(pixels[None])
        return {name: outputs[name][0] for name in ("summary", "maps")}

    return run


def pytorch() -> Engine:
    """Its bare forward pass, on an input that is ready. It gives nothing to compare."""
    import torch
    import transformers

    torch.set_num_threads(1)
    network = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    forward = torch.inference_mode()(network.eval().forward)
    ready = torch.rand(1, 3, _SIZE, _SIZE)

    def run(pixels: np.ndarray) -> dict[str, np.ndarray]:
        forward(ready)
        return {}

    return run


def all_engines() -> dict[str, Engine]:
    engines: dict[str, Engine] = {
        _REFERENCE: internals.backbone(precision="float32"),
        "ONNX Runtime, int8": internals.backbone(),
        "LiteRT, int8": litert(),
    }
    with contextlib.suppress(ImportError):
        engines |= {"OpenVINO, float32": openvino("float32"), "OpenVINO, int8": openvino("auto")}
    with contextlib.suppress(ImportError):
        engines["PyTorch, float32"] = pytorch()
    return engines


def cosines(features: list[dict], reference: list[dict], name: str) -> np.ndarray:
    given, exact = (
        normalize(np.vstack([one[name].reshape(-1, one[name].shape[-1]) for one in images]))
        for images in (features, reference)
    )
    return (given * exact).sum(axis=1)


def compare(engines: dict[str, Engine], images: list[np.ndarray]) -> None:
    seconds: dict[str, list[float]] = {name: [] for name in engines}
    features: dict[str, list[dict]] = {name: [] for name in engines}
    for pixels in images:
        for name, engine in engines.items():
            start = time.process_time()
            features[name].append(engine(pixels))
            seconds[name].append(time.process_time() - start)
    print("| Engine | CPU ms an image | Cosine with float32: summary | Its worst | Patches |")
    print("| --- | --- | --- | --- | --- |")
    for name, given in features.items():
        faithful = "| |"
        if given[0]:
            summary, maps = (cosines(given, features[_REFERENCE], n) for n in ("summary", "maps"))
            faithful = f"{summary.mean():.4f} | {summary.min():.4f} | {maps.mean():.4f}"
        print(f"| {name} | {1000 * np.median(seconds[name]):.0f} | {faithful} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=int, default=48)
    flags = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    files = sorted(flags.folder.rglob("*.jpg"))
    files = files[:: max(len(files) // flags.images, 1)][: flags.images]
    print(f"VNNI: {'yes' if 'vnni' in Path('/proc/cpuinfo').read_text() else 'no'}\n")
    compare(all_engines(), [load_image(file, _SIZE) for file in files])


if __name__ == "__main__":
    main()
