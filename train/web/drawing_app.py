"""The routes of the workbench's page for boxes and masks."""

import functools
import threading
from collections.abc import Callable
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from input_pipelines.packed.files import read_file
from keras_attr.errors import InputError
from keras_attr.features.encoder import Encoder
from keras_attr.names import content_digest
from keras_attr.preprocessing.thumbnails import thumbnail
from keras_attr.proposals.maps import MapEncoder
from train.curation.export_job import ExportJob
from train.curation.pile import Pile
from train.drawing.assistant import Picture
from train.drawing.box_assistant import BoxAssistant
from train.drawing.box_store import BoxStore
from train.drawing.drawing import Drawing
from train.drawing.marks import DRAWN_TASKS, BoxMarks, Json, MaskMarks
from train.drawing.mask_assistant import MaskAssistant
from train.drawing.mask_store import MaskStore
from train.web import hosting
from train.web.json_routes import field, json_routes, list_field

_SIDE, _QUALITY = 4096, 92


class DrawingPages:
    """A task's files are first read when its page is opened."""

    def __init__(self, pile: Pile, export: ExportJob, backbone: Encoder) -> None:
        self._pile, self._export, self._backbone = pile, export, backbone
        self._drawings, self._opening = dict[str, Drawing[Any]](), threading.Lock()

    def drawing(self, task: str) -> Drawing[Any]:
        if task not in DRAWN_TASKS:
            raise HTTPException(400, f"The task is {' or '.join(DRAWN_TASKS)}.")
        with self._opening:
            if task not in self._drawings:
                self._drawings[task] = self._opened(task)
        return self._drawings[task]

    def routes(self) -> list[Route]:
        def text(body: Json, name: str) -> str:
            return field(body, name, str)

        def shown(body: Json) -> tuple[str, str, Json]:
            return text(body, "image"), text(body, "digest"), field(body, "marks", dict)

        handlers: dict[str, Callable[[Drawing[Any], Json], object]] = {
            "status": lambda drawing, _: drawing.status(),
            "open": lambda drawing, body: drawing.open(text(body, "image")),
            "next": lambda drawing, body: {"image": drawing.next(list_field(body, "passed"))},
            "following": lambda drawing, body: {"image": drawing.following(text(body, "image"))},
            "prepare": lambda drawing, body: drawing.prepare(list_field(body, "passed")),
            "browse": lambda drawing, body: drawing.browse(text(body, "words")),
            "save": lambda drawing, body: drawing.save(
                *shown(body), text(body, "revision"), list_field(body, "replaces")
            ),
            "rename": lambda drawing, body: drawing.rename(text(body, "old"), text(body, "new")),
            "name": lambda drawing, body: {"name": drawing.checked_name(text(body, "name"))},
            "propose": lambda drawing, body: drawing.propose(*shown(body)),
            "estimate": lambda drawing, _: drawing.estimate(),
            "export": lambda drawing, _: drawing.start_export(),
        }
        by_path = {f"/draw/{name}": self._for_task(work) for name, work in handlers.items()}
        files = [*hosting.static_files("draw."), "vendor.konva.js"]
        return [
            *hosting.page_routes("draw.html", *files, at="/draw"),
            Route("/draw/picture", self._picture),
            *json_routes(str(self._pile.folder.resolve()), by_path),
        ]

    def _for_task(self, work: Callable[[Drawing[Any], Json], object]) -> Callable[[Json], object]:
        return lambda body: work(self.drawing(field(body, "task", str)), body)

    def _opened(self, task: str) -> Drawing[Any]:
        pile, tools = self._pile, (self._encoder, self._content_of)
        if task == "boxes":
            boxes = BoxStore(pile.folder, pile.paths)
            return Drawing(pile, self._export, BoxMarks, boxes, BoxAssistant(*tools))
        masks = MaskStore(pile.folder, pile.paths)
        return Drawing(pile, self._export, MaskMarks, masks, MaskAssistant(*tools))

    @functools.cached_property
    def _encoder(self) -> MapEncoder:
        return MapEncoder(self._backbone)

    def _content_of(self, picture: Picture) -> bytes:
        # Looked up among the folder's images, and never joined to a path.
        path = self._pile.paths.get(picture.name)
        content = read_file(path) if path and path.is_file() else b""
        if content_digest(content) != picture.digest:
            raise InputError(f"The file {picture.name} has been replaced or removed.")
        return content

    def _picture(self, request: Request) -> Response:
        name, digest = (request.query_params.get(key, "") for key in ("name", "digest"))
        content = thumbnail(
            self._content_of(Picture(name, digest, (0, 0))), _SIDE, quality=_QUALITY
        )
        headers = {"Cache-Control": "private, max-age=3600"}  # The digest is in its address.
        return Response(content, media_type="image/jpeg", headers=headers)
