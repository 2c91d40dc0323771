"""What all commands share: quiet start-up, messages and exit codes."""

import io
import logging
import os
import platform
import signal
import sys
import tempfile
from collections.abc import Callable

from keras_attr.errors import InputError, UsageError


class RunFailed(RuntimeError):
    """A run that cannot go on, for a reason that its message gives in full."""


def import_tensorflow() -> None:
    """Imports TensorFlow without its start-up noise, part of which ignores the log level."""
    if "tensorflow" in sys.modules:
        return
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    if platform.machine() in ("x86_64", "AMD64"):
        # TensorFlow leaves it off on older CPUs, where convolutions then train at half the speed.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    sys.stderr.flush()
    stderr = os.dup(2)
    with tempfile.TemporaryFile() as noise:
        os.dup2(noise.fileno(), 2)
        try:
            import tensorflow as tf
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
    tf.get_logger().setLevel(logging.ERROR)
    logging.getLogger("absl").setLevel(logging.ERROR)


def run_command(command: Callable[[], int | None]) -> int:
    """Exit 2 is a mistake in the input, and exit 1 a failed run."""
    _log_to_stderr()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A locale's own encoding may lack the letters of a class name.
        sys.stdout.reconfigure(encoding="utf-8")
    # SIGTERM then unwinds as Ctrl-C does, and removes what is half written.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return command() or 0
    except KeyboardInterrupt:
        print("Interrupted. The same command continues from here.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except Exception as error:
        mistake = isinstance(error, InputError | UsageError)
        if not mistake and not isinstance(error, RunFailed | OSError):
            raise
        print(f"error: {error}", file=sys.stderr)
        return 2 if mistake else 1
    finally:
        signal.signal(signal.SIGTERM, previous)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + record.getMessage(), file=sys.stderr)


def _log_to_stderr() -> None:
    for package in ("train", "input_pipelines", "keras_attr"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [_Handler()], False
        logger.setLevel(logging.INFO)
