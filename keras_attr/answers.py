"""What an exported model says of an image."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple, TypedDict

import numpy as np

from keras_attr.gallery import Example
from keras_attr.heads.corrections import AttributeTable, Observed
from keras_attr.regions import UNLABELLED, Mask

# A signature's outputs for one image.
Outputs = dict[str, np.ndarray]
FOUND_ABOVE = 0.5  # A box's score is scaled so that this is its class's threshold.


class Box(TypedDict):
    """`box` is left, top, right and bottom, in pixels of the upright image."""

    label: str
    score: float
    box: list[float]


class Candidates(NamedTuple):
    """All the boxes that a model weighed, the best first. `edges` are shares of the image."""

    classes: np.ndarray
    edges: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, outputs: Mapping[str, np.ndarray]) -> "Candidates":
        kept = outputs["box_scores"] > 0
        edges = outputs["boxes"][kept] / np.tile(outputs["image_size"], 2)
        return cls(outputs["box_classes"][kept], edges, outputs["box_scores"][kept])


@dataclasses.dataclass(frozen=True)
class Prediction:
    """The likeliest `labels`, best first. For an unreadable image they are empty; see `error`.

    `unknown_score` runs from 0, for an image just like a class's photographs, to about 1 for one
    that has nothing in common with any. `present` has the tags that pass their thresholds, and is
    None for a model of classes. `answers` has one value for each label column, for a model of
    several. `review` says that a person should look. A model of defects gives `defect`, and a
    `defect_score` for which 1 is the threshold, and `defect_kind` if it looks like a kind that was
    taught. A model of numbers has no labels, and gives a
    `value` with its 90% interval from `low` to `high`. A zero-shot model gives `attributes`, each
    from 0 to 1 as its likely classes have it, and in `ask_about` the one that would best settle the
    answer. A model of boxes gives `boxes` and `counts`. A model of masks gives each class's share
    of the image in `areas`, and a `mask`, which `np.asarray` turns into class numbers. Both give
    the upright image's width and height as `size`.
    """

    labels: list[str]
    probabilities: list[float]
    unknown: bool = False
    error: str | None = None
    unknown_score: float | None = None
    present: list[str] | None = None
    review: bool = False
    answers: dict[str, str] | None = None
    defect: bool | None = None
    defect_score: float | None = None
    value: float | None = None
    low: float | None = None
    high: float | None = None
    attributes: dict[str, float] | None = None
    ask_about: str | None = None
    defect_kind: str | None = None
    boxes: list[Box] | None = None
    counts: dict[str, int] | None = None
    areas: dict[str, float] | None = None
    size: tuple[int, int] | None = None
    mask: Mask | None = dataclasses.field(default=None, repr=False, compare=False)
    candidates: Candidates | None = dataclasses.field(default=None, repr=False, compare=False)

    @property
    def is_flawed(self) -> bool:
        """Whether it shows the usual part, with a defect."""
        return bool(self.defect and not self.unknown)

    def fields(self) -> dict[str, Any]:
        """What JSON can hold of it."""
        return {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if f.repr}

    @classmethod
    def of(
        cls, outputs: Mapping[str, np.ndarray], error: str | None, top_k: int | None = None
    ) -> "Prediction":
        """Builds one image's prediction from a signature's outputs."""
        present = outputs.get("present")
        if error is not None:
            return cls([], [], True, error, present=None if present is None else [], review=True)
        fields = (field.name for field in dataclasses.fields(cls))
        scalars = {n: outputs[n].item() for n in fields if n in outputs and not outputs[n].ndim}
        prediction = cls([], [], **{"review": scalars.get("unknown", False)} | scalars)
        if "image_size" in outputs:
            return dataclasses.replace(prediction, **_regions_in(outputs))
        if "labels" not in outputs:
            return prediction
        order = ranking(outputs)
        labels = outputs["labels"][order]
        if prediction.is_flawed and len(order) > 2:
            # After good and defect come the kinds, which share the probability of a defect.
            _, of_defect, *of_kinds = outputs["probabilities"]
            kind = str(outputs["labels"][2 + np.argmax(of_kinds)])
            is_named = max(of_kinds) > of_defect / 2
            prediction = dataclasses.replace(prediction, defect_kind=kind if is_named else None)
        by_column = zip(outputs.get("columns", ()), outputs.get("answers", ()), strict=True)
        return dataclasses.replace(
            prediction,
            labels=labels[:top_k].tolist(),
            probabilities=outputs["probabilities"][order][:top_k].tolist(),
            present=None if present is None else labels[present[order]].tolist(),
            answers={str(column): str(value) for column, value in by_column} or None,
        )

    @classmethod
    def with_attributes(
        cls, outputs: Outputs, top_k: int | None, table: AttributeTable, observed: Observed
    ) -> "Prediction":
        """From the outputs of `scores` for a readable image, and what a person has `observed`."""
        probabilities = table.corrected(outputs["probabilities"], observed)
        return dataclasses.replace(
            cls.of(outputs | {"probabilities": probabilities}, None, top_k),
            attributes=table.estimates(probabilities, observed),
            ask_about=table.best_question(probabilities, observed),
        )


@dataclasses.dataclass(frozen=True)
class Explanation:
    """`attention` is `[parts, H, W]`, and `nearest` the most similar training images.

    Their pictures are in the cache of the machine that made the model. Elsewhere it is empty.

    For a zero-shot model, `reasons` gives the attributes that most raised the winner above the
    runner-up, each with what it added to the lead and whether the image seems to have it. `places`
    has a map `[H, W]` for every attribute, which peaks at 1 where that lies.

    For a model that weighs views, `views` has each one's share in the winner's lead, the largest
    first, and `evidence` `[H, W]` shows where that lay, from 0 to 1. A model of defects gives a
    `heat_map` `[H, W]` over the whole image, which passes 1 where it finds one.
    """

    winner: str
    runner_up: str | None = None
    attention: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros((0, 1, 1)))
    reasons: list[tuple[str, float, bool]] = dataclasses.field(default_factory=list)
    nearest: list[Example] = dataclasses.field(default_factory=list)
    views: dict[str, float] = dataclasses.field(default_factory=dict)
    evidence: np.ndarray | None = None
    heat_map: np.ndarray | None = None
    places: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)

    def place_of(self, attribute: str) -> tuple[float, float] | None:
        """Returns the (x, y) of an attribute's peak, as shares of the image's width and height."""
        if (strength := self.places.get(attribute)) is None:
            return None
        row, column = np.unravel_index(strength.argmax(), strength.shape)
        return float((column + 0.5) / strength.shape[1]), float((row + 0.5) / len(strength))


def mask_of(outputs: Mapping[str, np.ndarray]) -> Mask:
    """Cuts the image's part from the mask of the canvas."""
    mask, (width, height) = outputs["mask"], outputs["image_size"].astype(int).tolist()
    rows, columns = np.sum(mask[:, 0] != UNLABELLED), np.sum(mask[0] != UNLABELLED)
    return Mask.of(mask[:rows, :columns], (width, height))


