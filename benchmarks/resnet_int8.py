"""Compares a ResNet in int8 and float32: CPU time on one thread, features and few-shot accuracy.

python -m benchmarks.resnet_int8 [resnet18 ...] [--sets steel dark ...]

`dark` and `bright` are `land_use` and `pet_breeds` with an eighth of their contrast, at either end
of the scale. Both precisions get the same episodes, and take turns image by image.
"""

import argparse
import gzip
import os
import time

import numpy as np
from PIL import Image
from sklearn.preprocessing import normalize

from benchmarks import internals, sets
from keras_attr.preprocessing import load_image

SETS = ("pet_breeds", "products", "textures", "steel", "digits", "dark", "bright")
_SIZE, _CLASSES, _IMAGES_A_CLASS = 224, 6, 20
_SHOTS, _EPISODES = 5, 500


def images_of(name: str) -> tuple[np.ndarray, np.ndarray]:
    if name in ("dark", "bright"):
        pixels, labels = images_of("land_use" if name == "dark" else "pet_breeds")
        return pixels // 8 + np.uint8(0 if name == "dark" else 224), labels
    if name == "digits":
        files = (sets.data_folder() / "mnist").glob("t10k-*.gz")
        content, numbers = (gzip.decompress(file.read_bytes()) for file in sorted(files))
        digits = np.frombuffer(content, np.uint8, offset=16).reshape(-1, 28, 28)
        labels = np.frombuffer(numbers, np.uint8, offset=8)
        rows = _some_rows(labels)
        large = (Image.fromarray(digit).resize((_SIZE, _SIZE)) for digit in digits[rows])
        return np.stack([np.asarray(digit.convert("RGB")) for digit in large]), labels[rows]
    images = sets.classified(name)
    rows = _some_rows(images.labels)
    return np.stack([load_image(file, _SIZE) for file in images.files(rows)]), images.labels[rows]


def _some_rows(labels: np.ndarray) -> np.ndarray:
    rng = np.random.default_rng(0)
    classes = rng.permutation(np.unique(labels))[:_CLASSES]
    rows = (rng.permutation(np.flatnonzero(labels == one))[:_IMAGES_A_CLASS] for one in classes)
    return np.concatenate(list(rows))


def accuracies(summaries: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each image's accuracy over the episodes that ask about it, by the nearest centroid."""
    rng, classes = np.random.default_rng(0), np.unique(labels)
    right, asked = np.zeros(len(labels)), np.zeros(len(labels))
    for _ in range(_EPISODES):
        shots = np.array([rng.permutation(np.flatnonzero(labels == c))[:_SHOTS] for c in classes])
        centred = summaries - summaries[shots].mean(axis=(0, 1))
        centroids = centred[shots].mean(axis=1)
        scores = centred @ centroids.T / np.linalg.norm(centroids, axis=1)
        is_asked = ~np.isin(np.arange(len(labels)), shots)
        right += is_asked & (classes[scores.argmax(axis=1)] == labels)
        asked += is_asked
    return 100 * right / asked


def compare(backbone: str, names: list[str]) -> None:
    engines = [internals.named_backbone(backbone, one) for one in ("float32", "auto")]
    seconds, changes = [], []
    for name in names:
        (pixels, labels), summaries = images_of(name), []
        for image in pixels:
            for engine in engines:
                start = time.process_time()
                summaries.append(engine(image)["summary"])
                seconds.append(time.process_time() - start)
        exact, rounded = normalize(summaries[0::2]), normalize(summaries[1::2])
        cosines, before = (exact * rounded).sum(axis=1), accuracies(exact, labels)
        changes.append(accuracies(rounded, labels) - before)
        print(
            f"| {backbone} | {name} | {cosines.mean():.3f} | {cosines.min():.3f} "
            f"| {before.mean():.1f} | {_with_interval(changes[-1])} |"
        )
    slow, quick = 1000 * np.median(np.reshape(seconds, (-1, 2)), axis=0)
    change = _with_interval(np.concatenate(changes))
    print(f"| {backbone} | All, in {slow:.1f} and {quick:.1f} ms an image | | | | {change} |")


def _with_interval(changes: np.ndarray) -> str:
    return f"{changes.mean():+.1f} ± {1.96 * changes.std(ddof=1) / np.sqrt(len(changes)):.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backbones", nargs="*", default=["resnet18", "resnet34", "resnet50"])
    parser.add_argument("--sets", nargs="+", default=SETS)
    flags = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print("| Backbone | Set | Cosine | Its worst | Accuracy in float32 | Change in int8 |")
    print("| --- | --- | --- | --- | --- | --- |")
    for backbone in flags.backbones:
        compare(backbone, flags.sets)


if __name__ == "__main__":
    main()
