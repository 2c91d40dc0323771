"""Compares a model, as it adapts, with what it was after training on the source alone."""

import numpy as np

from keras_attr.rows import thinned
from train.fitting.verdict import WATCHED_IMAGES, Answers, Evidence, separation
from train.papers.ldva.da.adapting import probabilities
from train.papers.ldva.inference import Encoded, Inference


class Judge:
    """Make it before adapting. `labels` is read for the source's `validation` rows only."""

    def __init__(
        self,
        inference: Inference,
        labelled: np.ndarray,
        validation: np.ndarray,
        labels: np.ndarray,
        unlabelled: np.ndarray,
    ) -> None:
        self._inference = inference
        self._validation = thinned(validation, WATCHED_IMAGES)
        self._truth = labels[self._validation]
        self._target = thinned(unlabelled, WATCHED_IMAGES)
        target = inference.encode(self._target)
        self._source_only = self._answers(target)
        self._features = target.summary
        of_source = inference.summaries(thinned(labelled, WATCHED_IMAGES))
        self._separation = separation(of_source, self._features)

    def evidence(self) -> Evidence:
        adapted = self._answers(self._inference.encode(self._target))
        return Evidence.of(self._source_only, adapted, self._separation, self._features)

    def _answers(self, target: Encoded) -> Answers:
        inference = self._inference
        return Answers(
            probabilities(inference.model, target.embedding),
            inference.guesses(self._validation) == self._truth,
        )
