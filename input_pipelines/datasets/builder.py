"""The TFDS builder that every built-in data set extends, so that all give the same records."""

import dataclasses
import io
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds
from PIL import Image

from input_pipelines.datasets.raw_files import RawFile
from input_pipelines.image_set import Cell

UNSPLIT = "unsplit"


@dataclasses.dataclass
class Example:
    name: str
    image: Path | Callable[[], bytes]
    label: int
    split: str = ""
    group: str = ""
    attributes: Sequence[int] | np.ndarray = ()
    keypoints: Sequence[float] | np.ndarray = ()  # x, y, x, y, ... in 0–1; NaN where hidden.


@dataclasses.dataclass
class Catalogue:
    classes: list[str]
    examples: list[Example]
    class_attributes: dict[str, dict[str, Cell]] | None = None
    attribute_names: Sequence[str] = ()
    missing: Sequence[str] = ()
    unnamed_missing: int = 0  # For data sets that do not list their images.


class Builder(tfds.core.GeneratorBasedBuilder):
    """A subclass lists its `RAW` files and reads them into a `Catalogue`."""

    VERSION = tfds.core.Version("2.0.0")
    RAW: ClassVar[tuple[RawFile, ...]] = ()
    SYNTHETIC = False

    contents: Catalogue
    scratch: Path  # Lasts until the records are written.

    def __init_subclass__(cls) -> None:
        # Registered, ours would take the place of TFDS's own `mnist` and `omniglot`.
        super().__init_subclass__(skip_registration=True)  # type: ignore[call-arg]

    @classmethod
    def raw_files(cls, split_classes: bool) -> tuple[RawFile, ...]:
        return cls.RAW

    def catalogue(self, raw: dict[RawFile, Path]) -> Catalogue:
        raise NotImplementedError

    def _info(self) -> tfds.core.DatasetInfo:
        features = {
            "name": tfds.features.Text(),
            "image": tfds.features.Image(),
            "label": np.int64,
            "group": tfds.features.Text(),
            "attributes": tfds.features.Tensor(shape=(None,), dtype=np.int64),
            "keypoints": tfds.features.Tensor(shape=(None,), dtype=np.float32),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            description=self.__doc__,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("image", "label"),
            metadata=tfds.core.MetadataDict(),
            disable_shuffling=True,
        )

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        contents = self.contents
        self.info.metadata.update(
            classes=contents.classes,
            class_attributes=contents.class_attributes,
            attribute_names=list(contents.attribute_names),
            missing=list(contents.missing),
            unnamed_missing=contents.unnamed_missing,
        )
        splits = sorted({example.split for example in contents.examples})
        return {split or UNSPLIT: self._generate_examples(split) for split in splits}

    def _generate_examples(self, split: str) -> Iterator[tuple[int, dict[str, Any]]]:
        for key, example in enumerate(self.contents.examples):
            if example.split == split:
                image = example.image
                yield (
                    key,
                    {
                        "name": example.name,
                        "image": image.read_bytes() if isinstance(image, Path) else image(),
                        "label": example.label,
                        "group": example.group or example.name,
                        "attributes": np.asarray(example.attributes, np.int64),
                        "keypoints": np.asarray(example.keypoints, np.float32),
                    },
                )


def png(pixels: np.ndarray | Image.Image) -> bytes:
    buffer = io.BytesIO()
    image = Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels
    image.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def lines(path: Path) -> list[str]:
    return [line.strip() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]


def numbered(path: Path) -> list[str]:
    """Reads the names in a file whose lines hold a number and a name."""
    return [line.split(maxsplit=1)[1] for line in lines(path)]


def class_table(
    classes: Sequence[str], attributes: Sequence[str], values: np.ndarray
) -> dict[str, dict[str, Cell]]:
    """Returns each class's attributes by name. A negative value means unknown."""
    return {
        name: {a: None if v < 0 else float(v) for a, v in zip(attributes, row, strict=True)}
        for name, row in zip(classes, values, strict=True)
    }
