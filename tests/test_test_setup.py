"""What the tests' own setup promises."""

from tests.support import python

_LATE_IMPORT = """
import sys
import tests.conftest

print("tensorflow" in sys.modules)
import keras
import tensorflow as tf

print(len(tf.config.list_logical_devices()))
"""


def test_tensorflow_is_not_imported_until_needed_and_then_has_two_devices():
    done = python("-c", _LATE_IMPORT)
    assert done.stdout.split() == ["False", "2"], done.stderr
