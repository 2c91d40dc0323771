"""Domain adaptation on a frozen backbone, in closed form.

One model is fitted on the source, and another on the target's guessed images too. The target's
labels only score them, after the verdict has said which one is exported.
"""

import dataclasses

import numpy as np

from input_pipelines.for_fitting import dataset_of
from input_pipelines.image_set import TEST, TRAIN, VALIDATION, ImageSet, concatenate
from keras_attr.blas import on_one_blas_thread
from keras_attr.core.cross_validation import (
    FitResult,
    score_split,
)
from keras_attr.core.dataset import Dataset
from keras_attr.core.fit import fit
from keras_attr.core.labels import UNKNOWN, Labels
from keras_attr.core.model import FittedState, Model
from keras_attr.core.report import add_atlas_of, add_parts, add_steps, add_suspects
from keras_attr.core.support_set import SupportSet
from keras_attr.core.training import FitRecipe, Training
from keras_attr.evaluation.folds import Fold
from keras_attr.heads.blending import Blender
from keras_attr.heads.embedding import Views, take
from keras_attr.heads.evidence import named_shares
from keras_attr.heads.spreading import LabelledRows
from keras_attr.kinds import KINDS
from keras_attr.kinds.classes.adapting import with_target_guesses
from keras_attr.kinds.classes.report import add_review
from keras_attr.recipes import SECOND_BACKBONE
from keras_attr.reporting.findings import Findings
from keras_attr.rows import thinned
from train.experiment.context import RunContext
from train.experiment.data import Data
from train.experiment.outcome import Outcome
from train.fitting import closed_form
from train.fitting.verdict import WATCHED_IMAGES, Answers, Evidence, decide, separation
from train.recipes.fields import AdaptationSettings


@dataclasses.dataclass(frozen=True)
class _Domains:
    """Rows number the source's images, and then the target's."""

    data: Data
    images: ImageSet
    recipe: FitRecipe
    views: Views

    def target_rows(self, *splits: str) -> np.ndarray:
        return len(self.data.sources[0]) + self.data.target.rows(*splits)

    def trained(self, labelled: np.ndarray, unlabelled: np.ndarray) -> FitResult:
        source, groups = self.data.sources[0], self.images.groups
        taught = LabelledRows(labelled, source.labels[labelled])
        pool = np.append(labelled, unlabelled)
        if len(unlabelled):
            taught = with_target_guesses(Blender(self.views, pool), taught, unlabelled, groups)
        # A fit reads the labels of the rows that it learns from, and of those that it is scored on.
        labels = np.concatenate([source.labels, self.data.target.labels])
        labels[taught.rows] = taught.labels
        dataset = Dataset(
            self.images.digests,
            Labels(source.classes, labels),
            groups,
            taught.rows,
            views=self.views,
        )
        recipe = dataclasses.replace(self.recipe, centred_on=pool)
        return fit(dataset, KINDS["classes"], recipe)

    def evidence(self, source_only: FitResult, adapted: FitResult) -> Evidence:
        source, summaries = self.data.sources[0], self.views["summary"]
        target = thinned(self.target_rows(TRAIN, VALIDATION), WATCHED_IMAGES)
        validation = thinned(source.rows(VALIDATION), WATCHED_IMAGES)
        views = take(self.views, np.concatenate([target, validation]))

        def answers(result: FitResult) -> Answers:
            found = result.state.answer(views)
            # A head leaves out the classes that it saw no image of.
            places = np.array([source.classes.index(name) for name in result.state.head.names])
            on_target, on_source = np.split(found["probabilities"], [len(target)])
            return Answers(on_target, places[on_source.argmax(axis=1)] == source.labels[validation])

        labelled = thinned(source.rows(TRAIN), WATCHED_IMAGES)
        apart = separation(summaries[labelled], summaries[target])
        return Evidence.of(answers(source_only), answers(adapted), apart)


