"""Fits the first backbone's own opinion, and finds from where on it can be trusted."""

import dataclasses

import numpy as np

from keras_attr.core.cross_validation import cross_validate
from keras_attr.core.training import Training
from keras_attr.heads.embedding import Blend, first_backbone_views
from keras_attr.heads.first_opinion import FirstOpinion
from keras_attr.kinds.classes.fit import FewShotFit
from keras_attr.kinds.classes.head import Classes
from keras_attr.rows import floats

_LEAST_SURE = 0.97
_FEWEST_GROUPS = 40  # Fewer cannot show whether such a probability is deserved.
# Strangers hide among the least familiar images, so both backbones look at those.
_UNFAMILIAR_SHARE = 0.2


def fit_first_opinion(training: Training, head: Classes, rows: np.ndarray) -> FirstOpinion:
    """`head` is the whole model's, which was fitted on `rows`."""
    dataset, views = training.dataset, first_backbone_views(training.views)
    labels, names = dataset.labels.values, dataset.labels.names
    fit = FewShotFit(
        training.embedder,
        views,
        labels,
        names,
        pool=training.pool,
        image_weights=dataset.weights,
        allows_kernel=False,
    )
    # A promise, a cost and the test for whole photographs were fitted to the whole model.
    is_plain = not (head.policy.has_rules or head.scene)
    has_evidence = len(set(dataset.groups[dataset.train])) >= _FEWEST_GROUPS
    validation = None
    if is_plain and has_evidence:
        validation = cross_validate(fit, dataset.train, dataset.groups, training.recipe.seed)
    embedder, first = fit.fitted(rows)
    (blend,), answers, one = embedder.projections, first.answers(), floats([1])
    assert isinstance(blend, Blend)
    opinion = FirstOpinion(blend, answers.vectors, answers.scale, answers.novelty, one, one)
    if not (
        validation and head.unknown_below and first.unknown_below and first.names == head.names
    ):
        return opinion.silenced(head.names)

    held_out = validation.predictions
    familiar = np.quantile(held_out.familiarity, _UNFAMILIAR_SHARE)
    are_mistakes = (held_out.predicted != held_out.labels) & (held_out.familiarity >= familiar)
    # One mistake in a hundred images is let pass, since labels are wrong that often.
    surest = np.sort(held_out.probabilities[are_mistakes])[::-1][len(held_out.labels) // 100 :]
    return dataclasses.replace(
        opinion,
        novelty=dataclasses.replace(answers.novelty, least=floats([familiar])),
        least_sure=floats([max([_LEAST_SURE, *surest[:1]])]),
        score_ratio=floats([(1 - head.unknown_below) / (1 - first.unknown_below + 1e-6)]),
    )
