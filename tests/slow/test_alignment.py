import dataclasses

import numpy as np
import pytest

from keras_attr.heads.class_vectors import ClassVectorTransform
from keras_attr.heads.whitening import Whitening, within_class_whitening
from keras_attr.kinds.zero_shot.alignment import align
from keras_attr.layers import NearestMeanHead
from keras_attr.rows import unit_rows


def test_whitening_shrinks_only_what_varies_within_a_class():
    values = np.array([[-2.0, 0], [2, 0], [-2, 9], [2, 9]])
    # Variances within classes are 4 and 0, so the floor is 2.5 · 2.
    expected = np.diag([(1 + 4 / 5) ** -0.5, 1])
    whitening = within_class_whitening(values, np.array([3, 3, 7, 7]))
    np.testing.assert_allclose(whitening, expected, atol=1e-3)


def test_classes_of_one_image_each_are_left_as_they_are():
    values = np.random.default_rng(0).normal(size=(3, 5))
    np.testing.assert_allclose(within_class_whitening(values, np.arange(3)), np.eye(5), atol=1e-4)


def test_an_adapted_head_centres_and_whitens():
    codes = np.array([[-2, 0], [2, 0], [-2, 9], [2, 9]], "float32")
    head = NearestMeanHead(2, "euclidean")
    head.adapt({"code": codes}, np.array([0, 0, 1, 1]))
    expected = (codes - [0, 4.5]) * [(1 + 4 / 5) ** -0.5, 1]
    np.testing.assert_allclose(head.embed({"code": codes}), expected, atol=1e-2)


@pytest.mark.parametrize("seed", range(3))
def test_alignment_plays_down_attributes_that_images_do_not_show(seed):
    rng = np.random.default_rng(seed)
    vectors, labels = unit_rows(rng.normal(size=(80, 16))), np.arange(1600) % 80
    visible = vectors * (np.arange(16) < 6)
    codes = (visible[labels] + 0.05 * rng.normal(size=(1600, 16))).astype("float32")
    seen, plain = labels < 50, (np.eye(16), np.zeros(16))
    found = align(codes[seen], labels[seen], vectors[:50], plain)
    stretched = unit_rows(vectors + vectors @ found.emphasis @ found.emphasis.T)

    def unseen_accuracy(embeddings, table):
        return np.mean((embeddings[~seen] @ table.T).argmax(axis=1) == labels[~seen])

    aligned = unseen_accuracy(codes @ found.kernel + found.bias, stretched)
    assert aligned > unseen_accuracy(codes, vectors) + 0.1


def test_the_stored_emphasis_stretches_class_vectors():
    table = {"a": {"x": 1.0, "y": 1.0}, "b": {"x": -1.0, "y": -1.0}}
    plain = ClassVectorTransform.fit(table)
    stretched = dataclasses.replace(plain, emphasis=[[1.0], [0.0]])
    np.testing.assert_allclose(stretched(table)[0], np.array([2, 1]) / 5**0.5, rtol=1e-6)


def test_few_images_are_whitened_as_their_repeats_are():
    values, labels = np.random.default_rng(0).normal(size=(6, 9)), np.arange(6) % 2
    repeated = within_class_whitening(np.tile(values, (2, 1)), np.tile(labels, 2))
    np.testing.assert_allclose(within_class_whitening(values, labels), repeated, atol=1e-6)


@pytest.mark.parametrize("images", [6, 40])
def test_whitening_rows_is_multiplying_by_the_matrix(images):
    rng = np.random.default_rng(0)
    values, rows = rng.normal(size=(images, 12)), rng.normal(size=(5, 12))
    labels = np.arange(images) % 3
    expected = (rows - values.mean(axis=0)) @ within_class_whitening(values, labels)
    np.testing.assert_allclose(Whitening.fit(values, labels)(rows), expected, atol=1e-5)
