"""The routes of `keras-attr label`."""

import collections
import dataclasses
import threading
from collections.abc import Callable
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from keras_attr.preprocessing.thumbnails import thumbnail
from train.curation.advice import FEWEST_CHECKS, Advice
from train.curation.answers import SKIPPED, Answers, Change
from train.curation.export_job import ExportJob
from train.curation.pile import Pile
from train.web import hosting
from train.web.hosting import json_response

_BATCH = 12
_MOST_BYTES = 16 * 2**20
_SIDES = {"small": 360, "large": 1400}


class Labelling:
    def __init__(self, pile: Pile, answers: Answers, export: ExportJob) -> None:
        self._pile, self._answers, self._export = pile, answers, export
        self._one_at_a_time = threading.Lock()
        self.failure: str | None = None  # Why encoding stopped.

    def app(self) -> Starlette:
        routes = hosting.page_routes("label.html", "label.js", "label.css", "style.css")
        routes += [
            Route("/status", self._status),
            Route("/batch", self._batch),
            Route("/image", self._image),
            Route("/answers", self._answer, methods=["POST"]),
            Route("/rename", self._rename, methods=["POST"]),
            Route("/export", self._start_export, methods=["POST"]),
        ]
        return hosting.application(routes, _MOST_BYTES, local_only=True)

    def _status(self, _: Request) -> Response:
        with self._one_at_a_time:
            return json_response(self._summary())

    def _batch(self, _: Request) -> Response:
        advice = self._advice()
        if advice is None:
            return json_response({"cards": [], "suspects": [], "estimate": None, "checks": 0})
        estimate = advice.estimate()
        return json_response(
            {
                "cards": [dataclasses.asdict(card) for card in advice.questions(_BATCH)],
                "suspects": [dataclasses.asdict(card) for card in advice.suspects()],
                "estimate": estimate and dataclasses.asdict(estimate),
                "checks": len(advice.checks),
            }
        )

    def _image(self, request: Request) -> Response:
        # Looked up among the folder's images, and never joined to a path.
        path = self._pile.paths.get(request.query_params.get("name", ""))
        if path is None:
            raise HTTPException(404, "The folder has no such image.")
        side = _SIDES["large" if "large" in request.query_params else "small"]
        return Response(thumbnail(path, side), media_type="image/jpeg")

    async def _answer(self, request: Request) -> Response:
        given = (await hosting.json_object(request)).get("changes")
        if not isinstance(given, list) or not all(map(self._is_change, given)):
            raise HTTPException(400, "Each change has one of the folder's images, was and label.")
        changes = [Change(**one) for one in given]
        return await run_in_threadpool(self._saved, lambda: self._answers.change(changes))

    async def _rename(self, request: Request) -> Response:
        body = await hosting.json_object(request)
        old, new = body.get("old"), body.get("new")
        if not (old and isinstance(old, str) and isinstance(new, str)):
            raise HTTPException(400, "Renaming needs an old and a new name.")
        return await run_in_threadpool(self._saved, lambda: self._answers.rename(old, new))

    def _start_export(self, _: Request) -> Response:
        advice = self._advice()
        with self._one_at_a_time:
            self._export.start(self._present(), set(advice.checks if advice else ()))
            return json_response(self._summary())

    def _saved(self, write: Callable[[], list[Change]]) -> Response:
        with self._one_at_a_time:
            try:
                made = write()
            except OSError as error:
                raise HTTPException(500, f"Not saved: {error}") from error
            reply = {"made": [dataclasses.asdict(change) for change in made]}
            return json_response(reply | {"status": self._summary()})

    def _is_change(self, given: Any) -> bool:
        if not isinstance(given, dict) or given.keys() != {"image", "was", "label"}:
            return False
        if not all(isinstance(value, str | None) for value in given.values()):
            return False
        return given["image"] in self._pile.paths or given["was"] is not None

    def _present(self) -> dict[str, str]:
        return {n: label for n, label in self._answers.read().items() if n in self._pile.paths}

    def _advice(self) -> Advice | None:
        with self._one_at_a_time:
            answers, encoded = self._present(), self._pile.encoded
        return Advice(encoded, answers, self._pile.random_order) if encoded else None

    def _summary(self) -> dict[str, Any]:
        counts, pile = collections.Counter(self._present().values()), self._pile
        return {
            "name": pile.folder.resolve().name,
            "images": len(pile.paths),
            "encoded": pile.done,
            "unreadable": len(pile.unreadable),
            "failure": self.failure,
            "skipped": counts.pop(SKIPPED, 0),
            "classes": [{"name": name, "count": count} for name, count in counts.items()],
            "fewest_checks": FEWEST_CHECKS,
            "export": dataclasses.asdict(self._export.state),
        }
