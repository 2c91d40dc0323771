"""One reading of labels, for tables and for arrays."""

import numpy as np
import pandas as pd
import pytest

from keras_attr.label_cells import class_name, class_names, holds_numbers, is_blank


def test_blanks_of_every_library_are_blank_and_none_in_words_is_not():
    blanks = [None, float("nan"), np.float32("nan"), pd.NA, pd.NaT, "", " ", "N/A", b"", "?"]
    assert all(map(is_blank, blanks))
    assert not any(map(is_blank, ["None", "none", 0, 0.0, False, np.False_, "0", np.str_("a")]))


def test_a_number_is_one_class_however_it_is_stored():
    zeros = [0, 0.0, -0.0, "0", "0.0", "0,0", "0.000e+00", np.int8(0), np.float32(0), b"0"]
    assert set(map(class_name, zeros)) == {"0"}
    others = ["007", np.float32(0.1), True, np.True_, " a  b ", 2**63 + 1]
    assert list(map(class_name, others)) == ["007", "0.1", "True", "True", "a b", str(2**63 + 1)]


def test_the_other_cells_decide_whether_na_is_a_word():
    assert class_names(["EU", "NA", pd.NA, None]) == ["EU", "NA", None, None]
    assert class_names(["cat", "NA", "None", 1.0]) == ["cat", None, "None", "1"]


@pytest.mark.parametrize(
    ("cells", "heading", "expected"),
    [
        ([1, 2.5, None], "", True),
        (["1", "2.5", "n/a"], "class", True),
        ([98, 120, 135, 101, 77, 143], "", True),
        ([*range(18, 80)] * 5, "label", True),
        ([*range(30)] * 5, "count", True),
        ([*range(102)] * 5, "label", False),
        ([*range(500, 540)] * 5, "class_id", False),
        ([f"{n:03}" for n in range(20, 60)], "", False),
        ([1.0, 2.0, 3.0, 4.0, 5.0] * 4, "grade", False),
        ([1.5, "cat"], "", False),
        ([True, False], "", False),
        ([None], "", False),
    ],
)
def test_fractions_and_many_whole_numbers_are_numbers(cells, heading, expected):
    assert holds_numbers(cells, heading) is expected
