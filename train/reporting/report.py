"""`report.html`: one page that needs no other file, and does not grow with the data."""

import base64
import importlib.resources
import io
from collections.abc import Mapping
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from train.experiment.outcome import Findings
from train.reporting import wording

_MOST_CLASSES = 20
_MOST_ATTRIBUTES = 150


def render_report(results: Mapping[str, Any], findings: Findings) -> str:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True)
    environment.filters |= {
        "metric_name": wording.metric_name,
        "metric_meaning": wording.metric_meaning,
        "task_name": wording.task_name,
        "jpeg_url": lambda content: _data_url("jpeg", content),
    }
    source = importlib.resources.files("train.reporting").joinpath("report.html").read_text("utf-8")
    measured = [row for row in results.get("classes", []) if row["count"]]
    attributes = sorted(
        results.get("attributes", []), key=lambda row: (row["f1"] is None, row["f1"])
    )
    return environment.from_string(source).render(
        run=results,
        findings=findings,
        pictures={caption: _webp_url(picture) for caption, picture in findings.pictures.items()},
        worst=sorted(measured, key=lambda row: row["recall"])[:_MOST_CLASSES],
        needs_images=results.get("needs_images", [])[:_MOST_CLASSES],
        not_measured=results.get("not_measured", [])[:_MOST_ATTRIBUTES],
        attributes=attributes[:_MOST_ATTRIBUTES],
    )


def _webp_url(picture: np.ndarray) -> str:
    buffer = io.BytesIO()
    Image.fromarray(picture).save(buffer, "WEBP", quality=90)
    return _data_url("webp", buffer.getvalue())


def _data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
