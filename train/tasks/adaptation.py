"""The adaptation task and its data."""

import dataclasses
import logging

import numpy as np

from input_pipelines import splits
from input_pipelines.image_set import TEST, TRAIN, VALIDATION, ImageSet
from keras_attr.core.labels import UNKNOWN
from keras_attr.errors import InputError, first_few
from keras_attr.names import name_key
from train.experiment.context import RunContext
from train.experiment.data import Data, cautiously_grouped, open_source, open_target
from train.experiment.outcome import Outcome
from train.experiment.request import Needs, Request
from train.papers import recipe as paper
from train.papers.settings import AdaptationRecipe
from train.recipes import Recipes
from train.recipes.fields import AdaptationSettings
from train.tasks import accurate, tuned
from train.tasks.task import Task

_LOG = logging.getLogger(__name__)


class Adaptation(Task[AdaptationRecipe]):
    name = "da"
    recipes = Recipes(tuned.adaptation, accurate.adaptation, paper.adaptation)
    needs = Needs(target_classes="optional", sources="one")
    closed_form_settings = AdaptationSettings

    def load(self, request: Request, recipe: AdaptationRecipe) -> Data:
        seed = request.seed
        source = _with_shared_classes(open_source(request, request.source[0]))
        target = cautiously_grouped(open_target(request))
        target = _relabelled(target if request.splits else _with_shared_classes(target), source)
        shares = {TEST: 0.2, TRAIN: 0.8} if (target.labels != UNKNOWN).any() else {TRAIN: 1.0}
        target = splits.by_group(target, shares, seed, use_labels=False)
        target = _sampled(target, recipe.target_images, seed)
        if not target.rows(TRAIN).size:
            raise InputError(f"{target.name} has no training images to adapt on.")

        source = _sampled(splits.without_held_out(source, target, TEST), recipe.source_images, seed)
        if not source.rows(VALIDATION).size:
            rows = source.rows(TRAIN, "")
            source = splits.by_group(source, {VALIDATION: 0.1, TRAIN: 0.9}, seed, rows)
        if len(source.classes_in(source.rows(TRAIN))) < 2:
            raise InputError(f"The source needs two classes, and {source.name} gives fewer.")
        return Data(target, (source,), closed_form=recipe.fits_in_closed_form(len(target)))

    def run(self, context: RunContext[AdaptationRecipe], data: Data) -> Outcome:
        if data.closed_form:
            from train.fitting import adaptation

            return adaptation.run(context, data)
        from train.papers.context import TrainingContext
        from train.papers.ldva.da.run import run

        return run(TrainingContext.of(context), data)


def _with_shared_classes(images: ImageSet) -> ImageSet:
    """Clears a split by class, as zero-shot data sets have, which is of no use here."""
    by_class = len(splits.novel_classes(images, TEST)) > 0
    return splits.cleared(images) if by_class and not images.has_user_split else images


def _sampled(images: ImageSet, count: int, seed: int) -> ImageSet:
    """With all its test images, and `count` of the others, drawn without regard to their labels."""
    others = images.rows(TRAIN, VALIDATION, "")
    if not 0 < count < len(others):
        return images
    drawn = sorted(others, key=lambda row: splits.draw(f"sample {images.digests[row]}", seed))
    return images.take(np.sort(np.concatenate([drawn[:count], images.rows(TEST)])))


def _relabelled(target: ImageSet, source: ImageSet) -> ImageSet:
    index = {name_key(name): label for label, name in enumerate(source.classes)}
    if strangers := [name for name in target.classes if name_key(name) not in index]:
        _LOG.warning(
            "The source lacks the classes %s, so their images count as unlabelled.",
            first_few(strangers),
        )
    # The last entry is where UNKNOWN, being −1, lands.
    mapping = np.array([*(index.get(name_key(name), UNKNOWN) for name in target.classes), UNKNOWN])
    return dataclasses.replace(target, labels=mapping[target.labels], classes=source.classes)
