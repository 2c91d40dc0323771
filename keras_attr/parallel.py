"""Spreads work that releases Python's lock, such as decoding and encoding, over the cores."""

import collections
import concurrent.futures
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# Each worker holds a decoded image, and what a model makes of it.
_MOST_WORKERS = 16
_QUOTA_FILES = ("/sys/fs/cgroup/cpu.max", "/sys/fs/cgroup/cpu/cpu.cfs_quota_us")
_BLAS_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_TENSORFLOW_THREADS = ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS")


def worker_count() -> int:
    return min(_cpu_quota() or _visible_cores(), _MOST_WORKERS)


def _visible_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _cpu_quota() -> int | None:
    """A container's share of the cores, if that is less than it can see."""
    if not any(map(os.path.exists, _QUOTA_FILES)):
        return None
    import loky  # Slow to import.

    cores: int = loky.cpu_count()
    return cores if cores < _visible_cores() else None


def _limit_library_threads() -> None:
    """Libraries start a thread for each core of the host. What the user has set stays."""
    if not (cores := _cpu_quota()):
        return
    import threadpoolctl

    if not any(name in os.environ for name in _BLAS_THREADS):
        threadpoolctl.threadpool_limits(cores)  # For those that are loaded already.
        os.environ.update(dict.fromkeys(_BLAS_THREADS, str(cores)))
    for name in _TENSORFLOW_THREADS:
        os.environ.setdefault(name, str(cores))


def in_order(
    work: Callable[[_Item], _Result], items: Iterable[_Item], workers: int
) -> Iterator[_Result]:
    """Like `map`, with only a few items under way at a time."""
    with concurrent.futures.ThreadPoolExecutor(workers) as pool:
        pending = collections.deque[concurrent.futures.Future[_Result]]()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) >= 2 * workers:
                yield pending.popleft().result()
        for future in pending:
            yield future.result()


# On import, since TensorFlow reads its variables when it first computes.
_limit_library_threads()
