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
    """What a model says of one image. Fields that belong to other kinds of model are None.

    Attributes:
        labels: the likeliest classes or tags, the best first. A model of numbers has none.
        probabilities: one for each label. Those of defects are not calibrated.
        unknown: whether the image is unlike all that the model learned from.
        unknown_score: 0 for a typical image, and about 1 for one like nothing that it knows.
        review: whether a person should look, because it is unknown or too doubtful.
        error: why the image could not be read. It then has no labels.
        present: the tags that pass their thresholds.
        answers: one value for each label column.
        value: the estimate of a number.
        low: the start of its 90% interval. On a circle, the ends may pass 0 or the period.
        high: the end of that interval.
        boxes: each found thing's `label`, `score` and `box`, which is left, top, right and
            bottom in pixels of the upright image.
        counts: how many things of each class were found.
        areas: each class's share of the image.
        mask: each pixel's class, which `np.asarray` turns into class numbers.
        size: the upright image's width and height, for boxes and masks.
        defect: whether the part is defective. An unknown image, or one without the part, is
            too.
        defect_score: higher for worse images. The threshold is at 1.
        defect_kind: the known kind of defect that it looks like, if any.
        attributes: for a zero-shot model, each attribute from 0 to 1, as the likely classes
            have it.
        ask_about: the attribute whose yes or no would best settle the answer, if any.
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
    """Why a model chose the `winner` over the `runner_up` for one image.

    `attention` is `[parts, H, W]`, and `nearest` has the most similar training images. Their
    pictures are in the cache of the machine that made the model, and elsewhere it is empty.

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
