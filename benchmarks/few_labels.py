"""Few-shot accuracy in closed form against the plain baseline, and how well `expected` holds.

python -m benchmarks.few_labels [SET ...] [--draws 10]

Each draw takes a few images a class and is scored on all the others. It calls the functions that a
run calls, on features that are computed once.
"""

import argparse
from typing import NamedTuple

import numpy as np

from benchmarks.small_sets import FOR_CHOOSING, SmallSet, image_set, small_sets
from keras_attr import Calibration, FeatureExtractor, Features
from keras_attr.classify.assessment import mark
from keras_attr.classify.folds import Fold, deal_folds, few_groups_of_each
from keras_attr.classify.nearest_mean import (
    Labelled,
    NearestMean,
    cross_validate,
    share_by_likeness,
)
from keras_attr.classify.plain import plain_classes
from keras_attr.metrics import class_average_accuracy
from train.engine.threads import on_one_blas_thread
from train.recipes import tuned
from train.recipes.situation import Situation
from train.tasks.ldva.fsl.closed_form import FOLDS
from train.tasks.ldva.review import HeldOut, expected_accuracy
from train.tasks.ldva.training import CLOSED_FORM_IMAGES, closed_form_encoder

_SHOTS = (1, 5, 10)


class Draw(NamedTuple):
    ours: float
    plain: float
    summary_share: float
    error: float = np.nan  # Of `expected`.
    holds: float = np.nan  # 1 if its interval held the score.
    width: float = np.nan


@on_one_blas_thread
def one_draw(small: SmallSet, features: Features, shots: int, seed: int) -> Draw:
    images, rng = image_set(small), np.random.default_rng(seed)
    recipe, everything = tuned.few_shot(Situation("", is_folder=True)), np.arange(len(images))
    drawn = few_groups_of_each(everything, images.labels, images.groups, shots, rng)
    rest = Fold(drawn, everything[~np.isin(images.groups, images.groups[drawn])])

    def of(rows: np.ndarray) -> dict[str, np.ndarray]:
        return {name: values[rows].astype("float32") for name, values in features._asdict().items()}

    sample = of(rng.permutation(drawn)[:CLOSED_FORM_IMAGES])
    encoder = closed_form_encoder(recipe, sample, seed)
    code = np.concatenate([encoder(of(rows))["code"] for rows in np.array_split(everything, 8)])
    labelled = Labelled(code, features.summary.astype("float32"), images.labels, len(small.classes))
    folds = deal_folds(drawn, images.labels, images.groups, FOLDS, seed)
    parts = np.asarray(encoder.attend(sample["maps"])[1])
    preferred = share_by_likeness(parts, sample["summary"], recipe.summary_shares)
    share, exams = cross_validate(labelled, folds, recipe.summary_shares, preferred)

    real = mark([NearestMean(labelled, rest).exam(share)], Calibration())
    assert real
    plain = class_average_accuracy(
        real.labels, plain_classes(labelled.summary, images.labels, rest)
    )
    draw, marks = Draw(real.class_average, plain, share), mark(exams, Calibration())
    if marks is None:
        return draw
    scored = np.concatenate([fold.held_out for fold in folds])
    expected = expected_accuracy(HeldOut(images, scored, marks, small.classes, len(folds)))
    return draw._replace(
        error=abs(expected.value - draw.ours),
        holds=expected.low <= draw.ours <= expected.high,
        width=expected.high - expected.low,
    )


def describe(name: str, by_shots: dict[int, Draw]) -> str:
    scores = [f"{d.ours:.1f} ({d.ours - d.plain:+.1f})" for d in by_shots.values()]
    last = by_shots[_SHOTS[-1]]
    estimate = [f"{last.error:.1f}", f"{last.holds:.0%}", f"{last.width:.0f}"]
    shares = ", ".join(f"{d.summary_share:.2f}" for d in by_shots.values())
    return "| " + " | ".join([name, *scores, *estimate, shares]) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--draws", type=int, default=10)
    flags = parser.parse_args()
    extractor, sets, means = FeatureExtractor(), small_sets(), {}
    print("| Set | 1 | 5 | 10 | Error | Holds | Width | Summary's share |")
    for name in flags.sets or sets:
        features = extractor.extract(sets[name].paths, maps=True)
        means[name] = {
            shots: _mean([one_draw(sets[name], features, shots, n) for n in range(flags.draws)])
            for shots in _SHOTS
        }
        print(describe(name, means[name]), flush=True)
    others = [name for name in means if name not in FOR_CHOOSING]
    for label, names in (("Mean", list(means)), ("Mean of those that chose nothing", others)):
        if names:
            print(describe(label, {k: _mean([means[name][k] for name in names]) for k in _SHOTS}))


def _mean(draws: list[Draw]) -> Draw:
    return Draw(*np.mean(draws, axis=0))


if __name__ == "__main__":
    main()
