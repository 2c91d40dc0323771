"""Finding defects from good images alone: from all of them, from ten, and from one.

With `--teach`, the model of all is taught ten of the test defects, and scored on the others.

The plain baseline keeps every patch of the last layer of the whole image at 448 px. A patch scores
its cosine distance to the nearest, and an image the mean of its worst 1%.
"""

import copy
import functools
import tempfile
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize

from benchmarks import harness, sets
from benchmarks.internals import defects_and_kinds
from keras_attr import DefectDetector, FeatureExtractor
from train import api

SETS = ("screw", "magnetic_tile", "circuit_board", "bottle", "transistor", "cookie")
_FROM_ONE = ("bottle", "screw", "transistor")


def images_of(name: str, split: str) -> list[Path]:
    """In the order of their digests, as a run has them."""
    paths = list((sets.data_folder() / "defects" / name / split).glob("*/*"))
    return [paths[row] for row in np.argsort(sets.digests(paths))]


def ten_of(name: str, seed: int) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).permutation(len(images_of(name, "train")))[:10])


def whole_run(name: str) -> harness.Scores:
    with tempfile.TemporaryDirectory() as scratch:
        folder = sets.data_folder() / "defects" / name
        return api.train("defects", folder, out=Path(scratch, "run"), export=False).metrics


def detector_scores(name: str, rows: np.ndarray) -> np.ndarray:
    good = images_of(name, "train")
    return DefectDetector().fit([good[row] for row in rows]).defect_scores(images_of(name, "test"))


@functools.cache
def _untaught(name: str) -> tuple[DefectDetector, np.ndarray]:
    detector = DefectDetector().fit(images_of(name, "train"))
    return detector, detector.predict(images_of(name, "test"))


def taught_scores(name: str, seed: int) -> harness.Scores:
    """The first draw teaches one kind alone, if there are several. Later ones teach any."""
    (detector, before), tests = _untaught(name), np.array(images_of(name, "test"))
    kinds = np.array([path.parent.name for path in tests])
    is_good, is_alone = kinds == "good", seed == 0 and len(set(kinds)) > 2
    may_teach = kinds == min(kinds[~is_good]) if is_alone else ~is_good
    taught = np.random.default_rng(seed).permutation(np.flatnonzero(may_teach))[:10]
    detector = copy.copy(detector).partial_fit(tests[taught], kinds[taught])
    after, named = defects_and_kinds(detector, list(tests))
    rest = ~may_teach & ~is_good if is_alone else ~is_good & ~np.isin(tests, tests[taught])
    if is_alone:
        shares = {"found before": before, "found after": after, "misnamed": named != ""}
        return {f"other kinds {key}": 100 * share[rest].mean() for key, share in shares.items()}
    scores = {"false alarms before": before[is_good], "false alarms after": after[is_good]}
    scores["found before"] = before[~is_good]
    scores |= {"missed before": ~before[rest], "missed after": ~after[rest]}
    if len(set(kinds)) > 2:
        scores["found ones named"] = (named != "")[rest & after]
        scores["names right"] = (named == kinds)[rest & (named != "")]
    return {key: 100 * float(share.mean()) for key, share in scores.items()}


def plain_scores(name: str, rows: np.ndarray) -> np.ndarray:
    nearest = _patch_distances(name)[:, rows].min(axis=1)
    return np.sort(nearest, axis=1)[:, -nearest.shape[1] // 100 :].mean(axis=1)


@functools.cache
def _patch_distances(name: str) -> np.ndarray:
    """By test image, good image and patch."""
    extractor = FeatureExtractor(image_size=448)

    def patches(path: Path) -> np.ndarray:
        maps = np.asarray(extractor.extract([path], maps=True).maps, np.float32)
        return normalize(maps.reshape(-1, maps.shape[-1]))

    good, tests = list(map(patches, images_of(name, "train"))), images_of(name, "test")
    return np.array([[1 - (test @ g.T).max(axis=1) for g in good] for test in map(patches, tests)])


def main() -> None:
    parser = harness.parser(__doc__, SETS, draws=3)
    parser.add_argument("--plain", action="store_true", help="measure the baseline instead")
    parser.add_argument("--teach", action="store_true", help="measure a lesson instead")
    flags = parser.parse_args()

    def one_draw(name: str, seed: int) -> harness.Scores:
        is_defect = [path.parent.name != "good" for path in images_of(name, "test")]

        def auroc(rows: np.ndarray) -> harness.Scores:
            scores = (plain_scores if flags.plain else detector_scores)(name, rows)
            return {"auroc": 100 * roc_auc_score(is_defect, scores)}

        by_name = np.argsort(list(map(str, images_of(name, "train"))))
        scores = harness.prefixed("from ten", auroc(ten_of(name, seed)))
        if seed == 0:
            from_all = auroc(by_name) if flags.plain else whole_run(name)
            scores |= harness.prefixed("from all", from_all)
        if seed < 3 and name in _FROM_ONE:
            scores |= harness.prefixed("from one", auroc(by_name[[seed]]))
        return scores

    harness.report(flags, taught_scores if flags.teach else one_draw)


if __name__ == "__main__":
    main()
