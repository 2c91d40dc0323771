"""What all commands share: quiet start-up, messages and exit codes."""

import contextlib
import errno
import faulthandler
import gc
import importlib.machinery
import importlib.util
import io
import logging
import os
import platform
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from keras_attr.errors import InputError, UsageError, first_line
from keras_attr.names import printable
from train.commands import notices

_NO_SPACE = (errno.ENOSPC, errno.EDQUOT)
_INTERRUPTED = 130
_PACKAGES, _MOST_RECORDED = ("train", "input_pipelines", "keras_attr"), 200
# Importing TensorFlow makes a million lasting objects, which Python's 700 would go over many times.
_NEW_OBJECTS_A_COLLECTION = 50_000


class RunFailed(RuntimeError):
    """A run that cannot go on, for a reason that its message gives in full."""


def quieten_tensorflow() -> None:
    """Hides TensorFlow's start-up notices, whenever it is imported."""
    if "tensorflow" in sys.modules or _QuietImport in sys.meta_path:
        return
    # Without NVIDIA's driver, its warnings and errors only say that there is no GPU.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "1" if shutil.which("nvidia-smi") else "3")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    if platform.machine() in ("x86_64", "AMD64"):
        # TensorFlow leaves it off on older CPUs, where convolutions then train at half the speed.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    sys.meta_path.insert(0, _QuietImport)


class _QuietImport:
    """Some of the notices ignore the log level, so they are filtered out of standard error."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = name == "tensorflow" and importlib.machinery.PathFinder.find_spec(name)
        if not spec:
            return None
        execute = spec.loader.exec_module

        def execute_quietly(module: Any) -> None:
            with _filtered_stderr():
                execute(module)
            for logger in ("tensorflow", "absl"):
                logging.getLogger(logger).setLevel(logging.ERROR)

        spec.loader.exec_module = execute_quietly
        return spec


@contextlib.contextmanager
def _filtered_stderr() -> Iterator[None]:
    """Filters standard error in another process, which outlives a crash and so reports it."""
    program = [sys.executable, "-I", "-S", notices.__file__]
    sys.stderr.flush()
    stderr = os.dup(2)
    with subprocess.Popen(program, stdin=subprocess.PIPE, start_new_session=True) as sieve:
        assert sieve.stdin
        os.dup2(sieve.stdin.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)


class _Recorder(logging.Handler):
    def __init__(self, messages: list[str]) -> None:
        super().__init__(logging.WARNING)
        self._messages = messages

    def emit(self, record: logging.LogRecord) -> None:
        if len(self._messages) < _MOST_RECORDED:
            self._messages.append(printable(record.getMessage()))
        # Any handler at all, even this one, ends what Python does for a program without one.
        logger = logging.getLogger(record.name.partition(".")[0])
        if logger.handlers == [self] and not logging.root.handlers and logging.lastResort:
            logging.lastResort.handle(record)


@contextlib.contextmanager
def recording_warnings(messages: list[str]) -> Iterator[None]:
    recorder, loggers = _Recorder(messages), list(map(logging.getLogger, _PACKAGES))
    for logger in loggers:
        logger.addHandler(recorder)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeHandler(recorder)


def run_command(command: Callable[[], int | None]) -> int:
    """Runs a command, and returns 2 for a mistake in the input and 1 for a failed run."""
    _log_to_stderr()
    quieten_tensorflow()
    # A crash inside TensorFlow then says where it happened.
    faulthandler.enable(sys.__stderr__ or sys.stderr)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A locale's own encoding may lack the letters of a class name.
        sys.stdout.reconfigure(encoding="utf-8")
    # SIGTERM then unwinds as Ctrl-C does, and removes what is half written.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return command() or 0
    except KeyboardInterrupt:
        print("Interrupted. The same command continues from here.", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except Exception as error:
        if full_disk := _full_disk(error):
            print(
                f"error: The disk is full: {first_line(full_disk)}\nFree some space and run the "
                "same command again. What was written before is kept.",
                file=sys.stderr,
            )
            return 1
        mistake = isinstance(error, InputError | UsageError)
        if not mistake and not isinstance(error, RunFailed | OSError):
            raise
        print(f"error: {error}", file=sys.stderr)
        return 2 if mistake else 1
    finally:
        signal.signal(signal.SIGTERM, previous)


def run_program(main: Callable[[], int]) -> NoReturn:
    """Runs one command, and ends the process with its exit code."""
    gc.set_threshold(_NEW_OBJECTS_A_COLLECTION)
    code = main()
    if code == _INTERRUPTED:
        # tf.data's threads may still call into Python, and abort if it shuts down under them.
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)
    gc.freeze()  # Taking TensorFlow apart object by object would add a second.
    sys.exit(code)


def _full_disk(error: BaseException | None) -> BaseException | None:
    """Finds a full disk's error by its message, since TensorFlow and HDF5 wrap it."""
    while error and not any(os.strerror(code) in str(error) for code in _NO_SPACE):
        error = error.__cause__ or error.__context__
    return error


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + record.getMessage(), file=sys.stderr)


def _log_to_stderr() -> None:
    for package in _PACKAGES:
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [_Handler()], False
        logger.setLevel(logging.INFO)


def not_a_formula(path: str) -> str:
    """Puts ./ before a path that looks like a formula. An apostrophe would break the path."""
    return os.path.join(os.curdir, path) if path.startswith(tuple("=+-@'\t\r")) else path


def not_served(reason: str, path: object) -> str:
    return f"NOT SERVED: {reason}. It is kept as {path}, and --force publishes it."


def require_serve_extra() -> None:
    modules = ("starlette", "uvicorn", "python_multipart", "prometheus_client")
    if not all(map(importlib.util.find_spec, modules)):
        raise InputError(
            "This needs the `serve` extra. In a clone of keras-attr: pip install '.[serve]'"
        )
