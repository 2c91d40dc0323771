"""Copies standard input to standard error, less TensorFlow's start-up notices."""

import re
import sys

_NOTICE = re.compile(
    rb"I\d{4} |\S+ \S+: I |WARNING: All log messages before|To enable the following instructions"
)

if __name__ == "__main__":
    sys.stderr.buffer.writelines(line for line in sys.stdin.buffer if not _NOTICE.match(line))
