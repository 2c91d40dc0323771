"""The routes of `keras-attr label`."""

import typing
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from input_pipelines.packed.files import read_file
from keras_attr.preprocessing.thumbnails import thumbnail
from train.curation.adding import MOST_BYTES
from train.curation.answers import Change
from train.curation.sheet import LABEL
from train.curation.workbench import Json, PileFilter, Renaming, UnreadableTable, Workbench
from train.web import hosting

_SIDES = {"small": 360, "large": 1400}
_SHELVES = typing.get_args(typing.get_type_hints(PileFilter)["kind"])
_SCRIPTS = (
    *("state", "server", "outbox", "queue", "shelves", "actions", "adding", "keys"),
    *("parts", "view", "viewport", "cards", "panel", "dialogs"),
)
_FILES = (
    *("style.css", "label.css", "label.js", "serve.files.js", "vendor.preact.js", "vendor.htm.js"),
    *(f"label.{name}.js" for name in _SCRIPTS),
)
# The report holds its own styles and pictures, and may reach nothing of the workbench.
_REPORT_POLICY = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:"

Handler = Callable[[Request], Awaitable[Response]]


class Labelling:
    def __init__(self, bench: Workbench) -> None:
        self._bench = bench

    def app(self) -> Starlette:
        bench = self._bench
        json_routes: dict[str, Callable[[Json], object]] = {
            "/status": lambda _: bench.status(),
            "/screen": lambda body: bench.screen(_question(body)),
            "/insight": lambda body: bench.insight(_question(body)),
            "/shelf": lambda body: bench.browse(
                _question(body), _shelf(body), max(_field(body, "start", int, 0), 0)
            ),
            "/answers": lambda body: bench.answer(
                _question(body),
                _changes(body),
                _field(body, "id", str, ""),
                _names(body, "new_names"),
                _renaming(body),
            ),
            "/rename": lambda body: bench.rename(
                _question(body),
                _field(body, "old", str),
                _field(body, "new", str),
                _field(body, "merge", bool, False),
            ),
            "/columns": lambda body: bench.add_column(_field(body, "name", str)),
            "/read": lambda _: bench.start_reading(),
            "/export": lambda body: bench.start_export(_question(body)),
        }
        file_routes: dict[str, Callable[[Json, bytes], object]] = {
            "/images": lambda query, file: bench.add_image(_field(query, "name", str), file),
            "/try": lambda query, file: bench.recognise(_question(query), file),
        }
        routes = [
            *hosting.page_routes("label.html", *_FILES),
            Route("/image", self._image),
            Route("/report", self._report),
            *(
                Route(path, self._json_handler(work), methods=["POST"])
                for path, work in json_routes.items()
            ),
            *(
                Route(path, self._file_handler(work), methods=["POST"])
                for path, work in file_routes.items()
            ),
        ]
        return hosting.application(routes, MOST_BYTES, local_only=True)

    def _json_handler(self, work: Callable[[Json], object]) -> Handler:
        async def respond(request: Request) -> Response:
            body = await hosting.json_object(request)
            return await self._reply(body, lambda: work(body))

        return respond

    def _file_handler(self, work: Callable[[Json, bytes], object]) -> Handler:
        async def respond(request: Request) -> Response:
            query, content = dict(request.query_params), await request.body()
            return await self._reply(query, lambda: work(query, content))

        return respond

    async def _reply(self, fields: Json, work: Callable[[], object]) -> Response:
        # A tab can outlive its server, and the next folder may have files of the same names.
        if fields.get("folder", self._bench.folder) != self._bench.folder:
            raise HTTPException(409, "The server now has another folder.")
        try:
            return hosting.json_response(await run_in_threadpool(work))
        except UnreadableTable as error:
            raise HTTPException(503, str(error)) from error
        except OSError as error:
            raise HTTPException(500, f"{error.strerror}: {error.filename}") from error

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


def _field(fields: Any, name: str, kind: Any, default: object = ...) -> Any:
    value = fields.get(name, default) if isinstance(fields, dict) else ...
    if not isinstance(value, kind):
        raise HTTPException(400, f"The request's {name!r} is missing, or of the wrong kind.")
    return value


def _question(fields: Json) -> str:
    return _field(fields, "question", str, LABEL)


def _changes(body: Json) -> list[Change]:
    return [
        Change(
            _field(change, "image", str),
            _field(change, "was", str | None),
            _field(change, "label", str | None),
            _field(change, "column", str, _question(body)),
        )
        for change in _field(body, "changes", list)
    ]


def _names(fields: Json, name: str, kind: Any = str) -> list[Any]:
    return [_field({name: item}, name, kind) for item in _field(fields, name, list, [])]


def _renaming(body: Json) -> Renaming | None:
    fields = _field(body, "restores", dict | None, None)
    if fields is None:
        return None
    keys = _names(fields, "keys", str | None)
    return Renaming(_field(fields, "old", str), _field(fields, "new", str), keys)


def _shelf(body: Json) -> PileFilter:
    kind, examples = _field(body, "kind", str), _names(body, "examples")
    if kind not in _SHELVES:
        raise HTTPException(400, f"A shelf is one of {', '.join(_SHELVES)}.")
    name = _field(body, "name", str, "")
    return PileFilter(kind, name, examples, _field(body, "only_unlabelled", bool, False))
