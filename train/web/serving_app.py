"""The routes of `keras-attr serve`."""

import base64
import dataclasses
from collections.abc import Sequence
from typing import Any

from starlette.applications import Starlette
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from keras_attr.answers import Prediction
from keras_attr.heads.corrections import Corrections, observed_in, parse_corrections
from keras_attr.kinds import KINDS
from keras_attr.preprocessing.files import SUFFIXES
from keras_attr.reporting.confidence import Confidence
from keras_attr.store.runtime import Reply
from train.web import hosting, tf_serving
from train.web.admission import Admission, Limits
from train.web.hosting import json_response
from train.web.monitoring import Decision, Metrics, needs_review
from train.web.recording import Recorder
from train.web.served_model import OpenVersion, ServedModel

_PAGE_FILES = (
    "serve.js",
    "serve.files.js",
    "serve.heat.js",
    "serve.orientation.js",
    "serve.regions.js",
    "serve.upright.js",
    "serve.words.js",
    "serve.page.js",
    "serve.view.js",
    "serve.css",
    "style.css",
)


def serving_app(
    model: ServedModel, limits: Limits, local_only: bool, recorder: Recorder | None = None
) -> Starlette:
    handlers = _Handlers(model, limits, recorder)
    routes = [
        Route("/healthz", handlers.health),
        Route("/predict", handlers.upload, methods=["POST"]),
        Route("/about", handlers.about),
        Route("/stats", handlers.stats),
        Route("/metrics", handlers.metrics.respond, name="metrics"),
    ]
    for base in ("/v1/models/{name}/versions/{version:int}", "/v1/models/{name}"):
        routes += [
            Route(f"{base}:predict", handlers.predict, methods=["POST"]),
            Route(f"{base}/metadata", handlers.metadata),
            Route(base, handlers.status),
        ]
    route_of = {route.endpoint: route.name for route in routes}
    routes += hosting.page_routes("serve.html", *_PAGE_FILES)
    app = hosting.application(routes, limits.most_bytes, local_only)
    app.add_middleware(handlers.metrics.counting, route_of)
    return app


