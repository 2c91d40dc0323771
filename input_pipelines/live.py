"""Reads a camera or a stream's address, with PyAV."""

import contextlib
import datetime
import errno
import logging
import os
import re
import sys
import threading
import time
from collections.abc import Generator, Iterator
from typing import Any

from input_pipelines.packed.clips import MAX_PIXELS, NEEDS_EXTRA, can_read_clips, picture_of
from input_pipelines.shots import Shot
from keras_attr.errors import InputError
from keras_attr.names import printable

_LOG = logging.getLogger(__name__)

_SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "tcp", "udp")
# Without `file`, a playlist cannot name what lies on this machine.
_PROTOCOLS = ",".join((*_SCHEMES, "rtp", "tls", "crypto", "httpproxy"))
_CAMERA = re.compile(r"camera:(.+)|/dev/(?:video\d+|v4l/.+)")
# A mistyped address counts too, or the complaint about a missing file would show its password.
_ADDRESS = re.compile(r"[a-z][a-z0-9+.-]+:/|[^/\\]{2,}:.*@", re.IGNORECASE)
_SECRET_START = re.compile(r"[?#;]|(?:pass\w*|pwd|token|key|secret)=", re.IGNORECASE)
_SILENCE = 10  # Seconds without data, after which a connection counts as lost.
_RETRY_PAUSE = 0.5
# FFmpeg gives one error for both.
_HTTP_ADVICE = (
    " If it is a recording, download it first. If its server has a certificate of its own, name "
    "that file in SSL_CERT_FILE."
)


def is_live(text: str) -> bool:
    """Whether it names a camera or an address, and no file."""
    return bool(_CAMERA.fullmatch(text) or (_ADDRESS.match(text) and not os.path.lexists(text)))


def without_secrets(address: str) -> str:
    """Drops the user, the password and the query. A password may hold any character."""
    scheme = found[0] if (found := re.match(r"[\w+.-]+:/+", address)) else ""
    login, _, place = address.removeprefix(scheme).rpartition("@")
    if _SECRET_START.search(login):  # That @ might then lie within a password in the query.
        return f"{scheme}…"
    return printable(scheme + _SECRET_START.split(place)[0].rstrip("&_"))


class LiveSource:
    """A thread receives all frames and keeps the newest, so that a slow model never lags.

    An address of a recording, which states its length, is read in step and loses no frame.
    A stream that breaks is tried again for `patience` seconds. With `is_endless` it is tried for
    ever, even after its sender has ended it.
    """

    def __init__(
        self, address: str, seconds_apart: float | None, patience: float, is_endless: bool
    ) -> None:
        is_camera = bool(_CAMERA.fullmatch(address))
        self.name = printable(address) if is_camera else without_secrets(address)
        if not can_read_clips():
            raise InputError(f"{self.name}: {NEEDS_EXTRA}")
        self._arguments = _camera(address) if is_camera else _stream(address)
        self._seconds_apart, self._patience = seconds_apart, patience
        self._is_endless, self._is_http = is_endless, address.lower().startswith("http")
        self.dropped = 0  # Frames that came while the model was busy.
        self._newest: tuple[float, Any] | None = None
        self._changed, self._is_over = threading.Condition(), False
        self._failure: Exception | None = None

    def shots(self) -> Generator[Shot, None, None]:
        """Yields frames until the stream ends."""
        import av

        try:
            container = self._open()
            if container.duration and container.duration > 0:
                with container:
                    yield from self._recorded(container)
            else:
                yield from self._live(container)
        except (av.FFmpegError, OSError) as error:
            # The error's own text quotes the address.
            advice = _HTTP_ADVICE if self._is_http and error.errno == errno.EIO else ""
            raise OSError(f"{self.name} cannot be read: {_reason(error)}.{advice}") from None

    def _open(self) -> Any:
        import av

        container = av.open(**self._arguments, timeout=_SILENCE)
        stream: Any = container.streams.best("video")
        if stream is None or stream.codec_context is None:
            container.close()
            raise InputError(f"{self.name} sends no video that can be decoded.")
        stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
        return container

    def _recorded(self, container: Any) -> Iterator[Shot]:
        pace, start = _Pace(1 if self._seconds_apart is None else self._seconds_apart), None
        for frame in _frames_in(container):
            start = (frame.time or 0) if start is None else start
            if pace.is_due(seconds := (frame.time or 0) - start):
                yield Shot.of_frame(self.name, seconds, picture_of(frame), digits=3)

    def _live(self, container: Any) -> Iterator[Shot]:
        began = datetime.datetime.now(datetime.UTC)
        receiver = threading.Thread(target=self._receive, args=(container,), daemon=True)
        receiver.start()
        try:
            while newest := self._take():
                seconds, frame = newest
                arrived = (began + datetime.timedelta(seconds=seconds)).astimezone()
                shot = Shot.of_frame(self.name, seconds, picture_of(frame), digits=3)
                yield shot._replace(time=arrived.isoformat(timespec="milliseconds"))
        finally:
            self._is_over = True
            receiver.join(1)  # It hangs up, unless it is waiting on a silent connection.
        if self._failure:
            raise self._failure

    def _take(self) -> tuple[float, Any] | None:
        with self._changed:
            while not (self._newest or self._is_over):
                self._changed.wait(0.5)  # On Windows, Ctrl-C cannot end a wait without a limit.
            newest, self._newest = self._newest, None
            return newest

    def _receive(self, container: Any) -> None:
        began, pace = time.monotonic(), _Pace(self._seconds_apart or 0)
        try:
            with contextlib.closing(self._frames_across_breaks(container)) as frames:
                for frame in frames:
                    if self._is_over:
                        break
                    if pace.is_due(seconds := time.monotonic() - began):
                        with self._changed:
                            self.dropped += self._newest is not None
                            self._newest = seconds, frame
                            self._changed.notify()
        except Exception as error:
            self._failure = error
        with self._changed:
            self._is_over = True
            self._changed.notify()

    def _frames_across_breaks(self, container: Any) -> Generator[Any, None, None]:
        import av

        lost_at = None
        while not self._is_over:
            has_ended = False
            try:
                with container or self._open() as opened:
                    for frame in _frames_in(opened):
                        if lost_at:
                            _LOG.info("%s is back.", self.name)
                        lost_at = None
                        yield frame
                has_ended, reason = True, "it ended"
            except (av.FFmpegError, OSError, InputError) as error:
                # FFmpeg gives this error when a web server closes a stream in good order.
                is_closed = getattr(error, "errno", None) == errno.EIO and self._is_http
                has_ended, reason = is_closed and not lost_at, _reason(error)
            if has_ended and not self._is_endless:
                return
            if not lost_at:
                _LOG.warning("%s broke off (%s). Trying again.", self.name, reason)
            container, lost_at = None, lost_at or time.monotonic()
            if time.monotonic() - lost_at >= self._patience and not self._is_endless:
                raise ConnectionError(f"it did not come back in {self._patience:g} seconds")
            time.sleep(_RETRY_PAUSE)


