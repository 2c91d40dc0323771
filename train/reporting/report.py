"""`report.html`: one page that needs no other file, and does not grow with the data."""

import base64
import importlib.resources
import io
from collections.abc import Mapping
from typing import Any

import jinja2
import numpy as np
from PIL import Image

_MOST_CLASSES = 20
_MOST_ATTRIBUTES = 150


def render_report(results: Mapping[str, Any], pictures: Mapping[str, np.ndarray]) -> str:
    source = importlib.resources.files("train.reporting").joinpath("report.html").read_text("utf-8")
    template = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(source)
    measured = [row for row in results.get("classes", []) if row["count"]]
    attributes = sorted(
        results.get("attributes", []), key=lambda row: (row["f1"] is None, row["f1"])
    )
    return template.render(
        run=results,
        pictures={caption: _data_url(picture) for caption, picture in pictures.items()},
        worst=sorted(measured, key=lambda row: row["recall"])[:_MOST_CLASSES],
        not_measured=results.get("not_measured", [])[:_MOST_ATTRIBUTES],
        attributes=attributes[:_MOST_ATTRIBUTES],
    )


def _data_url(picture: np.ndarray) -> str:
    buffer = io.BytesIO()
    Image.fromarray(picture).save(buffer, "WEBP", quality=90)
    return "data:image/webp;base64," + base64.b64encode(buffer.getvalue()).decode()
