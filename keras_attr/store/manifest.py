"""What a stored model says about itself, in `assets.extra/manifest.json`."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from keras_attr import atomic
from keras_attr.errors import UsageError
from keras_attr.features.encoder import Encoder
from keras_attr.heads.answering import TagAnswers
from keras_attr.heads.calibration import Calibration
from keras_attr.heads.class_table import ClassTable
from keras_attr.heads.class_vectors import ClassVectorTransform
from keras_attr.heads.defects import DefectAnswers, Defects
from keras_attr.heads.expected import Expected
from keras_attr.heads.familiarity import Anchors
from keras_attr.heads.head import Classes, Head, Tags
from keras_attr.heads.policy import Policy
from keras_attr.heads.structure import Answers
from keras_attr.heads.trust import Trust
from keras_attr.model import Sight
from keras_attr.preprocessing.contrast import Levels
from keras_attr.preprocessing.framing import Framing
from keras_attr.store.checksums import write_checksums

FORMAT = 4
EXTRA = "assets.extra"
MANIFEST = Path(EXTRA, "manifest.json")
_RUN_FACTS_TO_HAND_ON = ("precision", "expected", "metrics", "warnings", "unreliable", "good_names")
_UNRELIABLE = "DO NOT RELY ON THIS MODEL. The report of the run that made it says why."


@dataclasses.dataclass(frozen=True)
class Manifest:
    """`Classes`, `Tags` and `Calibration` say what the head's fields mean."""

    task: str
    classes: list[str]  # Or the tags.
    image_size: int
    run: dict[str, Any] = dataclasses.field(default_factory=dict)  # Its identity and scores.
    tags: bool = False
    format: int = FORMAT

    # The head.
    metric: str = "cosine"
    seen: list[str] = dataclasses.field(default_factory=list)
    seen_penalty: float = 0.0
    scale: float = 1.0
    unknown_below: float | None = None
    example_bias: list[tuple[int, float]] = dataclasses.field(default_factory=list)
    attribute_names: list[str] = dataclasses.field(default_factory=list)
    class_vector_transform: dict[str, Any] | None = None
    words: dict[str, Any] | None = None  # A `Trust`.
    evidence: dict[str, float] = dataclasses.field(default_factory=dict)
    anchor_owners: list[str] = dataclasses.field(default_factory=list)
    taught: dict[str, str] = dataclasses.field(default_factory=dict)
    looks_share: float = 0.0
    columns: dict[str, str] = dataclasses.field(default_factory=dict)
    asked: dict[str, Any] = dataclasses.field(default_factory=dict)  # A `Policy`.

    # Where this version came from.
    parent: int | None = None
    changes: list[str] = dataclasses.field(default_factory=list)  # Since the parent.
    carried_over: bool = False  # The changes are earlier lessons, which a new run took over.
    copy_of: int | None = None  # The version that this one brought back.
    held_back: str | None = None  # Why it was not served.
    answers_only: bool = False  # A copy for handing on, with no record of the training images.

    # What runs it. An older format has no `encoders`, and may have `litert_stages`.
    encoders: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    levels: list[float] | None = None
    framing: list[Any] | None = None
    litert_stages: list[str] = dataclasses.field(default_factory=list)
    shared: dict[str, str] = dataclasses.field(default_factory=dict)  # Files' checksums.

    @classmethod
    def of(cls, task: str, sight: Sight, head: Head, run: dict[str, Any]) -> "Manifest":
        encoders = {
            role: {
                "fingerprint": encoder.fingerprint,
                "precision": encoder.precision,
                "origin": encoder.origin,
                "named": encoder.pinned,
            }
            for role, encoder in sight.encoders.items()
        }
        # As they are after a round trip through JSON.
        levels, framing = json.loads(json.dumps([sight.levels, sight.framing]))
        seeing: dict[str, Any] = {"encoders": encoders, "levels": levels, "framing": framing}
        return cls(task, [], sight.side, run, **seeing).with_head(head)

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
        described = dataclasses.replace(
            self,
            classes=list(head.names),
            tags=isinstance(head, Tags),
            unknown_below=head.unknown_below,
            words=dataclasses.asdict(head.trust) if head.trust else None,
            anchor_owners=head.anchors.owners if any(head.anchors.owners) else [],
            taught=dict(head.taught),
            asked=dataclasses.asdict(head.policy),
        )
        if isinstance(head, Defects):
            return described
        if isinstance(head, Tags):
            return dataclasses.replace(described, columns=dict(head.columns))
        return dataclasses.replace(
            described,
            metric=head.table.metric,
            seen=list(head.seen),
            seen_penalty=head.calibration.seen_penalty,
            scale=head.calibration.scale,
            looks_share=head.calibration.looks_share,
            example_bias=list(head.calibration.example_bias),
            attribute_names=head.transform.attribute_names if head.transform else [],
            class_vector_transform=dataclasses.asdict(head.transform) if head.transform else None,
            evidence=dict(head.evidence),
        )

    def head(self, arrays: Answers) -> Head:
        if isinstance(arrays, DefectAnswers):
            return Defects(arrays, self.taught)
        vectors = arrays.strangers.anchors
        anchors = Anchors(vectors, self.anchor_owners or [""] * len(vectors))
        if not isinstance(arrays, TagAnswers):
            return self.classes_with(ClassTable(arrays.vectors, arrays.bias, self.metric), anchors)
        by_tag = arrays.kernel, arrays.bias, arrays.slopes, arrays.offsets, arrays.thresholds
        said = self.unknown_below, self.trust, self.taught, self.policy, self.columns
        return Tags(self.classes, *by_tag, anchors, *said)

    def classes_with(self, table: ClassTable, anchors: Anchors) -> Classes:
        bias = tuple(self.example_bias)
        return Classes(
            self.classes,
            table,
            anchors,
            Calibration(self.scale, self.seen_penalty, self.unknown_below, bias, self.looks_share),
            self.seen,
            self.transform,
            self.trust,
            self.evidence,
            self.taught,
            self.policy,
        )

    @property
    def finds_defects(self) -> bool:
        return self.framing is not None

    @property
    def policy(self) -> Policy:
        return Policy(**self.asked)

    @property
    def transform(self) -> ClassVectorTransform | None:
        fields = self.class_vector_transform
        return ClassVectorTransform(**fields) if fields else None

    @property
    def trust(self) -> Trust | None:
        return Trust(**self.words) if self.words else None

    @property
    def pixel_levels(self) -> Levels | None:
        return Levels(*self.levels) if self.levels else None

    def sight(self, encoders: dict[str, Encoder]) -> Sight:
        framing = Framing.of(self.framing) if self.framing else None
        return Sight(encoders["backbone"], encoders.get("reader"), self.pixel_levels, framing)

    def sees_as(self, other: "Manifest") -> bool:
        return all(vars(self)[key] == vars(other)[key] for key in ("encoders", "levels", "framing"))

    def for_answers_only(self) -> "Manifest":
        """Without the name and hashes of the data, and without any path on this machine."""
        run = {key: value for key, value in self.run.items() if key in _RUN_FACTS_TO_HAND_ON}
        encoders = {role: facts | {"origin": None} for role, facts in self.encoders.items()}
        return dataclasses.replace(self, run=run, encoders=encoders, answers_only=True)

    def write(self, version: Path) -> None:
        """Call it once all other files are there, since it writes their checksums too."""
        content = json.dumps(dataclasses.asdict(self), indent=1)
        atomic.write_bytes(version / MANIFEST, content.encode())
        write_checksums(version, self.shared)

    @classmethod
    def read(cls, version: Path) -> "Manifest":
        try:
            fields = json.loads((version / MANIFEST).read_text("utf-8"))
            if fields["format"] <= FORMAT:
                return cls(**{"tags": fields["task"] == "transfer"} | fields)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UsageError(
                f"{version} is not a keras-attr export, or its {MANIFEST} is damaged: {error}"
            ) from error
        raise UsageError(
            f"{version} has format {fields['format']}, and this keras-attr reads up to {FORMAT}. "
            "Upgrade keras-attr."
        )
