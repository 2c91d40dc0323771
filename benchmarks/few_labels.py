"""Accuracy from a few images a class, against logistic regression, and how `expected` holds.

Each draw takes a few images a class, and is scored on all the others.
"""

import numpy as np

from benchmarks import harness, sets
from benchmarks.harness import Scores, Split
from keras_attr.metrics import class_average_accuracy, harmonic_mean

_MOST_SHOTS = 10


def by_default(images: sets.Images, split: Split, seed: int, shots: int) -> Scores:
    model, truth = harness.fitted(images, split.train, seed), images.labels[split.test]
    accuracy = class_average_accuracy(truth, model.predict(images.files(split.test)))
    scores = {"accuracy": accuracy, "lead": accuracy - plain(images, split)}
    return scores | (harness.expectation(model, accuracy) if shots == _MOST_SHOTS else {})


def plain(images: sets.Images, split: Split) -> float:
    features, (train, test) = harness.summaries(images), split
    guesses = harness.plain_classes(features[train], images.labels[train], features[test])
    return class_average_accuracy(images.labels[test], guesses)


def by_views(images: sets.Images, split: Split, seed: int) -> Scores:
    from benchmarks.internals import classes_by_views

    whole, with_parts = (
        class_average_accuracy(images.labels[split.test], classes_by_views(images, split, seed, v))
        for v in (["summary"], ["summary", "code"])
    )
    return {"whole image alone": whole, "the parts' gain": with_parts - whole}


def with_words(images: sets.Images, split: Split, seed: int) -> Scores:
    from benchmarks.internals import classes_with_words

    truth = images.labels[split.test]
    numbers = [f"class_{number}" for number in range(1, len(images.names) + 1)]
    named, numbered = (
        class_average_accuracy(truth, classes_with_words(images, split, seed, names))
        for names in (images.names, numbers)
    )
    return {"with words": named, "their lead": named - plain(images, split), "numbered": numbered}


def half_named(images: sets.Images, seed: int) -> Scores:
    """Half of the classes have ten photographs, and the others only a name."""
    from benchmarks.internals import classes_by_names, classes_with_words

    rng = np.random.default_rng(seed)
    seen = rng.permutation(len(images.names)) < len(images.names) // 2
    split = harness.draw(images, np.flatnonzero(seen[images.labels]), _MOST_SHOTS, rng)
    truth = images.labels[split.test]
    guesses = classes_with_words(images, split, seed, images.names)
    halves = (class_average_accuracy(truth[h], guesses[h]) for h in (seen[truth], ~seen[truth]))
    return {
        "names alone": class_average_accuracy(images.labels, classes_by_names(images)),
        "half named, H": harmonic_mean(*halves),
    }


def main() -> None:
    parser = harness.parser(__doc__, sets.OF_CLASSES, draws=10)
    parser.add_argument("--shots", nargs="+", type=int, default=(1, 2, 5, _MOST_SHOTS))
    parser.add_argument("--views", action="store_true", help="also the whole image and the parts")
    parser.add_argument("--words", action="store_true", help="also with SigLIP and the names")
    flags = parser.parse_args()

    def one_draw(name: str, seed: int) -> Scores:
        images = sets.classified(name)
        scores = half_named(images, seed) if flags.words else {}
        for shots in flags.shots:
            split = harness.draw(images, images.rows, shots, np.random.default_rng(seed))
            found = by_default(images, split, seed, shots)
            if flags.views and shots == _MOST_SHOTS:
                found |= by_views(images, split, seed)
            if flags.words:
                found |= with_words(images, split, seed)
            scores |= harness.prefixed(f"{shots} a class", found)
        return scores

    harness.report(flags, one_draw)


if __name__ == "__main__":
    main()
