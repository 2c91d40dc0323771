"""Answers again with what a person knows of an image's attributes, by Bayes's rule."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from keras_attr.errors import UsageError, did_you_mean, first_few
from keras_attr.heads.class_vectors import ClassVectorTransform
from keras_attr.label_cells import flag_of
from keras_attr.names import name_key

Corrections = Mapping[str, float | str | bool]
# By an attribute's place, how much of it the image has, from 0 to 1.
Observed = Mapping[int, float]

_WRONG_SHARE = 0.1  # Of a person's answers. So one answer never rules a class out.
_LEAST_BITS = 0.05  # A question that tells less is not worth asking.


@dataclasses.dataclass(frozen=True)
class AttributeTable:
    """A zero-shot model's table, with each attribute from 0 for its least to 1 for its most.

    Attributes:
        names: a column of words has one for each word, such as "colour: red".
        shares: `[classes, attributes]`. A blank has its column's mean.
        low, span: each attribute's range in the table's own units.
        has_one_unit: all the numbers are of one kind, such as percentages.
    """

    names: list[str]
    shares: np.ndarray
    low: np.ndarray
    span: np.ndarray
    has_one_unit: bool

    @classmethod
    def of(
        cls, transform: ClassVectorTransform | None, classes: Sequence[str]
    ) -> "AttributeTable | None":
        if not (transform and transform.rows):
            return None
        blank = [None] * len(transform.columns)
        cells = np.array([transform.rows.get(name, blank) for name in classes], object)
        count = len(transform.numbers)
        names, columns = list(transform.numbers), list(cells[:, :count].astype(float).T)
        for heading, column in zip(transform.categories, cells[:, count:].T, strict=True):
            words = [None if cell is None else name_key(str(cell)) for cell in column]
            for word in sorted(set(filter(None, words))):
                names.append(f"{heading}: {word}")
                columns.append([np.nan if other is None else other == word for other in words])
        values = np.ma.masked_invalid(np.array(columns, float).T)
        low, high = values.min(axis=0).filled(0), values.max(axis=0).filled(0)
        low = np.where(high > low, low, np.minimum(low, 0))  # All classes have it, or none.
        span = np.where(high > low, high - low, 1)
        shares = (values - low) / span
        shares = np.where(shares.mask, shares.mean(axis=0).filled(0.5), shares.data)
        return cls(names, shares, low, span, transform.kind != "mixed")

    def observed(self, corrections: Corrections) -> Observed:
        """Reads `stripes=yes`, `weight=200` and `colour=red`."""
        place_of = {name_key(name): place for place, name in enumerate(self.names)}
        observed = {}
        for name, value in corrections.items():
            if (place := place_of.get(name_key(f"{name}: {value}"))) is not None:
                observed[place] = 1.0
            elif (place := place_of.get(name_key(name))) is not None:
                observed[place] = self._share(place, value)
            else:
                hint = did_you_mean(name, self.names) or f" It has {first_few(self.names)}."
                raise UsageError(f"The model has no attribute for {name}={value}.{hint}")
        return observed

    def corrected(self, probabilities: np.ndarray, observed: Observed) -> np.ndarray:
        if not observed:
            return probabilities
        agreement = 1 - abs(self.shares[:, list(observed)] - list(observed.values()))
        logs = np.log(probabilities.astype(float) + 1e-12) + np.log(_heard(agreement)).sum(axis=1)
        weights = np.exp(logs - logs.max())
        return weights / weights.sum()

    def estimates(self, probabilities: np.ndarray, observed: Observed) -> dict[str, float]:
        """Returns how much of each attribute the likely classes have, or what a person said."""
        shares = probabilities @ self.shares
        shares[list(observed)] = list(observed.values())
        return dict(zip(self.names, shares.round(3).tolist(), strict=True))

    def best_question(self, probabilities: np.ndarray, observed: Observed) -> str | None:
        """Returns the attribute whose yes or no would tell most about the class, if any would."""
        likely = probabilities > 1e-4
        weights, yes = (
            probabilities[likely] / probabilities[likely].sum(),
            _heard(self.shares[likely]),
        )
        bits = _entropy(weights @ yes) - weights @ _entropy(yes)
        bits[list(observed)] = 0
        return self.names[bits.argmax()] if bits.max() >= _LEAST_BITS else None

    def _share(self, place: int, value: float | str | bool) -> float:
        low, span = self.low[place], self.span[place]
        try:
            number = np.nan if isinstance(value, bool | np.bool_) else float(value)
        except ValueError:
            number = np.nan
        # Among percentages, nobody means one percent by 1.
        if np.isfinite(number) and not (number == 1 and self.has_one_unit and span > 10):
            return float(np.clip((number - low) / span, 0, 1))
        if (flag := flag_of(value)) in (0, 1):
            return flag
        raise UsageError(f"Give {self.names[place]} a yes, a no or a number. Received: {value!r}")


def parse_corrections(texts: Iterable[str]) -> Corrections:
    """From texts such as "stripes=yes"."""
    corrections = {}
    for text in texts:
        name, _, value = text.rpartition("=")
        if not (name.strip() and value.strip()):
            raise UsageError(
                f"A correction is ATTRIBUTE=VALUE, as in stripes=yes. Received: {text!r}"
            )
        corrections[name.strip()] = value.strip()
    return corrections


def observed_in(table: AttributeTable | None, corrections: Corrections) -> Observed:
    if corrections and not table:
        raise UsageError(
            "Corrections need a zero-shot model that holds its table of attributes. One from an "
            "earlier release gets it when it is trained again."
        )
    return table.observed(corrections) if table else {}


def _heard(agreement: np.ndarray) -> np.ndarray:
    """The probability of an answer, from how well it agrees with a class."""
    return _WRONG_SHARE + (1 - 2 * _WRONG_SHARE) * agreement


def _entropy(share: np.ndarray) -> np.ndarray:
    return -share * np.log2(share) - (1 - share) * np.log2(1 - share)
