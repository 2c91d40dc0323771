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
from keras_attr.models import AttributePredictor
from keras_attr.serving.training_record import TrainingRecord
from train.engine.inputs import summaries
from train.experiment.context import RunContext
from train.experiment.data import Data
from train.experiment.outcome import Findings, Outcome
from train.recipes.fields import TransferRecipe
from train.reporting import pictures
from train.tasks.suspects import add_suspects
from train.tasks.transfer.baselines import logistic_baselines
from train.tasks.transfer.domains import Domains
from train.tasks.transfer.findings import Tagged, add_tag_mistakes, add_tag_scores
from train.tasks.transfer.fine_tuning import FineTuner
from train.tasks.transfer.linear import probabilities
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
    findings = Findings()
    findings.details |= {
        "chosen": [dataclasses.asdict(member.choice) for member in members],
        "target_images_trained_on": int((domains.trained_rows < len(target)).sum()),
    }
    with context.timed("score"):
        scores = np.zeros((0, len(target.attribute_names)))
        if len(test):
            seen = tuner.features(test) if tuner else features()[test]
            scores = probabilities([member.linear for member in members], seen)
        if method.models == ("target-only",) and (domains.target_labels[test] == 1).any():
            findings.details["baseline"] = logistic_baselines(
                features(), domains.target_labels, domains.target_rows, validation, test
            )
        tagged, halves = Tagged(target, test, scores), np.full(len(target.attribute_names), 0.5)
        add_tag_scores(findings, tagged, halves, context.rng("interval"))
        if len(test) and not tuner:
            add_tag_mistakes(findings, tagged, features(), domains.target_rows)
        if not tuner:
            add_suspects(findings, target, features()[: len(target)])
        if (attention := members[0].attention) is not None:
            _add_sources(findings, domains, attention)
            columns = [domain for domain, _ in domains.source_columns]
            findings.pictures["Attention over source attributes"] = pictures.heat_map(
                attention, target.attribute_names, columns
            )
    if method.own_domain and target.rows(SOURCE).size:
        findings.notes.append(
            "The source branch trained on the target's source split: more of its labels."
        )

    if recipe.refit:
        domains = Domains.join(splits.cleared(target), data.sources, method, np.arange(len(target)))
        members = [fit(k, domains, m.choice) for k, m in zip(method.models, members, strict=True)]
    backbone = context.backbones.for_export(tuner.backbone if tuner else None)
    model = AttributePredictor(backbone, target.attribute_names, len(members))
    model.set_members([member.linear for member in members])
    record = TrainingRecord(frozenset(domains.images.digests[domains.trained_rows]))
    return Outcome(model, record, findings)


def _add_sources(findings: Findings, domains: Domains, attention: np.ndarray) -> None:
    columns = domains.source_columns
    for attribute, weights in zip(findings.details["attributes"], attention, strict=True):
        attribute["sources"] = [
            {"domain": columns[at][0], "name": columns[at][1], "weight": float(weights[at])}
            for at in np.argsort(-weights, kind="stable")[:_STRONGEST_SOURCES]
            if weights[at] > 0
        ]
    of_column = np.array([domain for domain, _ in columns])
    by_domain = {d: float(attention[:, of_column == d].sum(axis=1).mean()) for d, _ in columns}
    findings.details["attention_by_domain"] = by_domain
