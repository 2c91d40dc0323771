"""Any image classification set of the TFDS catalogue."""

import logging
from pathlib import Path
from typing import Any

import tensorflow_datasets as tfds

from input_pipelines.datasets.builder import Builder, Catalogue, Example
from input_pipelines.datasets.raw_files import RawFile
from input_pipelines.splits import SPELLINGS
from keras_attr.errors import InputError, first_few

_LOG = logging.getLogger(__name__)


class TfdsCopy(Builder):
    """A TFDS image classification set, copied into the common record format."""

    VERSION = tfds.core.Version("2.1.0")  # Earlier copies may lack a split.

    def point_at(self, name: str, data_dir: Path | None, cache_dir: Path) -> None:
        self.original_name = name
        prepared = data_dir and any((data_dir / name.split(":")[0]).rglob("dataset_info.json"))
        self.original_dir = data_dir if prepared else cache_dir / "tfds"

    def catalogue(self, raw: dict[RawFile, Path]) -> Catalogue:
        original = self._prepared()
        image_key, label_key = self._keys(original)
        splits = [name for name in original.info.splits if name.lower() in SPELLINGS]
        if splits and (others := [name for name in original.info.splits if name not in splits]):
            _LOG.warning(
                "tfds:%s: these splits are not used: %s.", self.original_name, first_few(others)
            )
        examples = []
        for split in splits or original.info.splits:
            dataset = original.as_dataset(split, decoders={image_key: tfds.decode.SkipDecoding()})
            dataset = dataset.map(lambda record: (record[image_key], record[label_key]))
            for row, (encoded, label) in enumerate(dataset.as_numpy_iterator()):
                # Some sets withhold their test labels.
                if label >= 0:
                    # Spooled to disk, since the whole set need not fit in memory.
                    path = self.scratch / split / f"{row:08d}"
                    path.parent.mkdir(exist_ok=True)
                    path.write_bytes(encoded)
                    name = f"{split}/{row:08d}"
                    our_split = SPELLINGS.get(split.lower(), "")
                    examples.append(Example(name, path, int(label), our_split))
        return Catalogue(original.info.features[label_key].names, examples)

    def _prepared(self) -> Any:
        try:
            original = tfds.builder(self.original_name, data_dir=self.original_dir)
            self._keys(original)
            original.download_and_prepare()
        except InputError:
            raise
        except Exception as error:  # Each TFDS builder fails in ways of its own.
            cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:300]
            raise InputError(
                f"Cannot prepare tfds:{self.original_name} in {self.original_dir}: {cause}"
            ) from error
        return original

    def _keys(self, original: Any) -> tuple[str, str]:
        features, keys = original.info.features, original.info.supervised_keys
        kinds = (tfds.features.Image, tfds.features.ClassLabel)
        for pair in (list(keys or ()), ["image", "label"]):
            if len(pair) == 2 and all(
                isinstance(key, str) and key in features and isinstance(features[key], kind)
                for key, kind in zip(pair, kinds, strict=True)
            ):
                return pair[0], pair[1]
        raise InputError(f"tfds:{self.original_name} has no image with a class label.")
