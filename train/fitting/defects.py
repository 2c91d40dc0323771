"""A folder of good images: fit the bank and its threshold, try any test images, and report."""

from pathlib import Path

import numpy as np

from input_pipelines.defects import masks_of
from input_pipelines.image_set import TEST, TRAIN, ImageSet
from keras_attr.defects.fitting import DefectFit, GoodImages, fit_defects, inspected
from keras_attr.errors import first_few
from keras_attr.heads.answering import Answer
from keras_attr.heads.fit import on_one_blas_thread
from keras_attr.model import Sight
from keras_attr.preprocessing.framing import WHOLE
from train.experiment.context import RunContext
from train.experiment.data import Data
from train.experiment.outcome import Outcome
from train.fitting import closed_form
from train.recipes.fields import DefectSettings
from train.reporting import defects
from train.reporting.findings import Findings


@on_one_blas_thread
def run(context: RunContext[DefectSettings], data: Data) -> Outcome:
    images, findings = data.target, Findings()
    good, test = (images.take(images.rows(split)) for split in (TRAIN, TEST))
    sight = closed_form.sight_of(context, images, None)
    with context.timed("train"):
        fit = _fit(sight, good, context.recipe.false_alarms)
    if len(fit.rows) < len(good):
        findings.notes.append(f"{len(fit.rows):,} of the {len(good):,} good images were enough.")
    good = good.take(fit.rows)
    if odd := sorted(good.images[fit.threshold.odd]):
        findings.notes.append(
            f"These good images look defective: {first_few(odd)}. If they are, take them out and "
            "run again, since the model now accepts what they show."
        )
    findings.details |= {"odd_images": odd, "seeing": _seeing(fit)}
    with context.timed("score"):
        answers = inspected(fit.model, test.read, len(test)) if len(test) else None
        masks = (
            masks_of(Path(context.request.dataset), test.images[test.labels == 1])
            if images.is_folder
            else {}
        )
        defects.add_findings(findings, fit, test, answers, masks)
        if odd:
            held_out = _inspect_held_out(
                sight, good, fit.threshold.odd, context.recipe.false_alarms
            )
            defects.add_suspects(findings, good.take(np.array(fit.threshold.odd)), held_out)
    return Outcome(fit.model, findings)


def _fit(sight: Sight, good: ImageSet, false_alarms: float) -> DefectFit:
    return fit_defects(sight, GoodImages(good.digests, good.groups, good.read), false_alarms)


def _inspect_held_out(sight: Sight, good: ImageSet, rows: list[int], false_alarms: float) -> Answer:
    """A model accepts its own training images' flaws, so only one fitted without them shows any."""
    others = good.take(np.delete(np.arange(len(good)), rows))
    model = _fit(sight, others, false_alarms).model
    return inspected(model, good.take(np.array(rows)).read, len(rows))


def _seeing(fit: DefectFit) -> dict[str, object]:
    framing, finder = fit.model.sight.framing, vars(fit.model.learned.head)["finder"]
    assert framing
    return {
        "turned_references": fit.turns,
        "foreground_mask": bool(np.any(finder.bank.foreground.kernel)),
        "window": None if framing.window == WHOLE else list(framing.window),
        "tiles": framing.tiles**2,
    }
