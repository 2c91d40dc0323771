from pathlib import Path

import numpy as np
import pytest
import scipy.io
from PIL import Image

from benchmarks.reduce import reduce
from input_pipelines.datasets import records


@pytest.mark.slow
def test_the_reduced_sets_load_and_keypoints_stay_in_place(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cub, svhn, mini = (
        Path("whole", name) for name in ("cub/CUB_200_2011", "svhn", "mini_imagenet")
    )
    for folder in (
        cub / "images/001.Wren",
        cub / "parts",
        svhn,
        mini / "images",
        Path("whole/usps"),
    ):
        folder.mkdir(parents=True)
    Image.new("RGB", (672, 448)).save(cub / "images/001.Wren/a.jpg")
    (cub / "images.txt").write_text("1 001.Wren/a.jpg")
    (cub / "classes.txt").write_text("1 001.Wren")
    (cub / "attributes.txt").write_text("1 brown")
    (cub / "parts/part_locs.txt").write_text("1 1 168.0 224.0 1\n1 2 0.0 0.0 0")
    for split, count in (("train", 3), ("test", 1001)):
        arrays = {"X": np.zeros((32, 32, 3, count), np.uint8), "y": np.ones((count, 1))}
        scipy.io.savemat(svhn / f"{split}_32x32.mat", arrays)
    for split in ("train", "val", "test"):
        rows = [f"{split}{row}.jpg,{split}" for row in range(30)]
        (mini / f"{split}.csv").write_text("\n".join(["filename,label", *rows]))
        for row in range(30):
            Image.new("RGB", (9, 9)).save(mini / f"images/{split}{row}.jpg")

    reduce(Path("whole"), Path("reduced"))

    def load(name):
        return records.load(name, tmp_path / "reduced", tmp_path / "cache", split_classes=False)

    assert Image.open("reduced/cub/CUB_200_2011/images/001.Wren/a.jpg").size == (336, 224)
    np.testing.assert_allclose(load("cub").keypoints, [[[0.25, 0.5], [np.nan, np.nan]]])
    assert len(load("svhn")) == 3 + 1000
    assert np.bincount(load("mini_imagenet").labels).tolist() == [30, 25, 20]
    assert Path("reduced/usps").is_dir()
