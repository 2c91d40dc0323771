"""What a server has answered: lately, for people, and in all, for Prometheus."""

import collections
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import prometheus_client
from prometheus_client import Counter, Gauge, Histogram
from prometheus_client.exposition import choose_encoder
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from keras_attr.answers import Prediction

RECENT_IMAGES = 1000
_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


def needs_review(prediction: Prediction) -> bool:
    """Whether a person should look. An older version's signatures give only `unknown`."""
    return prediction.review or prediction.unknown


class Decision(NamedTuple):
    """`outcome` is answered, review, unknown or unreadable. Only an answer has `classes`."""

    outcome: str
    classes: tuple[str, ...] = ()

    @classmethod
    def of(cls, prediction: Prediction) -> "Decision":
        if prediction.error:
            return cls("unreadable")
        if needs_review(prediction):
            return cls("unknown" if prediction.unknown else "review")
        if prediction.defect is not None:
            return cls("answered", ("defect" if prediction.defect else "good",))
        if amounts := prediction.counts or prediction.areas:
            return cls("answered", tuple(name for name, amount in amounts.items() if amount))
        if answers := prediction.answers:
            return cls("answered", tuple(f"{column}: {label}" for column, label in answers.items()))
        named = prediction.labels[:1] if prediction.present is None else prediction.present
        return cls("answered", tuple(named))

    @property
    def is_for_review(self) -> bool:
        return self.outcome in ("review", "unknown")


class Tally:
    """One version's decisions. Any thread may use it."""

    def __init__(self) -> None:
        self._recent = collections.deque[Decision](maxlen=RECENT_IMAGES)
        self._totals = collections.Counter[str]()
        self._lock = threading.Lock()

    def add(self, decision: Decision) -> None:
        with self._lock:
            self._totals[decision.outcome] += 1
            if decision.outcome != "unreadable":
                self._recent.append(decision)

    def report(self) -> dict[str, Any]:
        """The shares are of the `recent` images, and `review` includes `unknown`."""
        with self._lock:
            recent, totals = list(self._recent), self._totals.copy()
        classes = collections.Counter(name for decision in recent for name in decision.classes)
        whole = max(len(recent), 1)
        return {
            "images": totals.total(),
            "unreadable": totals["unreadable"],
            "recent": len(recent),
            "classes": {name: count / whole for name, count in classes.most_common()},
            "review": sum(decision.is_for_review for decision in recent) / whole,
            "unknown": sum(decision.outcome == "unknown" for decision in recent) / whole,
        }


class Metrics:
    """Prometheus metrics. No label comes from a client, so clients cannot make them grow."""

    def __init__(self) -> None:
        self._registry = prometheus_client.CollectorRegistry()
        prometheus_client.ProcessCollector(registry=self._registry)
        common: dict[str, Any] = {"namespace": "keras_attr", "registry": self._registry}
        self._requests = Counter("requests", "Requests answered.", ("route", "status"), **common)
        self._seconds = Histogram(
            "request_seconds", "From headers to reply.", ("route",), buckets=_SECONDS, **common
        )
        self._images = Counter("images", "Images, by what was decided.", ("outcome",), **common)
        self._answers = Counter("answers", "Answers, by class or tag.", ("class",), **common)
        for outcome in ("answered", "review", "unknown", "unreadable"):
            self._images.labels(outcome)  # A rate needs the zero before the first one.

    def follow(self, name: str, meaning: str, read: Callable[[], float]) -> None:
        Gauge(name, meaning, namespace="keras_attr", registry=self._registry).set_function(read)

    def add(self, decision: Decision) -> None:
        self._images.labels(decision.outcome).inc()
        for name in decision.classes:
            # A class that is named after a folder may not be valid Unicode.
            self._answers.labels(name.encode(errors="replace").decode()).inc()

    def respond(self, request: Request) -> Response:
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(self._registry), headers={"Content-Type": content_type})

    def counting(self, app: ASGIApp, route_of: Mapping[Any, str]) -> ASGIApp:
        """`route_of` names the handlers. All other requests count as `other`."""

        async def counted(scope: Scope, receive: Receive, send: Send) -> None:
            began = time.monotonic()

            async def reply(message: Message) -> None:
                if message["type"] == "http.response.start":
                    route = route_of.get(scope.get("endpoint"), "other")
                    self._requests.labels(route, message["status"]).inc()
                    if message["status"] == 200:
                        self._seconds.labels(route).observe(time.monotonic() - began)
                await send(message)

            await app(scope, receive, reply)

        return counted
