"""MNIST, USPS and SVHN."""

import functools
import gzip
from pathlib import Path

import numpy as np
import scipy.io

from input_pipelines.datasets.builder import Builder, Catalogue, Example, png
from input_pipelines.datasets.raw_files import DAMAGED_ARCHIVE, RawFile
from input_pipelines.image_set import TEST, TRAIN
from keras_attr.errors import InputError

# As TFDS publishes them for the same addresses.
_SHA256 = {
    "train-images-idx3-ubyte.gz": (
        "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"
    ),
    "train-labels-idx1-ubyte.gz": (
        "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"
    ),
    "t10k-images-idx3-ubyte.gz": (
        "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"
    ),
    "t10k-labels-idx1-ubyte.gz": (
        "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"
    ),
    "train_32x32.mat": "435e94d69a87fde4fd4d7f3dd208dfc32cb6ae8af2240d066de1df7508d083b8",
    "test_32x32.mat": "cdce80dfb2a2c4c6160906d0bd7c68ec5a99d7ca4831afa54f09182025b6a75b",
}


def _files(folder: str, site: str, *names: str) -> tuple[RawFile, ...]:
    return tuple(
        RawFile(folder, name, f"{site}/{name}", name.removesuffix(".gz"), _SHA256.get(name))
        for name in names
    )


def _content(path: Path) -> bytes:
    try:
        return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    except DAMAGED_ARCHIVE as error:
        raise InputError(f"{path} is damaged or incomplete: {error}. Delete it.") from error


class _Digits(Builder):
    """`RAW` lists the training files and then as many test files."""

    def read(self, *paths: Path) -> tuple[np.ndarray, np.ndarray]:
        """The images as uint8, and their digits."""
        raise NotImplementedError

    def catalogue(self, raw: dict[RawFile, Path]) -> Catalogue:
        paths, half = [raw[file] for file in self.RAW], len(self.RAW) // 2
        examples = [
            Example(f"{split}/{row:05d}", functools.partial(png, image), int(digit), split)
            for split, files in ((TRAIN, paths[:half]), (TEST, paths[half:]))
            for row, (image, digit) in enumerate(zip(*self.read(*files), strict=True))
        ]
        return Catalogue(list("0123456789"), examples)


class Mnist(_Digits):
    """MNIST (LeCun, Cortes and Burges)."""

    RAW = _files(
        "mnist",
        "https://storage.googleapis.com/cvdf-datasets/mnist",
        "train-images-idx3-ubyte.gz",
        "train-labels-idx1-ubyte.gz",
        "t10k-images-idx3-ubyte.gz",
        "t10k-labels-idx1-ubyte.gz",
    )

    def read(self, *paths: Path) -> tuple[np.ndarray, np.ndarray]:
        images = np.frombuffer(_content(paths[0]), np.uint8, offset=16).reshape(-1, 28, 28)
        return images, np.frombuffer(_content(paths[1]), np.uint8, offset=8)


class Usps(_Digits):
    """USPS (Le Cun et al., 1990; Hull, 1994)."""

    RAW = _files(
        "usps", "https://hastie.su.domains/ElemStatLearn/datasets", "zip.train.gz", "zip.test.gz"
    )

    def read(self, *paths: Path) -> tuple[np.ndarray, np.ndarray]:
        table = np.loadtxt(_content(paths[0]).splitlines(), ndmin=2)
        images = np.round((table[:, 1:] + 1) * 127.5).astype(np.uint8)
        return images.reshape(-1, 16, 16), table[:, 0]


class Svhn(_Digits):
    """Street View House Numbers (Netzer et al., 2011)."""

    RAW = _files(
        "svhn", "http://ufldl.stanford.edu/housenumbers", "train_32x32.mat", "test_32x32.mat"
    )

    def read(self, *paths: Path) -> tuple[np.ndarray, np.ndarray]:
        arrays = scipy.io.loadmat(paths[0])
        # The label 10 is the digit 0.
        return np.moveaxis(arrays["X"], -1, 0), arrays["y"].ravel() % 10
