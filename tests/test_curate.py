"""Choosing, spreading, suspects and copies, on small synthetic data."""

import dataclasses
import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from input_pipelines.folders import read_folder
from input_pipelines.for_fitting import labels_of
from input_pipelines.grouping import copies_in, with_copies_joined
from keras_attr import neighbours
from keras_attr.core import suspects
from keras_attr.core.copies import find_copies, sketch
from keras_attr.core.suspects import wrong_labels
from keras_attr.curate.choosing import Chooser
from keras_attr.heads.spreading import LabelledRows, LikenessGraph
from keras_attr.rows import unit_rows
from tests.support import encoded, image_set, pattern
from train.curation.auditing import HARD, LIKELY_WRONG, findings_of


def clusters(sizes, seed=0, width=256):
    rng, labels = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    centres = rng.normal(size=(len(sizes), width))
    return np.float32(centres[labels] + 0.5 * rng.normal(size=(len(labels), width))), labels


def test_the_index_for_many_rows_finds_what_the_exact_search_does(monkeypatch):
    vectors = unit_rows(clusters([50] * 40)[0])
    exact = neighbours.NeighbourIndex(vectors).of_indexed_rows(3)
    monkeypatch.setattr(neighbours, "_MOST_EXACT_ROWS", 0)
    near = neighbours.NeighbourIndex(vectors).of_indexed_rows(3)
    assert not (exact.rows == np.arange(2000)[:, None]).any()
    assert np.mean(exact.rows == near.rows) > 0.98


@pytest.mark.parametrize("seed", range(3))
def test_the_first_choices_reach_every_class_however_unequal(seed):
    summaries, labels = clusters([100, 50, 20, 10, 5], seed)
    chosen = Chooser({"summary": summaries}).choose(6, np.arange(185), np.zeros(0, int), None)
    assert len(set(chosen)) == 6 and set(labels[chosen]) == set(range(5))


@pytest.mark.parametrize("seed", range(3))
def test_guesses_follow_unequal_classes_and_leave_strangers_and_held_out_rows_alone(seed):
    summaries, labels = clusters([45, 6, 20], seed)
    known, unlabelled = LabelledRows(np.array([0, 45]), np.array([3, 7])), np.r_[5:45, 46:71]
    taught = LikenessGraph(summaries).with_guesses(known, unlabelled)
    assert (np.array([3, 7, -1])[labels[taught.rows]] == taught.labels).all()
    assert len(taught.rows) > 40 and not set(taught.rows) & {1, 2, 3, 4}


def test_left_out_scores_are_those_of_fitting_again_without_the_group():
    summaries, labels = clusters([10, 10, 10], width=8)
    ridge, rows = suspects._Ridge(summaries, labels), np.arange(4)
    found = ridge.left_out(rows, np.array([0, 1, 1, 1]))
    design, targets = np.c_[ridge._features, np.ones(30)], np.eye(3)[labels]
    for group in ([0], [1, 2, 3]):
        rest = np.delete(design, group, 0)
        gram = rest.T @ rest + np.diag([suspects._RIDGE] * 8 + [0])
        weights = np.linalg.solve(gram, rest.T @ np.delete(targets, group, 0))
        np.testing.assert_allclose(found[group], design[group] @ weights, atol=1e-4)


def test_wrong_labels_come_first_even_with_copies_and_strangers_are_found():
    summaries, truth = clusters([20, 20, 20, 1])
    summaries[1], labels, groups = summaries[0], np.minimum(truth, 2), np.r_[0, 0:60]
    labels[[0, 1, 25]] = 2
    worst = suspects.review_labels(summaries, labels, groups).suspects
    assert {(one.row, one.suggested) for one in worst} == {(0, 0), (1, 0), (25, 1)}
    assert [one.row for one in suspects.find_outliers(summaries, groups)] == [60]


def test_an_audit_tells_wrong_labels_from_hard_ones_and_from_strangers():
    summaries, labels = clusters([30, 30, 30])
    labels[0] = 1
    summaries[1] = 0.4 * summaries[2] + 0.6 * summaries[31]
    summaries[3] = 0.25 * summaries[61] + clusters([1], seed=9)[0]
    found = findings_of(image_set(labels), {"summary": summaries}, []).findings
    assert [(one.image, one.finding, one.note) for one in found] == [
        ("image 0", "label", LIKELY_WRONG),
        ("image 1", "label", HARD),
        ("image 3", "outlier", ""),
    ]


@pytest.mark.parametrize("shares", [[0.93, 0.07], [0.5, 0.5], [0.6, 0.2, 0.1, 0.1]])
def test_labels_that_the_images_do_not_show_are_not_accused(shares):
    labels = np.random.default_rng(0).choice(len(shares), 300, p=shares)
    review = suspects.review_labels(clusters([100] * 3)[0], labels, np.arange(300))
    assert not review.suspects and len(review.unjudged) > 10


def test_a_blind_tag_is_not_judged_beside_one_that_is():
    summaries, seen = clusters([60, 60])
    tags = np.c_[seen, np.arange(120) % 12 > 0]
    tags[0, 0] = 1
    images = dataclasses.replace(
        image_set(seen), classes=(), attribute_names=("vest", "helmet"), attributes=tags
    )
    (wrong,), cannot_judge = wrong_labels(labels_of(images), {"summary": summaries}, images.groups)
    assert (wrong.row, wrong.label, wrong.suggested) == (0, "vest", "not vest")
    assert "labels of helmet could not" in cannot_judge and "vest" not in cannot_judge


@pytest.mark.parametrize("seed", range(3))
def test_edited_copies_are_paired_with_their_originals_alone(seed):
    pictures = [pattern(seed * 100 + at) for at in range(20)]
    copies = [
        encoded(pictures[0].resize((70, 50))),
        encoded(pictures[1], "JPEG", quality=30),
        encoded(pictures[2].crop((12, 2, 156, 110)), "JPEG"),
        encoded(Image.merge("RGB", pictures[3].split()[::-1])),
    ]
    found = find_copies(np.array([sketch(one) for one in (*map(encoded, pictures), *copies)]))
    assert {copy[:2] for copy in found} == {(0, 20), (1, 21), (2, 22)}


def joined(folder):
    images = read_folder(Path(folder))
    return with_copies_joined(images, copies_in(images))


def save(path, picture):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    picture.save(path)


def test_copies_share_a_group_and_never_train_beside_the_users_test_split():
    for at in range(12):
        save(f"set/{'train' if at < 8 else 'test'}/{'ab'[at % 2]}/{at}.png", pattern(at))
    save("set/train/a/small.jpg", pattern(0).resize((80, 60)))
    save("set/train/b/leak.jpg", pattern(10))
    images = joined("set")
    group_of = dict(zip(images.images, images.groups, strict=True))
    assert group_of["train/a/small.jpg"] == group_of["train/a/0.png"]
    assert len(set(images.groups)) == 12 and images.names_left_out() == ["train/b/leak.jpg"]


def test_shots_from_a_fixed_camera_are_not_made_one_group(logged):
    for at in range(10):
        shot = Image.open(io.BytesIO(encoded(pattern(0), "JPEG", quality=60 + at)))
        save(f"set/{'ab'[at % 2]}/{at}.png", shot)
    assert len(set(joined("set").groups)) == 10 and "fixed camera" in logged()
