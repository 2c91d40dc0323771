"""Finding defects from good images alone: from all of them, from ten, and from one.

The plain baseline keeps every patch of the last layer of the whole image at 448 px. A patch scores
its cosine distance to the nearest, and an image the mean of its worst 1%.
"""

import functools
import tempfile
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize

from benchmarks import harness, sets
from keras_attr import DefectDetector, FeatureExtractor
from train import api

_SETS = ("screw", "magnetic_tile", "circuit_board", "bottle", "transistor", "cookie")
_FROM_ONE = ("bottle", "screw", "transistor")


def images_of(name: str, split: str) -> list[Path]:
    """In the order of their digests, as a run has them."""
    paths = list((sets.data_folder() / "defects" / name / split).glob("*/*"))
    return [paths[row] for row in np.argsort(sets.digests(paths))]


def whole_run(name: str) -> harness.Scores:
    with tempfile.TemporaryDirectory() as scratch:
        folder = sets.data_folder() / "defects" / name
        return api.train("defects", folder, out=Path(scratch, "run"), export=False).metrics


def detector_scores(name: str, rows: np.ndarray) -> np.ndarray:
    good = images_of(name, "train")
    return DefectDetector().fit([good[row] for row in rows]).defect_scores(images_of(name, "test"))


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
    parser = harness.parser(__doc__, _SETS, draws=5)
    parser.add_argument("--plain", action="store_true", help="measure the baseline instead")
    flags = parser.parse_args()

    def one_draw(name: str, seed: int) -> harness.Scores:
        is_defect = [path.parent.name != "good" for path in images_of(name, "test")]

        def auroc(rows: np.ndarray) -> harness.Scores:
            scores = (plain_scores if flags.plain else detector_scores)(name, rows)
            return {"auroc": 100 * roc_auc_score(is_defect, scores)}

        by_name = np.argsort(list(map(str, images_of(name, "train"))))
        ten = np.sort(np.random.default_rng(seed).permutation(len(by_name))[:10])
        scores = harness.prefixed("from ten", auroc(ten))
        if seed == 0:
            from_all = auroc(by_name) if flags.plain else whole_run(name)
            scores |= harness.prefixed("from all", from_all)
        if seed < 3 and name in _FROM_ONE:
            scores |= harness.prefixed("from one", auroc(by_name[[seed]]))
        return scores

    harness.report(flags, one_draw)


if __name__ == "__main__":
    main()
