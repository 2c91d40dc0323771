"""The mean absolute error from about 50 labels, beside ridge regression on the summary."""

import numpy as np
from sklearn.linear_model import RidgeCV

from benchmarks import harness, sets
from input_pipelines.folders import ReadOptions, read_folder
from keras_attr import ImageRegressor

_FOLDERS = {"dials": "numbers/dials", "food": "numbers/food", "nuclei": "boxes/nuclei"}
_PERIODS = {"dials": 10.0}
_LABELS, _MOST_SHARE = 50, 0.8


def one_draw(name: str, seed: int) -> harness.Scores:
    folder, period = sets.data_folder() / _FOLDERS.get(name, name), _PERIODS.get(name)
    found = read_folder(folder, ReadOptions(kind="numbers", keep_split=False))
    assert found.values is not None
    images = sets.Images([folder / file for file in found.images], found.values, [], found.groups)
    groups = np.random.default_rng(seed).permutation(np.unique(images.groups))
    chosen = groups[: int(len(groups) * min(_LABELS / len(found), _MOST_SHARE))]
    train, test = harness.split_off(images, np.flatnonzero(np.isin(images.groups, chosen)))
    model = ImageRegressor(recipe="fast", period=period, random_state=seed)
    model.fit(images.files(train), images.labels[train], images.groups[train])

    def errors(estimates: np.ndarray) -> np.ndarray:
        apart = abs(estimates - images.labels[test])
        return np.minimum(apart % period, -apart % period) if period else apart

    summaries, targets = harness.summaries(images), images.labels[train]
    if period:
        targets = np.column_stack([turn(2 * np.pi * targets / period) for turn in (np.sin, np.cos)])
    plain = RidgeCV(np.logspace(-2, 5, 15)).fit(summaries[train], targets).predict(summaries[test])
    plain = np.arctan2(*plain.T) * period / (2 * np.pi) if period else plain
    low, high = model.predict_interval(images.files(test)).T
    error = errors(model.predict(images.files(test))).mean()
    return {
        "error": error,
        "ridge's error": errors(plain).mean(),
        "the 90% interval holds": 100 * np.mean(errors((low + high) / 2) <= (high - low) / 2),
    } | harness.expectation(model, error)


if __name__ == "__main__":
    harness.report(harness.parser(__doc__, list(_FOLDERS), draws=10).parse_args(), one_draw)
