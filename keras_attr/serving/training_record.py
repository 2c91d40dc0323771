"""What a model remembers of its training images. A run folder and each export hold a copy."""

import dataclasses
import zipfile
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np

from keras_attr import atomic
from keras_attr.errors import UsageError
from keras_attr.rows import unit_rows

_DIGESTS = "trained_on.txt"
_EXAMPLES = "examples.npz"


@dataclasses.dataclass(frozen=True)
class Example:
    """A training image, kept to show beside new images that resemble it."""

    name: str
    label: str
    thumbnail: bytes = dataclasses.field(repr=False)  # A JPEG.
    summary: np.ndarray = dataclasses.field(repr=False, compare=False)


@dataclasses.dataclass(frozen=True)
class TrainingRecord:
    """
    Attributes:
        digests: of every file that was trained on or taught from.
        evidence: by class, how many images its vector stands for. New examples are weighed
            against it.
        examples: some of the images.
    """

    digests: frozenset[str] = frozenset()
    evidence: Mapping[str, float] = dataclasses.field(default_factory=dict)
    examples: Sequence[Example] = ()

    def nearest(self, summary: np.ndarray, count: int) -> list[Example]:
        if not self.examples:
            return []
        cosines = unit_rows(np.array([e.summary for e in self.examples], np.float32)) @ summary
        return [self.examples[at] for at in np.argsort(-cosines, kind="stable")[:count]]

    def without(self, classes: Collection[str]) -> "TrainingRecord":
        evidence = {name: weight for name, weight in self.evidence.items() if name not in classes}
        examples = [example for example in self.examples if example.label not in classes]
        return TrainingRecord(self.digests, evidence, examples)

    def write(self, folder: Path) -> None:
        atomic.write_bytes(folder / _DIGESTS, "\n".join(sorted(self.digests)).encode())
        with atomic.replacing(folder / _EXAMPLES) as partial:
            np.savez_compressed(
                partial,
                classes=np.array(list(self.evidence), str),
                evidence=np.array(list(self.evidence.values())),
                names=np.array([example.name for example in self.examples], str),
                labels=np.array([example.label for example in self.examples], str),
                # NumPy drops a byte string's last zeros, and a JPEG ends in none.
                thumbnails=np.array([example.thumbnail for example in self.examples], bytes),
                summaries=np.array([example.summary for example in self.examples], np.float16),
            )

    @classmethod
    def read(cls, folder: Path) -> "TrainingRecord":
        try:
            digests = frozenset((folder / _DIGESTS).read_text("ascii").split())
            if not (folder / _EXAMPLES).exists():  # Format 1 kept the digests alone.
                return cls(digests)
            with np.load(folder / _EXAMPLES) as arrays:
                classes, evidence, names, labels, thumbnails = (
                    arrays[key].tolist()
                    for key in ("classes", "evidence", "names", "labels", "thumbnails")
                )
                examples = list(map(Example, names, labels, thumbnails, arrays["summaries"]))
        except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
            raise UsageError(f"{folder} is damaged: {error}. Export the run again.") from error
        return cls(digests, dict(zip(classes, evidence, strict=True)), examples)