def _regions_in(outputs: Mapping[str, np.ndarray]) -> dict[str, Any]:
    names = outputs["classes"].tolist()
    fields: dict[str, Any] = {"size": tuple(outputs["image_size"].astype(int).tolist())}
    for amount in outputs.keys() & {"counts", "areas"}:
        fields[amount] = dict(zip(names, outputs[amount].tolist(), strict=True))
    if "mask" in outputs:
        return fields | {"mask": mask_of(outputs)}
    count = outputs["box_count"]
    columns = (outputs[name][:count].tolist() for name in ("box_classes", "box_scores", "boxes"))
    boxes = [
        Box(label=names[label], score=round(score, 4), box=[round(edge, 1) for edge in edges])
        for label, score, edges in zip(*columns, strict=True)
    ]
    return fields | {"boxes": boxes, "candidates": Candidates.of(outputs)}


def ranking(outputs: Mapping[str, np.ndarray]) -> np.ndarray:
    """Returns the indices of one image's labels, the best first."""
    return np.argsort(-outputs.get("priorities", outputs["probabilities"]), kind="stable")


def confidence_of(outputs: Mapping[str, np.ndarray]) -> float:
    """Returns the probability that all of one image's answer is right."""
    probabilities = outputs["probabilities"]
    if "present" not in outputs:
        return float(probabilities[ranking(outputs)[0]])
    otherwise = 1 if "answers" in outputs else 1 - probabilities
    return float(np.where(outputs["present"], probabilities, otherwise).prod())
