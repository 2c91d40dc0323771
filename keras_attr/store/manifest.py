"""What a stored model says about itself, in `assets.extra/manifest.json`."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from keras_attr import atomic
from keras_attr.core.head import Answers, Head, HeadMetadata
from keras_attr.core.model import FeaturePipeline
from keras_attr.errors import UsageError
from keras_attr.evaluation.expected import Expected
from keras_attr.features.encoder import Encoder
from keras_attr.kinds import KINDS
from keras_attr.names import column_texts
from keras_attr.preprocessing.contrast import Levels
from keras_attr.preprocessing.framing import framing_of
from keras_attr.preprocessing.sizing import Sizing
from keras_attr.reporting.overlays import colours_of
from keras_attr.store.checksums import write_checksums

FORMAT = 4
EXTRA = "assets.extra"
MANIFEST = Path(EXTRA, "manifest.json")
_RUN_FACTS_TO_HAND_ON = ("precision", "expected", "metrics", "warnings", "unreliable", "good_names")
_UNRELIABLE = "DO NOT RELY ON THIS MODEL. The report of the run that made it says why."


@dataclasses.dataclass(frozen=True, kw_only=True)
class Manifest(HeadMetadata):
    task: str
    image_size: int
    run: dict[str, Any] = dataclasses.field(default_factory=dict)  # Its identity and scores.
    format: int = FORMAT

    # Where this version came from.
    parent: int | None = None
    changes: list[str] = dataclasses.field(default_factory=list)  # Since the parent.
    carried_over: bool = False  # The changes are earlier lessons, which a new run took over.
    copy_of: int | None = None  # The version that this one brought back.
    held_back: str | None = None  # Why it was not served.
    answers_only: bool = False  # A copy for handing on, with no record of the training images.
    teacher: str | None = None  # The name of the model that this one was shrunk from.
    report: list[str] = dataclasses.field(default_factory=list)  # What shrinking lost and gained.

    # What runs it. An older format has no `encoders`, and may have `litert_stages`.
    encoders: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    levels: list[float] | None = None
    framing: list[Any] | None = None
    litert_stages: list[str] = dataclasses.field(default_factory=list)
    shared: dict[str, str] = dataclasses.field(default_factory=dict)  # Files' checksums.

    @classmethod
    def of(
        cls, task: str, pipeline: FeaturePipeline, head: Head, run: dict[str, Any]
    ) -> "Manifest":
        encoders = {
            role: {
                "fingerprint": encoder.fingerprint,
                "precision": encoder.precision,
                "origin": encoder.origin,
                "named": encoder.pinned,
            }
            for role, encoder in pipeline.encoders.items()
        }
        # As they are after a round trip through JSON.
        levels, framing = json.loads(json.dumps([pipeline.levels, pipeline.framing]))
        encoding: dict[str, Any] = {"encoders": encoders, "levels": levels, "framing": framing}
        return cls(
            task=task, image_size=pipeline.side, run=run, **encoding, **vars(head.metadata())
        )

    @property
    def identity(self) -> str:
        """The run's. A model that was fitted in memory has none."""
        return self.run.get("identity", "")

    @property
    def warning(self) -> str | None:
        """Why not to rely on the model, if its run said so. Before format 4 the text was lost."""
        if "warnings" in self.run:
            return " ".join(self.run["warnings"]) or None
        expected = self.run.get("expected")
        if expected and (warning := Expected(**expected).warning()):
            return warning
        return _UNRELIABLE if self.run.get("unreliable") else None

    def with_head(self, head: Head) -> "Manifest":
        return dataclasses.replace(self, **vars(head.metadata()))

    def head(self, answers: Answers) -> Head:
        return KINDS[self.kind].head_from(self, answers)

    @property
    def pixel_levels(self) -> Levels | None:
        return Levels(*self.levels) if self.levels else None

    def pipeline(self, encoders: dict[str, Encoder]) -> FeaturePipeline:
        framing = framing_of(self.framing)
        return FeaturePipeline(
            encoders["backbone"], encoders.get("reader"), self.pixel_levels, framing
        )

    @property
    def sizing(self) -> Sizing:
        return Sizing.of(self.image_size, self.pixel_levels, framing_of(self.framing))

    def for_pages(self) -> dict[str, Any]:
        """What the served page and the exported one need to show this model's answers."""
        return {
            "classes": self.classes,
            "tags": self.tags,
            "columns": column_texts(self.classes, self.columns).get("columns"),
            "promise": self.policy.sentence(),
            "wording": KINDS[self.kind].wording,
            "colours": colours_of(self.classes) if KINDS[self.kind].amounts else None,
        }

    def encodes_like(self, other: "Manifest") -> bool:
        return all(vars(self)[key] == vars(other)[key] for key in ("encoders", "levels", "framing"))

    def for_answers_only(self) -> "Manifest":
        """Returns a copy without the data's name and hashes, and without any local path."""
        run = {key: value for key, value in self.run.items() if key in _RUN_FACTS_TO_HAND_ON}
        encoders = {role: facts | {"origin": None} for role, facts in self.encoders.items()}
        return dataclasses.replace(
            self, run=run, encoders=encoders, answers_only=True, teacher=self.teacher and "teacher"
        )

    def write(self, version: Path) -> None:
        """Call it once all other files are there, since it writes their checksums too."""
        content = json.dumps(dataclasses.asdict(self), indent=1)
        atomic.write_bytes(version / MANIFEST, content.encode())
        write_checksums(version, self.shared)

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "Manifest":
        """Builds it from stored JSON. Before format 4, the kind follows from other fields."""
        has_tags = fields.get("tags", fields["task"] == "transfer")
        signs = {
            "defects": fields.get("framing"),
            "columns": fields.get("columns"),
            "tags": has_tags,
            "zero_shot": fields.get("class_vector_transform"),
        }
        kind = next((kind for kind, sign in signs.items() if sign), "classes")
        return cls(**{"kind": kind, "tags": has_tags} | fields)

    @classmethod
    def read(cls, version: Path) -> "Manifest":
        try:
            fields = json.loads((version / MANIFEST).read_text("utf-8"))
            if fields["format"] <= FORMAT:
                return cls.from_fields(fields)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UsageError(
                f"{version} is not a keras-attr export, or its {MANIFEST} is damaged: {error}"
            ) from error
        raise UsageError(
            f"{version} has format {fields['format']}, and this keras-attr reads up to {FORMAT}. "
            "Upgrade keras-attr."
        )
