"""What a run on tags reports. A tag is present where its probability is over a half."""

import dataclasses

import numpy as np

from input_pipelines.image_set import UNKNOWN, ImageSet
from keras_attr.classify import intervals
from keras_attr.metrics.attributes import (
    attribute_scores,
    average_precisions,
    mean_attribute_scores,
    tag_metrics,
)
from keras_attr.preprocessing.thumbnails import thumbnail
from keras_attr.rows import unit_rows
from keras_attr.serving.training_record import Example
from train.experiment.expected import Expected
from train.experiment.outcome import Findings, Mistake

_RESAMPLES = 300
_MOST_MISTAKES = 24
_NEAREST = 3


@dataclasses.dataclass(frozen=True)
class Tagged:
    """The `probabilities` `[rows, tags]` that held-out `rows` of `images` got."""

    images: ImageSet
    rows: np.ndarray
    probabilities: np.ndarray
    folds: int = 0  # Of a cross-validation; 0 for a test split.

    @property
    def labels(self) -> np.ndarray:
        assert self.images.attributes is not None
        return self.images.attributes[self.rows]


def add_tag_scores(
    findings: Findings, tagged: Tagged, thresholds: np.ndarray, rng: np.random.Generator
) -> None:
    """The means, a row for each tag, and what to expect. Add `details["baseline"]` first."""
    labels, names = tagged.labels, tagged.images.attribute_names
    findings.metrics |= tag_metrics(labels, tagged.probabilities)
    columns = attribute_scores(labels, tagged.probabilities > 0.5) | {
        "average_precision": average_precisions(labels, tagged.probabilities),
        "threshold": thresholds,
    }
    findings.details["attributes"] = [
        {"name": name, "sources": []}
        | {key: None if np.isnan(v[at]) else v[at].item() for key, v in columns.items()}
        for at, name in enumerate(names)
    ]
    if "f1" not in findings.metrics:
        findings.notes.append("F-measure is left out: no test image has a positive label.")
        return
    baselines = findings.details.get("baseline", {})
    value, trivial = findings.metrics["f1"], _f_measure(labels, np.ones_like(labels))
    reach, lead_reach = _bootstrap(tagged, rng)
    # Never narrower than an accuracy's interval over as many images.
    low, high = intervals.wilson(value, len(set(tagged.images.groups[tagged.rows])))
    findings.expected = Expected(
        "f1",
        value,
        low=max(min(low, value - reach), 0.0),
        high=min(max(high, value + reach), 100.0),
        images=len(labels),
        method=f"{tagged.folds}-fold cross-validation" if tagged.folds else "a test split",
        trivial=trivial,
        plain=max((v for key, v in baselines.items() if key.endswith("_f1")), default=None),
        lead_low=value - trivial - lead_reach,
    )


def add_tag_mistakes(
    findings: Findings, tagged: Tagged, summaries: np.ndarray, train: np.ndarray
) -> None:
    """Each image's most confident mistake, beside the most similar of the `train` rows."""
    images, labels, features = tagged.images, tagged.labels, unit_rows(summaries.astype(np.float32))
    assert images.attributes is not None
    sure_and_wrong = np.where(labels == UNKNOWN, 0, abs(tagged.probabilities - labels))
    for at in np.argsort(-sure_and_wrong.max(axis=1), kind="stable")[:_MOST_MISTAKES]:
        row, tag = tagged.rows[at], sure_and_wrong[at].argmax()
        if sure_and_wrong[at, tag] <= 0.5:
            break
        words = {1: images.attribute_names[tag], 0: f"not {images.attribute_names[tag]}"}
        others = train[
            (images.groups[train] != images.groups[row]) & (images.attributes[train, tag] >= 0)
        ]
        nearest = others[np.argsort(-features[others] @ features[row])[:_NEAREST]]
        image, *alike = (
            Example(
                images.images[r],
                words[images.attributes[r, tag]],
                thumbnail(images.read(r)),
                features[r],
            )
            for r in (row, *nearest)
        )
        findings.mistakes.append(
            Mistake(image, words[1 - labels[at, tag]], float(sure_and_wrong[at, tag]), alike)
        )


def _f_measure(labels: np.ndarray, present: np.ndarray) -> float:
    return mean_attribute_scores(labels, present).get("f1", np.nan)


def _bootstrap(tagged: Tagged, rng: np.random.Generator) -> tuple[float, float]:
    """Half the 95% interval of F, and of its lead over always saying yes, by resampling groups."""
    labels, present = tagged.labels, tagged.probabilities > 0.5
    groups = np.unique(tagged.images.groups[tagged.rows], return_inverse=True)[1]
    count, resampled = groups.max() + 1, []
    for _ in range(_RESAMPLES):
        repeats = rng.multinomial(count, np.full(count, 1 / count))[groups]
        rows = np.repeat(np.arange(len(groups)), repeats)
        own = _f_measure(labels[rows], present[rows])
        resampled.append((own, own - _f_measure(labels[rows], np.ones_like(labels[rows]))))
    worth = intervals.CROSS_VALIDATED if tagged.folds else 1.0
    reach, lead_reach = 1.96 * np.nanstd(resampled, axis=0) / worth**0.5
    return float(reach), float(lead_reach)
