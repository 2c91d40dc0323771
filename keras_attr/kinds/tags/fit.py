"""Tags in closed form: ridge regression, with a probability and a threshold for each tag.

Labels are `[images, tags]`: 1, 0, or −1 for unknown.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_attr.core.cross_validation import CurvePoint, Evaluation, Fit
from keras_attr.evaluation.expected import Expected, HeldOut, wilson
from keras_attr.evaluation.folds import Fold, deal_folds, held_out_of
from keras_attr.evaluation.gate import Losses
from keras_attr.evaluation.policy import Policy, Verdicts
from keras_attr.heads.embedding import Blend, Embedder, Views
from keras_attr.heads.novelty import Anchors, familiarity, fit_threshold, held_out_familiarity
from keras_attr.kinds.tags.head import Tags
from keras_attr.kinds.tags.ridge import MixedRidge
from keras_attr.kinds.tags.words import TagWords
from keras_attr.metrics.attributes import average_precisions, mean_attribute_scores, tag_metrics
from keras_attr.rows import floats, numbered

FEWEST_IMAGES = 4
_FOLDS = 5
_RESAMPLES = 300
_SLOPE_PRIOR = 0.3
# A lower threshold would favour F-measure further, by saying yes to nearly every image.
_LOWEST_THRESHOLD = 0.15
_CURVE_SHARES = (1 / 8, 1 / 4, 1 / 2)


@dataclasses.dataclass(frozen=True)
class TagPredictions:
    """Each is `[images, tags]`. A label is 1, 0, or −1 for unknown."""

    labels: np.ndarray
    probabilities: np.ndarray
    present: np.ndarray
    # One entry an image.
    unknown: np.ndarray
    familiarity: np.ndarray

    def verdicts(self) -> tuple[Verdicts, np.ndarray]:
        whole = np.flatnonzero((self.labels >= 0).all(axis=1))
        confidence = np.where(self.present, self.probabilities, 1 - self.probabilities).prod(axis=1)
        right = (self.present == self.labels).all(axis=1)
        return Verdicts(confidence, right, self.unknown, self.familiarity).take(whole), whole

    def losses(self, names: Sequence[str]) -> Losses:
        """Returns a loss for each known label. Lacking a tag counts as a class of its own."""
        places, tags = np.nonzero(self.labels >= 0)
        answers = np.array([[f"not {name}", name] for name in names[: self.labels.shape[1]]])
        truth = self.labels[places, tags]
        return Losses(places, answers[tags, truth], self.present[places, tags] != truth)

    def metrics(self) -> dict[str, float]:
        return tag_metrics(self.labels, self.probabilities, self.present)


class _Calibration(NamedTuple):
    """The calibration of held-out scores."""

    slopes: np.ndarray
    offsets: np.ndarray
    thresholds: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, labels: np.ndarray, costs: np.ndarray | None) -> "_Calibration":
        import scipy.special  # Slow to import.

        slopes, offsets = platt(scores, labels)
        # The best threshold for F-measure is half of that F-measure (Lipton et al., 2014). Taking
        # it from the probabilities is steadier than trying thresholds on a few labels.
        ranked = -np.sort(-scipy.special.expit(slopes * scores + offsets), axis=0)
        positives = np.arange(1, len(ranked) + 1)[:, None]
        best_f = (2 * ranked.cumsum(axis=0) / (positives + ranked.sum(axis=0))).max(axis=0)
        thresholds = np.maximum(best_f / 2, _LOWEST_THRESHOLD)
        if costs is not None:  # A cost divides the odds from which a tag is present.
            thresholds = thresholds / (thresholds + costs * (1 - thresholds))
        return cls(slopes, offsets, thresholds)


class TagFit(Fit[TagPredictions]):
    """Fits all tags. `embedder` gave the `views`; `plain_summaries` are the first backbone's.

    Attributes:
        shares: for each tag of what `fitted` gave last, the weight of each view.
    """

    def __init__(
        self,
        embedder: Embedder,
        views: Views,
        labels: np.ndarray,
        names: Sequence[str],
        words: TagWords | None = None,
        plain_summaries: np.ndarray | None = None,
        policy: Policy | None = None,
        image_weights: np.ndarray | None = None,
    ) -> None:
        weights = np.ones(len(labels)) if image_weights is None else image_weights
        self._row_scales = floats(np.sqrt(weights / weights.mean())[:, None])
        self._embedder, self._labels, self._names, self._words = embedder, labels, names, words
        self._features, self._summaries = embedder.embed(views).astype("f"), views["summary"]
        self._plain_summaries = self._summaries if plain_summaries is None else plain_summaries
        first, self._policy = embedder.projections[0], policy or Policy()
        self._blocks = first.blocks() if isinstance(first, Blend) else {"summary": slice(None)}
        self.baselines: dict[str, float] = {}
        self.shares: list[dict[str, float]] = []

    def make_folds(self, rows: np.ndarray, groups: np.ndarray, seed: int) -> list[Fold]:
        return deal_folds(rows, np.zeros(len(groups), int), groups, _FOLDS, seed)

    def tune(self, folds: list[Fold]) -> TagPredictions | None:
        import scipy.special  # Slow to import.

        if not folds:
            return None
        labels, by_fold, familiar = self._labels[held_out_of(folds)], [], []
        for train, held_out in folds:
            kernel, bias = self._fit(train)
            by_fold.append(self._features[held_out] @ kernel + bias)
            familiar.append(held_out_familiarity(self._summaries, train, held_out))
        scores = np.concatenate(by_fold, dtype=float)
        costs = self._policy.costs(self._names)
        self._calibration = _Calibration.of(scores, labels, costs)
        self._unknown_below = fit_threshold(np.concatenate(familiar))

        fold_of = np.repeat(np.arange(len(folds)), [len(fold.held_out) for fold in folds])
        probabilities, present = np.zeros(labels.shape), np.zeros(labels.shape, bool)
        for in_fold in (fold_of == fold for fold in range(len(folds))):
            slopes, offsets, thresholds = _Calibration.of(scores[~in_fold], labels[~in_fold], costs)
            probabilities[in_fold] = scipy.special.expit(slopes * scores[in_fold] + offsets)
            present[in_fold] = probabilities[in_fold] > thresholds
        unknown = np.concatenate(familiar) < (self._unknown_below or -np.inf)
        return TagPredictions(labels, probabilities, present, unknown, np.concatenate(familiar))

    def predict_fold(self, fold: Fold) -> TagPredictions:
        head = self.fitted(fold.train)[1]
        rows = fold.held_out
        return predict_tags(head, self._features[rows], self._labels[rows], self._summaries[rows])

    def expected(self, predictions: TagPredictions, held_out: HeldOut) -> Expected | None:
        return expected_f1(predictions, held_out)

    def plain(self, folds: Sequence[Fold]) -> float | None:
        from keras_attr.evaluation.baselines import plain_tags  # scikit-learn is slow to import.

        self.baselines = plain_tags(self._plain_summaries, self._labels, folds)
        return self.baselines.get("tuned_logistic_f1")

    def fitted(self, rows: np.ndarray) -> tuple[Embedder, Tags]:
        slopes, offsets, thresholds = self._calibration
        return self._embedder, dataclasses.replace(
            Tags.of(self._names, [self._fit(rows)]),
            slopes=slopes,
            offsets=offsets,
            thresholds=thresholds,
            anchors=Anchors.of_images(self._summaries[rows]),
            unknown_below=self._unknown_below,
            policy=self._policy,
        )

    def curve(self, evaluation: Evaluation[TagPredictions], groups: np.ndarray) -> list[CurvePoint]:
        folds, rng, points = evaluation.folds, np.random.default_rng(0), []
        full = float(np.mean([len(fold.train) for fold in folds]))
        for size in (round(share * full) for share in _CURVE_SHARES if share * full >= 4):
            fewer = [Fold(rng.permutation(train)[:size], held_out) for train, held_out in folds]
            scores = np.concatenate([self.predict_fold(fold).probabilities for fold in fewer])
            precisions = average_precisions(evaluation.predictions.labels, scores)
            points.append(CurvePoint(size, float(np.nanmean(precisions))))
        return [*points, CurvePoint(full, evaluation.predictions.metrics()["average_precision"])]

    def _fit(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The kernel and the bias. Scores are 0 for the mean image."""
        labels, centre = self._labels[rows], self._features[rows].mean(axis=0)
        known = labels >= 0
        frequencies = (labels == 1).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
        # An unknown label pulls neither way, which lets all tags share one decomposition.
        targets = np.where(known, labels - frequencies, 0)
        centred = self._features[rows] - centre
        prior = np.zeros((len(centre), labels.shape[1]), np.float32)
        if self._words:
            prior = self._words.kernel(centred, targets).astype(np.float32)
        left_over = np.where(known, targets - centred @ prior, 0)
        scales = self._row_scales[rows]
        ridge = MixedRidge(scales * centred, self._blocks, scales * left_over, self._names)
        self.shares = [dict(zip(self._blocks, row, strict=True)) for row in ridge.shares.tolist()]
        kernel = prior + ridge.kernel()
        return kernel, -centre @ kernel


