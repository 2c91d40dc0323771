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
from input_pipelines.for_fitting import dataset_of
from input_pipelines.image_set import SOURCE, TEST, TRAIN, VALIDATION
from keras_attr.core.cross_validation import Evaluation
from keras_attr.core.model import FittedState
from keras_attr.core.report import add_suspects
from keras_attr.core.support_set import SupportImages, SupportSet
from keras_attr.evaluation.expected import HeldOut
from keras_attr.heads.embedding import tag_embedder
from keras_attr.heads.novelty import Anchors
from keras_attr.kinds.tags.fit import calibrated, expected_f1, predict_tags
from keras_attr.kinds.tags.head import Tags
from keras_attr.kinds.tags.report import add_tag_mistakes, add_tag_scores
from keras_attr.reporting import pictures
from keras_attr.reporting.findings import Findings
from train.experiment.data import Data
from train.experiment.outcome import Outcome
from train.papers.context import TrainingContext
from train.papers.inputs import summaries
from train.papers.settings import TransferRecipe
from train.papers.transfer.baselines import logistic_baselines
from train.papers.transfer.domains import Domains
from train.papers.transfer.fine_tuning import FineTuner
from train.papers.transfer.methods import METHODS
from train.papers.transfer.on_features import Member, fit_member

_STRONGEST_SOURCES = 5


def run(context: TrainingContext[TransferRecipe], data: Data) -> Outcome:
    target, recipe, method = data.target, context.recipe, METHODS[context.request.method or ""]
    validation = target.rows(VALIDATION)
    test = target.rows(TEST)
    domains = Domains.join(target, data.sources, method, target.rows(TRAIN))

    tuner = FineTuner(context, domains) if method.models == ("finetune",) else None
    features = functools.cache(lambda: summaries(context, domains.images))
    # An epoch is one pass over the sources given, so that every method has as many steps.
    steps = context.recipe.steps_for(max(sum(map(len, data.sources)), len(domains.target_rows)))

    def fit(kind: str, on: Domains, guide: Any) -> Member:
        if tuner:
            return tuner.fit_member(on, guide)
        return fit_member(context, kind, on, features(), steps, guide)

    def seen(rows: np.ndarray) -> np.ndarray:
        # One row stands in for none, to give the array its shape.
        return (
            tuner.features(rows if len(rows) else np.array([0]))[: len(rows)]
            if tuner
            else features()[rows]
        )

    members = [fit(kind, domains, validation) for kind in method.models]
    findings = Findings()
    findings.details |= {
        "chosen": [dataclasses.asdict(member.choice) for member in members],
        "target_images_trained_on": int((domains.trained_rows < len(target)).sum()),
    }
    with context.timed("score"):
        labels, rows = domains.target_labels, domains.target_rows
        head = Tags.of(target.attribute_names, [member.linear for member in members])
        head = calibrated(head, seen(rows), seen(validation), labels[validation])
        predictions = predict_tags(head, seen(test), labels[test])
        held_out = HeldOut(test, target.groups[test])
        if method.models == ("target-only",) and (domains.target_labels[test] == 1).any():
            findings.details["baseline"] = logistic_baselines(
                features(), domains.target_labels, domains.target_rows, validation, test
            )
        baselines = findings.details.get("baseline", {})
        plain = max((v for key, v in baselines.items() if key.endswith("_f1")), default=None)
        findings.expected = expected_f1(predictions, held_out, plain)
        add_tag_scores(findings, predictions, head)
        if len(test) and not tuner:
            add_tag_mistakes(
                findings,
                dataset_of(target, "tags"),
                Evaluation(predictions, held_out, None),
                features(),
                rows,
            )
        if not tuner:
            add_suspects(
                findings, dataset_of(target, "tags"), {"summary": features()[: len(target)]}
            )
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
    rows = domains.target_rows
    final = Tags.of(head.names, [member.linear for member in members])
    target_summaries = seen(rows)
    head = dataclasses.replace(
        head, kernel=final.kernel, bias=final.bias, anchors=Anchors.of_images(target_summaries)
    )
    kept = SupportImages.of(
        target.digests[rows], labels[rows], {"summary": target_summaries}, target.groups[rows]
    )
    support = SupportSet.of_tags(kept).having_seen(domains.images.digests[domains.trained_rows])
    state = FittedState(tag_embedder(), head, support)
    return context.outcome(
        tuner.backbone if tuner else None, state, findings, domains.images.levels
    )


def _add_sources(findings: Findings, domains: Domains, attention: np.ndarray) -> None:
    columns = domains.source_columns
    for attribute, weights in zip(findings.details["attributes"], attention, strict=True):
        attribute["sources"] = [
            {
                "domain": columns[index][0],
                "name": columns[index][1],
                "weight": float(weights[index]),
            }
            for index in np.argsort(-weights, kind="stable")[:_STRONGEST_SOURCES]
            if weights[index] > 0
        ]
    of_column = np.array([domain for domain, _ in columns])
    by_domain = {d: float(attention[:, of_column == d].sum(axis=1).mean()) for d, _ in columns}
    findings.details["attention_by_domain"] = by_domain
