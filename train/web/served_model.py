"""The versions of a model that a server has open."""

import dataclasses
import functools
import logging
import math
import threading
import time
from pathlib import Path

from keras_attr.answers import Outputs
from keras_attr.drift import DriftWatch
from keras_attr.errors import first_line
from keras_attr.heads.corrections import AttributeTable
from keras_attr.kinds import KINDS
from keras_attr.names import content_digest
from keras_attr.store import versions
from keras_attr.store.manifest import Manifest
from keras_attr.store.runtime import Runtime, signatures
from keras_attr.store.version import Version
from train.web.monitoring import Tally

_LOG = logging.getLogger(__name__)
_SECONDS_BETWEEN_REFRESHES = 1.0
_SECONDS_BETWEEN_WARNINGS = 3600.0
_MOST_OPEN_OLDER_VERSIONS = 2


@dataclasses.dataclass(frozen=True)
class OpenVersion:
    """
    Attributes:
        stamp: tells it from any other model that has had its name and number.
        blanks: by signature, the outputs for bytes that are no image.
    """

    number: int
    stamp: str
    manifest: Manifest
    runtime: Runtime
    blanks: dict[str, Outputs]
    drift: DriftWatch
    tally: Tally = dataclasses.field(default_factory=Tally)

    @functools.cached_property
    def attribute_table(self) -> AttributeTable | None:
        return AttributeTable.of(self.manifest.transform, self.manifest.classes)


class ServedModel:
    """`newest` changes only once its successor has answered. A request keeps the one it began on.

    Given one version's folder, it serves that version alone.

    Attributes:
        skipped: why a later version than `newest` is not served, if there is one.
    """

    def __init__(self, path: Path, engine: str) -> None:
        sound, damaged = versions.survey(path)
        first = sound or versions.resolve(path)  # Which then raises the reason.
        self._path, self._engine, self._is_fixed = path, engine, first == path
        is_numbered = versions.number(first) is not None
        folder = first.resolve().parent if self._is_fixed and is_numbered else path.resolve()
        self.name = folder.name
        self._stamp = _stamp(first)
        self.newest = self._open(first)
        self._failed: dict[Path, str] = {}
        self.skipped = self._why_skipped(damaged)
        self._older = functools.lru_cache(_MOST_OPEN_OLDER_VERSIONS)(lambda p, _: self._open(p))
        self._opening = threading.Lock()

    def numbers(self) -> list[int]:
        """Newest first."""
        newest = self.newest.number
        return [newest, *sorted((n for n in self._on_disk() if n < newest), reverse=True)]

    def version(self, number: int | None) -> OpenVersion | None:
        newest = self.newest
        if number in (None, newest.number):
            return newest
        path = self._on_disk().get(number or 0)
        with self._opening:
            return self._older(path, _stamp(path)) if path else None

    def watch(self, stop: threading.Event) -> None:
        """Takes up new versions, and warns when the images begin to drift."""
        warned_at = -math.inf
        while not stop.wait(_SECONDS_BETWEEN_REFRESHES):
            self.refresh()
            drift = self.newest.drift.verdict()
            may_warn = time.monotonic() > warned_at + _SECONDS_BETWEEN_WARNINGS
            if drift.state == "drifted" and may_warn:
                warned_at = time.monotonic()
                _LOG.warning(drift.message)

    def refresh(self) -> None:
        try:
            sound, damaged = versions.survey(self._path)
            stamp = _stamp(sound) if sound else self._stamp
        except OSError:
            return  # The folder is being replaced. What is open goes on answering.
        if sound and stamp != self._stamp:
            self._stamp = stamp
            self._change_to(sound)
        skipped = self._why_skipped(damaged | self._failed)
        if skipped and skipped != self.skipped:
            _LOG.warning(skipped)
        self.skipped = skipped

    def _change_to(self, path: Path) -> None:
        try:
            self.newest, self._failed = self._open(path), {}
        except Exception as error:  # Whatever is wrong with it must not stop the server.
            self._failed = {path: first_line(error)}
            return
        _LOG.info("Serving version %d.", self.newest.number)
        if self.newest.manifest.warning:
            _LOG.warning(self.newest.manifest.warning)

    def _why_skipped(self, reasons: dict[Path, str]) -> str | None:
        if not reasons:
            return None
        path, reason = next(iter(reasons.items()))
        # Clients read this too, and need not know where the model lies.
        reason = reason.partition("\n")[0].replace(f"{path} is", "It is").replace(f"{path}/", "")
        return f"Version {self.newest.number} stays, since {path.name} cannot be served. {reason}"

    def _on_disk(self) -> dict[int, Path]:
        return {} if self._is_fixed else {int(p.name): p for p in versions.versions(self._path)}

    def _open(self, path: Path) -> OpenVersion:
        stamp, stored = content_digest(ascii(_stamp(path)).encode())[:12], Version(path)
        runtime, number = stored.runtime(self._engine), versions.number(path)
        blanks = {
            name: next(runtime.run(name, [b""])).outputs
            for name in signatures(KINDS[stored.manifest.kind])
        }
        drift = DriftWatch.of(stored, self._engine, latest=True)
        number = 1 if number is None else number
        return OpenVersion(number, stamp, stored.manifest, runtime, blanks, drift)


def _stamp(version: Path) -> tuple[object, ...]:
    """Lists the files' sizes and times, so that a version is retried after it has changed."""
    files = {file: file.stat() for file in sorted(version.rglob("*"))}
    return tuple((file, stat.st_size, stat.st_mtime_ns) for file, stat in files.items())
