import dataclasses
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_attr import UsageError
from keras_attr.classify.class_vectors import ClassVectorTransform


def table(**columns):
    rows = zip(*columns.values(), strict=True)
    return {f"class {n}": dict(zip(columns, row, strict=True)) for n, row in enumerate(rows)}


def unit(vectors):
    return np.array(vectors) / np.linalg.norm(vectors, axis=1, keepdims=True)


def vectors_of(rows):
    transform = ClassVectorTransform.fit(rows)
    return transform.kind, transform(rows)


def test_shares_are_rooted_centred_and_normalised():
    kind, vectors = vectors_of(table(a=[0, 100, 25], b=[64, 16, 36]))
    assert kind == "shares"
    np.testing.assert_allclose(vectors[:2], unit([[-0.5, 0.2], [0.5, -0.2]]), atol=1e-6)


def test_signed_embeddings_keep_their_geometry():
    kind, vectors = vectors_of(table(a=[-3, 1, 2], b=[4, -2, -2]))
    assert kind == "signed"
    np.testing.assert_allclose(vectors, unit([[-3, 4], [1, -2], [2, -2]]), atol=1e-6)


def test_a_large_unit_does_not_drown_a_flag():
    kind, vectors = vectors_of(table(flies=[0, 1], grams=[5000, 20]))
    assert kind == "mixed"
    np.testing.assert_allclose(vectors, unit([[-1, 1], [1, -1]]), atol=1e-6)


def test_words_become_one_hot_and_blanks_count_for_nothing():
    rows = table(diet=["Fish", "seeds", None], size=[1.0, None, 0.0])
    transform = ClassVectorTransform.fit(rows)
    assert transform.attribute_names == ["size", "diet: fish", "diet: seeds"]
    np.testing.assert_allclose(
        transform(rows), unit([[1, 1, -1], [0, -1, 1], [-1, 0, 0]]), atol=1e-6
    )


@given(st.integers(0, 999), st.sampled_from([3, 30]))
def test_percentages_and_fractions_give_the_same_vectors_after_storage(seed, width):
    values = np.random.default_rng(seed).random((width, 6)) ** 2
    fractions, percents = (
        table(**{f"c{n}": c * k for n, c in enumerate(values)}) for k in (1, 100)
    )
    stored = json.loads(json.dumps(dataclasses.asdict(ClassVectorTransform.fit(percents))))
    np.testing.assert_allclose(
        ClassVectorTransform(**stored)(percents), vectors_of(fractions)[1], atol=1e-5
    )


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"a": 1, "wing": 1}, "lacks the attribute 'wings'. Is it 'wing'"),
        ({"a": 1, "wings": "two"}, "'two' is not a number"),
        ({"a": -1, "wings": 1}, "-1 is negative"),
    ],
)
def test_a_new_row_that_does_not_fit_is_refused(row, message):
    with pytest.raises(UsageError, match=message):
        ClassVectorTransform.fit(table(a=[0, 1], wings=[1, 0]))({"new": row})


@pytest.mark.parametrize(("trained", "taught"), [(100, 1), (1, 100)])
def test_fractions_and_percentages_are_not_mixed_up_in_teaching(trained, taught):
    transform = ClassVectorTransform.fit(table(a=[0.1 * trained, trained], b=[0.9 * trained, 0]))
    transform.check_units(table(a=[0.5 * trained], b=[0]))
    with pytest.raises(UsageError, match="Use the same units"):
        transform.check_units(table(a=[0.5 * taught], b=[0]))
