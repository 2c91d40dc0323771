"""Receives a request's body within limits of size and time, and unpacks it if it is gzipped."""

import asyncio
import contextlib
import time
import zlib

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import Message, Receive

PATIENCE_SECONDS = 10.0
_LEAST_BYTES_A_SECOND = 16 * 2**10
_MOST_SECONDS_DISCARDING = 60
# Other requests get a turn between any two pieces of this size.
_UNPACKED_AT_ONCE = 2**16
_GZIP = 16 + zlib.MAX_WBITS


def try_again(reason: str) -> HTTPException:
    return HTTPException(503, f"{reason} Try again in a moment.", {"Retry-After": "1"})


class Body:
    """`receive` stands in for the server's own, and raises an `HTTPException` past a limit."""

    # Refused bodies take turns, so that however many there are, they slow nothing else.
    _discarding = 0

    def __init__(self, headers: Headers, receive: Receive, most_bytes: int) -> None:
        self._receive, self._most_bytes = receive, most_bytes
        self._stated = int(headers.get("content-length", 0))
        self.is_coming = self._stated > 0 or "transfer-encoding" in headers
        is_gzipped = "gzip" in headers.get("content-encoding", "").lower()
        self._gzip = zlib.decompressobj(_GZIP) if is_gzipped else None
        self._sent = self._unpacked = 0
        self._seconds_left = PATIENCE_SECONDS

    def check_size(self) -> None:
        if max(self._stated, self._sent, self._unpacked) > self._most_bytes:
            most = self._most_bytes / 2**20
            raise HTTPException(413, f"The request is larger than {most:g} MiB.")

    async def receive(self) -> Message:
        if self._gzip and self._gzip.unconsumed_tail:
            await asyncio.sleep(0)
            message: Message = {"type": "http.request", "body": self._gzip.unconsumed_tail}
        else:
            message = await self._next()
        if self._gzip and message["type"] == "http.request":
            message = self._unpack(message.get("body", b""))
        self.check_size()
        return message

    async def discard(self) -> None:
        """Reads and drops the rest of the body, since many clients send all before they read."""
        Body._discarding += 1
        try:
            with contextlib.suppress(HTTPException, TimeoutError):
                async with asyncio.timeout(_MOST_SECONDS_DISCARDING):
                    while self.is_coming:
                        await self._next()
                        await asyncio.sleep(0.002 * Body._discarding * self.is_coming)
        finally:
            Body._discarding -= 1

    async def _next(self) -> Message:
        """Receives the next piece. Waiting spends time and bytes earn it, so a trickle fails."""
        if not self.is_coming:
            return await self._receive()
        began = time.monotonic()
        try:
            async with asyncio.timeout(self._seconds_left):
                message = await self._receive()
        except TimeoutError:
            self._seconds_left = 0
            raise try_again("The upload stalled.") from None
        size, self.is_coming = len(message.get("body", b"")), message.get("more_body", False)
        earned = size / _LEAST_BYTES_A_SECOND - (time.monotonic() - began)
        self._seconds_left = min(self._seconds_left + earned, PATIENCE_SECONDS)
        self._sent += size
        return message

    def _unpack(self, packed: bytes) -> Message:
        assert self._gzip
        try:
            piece = self._gzip.decompress(packed, _UNPACKED_AT_ONCE)
        except zlib.error as error:
            raise HTTPException(
                400, f"The request says it is gzipped, and is not: {error}"
            ) from None
        if self._gzip.unused_data:
            raise HTTPException(400, "The request goes on after its gzipped body has ended.")
        has_more = self.is_coming or bool(self._gzip.unconsumed_tail)
        if not has_more and not self._gzip.eof:
            raise HTTPException(400, "The request's gzipped body is cut short.")
        self._unpacked += len(piece)
        return {"type": "http.request", "body": piece, "more_body": has_more}
