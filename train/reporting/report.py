"""`report.html`: one page that needs no other file, and does not grow with the data."""

import io
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from PIL import Image

from keras_attr.heads.evidence import in_words
from keras_attr.names import name_key
from keras_attr.reporting.confidence import Confidence
from keras_attr.reporting.findings import Findings
from keras_attr.reporting.pictures import TILE
from train.reporting import wording
from train.reporting.pages import data_url, render

_QUOTED_COMMAND = re.compile(r"`(keras-attr [\w -]+)`")
_MOST_CLASSES = 20
_MOST_ATTRIBUTES = 150
_WIDEST_TO_SHRINK = 500  # A wider picture scrolls on a phone, or its letters could not be read.


def render_report(results: Mapping[str, Any], findings: Findings) -> str:
    filters: dict[str, Callable[..., Any]] = {
        "metric_name": wording.metric_name,
        "metric_meaning": wording.metric_meaning,
        "metric_value": wording.metric_value,
        "task_name": wording.task_name,
        "in_words": in_words,
        "view_name": lambda name: in_words({name: 1.0}).removeprefix("mostly by "),
        "split_at_commands": _QUOTED_COMMAND.split,
        "tiles": lambda sheet: np.hsplit(sheet, range(TILE, sheet.shape[1], TILE)),
        "webp_url": _webp_url,
    }
    costly = set(map(name_key, results.get("miss_costs", ())))
    attributes = sorted(
        results.get("attributes", []), key=lambda row: (row["f1"] is None, row["f1"])
    )
    return render(
        "report.html",
        filters,
        run=results,
        findings=findings,
        confidence=Confidence.of(results),
        widest_to_shrink=_WIDEST_TO_SHRINK,
        worst=_worst(results, costly),
        columns=[
            column | {"classes": _worst(column, costly)} for column in results.get("columns", [])
        ],
        needs_images=results.get("needs_images", [])[:_MOST_CLASSES],
        not_measured=results.get("not_measured", [])[:_MOST_ATTRIBUTES],
        attributes=attributes[:_MOST_ATTRIBUTES],
    )


def _worst(scored: Mapping[str, Any], costly: set[str]) -> list[dict[str, Any]]:
    """The classes that have a cost, and then those with the most mistakes."""
    measured = [row for row in scored.get("classes", []) if row["count"]]
    measured.sort(key=lambda row: (name_key(row["name"]) not in costly, row["recall"]))
    return measured[:_MOST_CLASSES]


def _webp_url(picture: np.ndarray) -> str:
    buffer = io.BytesIO()
    Image.fromarray(picture).save(buffer, "WEBP", quality=90)
    return data_url("webp", buffer.getvalue())
