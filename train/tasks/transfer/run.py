"""Attribute transfer.

1. Split the target; take each source's share of images.
2. For each of the method's models, search on `validation` and fit on `train`.
3. Score on `test`, with each model folded into one matrix, as it is exported.
4. If the recipe refits, fit again on every target image with the values chosen.
"""

import dataclasses
import functools
from typing import Any

import numpy as np

from input_pipelines import splits
from input_pipelines.image_set import SOURCE, TEST, TRAIN, VALIDATION
from keras_attr.metrics.attributes import attribute_scores, mean_attribute_scores
from keras_attr.models import AttributePredictor
from keras_attr.serving.training_record import TrainingRecord
from train.engine.inputs import summaries
from train.experiment.context import RunContext
from train.experiment.data import Data
from train.experiment.outcome import Findings, Outcome
from train.recipes.fields import TransferRecipe
from train.reporting import pictures
from train.tasks.transfer.baselines import logistic_baselines
from train.tasks.transfer.domains import Domains
from train.tasks.transfer.fine_tuning import FineTuner
from train.tasks.transfer.linear import predicted
from train.tasks.transfer.methods import METHODS
from train.tasks.transfer.on_features import Member, fit_member

_STRONGEST_SOURCES = 5


def run(context: RunContext[TransferRecipe], data: Data) -> Outcome:
    target, recipe, method = data.target, context.recipe, METHODS[context.request.method or ""]
    validation, test = target.rows(VALIDATION), target.rows(TEST)
    domains = Domains.join(target, data.sources, method, target.rows(TRAIN))

    tuner = FineTuner(context, domains) if method.models == ("finetune",) else None
    features = functools.cache(lambda: summaries(context, domains.images))
    # An epoch is one pass over the sources given, so that every method has as many steps.
    steps = context.recipe.steps_for(max(sum(map(len, data.sources)), len(domains.target_rows)))

    def fit(kind: str, on: Domains, guide: Any) -> Member:
        if tuner:
            return tuner.fit_member(on, guide)
        return fit_member(context, kind, on, features(), steps, guide)

    members = [fit(kind, domains, validation) for kind in method.models]
    details: dict[str, Any] = {
        "chosen": [dataclasses.asdict(member.choice) for member in members],
        "target_images_trained_on": int((domains.trained_rows < len(target)).sum()),
    }
    metrics, figures, notes = {}, {}, []
    with context.timed("score"):
        labels, present = domains.target_labels[test], np.zeros((0, len(target.attribute_names)))
        if len(test):
            seen = tuner.features(test) if tuner else features()[test]
            present = predicted([member.linear for member in members], seen)
            metrics = mean_attribute_scores(labels, present)
        if "f1" not in metrics:
            notes.append("F-measure is left out: no test image has a positive label.")
        elif method.models == ("target-only",):
            details["baseline"] = logistic_baselines(
                features(), domains.target_labels, domains.target_rows, validation, test
            )
        details |= _attribute_details(domains, labels, present, members[0].attention)
        if (attention := members[0].attention) is not None:
            columns = [domain for domain, _ in domains.source_columns]
            figures["Attention over source attributes"] = pictures.heat_map(
                attention, target.attribute_names, columns
            )
    if method.own_domain and target.rows(SOURCE).size:
        notes.append("The source branch trained on the target's source split: more of its labels.")

    if recipe.refit:
        domains = Domains.join(splits.cleared(target), data.sources, method, np.arange(len(target)))
        members = [fit(k, domains, m.choice) for k, m in zip(method.models, members, strict=True)]
    backbone = context.backbones.for_export(tuner.backbone if tuner else None)
    model = AttributePredictor(backbone, target.attribute_names, len(members))
    model.set_members([member.linear for member in members])
    record = TrainingRecord(frozenset(domains.images.digests[domains.trained_rows]))
    return Outcome(model, record, Findings(metrics, details, figures, notes))


def _attribute_details(
    domains: Domains, labels: np.ndarray, present: np.ndarray, attention: np.ndarray | None
) -> dict[str, Any]:
    scores, columns = attribute_scores(labels, present), domains.source_columns
    attributes = [
        {"name": name, "sources": []}
        | {
            key: None if np.isnan(values[at]) else values[at].item()
            for key, values in scores.items()
        }
        for at, name in enumerate(domains.target_names)
    ]
    if attention is None:
        return {"attributes": attributes}
    for attribute, weights in zip(attributes, attention, strict=True):
        attribute["sources"] = [
            {"domain": columns[at][0], "name": columns[at][1], "weight": float(weights[at])}
            for at in np.argsort(-weights, kind="stable")[:_STRONGEST_SOURCES]
            if weights[at] > 0
        ]
    of_column = np.array([domain for domain, _ in columns])
    by_domain = {d: float(attention[:, of_column == d].sum(axis=1).mean()) for d, _ in columns}
    return {"attributes": attributes, "attention_by_domain": by_domain}
