"""What a run on defects reports."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from input_pipelines.image_set import ImageSet
from keras_attr.heads.answering import Answer
from keras_attr.names import counted
from keras_attr.preprocessing.files import decode, open_picture
from train.reporting import pictures
from train.reporting.findings import Findings, Shown, rate

if TYPE_CHECKING:
    from keras_attr.defects.fitting import DefectFit

_MOST_SHOWN, _SHOWN_SIDE = 8, 256
_MASK_SIDE, _MOST_MASKED_IMAGES = 224, 200
_BINS = 24


def defect_metrics(is_defect: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    """In percent, as far as there are images for each."""
    metrics = {
        name: float(100 * np.mean(scores[rows] > 1))
        for name, rows in (("false_alarms", ~is_defect), ("defects_found", is_defect))
        if rows.any()
    }
    return metrics | {"auroc": auroc(is_defect, scores)} if len(metrics) == 2 else metrics


def auroc(truth: np.ndarray, scores: np.ndarray) -> float:
    from sklearn.metrics import roc_auc_score  # Slow to import.

    return float(100 * roc_auc_score(truth, scores))


def pixel_auroc(test: ImageSet, heat_maps: np.ndarray, masks: Mapping[str, Path]) -> float | None:
    """Over the good images and those with a mask, each shrunk to one size."""
    size, truths, scores = (_MASK_SIDE, _MASK_SIDE), [], []
    rows = [row for row, name in enumerate(test.images) if name in masks or not test.labels[row]]
    for row in rows[:: max(-(-len(rows) // _MOST_MASKED_IMAGES), 1)]:
        path = masks.get(test.images[row])
        mask = open_picture(path).convert("L") if path else Image.new("L", size)
        shrunk = np.asarray(mask.resize(size, Image.Resampling.NEAREST))
        truths.append(shrunk > shrunk.max() // 2)
        scores.append(
            np.asarray(Image.fromarray(heat_maps[row]).resize(size, Image.Resampling.BILINEAR))
        )
    return auroc(np.ravel(truths), np.ravel(scores)) if np.any(truths) else None


def add_findings(
    findings: Findings,
    fit: "DefectFit",
    test: ImageSet,
    answers: Answer | None,
    masks: Mapping[str, Path],
) -> None:
    """`answers` are for the `test` images, if there are any."""
    scores, is_defect = answers["defect_score"] if answers else np.zeros(0), test.labels == 1
    # Without good test images, the good training images' held-out scores stand against the defects.
    good_scores = fit.scores if is_defect.all() else scores[~is_defect]
    bad_scores = scores[is_defect]
    if len(test):
        everything = np.concatenate([good_scores, bad_scores])
        findings.metrics |= defect_metrics(
            np.arange(len(everything)) >= len(good_scores), everything
        )
    if answers and masks and (by_pixel := pixel_auroc(test, answers["heat_map"], masks)):
        findings.metrics["pixel_auroc"] = by_pixel

    sentences = [fit.threshold.sentence()]
    alarms = rate(np.sum(scores[~is_defect] > 1), np.sum(~is_defect))
    found = rate(np.sum(bad_scores > 1), len(bad_scores))
    if alarms:
        tried = counted(np.sum(~is_defect), "good test image")
        sentences.append(f"It flagged {alarms['count']} of your {tried}.")
    if found:
        sentences.append(
            f"It found {found['count']} of your {counted(len(bad_scores), 'defect')}: "
            f"{found['value']:.0f}% (likely {found['low']:.0f} to {found['high']:.0f})."
        )
    else:
        sentences.append("How many defects it finds is not known, since there are none to test on.")
    findings.headline = " ".join(sentences)
    threshold = dataclasses.asdict(fit.threshold)
    del threshold["odd"]
    findings.details |= {"threshold": threshold, "false_alarms": alarms, "found": found}
    findings.details["score_counts"] = _counts(good_scores, bad_scores)

    shown = {}
    if answers:
        worst = np.argsort(-scores, kind="stable")
        flagged, defective, heat = scores[worst] > 1, is_defect[worst], answers["heat_map"]
        shown["Missed defects"] = _shown(test, worst[defective & ~flagged][::-1], scores, heat)
        shown["False alarms"] = _shown(test, worst[~defective & flagged], scores, heat)
        shown["Defects that were found"] = _shown(test, worst[defective & flagged], scores, heat)
        findings.details["missed"] = test.images[worst[defective & ~flagged]].tolist()
        findings.details["flagged_good"] = test.images[worst[~defective & flagged]].tolist()
    findings.galleries = {caption: gallery for caption, gallery in shown.items() if gallery}


def add_suspects(findings: Findings, suspects: ImageSet, answers: Answer) -> None:
    scores = answers["defect_score"]
    gallery = _shown(suspects, np.argsort(-scores, kind="stable"), scores, answers["heat_map"])
    findings.galleries = {"Good training images that look defective": gallery} | findings.galleries


def _shown(
    images: ImageSet, rows: np.ndarray, scores: np.ndarray, heat_maps: np.ndarray
) -> list[Shown]:
    shown = []
    for row in rows[:_MOST_SHOWN]:
        picture = Image.fromarray(decode(images.read(row), _SHOWN_SIDE, images.levels))
        picture.thumbnail((_SHOWN_SIDE, _SHOWN_SIDE))
        pixels = pictures.outlined(np.asarray(picture), heat_maps[row])
        shown.append(Shown(images.images[row], f"Score {scores[row]:.2f}", "", pixels))
    return shown


def _counts(good: np.ndarray, defective: np.ndarray) -> dict[str, list[float]]:
    """Of the scores between `edges`, one of which is the threshold. The last bin takes the rest."""
    edges = np.geomspace(1 / 3, 9, _BINS + 1)
    counts = {
        name: np.histogram(scores.clip(edges[0], edges[-1]), edges)[0].tolist()
        for name, scores in (("good", good), ("defects", defective))
    }
    return {"edges": edges.tolist()} | counts
