"""What a model remembers of its training images. A run folder and each export hold a copy."""

import dataclasses
from pathlib import Path

from keras_attr import atomic
from keras_attr.errors import UsageError

_DIGESTS = "trained_on.txt"


@dataclasses.dataclass(frozen=True)
class TrainingRecord:
    digests: frozenset[str] = frozenset()  # Of every file that was trained on or taught from.

    def write(self, folder: Path) -> None:
        atomic.write_bytes(folder / _DIGESTS, "\n".join(sorted(self.digests)).encode())

    @classmethod
    def read(cls, folder: Path) -> "TrainingRecord":
        try:
            return cls(frozenset((folder / _DIGESTS).read_text("ascii").split()))
        except (OSError, ValueError) as error:
            raise UsageError(f"{folder} is damaged: {error}. Export the run again.") from error
