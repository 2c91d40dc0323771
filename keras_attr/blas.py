"""Holds BLAS to one thread. Beside other busy threads, more spend most of their time waiting."""

import contextlib
import functools
import sys
import threading
from typing import Any

import threadpoolctl


class _OneThread(contextlib.ContextDecorator):
    """The limit is the whole process's, so it lasts until the last thread has left."""

    def __init__(self) -> None:
        self._lock, self._holders = threading.Lock(), 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._limit = _libraries(len(sys.modules)).limit(limits=1, user_api="blas")
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._limit.restore_original_limits()


@functools.lru_cache(1)
def _libraries(_modules: int) -> threadpoolctl.ThreadpoolController:
    """Finding them takes milliseconds, and only an import can load another."""
    return threadpoolctl.ThreadpoolController()


# A decorator, and a context manager.
on_one_blas_thread = _OneThread()
