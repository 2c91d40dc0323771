"""`ImageClassifier`, as scikit-learn and its users expect it."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

import keras_attr
from keras_attr import ImageClassifier
from tests.support import ATTRIBUTES, draw_class, traits


def drawn(folder, numbers, count, seed=0):
    paths = [draw_class(folder / str(n), n, count, seed=seed) for n in numbers]
    return [path for own in paths for path in own], np.repeat(numbers, count)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drawn")
    return drawn(folder, [0, 1, 2, 10], 8), drawn(folder, [0, 1, 2, 10], 4, seed=1)


@pytest.fixture
def small(dinov2):
    return lambda: ImageClassifier(dinov2, 28)


def test_it_fits_in_memory_writes_nothing_and_keeps_the_labels_as_given(data, small):
    (paths, labels), (new, truth) = data
    model = small().fit([np.asarray(Image.open(path)) for path in paths], labels)
    assert not list(Path().iterdir())
    assert model.classes_.tolist() == [0, 1, 2, 10] and model.expected_.images == 32
    assert model.expected_.low <= 100 * model.score(new, truth) > 70
    assert (
        model.predict(new).tolist() == model.classes_[model.predict_proba(new).argmax(1)].tolist()
    )
    np.testing.assert_allclose(
        model.predict_proba(new), small().fit(paths, labels).predict_proba(new), atol=1e-4
    )


def test_it_can_be_cloned_searched_and_pickled(data, small):
    (paths, labels), (new, _) = data
    search = GridSearchCV(small(), {"parts": [0, 2]}, cv=2).fit(paths, labels)
    best = search.best_estimator_
    assert search.best_score_ > 0.7
    np.testing.assert_allclose(
        pickle.loads(pickle.dumps(best)).predict_proba(new), best.predict_proba(new)
    )
    with pytest.raises(NotFittedError):
        clone(best).predict(new)


def test_more_classes_are_added_and_the_saved_model_answers_the_same(data, small):
    (paths, labels), (new, truth) = data
    model = small().partial_fit(paths[8:], labels[8:]).partial_fit(paths[:8], labels[:8])
    assert model.classes_.tolist() == [0, 1, 2, 10] and model.score(new, truth) > 0.7
    assert model.expected_.images == 32
    served = model.save("model").predict(new)
    assert [int(p.labels[0]) for p in served] == model.predict(new).tolist()
    assert [p.unknown for p in served] == model.is_unknown(new).tolist()


def test_images_of_one_group_are_held_out_together(data, small):
    paths = data[0][0]
    twins = [np.asarray(Image.open(path)) for path in paths]
    twins += [np.roll(twin, 5, axis=1) for twin in twins]  # No copies, and yet much alike.
    noise = np.tile(np.arange(32) % 2, 2)
    apart, together = (small().fit(twins, noise, g).expected_ for g in (None, [*range(32)] * 2))
    assert together.value < 65 and together.value < apart.value - 10


def test_tags_come_as_lists_or_as_a_matrix(data, small):
    (paths, labels), (new, truth) = data
    matrix = np.array([traits(n) for n in labels])
    lists = [[name for name, own in zip(ATTRIBUTES, row, strict=True) if own] for row in matrix]
    by_matrix, by_lists = small().fit(paths, matrix), small().fit(paths, lists)
    assert by_matrix.score(new, [traits(n) for n in truth]) > 0.7
    assert [set(np.compress(row, ATTRIBUTES)) for row in by_matrix.predict(new)] == [
        set(tags) for tags in by_lists.predict(new)
    ]
    assert [set(p.present) for p in by_lists.save("tags").predict(new)] == [
        set(tags) for tags in by_lists.predict(new)
    ]


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["a"] * 32, "At least two classes"),
        (["a", "b"], "32 images and 2 labels"),
        (["a", "b", None, "a"] * 8, "needs a label"),
        (["a", ["b"]] * 16, "list of tags, or every image one class"),
    ],
)
def test_wrong_labels_are_named(data, small, labels, cause):
    with pytest.raises(keras_attr.UsageError, match=cause):
        small().fit(data[0][0], labels)


def test_an_unreadable_image_is_named(data, small):
    Path("notes.png").write_text("no picture")
    with pytest.raises(keras_attr.UsageError, match="notes.png"):
        small().fit([*data[0][0], "notes.png"], [*data[0][1], 0])
