"""Fills the templates of the pages that need no other file."""

import base64
from collections.abc import Callable, Mapping
from typing import Any


def render(template: str, filters: Mapping[str, Callable[..., Any]] = {}, **values: Any) -> str:
    import jinja2  # Most commands write no page.

    loader = jinja2.PackageLoader("train.reporting", "")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    environment.filters |= {"jpeg_url": lambda content: data_url("jpeg", content), **filters}
    return environment.get_template(template).render(values)


def data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
