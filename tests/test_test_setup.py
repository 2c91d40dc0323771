"""What the tests' own setup promises."""

import pytest

from tests.support import ROOT, python

_LATE_IMPORT = """
import sys
import tests.conftest

print("tensorflow" in sys.modules)
import keras
import tensorflow as tf

print(len(tf.config.list_logical_devices()))
"""


@pytest.mark.slow
def test_tensorflow_is_not_imported_until_needed_and_then_has_two_devices():
    done = python("-c", _LATE_IMPORT)
    assert done.stdout.split() == ["False", "2"], done.stderr


def test_collecting_the_quick_tier_does_not_import_tensorflow():
    script = (
        "import sys, pytest;"
        "code = pytest.main(['tests', '--ignore', 'tests/slow', '--collect-only', '-n', '0']);"
        "sys.exit(code or 'tensorflow' in sys.modules)"
    )
    done = python("-c", script, cwd=ROOT)
    assert done.returncode == 0, done.stdout
