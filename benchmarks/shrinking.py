"""Students beside their teacher, `fast`, logistic regression, and a MobileNet from labels alone.

Each set gives ten labels a class, a pile of at most 1,000 other images, and the rest to score.
"""

import collections
import tempfile
import time
from pathlib import Path

import numpy as np

import keras_attr
from benchmarks import harness, sets
from benchmarks.harness import Scores
from benchmarks.internals import mobilenet_summaries
from keras_attr import FeatureExtractor, ImageClassifier
from keras_attr.metrics import class_average_accuracy

SETS = ("clothes", "waste", "all_scenes", "all_textures", "twenty_birds", "hand_signs")
_SHOTS, _LEAST_TEST_SHARE, _STRANGERS = 10, 0.25, 100


def scores_of(model: keras_attr.ExportedModel, images: sets.Images, test: np.ndarray) -> Scores:
    predictions = model.predict(images.files(test), progress=False)
    guesses = np.array([images.names.index(found.labels[0]) for found in predictions])
    strangers = model.predict(sets.classified("land_use").paths[::4][:_STRANGERS], progress=False)
    accuracy = class_average_accuracy(images.labels[test], guesses)
    return harness.expectation(ImageClassifier.load(model.path), accuracy) | {
        "accuracy": accuracy,
        "unknown": 100 * float(np.mean([found.unknown for found in predictions])),
        "strangers unknown": 100 * float(np.mean([found.unknown for found in strangers])),
    }


def one_draw(name: str, seed: int, sizes: list[str], most: int) -> Scores:
    images, rng = sets.classified(name), np.random.default_rng(seed)
    train, others = harness.draw(images, images.rows, _SHOTS, rng)
    others = rng.permutation(others)
    pile, test = np.split(others, [min(1000, round((1 - _LEAST_TEST_SHARE) * len(others)))])
    names, files = np.array(images.names)[images.labels], images.files(train)

    def accuracy(guesses: np.ndarray) -> float:
        return class_average_accuracy(images.labels[test], np.searchsorted(images.names, guesses))

    def by_logistic(summaries: np.ndarray) -> float:
        return accuracy(harness.plain_classes(summaries[train], names[train], summaries[test]))

    teacher = ImageClassifier().fit(files, names[train])
    fast = ImageClassifier(recipe="fast").fit(files, names[train])
    scores = collections.OrderedDict(
        pile=float(len(pile[:most])),
        logistic=by_logistic(FeatureExtractor().transform(images.paths)),
        fast=accuracy(fast.predict(images.files(test))),
        teacher=accuracy(teacher.predict(images.files(test))),
    )
    if "tiny" in sizes:
        scores["mobilenet from labels"] = by_logistic(mobilenet_summaries(images.paths))
    with tempfile.TemporaryDirectory() as folder:
        saved = teacher.save(Path(folder, "teacher"))
        for size in sizes:
            began = time.monotonic()
            student = saved.shrink(images.files(pile[:most]), size)
            scores[f"{size}, seconds"] = time.monotonic() - began
            print(*student.report, sep="\n", flush=True)
            scores |= harness.prefixed(size, scores_of(student, images, test))
    return scores


def main() -> None:
    parser = harness.parser(__doc__, SETS, draws=1)
    parser.add_argument("--to", nargs="+", default=["small", "tiny"])
    parser.add_argument("--pile", type=int, default=1000, help="the most images of the pile")
    flags = parser.parse_args()
    harness.report(flags, lambda name, seed: one_draw(name, seed, flags.to, flags.pile))


if __name__ == "__main__":
    main()
