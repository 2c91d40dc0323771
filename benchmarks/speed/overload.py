"""`keras-attr serve` with more clients than it can answer, and uploads that stall halfway.

python -m benchmarks.speed.overload MODEL PHOTOGRAPHS
"""

import asyncio
import collections
import concurrent.futures
import contextlib
import http.client
import itertools
import multiprocessing
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.speed.serving import bodies_of, started
from input_pipelines.image_files import list_folder

_CLIENTS, _STALLED = 256, 64
_SECONDS, _SECONDS_BETWEEN_PROBES = 30, 0.05
# Of several sizes, since the uploads that are let in differ from those that are refused.
_STALLED_MEGABYTES = (60, 16, 4, 1)
_PIECE = bytes(2**18)


class Crowd:
    """`outcomes` counts the replies by the kind of client and the status."""

    def __init__(self, address: str, path: str) -> None:
        (self._host, self._port), self._path = address.split(":"), path
        self.outcomes = collections.Counter[tuple[str, str]]()

    async def gather(self, bodies: Sequence[bytes]) -> None:
        end = time.monotonic() + _SECONDS
        sizes = itertools.cycle(megabytes * 2**20 for megabytes in _STALLED_MEGABYTES)
        await asyncio.gather(
            *(self._stall(next(sizes)) for _ in range(_STALLED)),
            *(self._ask(bodies[number % len(bodies)], end) for number in range(_CLIENTS)),
        )

    async def _ask(self, body: bytes, end: float) -> None:
        while time.monotonic() < end:
            status = await self._request("client", len(body), [body])
            await asyncio.sleep(0 if status == "200" else 1)

    async def _stall(self, size: int) -> None:
        await self._request("stalled", size, [_PIECE] * (size // 2 // len(_PIECE)))

    async def _request(self, kind: str, size: int, pieces: list[bytes]) -> str:
        """As most clients do, it reads nothing until it has sent all that it will."""
        head = (
            f"POST {self._path} HTTP/1.1\r\nHost: {self._host}\r\nContent-Length: {size}\r\n"
            "Connection: close\r\n\r\n"
        )
        try:
            reader, writer = await asyncio.open_connection(self._host, self._port)
            with contextlib.closing(writer):
                for piece in (head.encode(), *pieces):
                    writer.write(piece)
                    await writer.drain()
                status = (await reader.readline()).decode()[9:12] or "no reply"
                await reader.read()
        except OSError as error:
            status = type(error).__name__
        self.outcomes[kind, status] += 1
        return status


def send_crowd(address: str, model: Path, photographs: Path) -> dict[tuple[str, str], int]:
    crowd = Crowd(address, f"/v1/models/{model.name}:predict")
    bodies = [
        body.encode()
        for body in bodies_of(
            [photographs / name for name in sorted(list_folder(photographs).images)[:64]]
        )
    ]
    asyncio.run(crowd.gather(bodies))
    return dict(crowd.outcomes)


def health_milliseconds(connection: http.client.HTTPConnection) -> float:
    time.sleep(_SECONDS_BETWEEN_PROBES)
    began = time.monotonic()
    connection.request("GET", "/healthz")
    with connection.getresponse() as reply:
        assert reply.status == 200 and reply.read()
    return 1000 * (time.monotonic() - began)


def main(model: Path, photographs: Path) -> None:
    with (
        started(model) as (server, address),
        concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        pool.submit(int).result()
        connection, busy, peak = http.client.HTTPConnection(address), [], 0
        idle = [health_milliseconds(connection) for _ in range(50)]
        load = pool.submit(send_crowd, address, model, photographs)
        end = time.monotonic() + _SECONDS
        while not load.done():
            milliseconds = health_milliseconds(connection)
            if time.monotonic() < end:
                busy.append(milliseconds)
            peak = max(peak, server.memory_info().rss)
    print(f"/healthz when idle: a median of {np.median(idle):.1f} ms")
    print(f"Under load: a median of {np.median(busy):.1f} ms, and at worst {max(busy):.0f} ms")
    print(f"Memory: at most {peak / 1e9:.2f} GB. Replies: {load.result()}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
