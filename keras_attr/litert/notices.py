"""Hides the notices that LiteRT's C++ code prints, which no log level turns off."""

import contextlib
import os
import re
import sys
import tempfile
import threading
from collections.abc import Iterator

_NOTICE = re.compile(
    rb"INFO: |[IW]\d{4} |WARNING: All log messages before|WARNING:absl:Please consider providing"
    rb"|fully_quantize"
)
_ONE_AT_A_TIME = threading.Lock()


@contextlib.contextmanager
def hidden() -> Iterator[None]:
    """Hides the notices, and afterwards passes on the rest of standard error."""
    with _ONE_AT_A_TIME, tempfile.TemporaryFile() as held:
        sys.stderr.flush()
        stderr = os.dup(2)
        os.dup2(held.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
            held.seek(0)
            os.write(2, b"".join(line for line in held if not _NOTICE.match(line)))
