"""The recipes against the best few lines of scikit-learn, on DINOv2, on SigLIP 2 and on both.

The rival is chosen for each set with hindsight, from the test scores.
"""

import collections
import time
import warnings
from collections.abc import Iterator

import numpy as np
import threadpoolctl
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks import harness, sets
from benchmarks.harness import Scores, Split
from keras_attr import FeatureExtractor, ImageClassifier
from keras_attr.metrics import class_average_accuracy

CASES = {
    "2": "2 images a class",
    "5": "5 images a class",
    "10": "10 images a class",
    "numbered": "10 images a class, with numbers for names",
    "merged": "the classes merged into two, with 6 images of each",
    "unequal": "half of the classes with 2 images, and the others with up to 20",
    "many": "the classes merged into two, with 70% of the images, up to 400",
}
_WITH_MACHINE = ("merged", "unequal", "many")


def drawn(images: sets.Images, case: str, seed: int) -> tuple[np.ndarray, Split]:
    """Returns each image's class by name, and the split."""
    rng, classes = np.random.default_rng(seed), len(images.names)
    names, most = np.array(images.names), int(0.7 * np.bincount(images.labels).min())
    shots = {
        "numbered": 10,
        "merged": 6,
        "unequal": min(most, 20),
        "many": min(most, 400 // classes),
    }
    split = harness.draw(images, images.rows, shots.get(case) or int(case), rng)
    halves = rng.permutation(classes) % 2
    if case == "unequal":
        are_few = halves[images.labels[split.train]] == 1
        few = harness.draw(images, split.train[are_few], 2, rng).train
        split = harness.split_off(images, np.concatenate([split.train[~are_few], few]))
    elif not case.isdecimal():
        numbers = np.arange(classes) if case == "numbered" else halves
        names = np.array([f"class_{number}" for number in numbers])
    return names[images.labels], split


def rivals(images: sets.Images, names: np.ndarray, split: Split, case: str) -> Iterator[Scores]:
    features = {
        n: FeatureExtractor(n).transform(images.paths) for n in ("dinov2-small", "siglip2-base")
    }
    features["both"] = np.hstack(list(features.values()))
    models = [LogisticRegression(max_iter=1000, class_weight="balanced")]
    models += [SVC(C=c, class_weight="balanced") for c in (1, 10) if case in _WITH_MACHINE]
    for backbone, raw in features.items():
        scaled = StandardScaler().fit(raw[split.train]).transform(raw)
        for form, values in (("raw", raw), ("standardised", scaled)):
            for number, model in enumerate(models):
                with warnings.catch_warnings(action="ignore"):
                    fitted = clone(model).fit(values[split.train], names[split.train])
                score = _accuracy(names[split.test], fitted.predict(values[split.test]))
                yield {f"rival {number} on {backbone}, {form}": score}


def ours(images: sets.Images, names: np.ndarray, split: Split, recipe: str, seed: int) -> Scores:
    model, began = ImageClassifier(recipe=recipe, random_state=seed), time.monotonic()
    model.fit(images.files(split.train), names[split.train], groups=images.groups[split.train])
    scores = {"seconds": time.monotonic() - began}
    scores["accuracy"] = _accuracy(names[split.test], model.predict(images.files(split.test)))
    scores["steps kept"] = sum("It is kept" in step for step in model.steps_)
    return harness.prefixed(recipe, scores | harness.expectation(model, scores["accuracy"]))


def _accuracy(truth: np.ndarray, guesses: np.ndarray) -> float:
    numbers = np.unique(np.concatenate([truth, guesses]), return_inverse=True)[1]
    return class_average_accuracy(*np.split(numbers, 2))


def main() -> None:
    parser = harness.parser(__doc__, sets.OF_CLASSES, draws=3)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--recipes", nargs="+", default=["fast", "tuned"])
    flags = parser.parse_args()
    for case in flags.cases:
        print(f"With {CASES[case]}:", flush=True)
        table: dict[str, dict[str, float]] = collections.defaultdict(dict)
        for name in flags.sets:
            images, found = sets.classified(name), collections.defaultdict(list)
            for seed in range(flags.draws):
                names, split = drawn(images, case, seed)
                each = [ours(images, names, split, recipe, seed) for recipe in flags.recipes]
                with threadpoolctl.threadpool_limits(1, "blas"):
                    each += rivals(images, names, split, case)
                for measure, score in collections.ChainMap(*each).items():
                    found[measure].append(score)
            means = {measure: float(np.mean(scores)) for measure, scores in found.items()}
            best = max((measure for measure in means if "rival" in measure), key=means.__getitem__)
            row = {"rival": means[best]} | {m: s for m, s in means.items() if "rival" not in m}
            print(
                f"{name} ({best}):", "; ".join(f"{m} {s:.1f}" for m, s in row.items()), flush=True
            )
            for measure, score in row.items():
                table[measure][name] = score
        harness.print_means(table)


if __name__ == "__main__":
    main()