class _Handlers:
    def __init__(self, model: ServedModel, limits: Limits, recorder: Recorder | None) -> None:
        self._model, self._limits, self._recorder = model, limits, recorder
        self._admission = admission = Admission(limits)
        self.metrics = Metrics()
        follow = self.metrics.follow
        follow("model_version", "The version that is served.", lambda: model.newest.number)
        follow("drifted", "1 if recent images have drifted.", self._has_drifted)
        follow("waiting_requests", "Requests that wait for a turn.", lambda: admission.waiting)
        follow("held_bytes", "Of the bodies under way.", lambda: admission.held_bytes)
        if recorder:
            follow("recorded_bytes", "Of the images kept for review.", lambda: recorder.bytes)

    async def health(self, _: Request) -> Response:
        version = self._model.newest
        notices = {"warning": version.manifest.warning, "skipped": self._model.skipped}
        return json_response(
            {"status": "ok", "version": version.number}
            | {name: text for name, text in notices.items() if text}
        )

    async def about(self, _: Request) -> Response:
        version = self._model.newest
        return json_response(
            self._identity(version)
            | version.manifest.for_pages()
            | {"confidence": Confidence.of(version.manifest.run)._asdict()}
            | {"suffixes": sorted(SUFFIXES), **dataclasses.asdict(self._limits)}
        )

    def stats(self, _: Request) -> Response:
        version, recorder = self._model.newest, self._recorder
        recorded = recorder and {
            name: getattr(recorder, name) for name in ("images", "bytes", "most_bytes", "problem")
        }
        return json_response(
            self._identity(version)
            | version.tally.report()
            | {"drift": dataclasses.asdict(version.drift.verdict()), "recorded": recorded}
            | {"skipped": self._model.skipped}
        )

    def status(self, request: Request) -> Response:
        numbers, number = self._model.numbers(), request.path_params.get("version")
        if request.path_params["name"] != self._model.name or number not in (None, *numbers):
            raise _not_found(request)
        asked = numbers if number is None else [number]
        return json_response(tf_serving.status(asked, self._model.newest))

    def metadata(self, request: Request) -> Response:
        return json_response(tf_serving.metadata(self._model.name, self._version(request)))

    async def predict(self, request: Request) -> Response:
        content = bytearray()

        def answer() -> Response:
            body = tf_serving.take_json(content)
            version = self._version(request)
            asked = tf_serving.PredictRequest.parse(body, list(version.blanks))
            del body
            self._check_count(len(asked.images))
            if "again" in request.query_params:  # The page asks twice to show where a defect is.
                replies = list(version.runtime.run(asked.signature, asked.images))
            else:
                replies = self._run(version, asked.signature, asked.images)
            return json_response(asked.response(replies))

        async with self._admission.room_for(request) as admitted:
            async for piece in admitted.stream():
                content += piece
            return await self._admission.in_turn(admitted, answer)

    async def upload(self, request: Request) -> Response:
        def answer() -> Response:
            version = self._model.newest
            corrections = parse_corrections(request.query_params.getlist("correct"))
            results = self._predictions(version, images, corrections)
            predictions = [
                {"image": name} | _fields(result)
                for name, result in zip(names, results, strict=True)
            ]
            about = version.manifest.for_pages()
            legend = {key: about[key] for key in ("classes", "colours") if about["colours"]}
            return json_response(self._identity(version) | legend | {"predictions": predictions})

        async with self._admission.room_for(request) as admitted:
            names, images = await self._files(admitted)
            if not any(images):
                raise HTTPException(400, "The request holds no file. Try: curl -F image=@photo.jpg")
            return await self._admission.in_turn(admitted, answer)

    async def _files(self, request: Request) -> tuple[list[str | None], list[bytes]]:
        """A form's files, or one image as the whole body."""
        if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            return [None], [await request.body()]
        async with request.form() as form:
            files = [field for _, field in form.multi_items() if isinstance(field, UploadFile)]
            self._check_count(len(files))
            return [file.filename for file in files], [await file.read() for file in files]

    def _predictions(
        self, version: OpenVersion, images: Sequence[bytes], corrections: Corrections
    ) -> list[Prediction]:
        table = version.attribute_table
        observed = observed_in(table, corrections)
        if not table:
            return list(map(_prediction, self._run(version, "serving_default", images)))
        # An image that comes back with a correction has been counted already.
        replies = (
            version.runtime.run("scores", images)
            if observed
            else self._run(version, "scores", images)
        )
        top_k = KINDS[version.manifest.kind].top_k
        return [
            _prediction(reply)
            if reply.error
            else Prediction.with_attributes(reply.outputs, top_k, table, observed)
            for reply in replies
        ]

    def _run(self, version: OpenVersion, signature: str, images: Sequence[bytes]) -> list[Reply]:
        """Answers, updates the statistics and drift, and records the images that go to review."""
        replies = list(version.runtime.run(signature, images))
        if signature not in ("serving_default", "scores"):
            return replies
        for image, reply in zip(images, replies, strict=True):
            decision = Decision.of(prediction := _prediction(reply))
            version.tally.add(decision)
            version.drift.observe(image, reply.summary, prediction.is_flawed)
            self.metrics.add(decision)
            if self._recorder and decision.is_for_review:
                self._recorder.keep(image)
        return replies

    def _identity(self, version: OpenVersion) -> dict[str, object]:
        identity = {"name": self._model.name, "version": version.number, "stamp": version.stamp}
        return identity | {"warning": version.manifest.warning}

    def _has_drifted(self) -> bool:
        return self._model.newest.drift.verdict().state == "drifted"

    def _version(self, request: Request) -> OpenVersion:
        name, number = request.path_params["name"], request.path_params.get("version")
        version = self._model.version(number) if name == self._model.name else None
        if version is None:
            raise _not_found(request)
        return version

    def _check_count(self, images: int) -> None:
        if images > self._limits.most_images:
            most = self._limits.most_images
            raise HTTPException(413, f"The request has {images} images, and the limit is {most}.")


def _fields(prediction: Prediction) -> dict[str, Any]:
    fields = prediction.fields() | {"review": needs_review(prediction)}
    if prediction.mask:
        fields["mask"] = base64.b64encode(prediction.mask.png).decode()
    return fields


def _prediction(reply: Reply) -> Prediction:
    return Prediction.of(reply.outputs, reply.error)


def _not_found(request: Request) -> HTTPException:
    name, number = request.path_params["name"], request.path_params.get("version")
    wanted = f"Latest({name})" if number is None else f"Specific({name}, {number})"
    return HTTPException(404, f"Servable not found for request: {wanted}")
