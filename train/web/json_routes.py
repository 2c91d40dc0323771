"""Routes of the workbench's pages that take JSON or a file, and answer with JSON."""

from collections.abc import Callable, Mapping
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from train.curation.workbench import Json, UnreadableTable
from train.web import hosting


def json_routes(folder: str, handlers: Mapping[str, Callable[[Json], object]]) -> list[Route]:
    """A POST route for each path. Its handler gets the request's JSON, in a worker thread."""

    def route(path: str, work: Callable[[Json], object]) -> Route:
        async def respond(request: Request) -> Response:
            body = await hosting.json_object(request)
            return await _reply(folder, body, lambda: work(body))

        return Route(path, respond, methods=["POST"])

    return [route(path, work) for path, work in handlers.items()]


def file_routes(
    folder: str, handlers: Mapping[str, Callable[[Json, bytes], object]]
) -> list[Route]:
    """Like `json_routes`, but a handler gets the query's fields and the request's bytes."""

    def route(path: str, work: Callable[[Json, bytes], object]) -> Route:
        async def respond(request: Request) -> Response:
            query, content = dict(request.query_params), await request.body()
            return await _reply(folder, query, lambda: work(query, content))

        return Route(path, respond, methods=["POST"])

    return [route(path, work) for path, work in handlers.items()]


def field(fields: Any, name: str, kind: Any, default: object = ...) -> Any:
    """Returns a field of a request, and refuses one that is not of that type."""
    value = fields.get(name, default) if isinstance(fields, dict) else ...
    if not isinstance(value, kind):
        raise HTTPException(400, f"The request's {name!r} is missing, or of the wrong kind.")
    return value


def list_field(fields: Json, name: str, kind: Any = str) -> list[Any]:
    """Returns a list whose items are all of that type. It may be left out."""
    return [field({name: item}, name, kind) for item in field(fields, name, list, [])]


async def _reply(folder: str, fields: Json, work: Callable[[], object]) -> Response:
    # A tab can outlive its server, and the next folder may have files of the same names.
    if fields.get("folder", folder) != folder:
        raise HTTPException(409, "The server now has another folder.")
    try:
        return hosting.json_response(await run_in_threadpool(work))
    except UnreadableTable as error:
        raise HTTPException(503, str(error)) from error
    except OSError as error:
        raise HTTPException(500, f"{error.strerror}: {error.filename}") from error
