"""What an export says about itself, in `assets.extra/manifest.json`."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from keras_attr import atomic
from keras_attr.classify.calibration import NEVER_UNKNOWN
from keras_attr.classify.class_vectors import ClassVectorTransform
from keras_attr.errors import UsageError
from keras_attr.words.trust import Trust

FORMAT = 2
EXTRA = "assets.extra"
MANIFEST = Path(EXTRA, "manifest.json")


@dataclasses.dataclass(frozen=True)
class Manifest:
    task: str
    classes: list[str]  # For transfer, the attributes.
    image_size: int
    run: dict[str, Any] = dataclasses.field(default_factory=dict)  # Its identity and scores.
    metric: str = "cosine"
    seen: list[str] = dataclasses.field(default_factory=list)  # Classes that take the penalty.
    seen_penalty: float = 0.0
    scale: float = 1.0  # Probabilities are softmax(scale · penalised scores).
    unknown_below: float | None = None
    example_bias: list[tuple[int, float]] = dataclasses.field(default_factory=list)
    attribute_names: list[str] = dataclasses.field(default_factory=list)
    class_vector_transform: dict[str, Any] | None = None
    parent: int | None = None
    # How each was taught: "attributes", "examples" or "words", or with "more examples" appended.
    taught: dict[str, str] = dataclasses.field(default_factory=dict)
    changes: list[str] = dataclasses.field(default_factory=list)
    copy_of: int | None = None  # The version that this one brought back.
    tags: bool = False  # An image has any number of `classes`, and not just one.
    words: dict[str, Any] | None = None  # A `Trust`, if class names count.
    litert_stages: list[str] = dataclasses.field(default_factory=list)  # Empty without that form.
    format: int = FORMAT

    @property
    def least_familiarity(self) -> float:
        return NEVER_UNKNOWN if self.unknown_below is None else self.unknown_below

    def transform(self) -> ClassVectorTransform:
        """A zero-shot model's."""
        return ClassVectorTransform(**self.class_vector_transform or {})

    def trust(self) -> Trust | None:
        return Trust(**self.words) if self.words else None

    def penalties(self) -> list[float]:
        # A class taught from examples has a bias of its own in place of the penalty.
        seen = {name for name in self.seen if self.taught.get(name) != "examples"}
        return [self.seen_penalty * (name in seen) for name in self.classes]

    def write(self, version: Path) -> None:
        atomic.write_bytes(
            version / MANIFEST, json.dumps(dataclasses.asdict(self), indent=1).encode()
        )

    @classmethod
    def read(cls, version: Path) -> "Manifest":
        try:
            fields = json.loads((version / MANIFEST).read_text("utf-8"))
            if fields["format"] == 1:
                fields |= {"tags": fields["task"] == "transfer", "format": FORMAT}
            if fields["format"] == FORMAT:
                return cls(**fields)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UsageError(
                f"{version} is not a keras-attr export, or its {MANIFEST} is damaged: {error}"
            ) from error
        raise UsageError(
            f"{version} has format {fields['format']}, and this keras-attr reads up to {FORMAT}. "
            "Upgrade keras-attr."
        )