class _Pace:
    """Lets the first frame of each interval pass, or with 0 every frame."""

    def __init__(self, seconds_apart: float) -> None:
        self._seconds_apart, self._interval = seconds_apart, -1

    def is_due(self, seconds: float) -> bool:
        if not self._seconds_apart:
            return True
        last, self._interval = self._interval, int(seconds / self._seconds_apart + 1e-6)
        return self._interval != last


def _frames_in(container: Any) -> Iterator[Any]:
    import av

    for packet in container.demux(container.streams.best("video")):
        # Networks lose packets, and a stream is often joined between two key frames.
        with contextlib.suppress(av.InvalidDataError):
            yield from packet.decode()


def _reason(error: Any) -> str:
    import av

    if isinstance(error, av.ExitError):
        return f"it sent nothing for {_SILENCE} seconds"
    if isinstance(error, av.HTTPUnauthorizedError):
        return "it refused the user's name or password (401)"
    return str(error.strerror if isinstance(error, av.FFmpegError) else error)


def _stream(address: str) -> dict[str, Any]:
    scheme, separator, rest = address.partition("://")
    if not separator or scheme.lower() not in _SCHEMES:
        raise InputError(
            f"{without_secrets(address)} is neither a file nor a stream's address. An address "
            f"starts with one of {', '.join(f'{name}://' for name in _SCHEMES)}."
        )
    options = {
        "protocol_whitelist": _PROTOCOLS,
        "max_pixels": str(MAX_PIXELS),
        "analyzeduration": "500000",  # Microseconds. By default it listens for five seconds first.
        "rtsp_flags": "prefer_tcp",  # Over UDP, lost packets smear the picture.
        "tls_verify": "1",
        "ca_file": os.environ.get("SSL_CERT_FILE") or _trusted_certificates(),
    }
    return {"file": f"{scheme.lower()}://{rest}", "container_options": options}


def _trusted_certificates() -> str:
    import requests.utils  # PyAV's own FFmpeg does not know where this system keeps them.

    return requests.utils.DEFAULT_CA_BUNDLE_PATH


def _camera(text: str) -> dict[str, Any]:
    device = text.removeprefix("camera:")
    if sys.platform == "darwin":
        # Its default of 29.97 is refused by most cameras.
        return {"file": device, "format": "avfoundation", "options": {"framerate": "30"}}
    if sys.platform == "win32":
        if device.isdigit():
            raise InputError('Windows needs the name of a camera, as in "camera:USB Camera".')
        return {"file": f"video={device}", "format": "dshow"}
    file = f"/dev/video{device}" if device.isdigit() else device
    if not os.path.exists(file):
        raise InputError(f"There is no camera at {printable(file)}.")
    return {"file": file, "format": "v4l2"}
