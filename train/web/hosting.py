"""What the servers share: listening, limits on a request, and errors as JSON."""

import importlib.resources
import ipaddress
import json
import logging
import socket
from collections.abc import Awaitable, Callable, Sequence
from typing import Any
from urllib.parse import urlsplit

import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from keras_attr.errors import InputError, UsageError
from train.web.bodies import Body

_LOG = logging.getLogger(__name__)
_PAGE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_ONLY_LOCAL = "This server answers only its own page and programs that call it as localhost."


def application(routes: Sequence[Route], most_bytes: int, local_only: bool) -> Starlette:
    guard = Middleware(_Guard, most_bytes=most_bytes, local_only=local_only)
    handlers = dict.fromkeys((HTTPException, InputError, UsageError, ClientDisconnect), _refusal)
    return Starlette(routes=routes, middleware=[guard], exception_handlers=handlers)


def static_files(prefix: str) -> list[str]:
    """Returns the scripts and styles whose names begin so."""
    names = (file.name for file in (importlib.resources.files("train.web") / "static").iterdir())
    return [name for name in names if name.startswith(prefix) and name.endswith((".js", ".css"))]


def page_routes(page: str, *files: str, at: str = "/") -> list[Route]:
    """`page` at its path, and the `files` that it loads at the root."""
    paths = {at: page} | {f"/{name}": name for name in files}
    return [Route(path, _static(name)) for path, name in paths.items()]


def json_response(content: Any, status: int = 200) -> Response:
    # Starlette's own refuses NaN, which TF Serving sends, and names that are not valid Unicode.
    return Response(json.dumps(content), status, media_type="application/json")


async def json_object(request: Request) -> dict[str, Any]:
    return parse_object(await request.body())


def parse_object(content: bytes | bytearray) -> dict[str, Any]:
    try:
        body = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"The request is not JSON: {error}") from error
    if not isinstance(body, dict):
        raise HTTPException(400, "The request must be a JSON object.")
    return body


def listen(host: str, port: int) -> socket.socket:
    if not 0 <= port <= 65_535:
        raise InputError(f"--port lies in 0–65535. Received: {port}")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}") from error


def address_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run(app: Starlette, listener: socket.socket) -> None:
    """Serves until Ctrl-C or SIGTERM, and then finishes the requests under way."""
    config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=30)
    # Else a reply's body waits for the client to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    try:
        uvicorn.Server(config).run([listener])
    except KeyboardInterrupt:
        _LOG.info("Stopped.")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _static(name: str) -> Callable[[Request], Awaitable[Response]]:
    content = (importlib.resources.files("train.web") / "static" / name).read_bytes()

    async def respond(_: Request) -> Response:
        media_type = _MEDIA_TYPES[name.rpartition(".")[2]]
        return Response(content, media_type=media_type, headers=_PAGE_HEADERS)

    return respond


async def _refusal(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        response = json_response({"error": error.detail}, error.status_code)
        response.headers.update(error.headers or {})
        return response
    return json_response({"error": str(error)}, 400)


class _Guard:
    """Holds bodies to their limits. On loopback, it also keeps other web sites' pages out."""

    def __init__(self, app: ASGIApp, most_bytes: int, local_only: bool) -> None:
        self._app, self._most_bytes, self._local_only = app, most_bytes, local_only

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        body = Body(headers, receive, self._most_bytes)
        reply = _closing_after_refusal(send, body)
        try:
            if self._local_only and not _is_local(headers):
                raise HTTPException(403, _ONLY_LOCAL)
            body.check_size()
        except HTTPException as error:
            refusal = await _refusal(Request(scope), error)
            return await refusal(scope, receive, reply)
        await self._app(scope, body.receive, reply)


def _closing_after_refusal(send: Send, body: Body) -> Send:
    """Sends a refusal at once, and then closes the connection if the body is still coming."""
    is_early = False

    async def reply(message: Message) -> None:
        nonlocal is_early
        if message["type"] == "http.response.start":
            is_early = message["status"] >= 400 and body.is_coming
            if is_early:
                MutableHeaders(scope=message)["Connection"] = "close"
        elif is_early and not message.get("more_body"):
            await send({**message, "more_body": True})
            await body.discard()
            message = {"type": "http.response.body"}
        await send(message)

    return reply


def _is_local(headers: Headers) -> bool:
    host = headers.get("host", "")
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return False
    origin = f"http://{host}"
    # A link from another site may open the page. Nothing else from there may load.
    is_embedded = headers.get("sec-fetch-mode", "navigate") != "navigate"
    is_foreign = is_embedded and headers.get("sec-fetch-site") in ("cross-site", "same-site")
    return is_loopback(name) and headers.get("origin", origin) == origin and not is_foreign