@on_one_blas_thread
def run(context: RunContext[AdaptationSettings], data: Data) -> Outcome:
    source, target, settings, findings = data.sources[0], data.target, context.recipe, Findings()
    images, labelled = concatenate([source, target]), source.rows(TRAIN)
    recipe = closed_form.fit_recipe(context, KINDS["classes"], images.levels)
    with context.timed("train"):
        dataset = dataclasses.replace(dataset_of(images), train=labelled)
        recipe = _with_second_backbone(findings, source, recipe)
        training = Training.on_all_views(dataset, recipe)
        recipe = dataclasses.replace(recipe, embedder=training.embedder)
        domains = _Domains(data, images, recipe, training.views)
        unlabelled = domains.target_rows(TRAIN, VALIDATION)
        source_only = domains.trained(labelled, unlabelled[:0])
        adapted = domains.trained(labelled, unlabelled)
        keeps_adapted = decide(findings, domains.evidence(source_only, adapted), settings.fall_back)
        scored = exported = adapted if keeps_adapted else source_only
        if settings.refit:
            labelled, everything = np.split(np.arange(len(images)), [len(source)])
            unlabelled = everything if keeps_adapted else unlabelled
            exported = domains.trained(labelled, everything if keeps_adapted else everything[:0])

    # Guessed labels are no ground for a later lesson, nor for the gate.
    summaries, names = domains.views["summary"], np.array(source.classes)
    support = SupportSet.of_classes(
        source.digests[labelled], names[source.labels[labelled]], summaries[labelled].__getitem__
    )
    seen = images.digests[unlabelled if keeps_adapted else unlabelled[:0]]
    support = dataclasses.replace(
        support.having_seen(seen), record=source_only.state.support.record
    )
    state = dataclasses.replace(exported.state, support=support)
    findings.details["views"] = named_shares(exported.fit.shares)
    with context.timed("score"):
        _add_scores(findings, domains, source_only, adapted, scored, state)
        add_parts(findings, training)
        add_atlas_of(findings, training)
        add_suspects(findings, dataset_of(source), take(domains.views, np.arange(len(source))))
    return Outcome(Model(exported.model.pipeline, state), findings)


def _with_second_backbone(findings: Findings, source: ImageSet, recipe: FitRecipe) -> FitRecipe:
    """Lets the source's labels decide on it. The other steps would fit the source alone."""
    steps = [step for step in recipe.steps if step.name == SECOND_BACKBONE]
    recipe = dataclasses.replace(recipe, steps=())
    if not steps:
        return recipe
    labelled = dataset_of(source.take(source.rows(TRAIN)))
    result = fit(labelled, KINDS["classes"], dataclasses.replace(recipe, steps=steps))
    add_steps(findings, result.steps)
    findings.notes += result.notes
    return dataclasses.replace(recipe, pipeline=result.model.pipeline)


def _add_scores(
    findings: Findings,
    domains: _Domains,
    source_only: FitResult,
    adapted: FitResult,
    scored: FitResult,
    state: FittedState,
) -> None:
    source, target = domains.data.sources[0], domains.data.target
    test = domains.target_rows(TEST)[target.labels[target.rows(TEST)] != UNKNOWN]
    if not len(test):
        findings.notes.append("Accuracy is left out: the target has no labelled test images.")
        return
    for name, result in (("source_only", source_only), ("adapted", adapted), ("exported", scored)):
        evaluation = score_split(result.fit, Fold(result.rows, test), domains.images.groups)
        findings.metrics[name] = evaluation.predictions.accuracy
    if evaluation.expected:
        plain = source_only.fit.plain([Fold(source_only.rows, test)])
        findings.expected = dataclasses.replace(evaluation.expected, plain=plain)
    in_target = evaluation.held_out._replace(rows=test - len(source))
    add_review(
        findings,
        dataset_of(target),
        dataclasses.replace(evaluation, held_out=in_target),
        source.classes,
        domains.views["summary"][len(source) :].__getitem__,
        state,
        trained_on=dataset_of(source),
    )
