"""Accuracy on a CUB run's unseen classes, after a person answers for some attributes.

python -m benchmarks.corrections RUN_FOLDER

The class's own row stands in for the person. It says yes where the class is in the upper half of
the attribute's range, and a tenth of its answers are then turned around.
"""

import json
import sys
from pathlib import Path

import numpy as np

import keras_attr
from benchmarks import internals
from keras_attr.metrics import class_average_accuracy

_QUESTIONS, _WRONG_SHARE = 5, 0.1


def main(run: Path) -> None:
    results = json.loads((run / "results.json").read_text("utf-8"))
    model, cub = keras_attr.load(results["export"]), internals.built_in("gzsl", "cub")
    test = cub.take(cub.rows("test"))
    names = np.array(cub.classes)[test.labels]
    rows = np.flatnonzero(np.isin(names, results["zsl_classes"]))
    truth = np.array([model.classes.index(name) for name in names[rows]])
    priors = internals.probabilities(model, [test.read(int(row)) for row in rows])
    table, rng = internals.attribute_table(model), np.random.default_rng(0)

    def answers(prior: np.ndarray, label: int, is_suggested: bool) -> list[int]:
        observed, best = dict[int, float](), [int(prior.argmax())]
        for place in rng.permutation(len(table.names))[:_QUESTIONS].tolist():
            if is_suggested:
                name = table.best_question(table.corrected(prior, observed), observed)
                place = table.names.index(name) if name else None
            if place is not None:
                is_wrong = rng.random() < _WRONG_SHARE
                observed[place] = float((table.shares[label, place] >= 0.5) != is_wrong)
            best.append(int(table.corrected(prior, observed).argmax()))
        return best

    for way in ("suggested", "random"):
        guesses = np.array(
            [answers(*pair, way == "suggested") for pair in zip(priors, truth, strict=True)]
        )
        scores = (f"{n}: {class_average_accuracy(truth, guesses[:, n]):.1f}" for n in (0, 1, 3, 5))
        print(f"Unseen accuracy, by the number of {way} attributes. {', '.join(scores)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
