"""The files that hold a model's `SupportSet`."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np

from keras_attr import atomic
from keras_attr.core.support_set import SupportImages, SupportSet
from keras_attr.evaluation.gate import Record
from keras_attr.heads.embedding import Views
from keras_attr.rows import floats
from keras_attr.store.manifest import EXTRA

TRAINED_ON = Path(EXTRA, "trained_on.txt")
MEMORY = Path(EXTRA, "memory.npz")
_JSON_FIELDS = ("summary_shares", "attributes", "descriptions", "removed", "light")


def write_support_set(version: Path, support: SupportSet) -> None:
    digests = sorted(support.trained_on)
    names = list(dict.fromkeys(support.trained_on.values()))
    place = {name: index for index, name in enumerate(names)}
    metadata = {field: getattr(support, field) for field in _JSON_FIELDS} | {"names": names}
    arrays: dict[str, Any] = support.images.columns
    arrays |= _packed("view", support.images.views)
    arrays |= _packed("unlabelled", support.unlabelled or {})
    arrays |= {f"record/{name}": column for name, column in vars(support.record).items()}
    arrays["trained_as"] = np.array([place[support.trained_on[d]] for d in digests], np.int32)
    arrays["said"] = np.frombuffer(json.dumps(metadata, default=float).encode(), np.uint8)
    atomic.write_bytes(version / TRAINED_ON, "\n".join(digests).encode())
    with atomic.replacing(version / MEMORY) as partial:
        np.savez_compressed(partial, **arrays)


def read_support_set(version: Path) -> SupportSet:
    with np.load(version / MEMORY) as stored:
        arrays = dict(stored)
    metadata = json.loads(arrays["said"].tobytes())
    names, digests = metadata.pop("names"), (version / TRAINED_ON).read_text("ascii").split()
    trained_on = {d: names[index] for d, index in zip(digests, arrays["trained_as"], strict=True)}
    images = SupportImages.of(arrays["digests"], arrays["labels"], _unpacked("view", arrays))
    # Format 3 lacks some columns, and says which answers were right.
    images = dataclasses.replace(images, **{n: arrays[n] for n in images.columns if n in arrays})
    if "record/right" in arrays:
        arrays["record/losses"] = floats(~arrays.pop("record/right"))
    unlabelled, record = _unpacked("unlabelled", arrays) or None, Record(**_under("record", arrays))
    return SupportSet(trained_on, images, unlabelled=unlabelled, record=record, **metadata)


def _packed(prefix: str, views: Views) -> dict[str, np.ndarray]:
    """Quantises each view but the summary to bytes, over each column's range."""
    arrays = {}
    for name, values in views.items():
        if name != "summary" and len(values):
            low, high = values.min(axis=0).astype("f"), values.max(axis=0).astype("f")
            step = np.maximum(high - low, 1e-12) / 255
            arrays[f"{prefix} steps/{name}"] = np.stack([low, step])
            values = ((values - low) / step).round().astype(np.uint8)
        arrays[f"{prefix}/{name}"] = values
    return arrays


def _unpacked(prefix: str, arrays: dict[str, np.ndarray]) -> Views:
    views = _under(prefix, arrays)
    for name, (low, step) in _under(f"{prefix} steps", arrays).items():
        views[name] = (low + step * views[name]).astype(np.float16)
    return views


def _under(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    parts = ((key.partition("/"), values) for key, values in arrays.items())
    return {name: values for (start, _, name), values in parts if start == prefix}
