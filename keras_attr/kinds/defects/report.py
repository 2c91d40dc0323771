"""What a run on defects reports."""

import dataclasses

import numpy as np
from PIL import Image

from keras_attr.core.dataset import Dataset
from keras_attr.errors import first_few
from keras_attr.kinds.defects.fit import DefectFit, DefectPredictions, inspected
from keras_attr.kinds.defects.learning import held_out_scores
from keras_attr.kinds.defects.points import found_in_words, points_of
from keras_attr.names import counted
from keras_attr.preprocessing.files import decode
from keras_attr.preprocessing.thumbnails import shrunk
from keras_attr.reporting import pictures
from keras_attr.reporting.findings import Findings, Shown, rate
from keras_attr.rows import thinned

_MOST_SHOWN, _SHOWN_SIDE = 8, 256
_MASK_SIDE, _MOST_MASKED_IMAGES = 224, 200
_BINS = 24


def defect_metrics(is_defect: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    """Returns the rates and the AUROC in percent, as far as there are images for each."""
    metrics = {
        name: float(100 * np.mean(scores[rows] > 1))
        for name, rows in (("false_alarms", ~is_defect), ("defects_found", is_defect))
        if rows.any()
    }
    return metrics | {"auroc": auroc(is_defect, scores)} if len(metrics) == 2 else metrics


def auroc(truth: np.ndarray, scores: np.ndarray) -> float:
    from sklearn.metrics import roc_auc_score  # Slow to import.

    return float(100 * roc_auc_score(truth, scores))


def pixel_auroc(test: Dataset, heat_maps: np.ndarray) -> float | None:
    """Returns the AUROC by pixel, over the good images and those with a mask."""
    size, truths, scores = (_MASK_SIDE, _MASK_SIDE), [], []
    rows = np.array(
        [row for row in range(len(test)) if row in test.masks or not test.labels.values[row]]
    )
    for row in thinned(rows, _MOST_MASKED_IMAGES):
        mask = test.masks.get(row)
        truths.append(np.asarray(mask.picture(size)) > 0 if mask else np.zeros(size, bool))
        heat_map = Image.fromarray(heat_maps[row]).resize(size, Image.Resampling.BILINEAR)
        scores.append(np.asarray(heat_map))
    return auroc(np.ravel(truths), np.ravel(scores)) if np.any(truths) else None


def add_scores(findings: Findings, fit: DefectFit, tested: DefectPredictions | None) -> None:
    scores = tested.answers["defect_score"] if tested else np.zeros(0)
    is_defect = tested.is_defect if tested else np.zeros(0, bool)
    good_scores, bad_scores = tested.good_scores if tested else fit.good_scores, scores[is_defect]
    which = "in your test split"
    if not len(bad_scores):
        bad_scores, which = (
            held_out_scores(fit.head.finder),
            "that it was taught, when each was left out in turn",
        )
    if tested or len(bad_scores):
        everything = np.concatenate([good_scores, bad_scores])
        findings.metrics |= defect_metrics(
            np.arange(len(everything)) >= len(good_scores), everything
        )

    sentences = [fit.threshold.sentence()]
    alarms = rate(np.sum(scores[~is_defect] > 1), np.sum(~is_defect))
    found = rate(np.sum(bad_scores > 1), len(bad_scores))
    if alarms:
        tried = counted(np.sum(~is_defect), "good test image")
        sentences.append(f"It flagged {alarms['count']} of your {tried}.")
    if found:
        sentences.append(found_in_words(bad_scores, which))
    else:
        sentences.append("How many defects it finds is not known, since there are none to test on.")
    findings.headline = " ".join(sentences)
    threshold = dataclasses.asdict(fit.threshold)
    del threshold["odd"]
    findings.details |= {"threshold": threshold, "false_alarms": alarms, "found": found}
    findings.details["score_counts"] = _counts(good_scores, bad_scores)
    if found:
        points = points_of(fit.head, scores[~is_defect], bad_scores)
        findings.details["operating_points"] = [point._asdict() for point in points]
    if np.any(bad_scores <= 1):
        findings.notes.append(
            "To miss fewer defects, give it examples of them with `keras-attr teach --examples`, "
            "or accept more false alarms with `keras-attr teach --false-alarms`."
        )


def add_test_images(findings: Findings, test: Dataset, tested: DefectPredictions) -> None:
    scores, heat_maps = tested.answers["defect_score"], tested.answers["heat_map"]
    if test.masks and (by_pixel := pixel_auroc(test, heat_maps)):
        findings.metrics["pixel_auroc"] = by_pixel
    worst = np.argsort(-scores, kind="stable")
    flagged, defective = scores[worst] > 1, tested.is_defect[worst]
    missed, false_alarms = worst[defective & ~flagged], worst[~defective & flagged]
    for caption, rows in (
        ("Missed defects", missed[::-1]),
        ("False alarms", false_alarms),
        ("Defects that were found", worst[defective & flagged]),
    ):
        if len(rows):
            cut = f", {_MOST_SHOWN} of {len(rows):,}" if len(rows) > _MOST_SHOWN else ""
            findings.galleries[caption + cut] = _shown(test, rows, scores, heat_maps)
    findings.details["missed"] = test.file_names[missed].tolist()
    findings.details["flagged_good"] = test.file_names[false_alarms].tolist()


def add_odd_images(findings: Findings, good: Dataset, fit: DefectFit) -> None:
    """`good` are the images that the bank scored."""
    odd = good.take(np.array(fit.threshold.odd, int))
    findings.details["odd_images"] = sorted(odd.file_names)
    if not len(odd):
        return
    findings.notes.append(
        f"These good images look defective, and were not learned from: "
        f"{first_few(sorted(odd.file_names))}. If they are good, add them with `keras-attr teach`."
    )
    answers = inspected(fit.model, odd)
    scores = answers["defect_score"]
    gallery = _shown(odd, np.argsort(-scores, kind="stable"), scores, answers["heat_map"])
    cut = f", {_MOST_SHOWN} of {len(odd):,}" if len(odd) > _MOST_SHOWN else ""
    findings.galleries["Good training images that look defective" + cut] = gallery


def _shown(
    images: Dataset, rows: np.ndarray, scores: np.ndarray, heat_maps: np.ndarray
) -> list[Shown]:
    shown = []
    for row in rows[:_MOST_SHOWN]:
        picture = Image.fromarray(decode(images.read(row), _SHOWN_SIDE, images.levels))
        pixels = pictures.outlined(np.asarray(shrunk(picture, _SHOWN_SIDE)), heat_maps[row])
        shown.append(Shown(images.file_names[row], f"Score {scores[row]:.2f}", "", pixels))
    return shown


def _counts(good: np.ndarray, defective: np.ndarray) -> dict[str, list[float]]:
    """Returns histograms of the scores. One edge is the threshold; the end bins take the rest."""
    edges = np.geomspace(1 / 3, 9, _BINS + 1)
    counts = {
        name: np.histogram(scores.clip(edges[0], edges[-1]), edges)[0].tolist()
        for name, scores in (("good", good), ("defects", defective))
    }
    return {"edges": edges.tolist()} | counts
