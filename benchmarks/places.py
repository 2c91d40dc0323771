"""Whether an attribute's place lies nearest to the right group of CUB's keypoints.

python -m benchmarks.places RUN_FOLDER

It scores the unseen classes' test images, on the attributes whose names have a part of the body.
"""

import json
import re
import sys
from pathlib import Path

import numpy as np
from sklearn.linear_model import RidgeCV

import keras_attr
from benchmarks import internals
from keras_attr import FeatureExtractor

_KEYPOINTS = "back head belly breast head head head leg wing head head leg wing tail head"
_ON_THE_HEAD = ("bill", "crown", "forehead", "eye", "nape", "throat")
_FITTED_IMAGES = 2000


def group_of(attribute: str) -> str | None:
    words = re.findall("[a-z]+", attribute.partition("::")[0])
    words = ["head" if word in _ON_THE_HEAD else word for word in words]
    return next((word for word in words if word in _KEYPOINTS.split()), None)


def main(run: Path) -> None:
    results = json.loads((run / "results.json").read_text("utf-8"))
    model, cub = keras_attr.load(results["export"]), internals.built_in("gzsl", "cub")
    table, extractor = internals.attribute_table(model), FeatureExtractor(results["backbone"])
    scored = {name: group for name in table.names if (group := group_of(name))}
    wanted, groups = np.array(list(scored.values())), np.array(_KEYPOINTS.split())
    owners = np.array(cub.classes)[cub.labels]

    # The plain baseline regresses attributes on the mean cell, and looks for the strongest cell.
    fitted = np.random.default_rng(0).permutation(cub.rows("train", "validation"))[:_FITTED_IMAGES]
    maps = extractor.extract([cub.read(int(row)) for row in fitted], maps=True).maps
    assert maps is not None and cub.keypoints is not None
    shares = table.shares[[model.classes.index(name) for name in owners[fitted]]]
    targets = shares[:, [table.names.index(name) for name in scored]]
    kernel = RidgeCV(np.logspace(0, 4, 5)).fit(maps.mean(axis=(1, 2), dtype="f"), targets).coef_

    side, locate = maps.shape[1], internals.attribute_places(model)
    cells = (np.argwhere(np.ones((side, side)))[:, ::-1] + 0.5) / side
    hits: dict[str, list[np.ndarray]] = {"ours": [], "plain": [], "any cell": [], "the head": []}
    rows = np.flatnonzero(np.isin(owners, results["zsl_classes"]))
    maps = extractor.extract([cub.read(int(row)) for row in rows], maps=True).maps
    assert maps is not None
    for keypoints, image in zip(cub.keypoints[rows], maps, strict=True):
        distances = np.linalg.norm(cells[:, None] - keypoints, axis=-1)
        nearest, places = groups[np.nanargmin(distances, axis=1)], locate(image.astype("f"))
        found = {
            "ours": nearest[[places[name].argmax() for name in scored]] == wanted,
            "plain": nearest[(kernel @ image.reshape(side**2, -1).T).argmax(axis=1)] == wanted,
            "any cell": (nearest[:, None] == wanted).mean(axis=0),
            "the head": wanted == "head",
        }
        is_visible = np.isin(wanted, groups[~np.isnan(keypoints[:, 0])])
        for way, right in found.items():
            hits[way].append(np.where(is_visible, right, np.nan))
    for way, by_image in hits.items():
        each = 100 * np.nanmean(by_image, axis=0)
        by_group = (f"{group} {each[wanted == group].mean():.0f}" for group in np.unique(wanted))
        print(f"{way}: {each.mean():.1f}% of {len(each)} attributes ({', '.join(by_group)})")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
