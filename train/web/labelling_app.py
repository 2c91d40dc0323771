"""The routes of `keras-attr label`."""

import typing
from collections.abc import Callable, Sequence
from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from input_pipelines.packed.files import read_file
from keras_attr.preprocessing.thumbnails import thumbnail
from train.curation.adding import MOST_BYTES
from train.curation.answers import Change
from train.curation.browsing import PileFilter
from train.curation.sheet import CLASSES, DEFECTS, LABEL, NUMBERS
from train.curation.workbench import Json, Renaming, Workbench
from train.web import hosting
from train.web.json_routes import field, file_routes, json_routes, list_field

LABELS = "/labels"
_SIDES = {"small": 360, "large": 1400}
_SHELVES = typing.get_args(typing.get_type_hints(PileFilter)["kind"])
_SHARED_FILES = ("style.css", "serve.files.js", "vendor.preact.js", "vendor.htm.js")
# The report holds its own styles and pictures, and may reach nothing of the workbench.
_REPORT_POLICY = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:"


class Labelling:
    def __init__(self, bench: Workbench, more_routes: Sequence[Route] = (), home: str = "") -> None:
        """`home` is the page that the bare address leads to, if that is not the one of labels."""
        self._bench, self._more_routes, self._home = bench, more_routes, home

    def app(self) -> Starlette:
        bench = self._bench
        json_handlers: dict[str, Callable[[Json], object]] = {
            "/status": lambda _: bench.status(),
            "/screen": lambda body: bench.screen(_question(body)),
            "/insight": lambda body: bench.insight(_question(body)),
            "/shelf": lambda body: bench.browse(
                _question(body), _shelf(body), max(field(body, "start", int, 0), 0)
            ),
            "/answers": lambda body: bench.answer(
                _question(body),
                _changes(body),
                field(body, "id", str, ""),
                list_field(body, "new_names"),
                _renaming(body),
            ),
            "/rename": lambda body: bench.rename(
                _question(body),
                field(body, "old", str),
                field(body, "new", str),
                field(body, "merge", bool, False),
            ),
            "/columns": lambda body: bench.add_column(field(body, "name", str), _kind(body)),
            "/read": lambda _: bench.start_reading(),
            "/export": lambda body: bench.start_export(_question(body)),
            "/shrink": lambda body: bench.start_shrinking(field(body, "to", str)),
        }
        file_handlers: dict[str, Callable[[Json, bytes], object]] = {
            "/images": lambda query, file: bench.add_image(field(query, "name", str), file),
            "/try": lambda query, file: bench.recognise(_question(query), file),
        }
        files = [*_SHARED_FILES, *hosting.static_files("label.")]
        routes = [
            *hosting.page_routes("label.html", *files, at=LABELS if self._home else "/"),
            Route("/" if self._home else LABELS, lambda _: RedirectResponse(self._home or "/")),
            Route("/image", self._image),
            Route("/report", self._report),
            *json_routes(bench.folder, json_handlers),
            *file_routes(bench.folder, file_handlers),
            *self._more_routes,
        ]
        return hosting.application(routes, MOST_BYTES, local_only=True)

    def _image(self, request: Request) -> Response:
        # Looked up among the folder's images, and never joined to a path.
        path = self._bench.pile.paths.get(request.query_params.get("name", ""))
        if path is None:
            raise HTTPException(404, "The folder has no such image.")
        side = _SIDES["large" if "large" in request.query_params else "small"]
        return Response(thumbnail(read_file(path), side), media_type="image/jpeg")

    def _report(self, _: Request) -> Response:
        result = self._bench.export.state.result
        if not (result and Path(result.report).is_file()):
            raise HTTPException(404, "There is no report. Export the model first.")
        headers = {"Content-Security-Policy": _REPORT_POLICY, "Cache-Control": "no-store"}
        return Response(Path(result.report).read_bytes(), media_type="text/html", headers=headers)


def _question(fields: Json) -> str:
    return field(fields, "question", str, LABEL)


def _kind(body: Json) -> str | None:
    kind = field(body, "kind", str | None, None)
    if kind not in (CLASSES, NUMBERS, DEFECTS, None):
        raise HTTPException(400, f"A column holds {CLASSES}, {NUMBERS} or {DEFECTS}.")
    return kind


def _changes(body: Json) -> list[Change]:
    return [
        Change(
            field(change, "image", str),
            field(change, "was", str | None),
            field(change, "label", str | None),
            field(change, "column", str, _question(body)),
        )
        for change in field(body, "changes", list)
    ]


def _renaming(body: Json) -> Renaming | None:
    fields = field(body, "restores", dict | None, None)
    if fields is None:
        return None
    keys = list_field(fields, "keys", str | None)
    return Renaming(field(fields, "old", str), field(fields, "new", str), keys)


def _shelf(body: Json) -> PileFilter:
    kind, examples = field(body, "kind", str), list_field(body, "examples")
    if kind not in _SHELVES:
        raise HTTPException(400, f"A shelf is one of {', '.join(_SHELVES)}.")
    name = field(body, "name", str, "")
    return PileFilter(kind, name, examples, field(body, "only_unlabelled", bool, False))
