"""What the benchmarks of scores share: flags, draws of images, plain baselines and the table."""

import argparse
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import threadpoolctl
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

from benchmarks.sets import CHOSE_SETTINGS, Images
from keras_attr import FeatureExtractor, ImageClassifier
from keras_attr.metrics import attribute_scores

Scores = dict[str, float]


class Split(NamedTuple):
    train: np.ndarray
    test: np.ndarray


def parser(description: str | None, sets: Sequence[str], draws: int) -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(description=description)
    flags.add_argument("sets", nargs="*", default=sets, help=f"default: {' '.join(sets)}")
    flags.add_argument("--draws", type=int, default=draws, help=f"default: {draws}")
    return flags


def report(flags: argparse.Namespace, one_draw: Callable[[str, int], Scores]) -> None:
    """Prints each measure's mean over the draws that give it. A draw is a set's name and a seed."""
    table: dict[str, dict[str, float]] = {}
    for name in flags.sets:
        with threadpoolctl.threadpool_limits(1, "blas"):
            draws = [one_draw(name, seed) for seed in range(flags.draws)]
        for measure in dict.fromkeys(measure for scores in draws for measure in scores):
            mean = np.mean([scores[measure] for scores in draws if measure in scores])
            table.setdefault(measure, {})[name] = float(mean)
            print(f"{name}, {measure}: {mean:.2f}", flush=True)
    print_means(table)


def print_means(table: Mapping[str, Scores]) -> None:
    """`table` is by measure, and then by set."""
    print("\n| Measure | Mean of the sets that chose no setting | Mean of all |")
    for measure, by_set in table.items():
        unused = [score for name, score in by_set.items() if name not in CHOSE_SETTINGS]
        means = (np.mean(scores or np.nan) for scores in (unused, list(by_set.values())))
        print(f"| {measure} |", *(f"{mean:.2f} |" for mean in means))


def split_off(images: Images, train: np.ndarray) -> Split:
    """The test images are all that share no group with a training image."""
    return Split(train, np.flatnonzero(~np.isin(images.groups, images.groups[train])))


def draw(images: Images, rows: np.ndarray, shots: int, rng: np.random.Generator) -> Split:
    """Trains on at most `shots` groups of each class among `rows`."""
    train = []
    for label in np.unique(images.labels[rows]):
        members = rows[images.labels[rows] == label]
        chosen = rng.permutation(np.unique(images.groups[members]))[:shots]
        train.append(members[np.isin(images.groups[members], chosen)])
    return split_off(images, np.concatenate(train))


def fitted(images: Images, rows: np.ndarray, seed: int, **parameters: Any) -> ImageClassifier:
    model = ImageClassifier(recipe="fast", random_state=seed).set_params(**parameters)
    return model.fit(images.files(rows), images.labels[rows], groups=images.groups[rows])


def summaries(images: Images) -> np.ndarray:
    return FeatureExtractor().transform(images.paths)


def logistic(features: np.ndarray, labels: np.ndarray, **parameters: Any) -> LogisticRegression:
    # It may not converge, and with an image a class it suspects that the labels are no classes.
    with warnings.catch_warnings(action="ignore"):
        return LogisticRegression(**parameters).fit(features, labels)


def plain_classes(features: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Logistic regression's answers for the features `test`."""
    if len(np.unique(labels)) < 2:
        return np.full(len(test), labels[0])
    return logistic(features, labels, max_iter=1000).predict(test)


def tag_scores(labels: np.ndarray, probabilities: np.ndarray, present: np.ndarray) -> Scores:
    """Each is a mean over the tags that some image has. A label of −1 is unknown."""
    precisions = [
        average_precision_score(truth[truth >= 0], scores[truth >= 0])
        for truth, scores in zip(labels.T, probabilities.T, strict=True)
        if (truth == 1).any()
    ]
    return {
        "average precision": 100 * float(np.mean(precisions)),
        "F": float(np.nanmean(attribute_scores(labels, present)["f1"])),
    }


def expectation(model: Any, score: float) -> Scores:
    """How `expected_` compares with the score on new images."""
    expected = model.expected_
    assert expected
    return {
        "error of expected": abs(expected.value - score),
        "its interval holds": 100.0 * (expected.low <= score <= expected.high),
    }


def prefixed(prefix: str, scores: Scores) -> Scores:
    return {f"{prefix}: {measure}": score for measure, score in scores.items()}
