"""Keeps NumPy to one thread where more would only slow it down."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import threadpoolctl

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def on_one_blas_thread(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """On a busy machine, many small decompositions spend ten times their work on waiting."""

    @functools.wraps(function)
    def limited(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        with threadpoolctl.threadpool_limits(1, "blas"):
            return function(*arguments, **options)

    return limited