def predict_tags(
    head: Tags, features: np.ndarray, labels: np.ndarray, summaries: np.ndarray | None = None
) -> TagPredictions:
    views = {"embedding": features, "summary": features if summaries is None else summaries}
    answer = head.answers()({name: view.astype(np.float32) for name, view in views.items()})
    return TagPredictions(
        labels,
        answer["probabilities"],
        answer["present"],
        answer["unknown"],
        1 - answer["unknown_score"],
    )


def calibrated(head: Tags, train: np.ndarray, held_out: np.ndarray, labels: np.ndarray) -> Tags:
    """Calibrates a head that was trained by gradient on `train`, and keeps its decisions.

    Training weighs rare tags up, which makes their probabilities too high.
    """
    import scipy.special  # Slow to import.

    held_out, anchors = held_out.astype(np.float32), Anchors.of_images(train)
    scores = head.answers()({"embedding": held_out, "summary": held_out})["scores"]
    slopes, offsets = platt(scores.astype(np.float64), labels)
    return dataclasses.replace(
        head,
        slopes=slopes,
        offsets=offsets,
        thresholds=scipy.special.expit(offsets),
        anchors=anchors,
        unknown_below=fit_threshold(familiarity(held_out, anchors.vectors)),
    )


def platt(scores: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One logistic regression a tag on its score, all at once, with Platt's smoothed targets."""
    import scipy.optimize  # Slow to import.
    import scipy.special

    positives, negatives = (labels == 1).sum(axis=0), (labels == 0).sum(axis=0)
    targets = np.where(labels == 1, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    spread, known = scores.std(axis=0) + 1e-6, labels >= 0
    standard = scores / spread

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        slopes, offsets = np.split(weights, 2)
        logits = slopes * standard + offsets
        errors = known * (scipy.special.expit(logits) - targets)
        value = np.sum(known * (np.logaddexp(0, logits) - targets * logits))
        # The pull on the offsets serves a tag with no known label, which then stays absent.
        value += (
            _SLOPE_PRIOR * np.sum((slopes - 1) ** 2) / 2 + 1e-3 * np.sum((offsets + 4) ** 2) / 2
        )
        for_slopes = (errors * standard).sum(axis=0) + _SLOPE_PRIOR * (slopes - 1)
        return value, np.concatenate([for_slopes, errors.sum(axis=0) + 1e-3 * (offsets + 4)])

    tags = scores.shape[1]
    # A negative slope can only be chance, and would turn the ranking round.
    bounds = [(0.05, None)] * tags + [(None, None)] * tags
    start = np.repeat([1.0, -4.0], tags)
    slopes, offsets = np.split(scipy.optimize.minimize(loss, start, jac=True, bounds=bounds).x, 2)
    return slopes / spread, offsets


def expected_f1(
    predictions: TagPredictions, held_out: HeldOut, plain: float | None = None
) -> Expected | None:
    """Returns the F-measure with a bootstrap interval, or None without a positive label."""
    if not (predictions.labels == 1).any():
        return None
    value, trivial = _f_and_trivial(predictions.labels, predictions.present)
    groups = numbered(held_out.groups)
    count, rng, resampled = groups.max() + 1, np.random.default_rng(0), []
    for _ in range(_RESAMPLES):
        repeats = rng.multinomial(count, np.full(count, 1 / count))[groups]
        rows = np.repeat(np.arange(len(groups)), repeats)
        f1, of_yes = _f_and_trivial(predictions.labels[rows], predictions.present[rows])
        resampled.append((f1, f1 - of_yes))
    reach, lead_reach = (1.96 * np.nanstd(resampled, axis=0) / held_out.worth**0.5).tolist()
    # Never narrower than an accuracy's interval over as many images.
    low, high = wilson(value, count)
    return Expected(
        "f1",
        value,
        low=max(min(low, value - reach), 0.0),
        high=min(max(high, value + reach), 100.0),
        images=len(groups),
        method=held_out.method,
        trivial=trivial,
        plain=plain,
        lead_low=value - trivial - lead_reach,
    )


def _f_and_trivial(labels: np.ndarray, present: np.ndarray) -> tuple[float, float]:
    """The F-measure, and that of saying yes to everything."""
    of_model, of_yes = (
        mean_attribute_scores(labels, answers) for answers in (present, np.ones_like(present))
    )
    return of_model.get("f1", np.nan), of_yes.get("f1", np.nan)
