"""How `--min-accuracy`, `unknown` and the gate on updates hold, from 15 images a class.

An update keeps two thirds of each class's images and takes new ones for the rest, as far as there
are any. A spoiled one then has the labels of a third of its images shuffled among them.
"""

import functools

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks import harness, internals, sets

_SHOTS, _ACCURACY, _FOREIGN_IMAGES = 15, 95, 50


def one_draw(name: str, seed: int) -> harness.Scores:
    images, rng = sets.classified(name), np.random.default_rng(seed)
    labels = images.labels
    train, test = harness.draw(images, images.rows, _SHOTS, rng)
    model = harness.fitted(images, train, seed, min_accuracy=_ACCURACY)
    parts = internals.parts_of(model)
    fit_again = functools.partial(harness.fitted, seed=seed, min_accuracy=_ACCURACY, parts=parts)

    is_answered = ~model.needs_review(images.files(test))
    is_right = (model.predict(images.files(test)) == labels[test])[is_answered]
    accuracy = 100 * is_right.mean() if len(is_right) else 100
    shares = {
        "promise made": internals.makes_promise(model),
        "promise kept, or none made": accuracy >= _ACCURACY,
        "under 90% right": accuracy < 90,
        "answered": is_answered.mean(),
        "its own images unknown": model.is_unknown(images.files(test)).mean(),
    }

    is_left_out = labels == rng.integers(len(images.names))
    left_out = np.flatnonzero(is_left_out)
    lacking = fit_again(images, train[~is_left_out[train]])
    tested = np.union1d(test, left_out)
    unknown_score, by_summary = internals.unknown_scores(lacking, images.files(tested))
    other = sets.classified("road_signs" if name == "pet_breeds" else "pet_breeds")
    foreign = other.files(rng.permutation(other.rows)[:_FOREIGN_IMAGES])
    shares |= {
        "left-out class to review": lacking.needs_review(images.files(left_out)).mean(),
        "its AUROC": roc_auc_score(is_left_out[tested], unknown_score),
        "its AUROC by the summary alone": roc_auc_score(is_left_out[tested], by_summary),
        "foreign images unknown": model.is_unknown(foreign).mean(),
    }

    new = harness.draw(images, test, _SHOTS // 3, rng).train
    staying = harness.draw(images, train, _SHOTS - len(new) // len(images.names), rng).train
    update, spoiled = np.concatenate([staying, new]), images._replace(labels=labels.copy())
    shuffled = rng.permutation(update)[: len(update) // 3]
    spoiled.labels[shuffled] = rng.permutation(labels[shuffled])
    shares["spoiled updates stopped"] = internals.gate_stops(model, fit_again(spoiled, update))
    shares["sound updates stopped"] = internals.gate_stops(model, fit_again(images, update))
    return {measure: 100.0 * share for measure, share in shares.items()}


if __name__ == "__main__":
    harness.report(harness.parser(__doc__, sets.OF_CLASSES, draws=10).parse_args(), one_draw)
