"""`tuned` climbs from `fast`, keeps what helps, and gives a score that choosing did not flatter."""

import dataclasses

import numpy as np
import pytest

from keras_attr import ImageClassifier, UsageError
from keras_attr.core.dataset import Dataset
from keras_attr.core.fit import fit, teach
from keras_attr.core.labels import Labels
from keras_attr.core.lesson import Lesson
from keras_attr.core.steps import Step
from keras_attr.core.training import FitRecipe, Training
from keras_attr.errors import NoNetwork
from keras_attr.heads.embedding import Embedder
from keras_attr.heads.structure import split
from keras_attr.kinds import KINDS
from keras_attr.kinds.classes.kind import ClassKind
from keras_attr.store.fitted_file import open_shapes
from tests.support import requested


class OnGivenViews(ClassKind):
    """Takes the views from the recipe's `parts`, so that a step can change them."""

    def __init__(self):
        self.encoded = []

    def encode(self, dataset, recipe):
        self.encoded.append(len(dataset))
        summary = recipe.parts[dataset.digests.astype(int)]
        return Training(dataset, recipe, Embedder(), {"summary": summary})


def features(labels, signal, seed):
    noise = np.random.default_rng(seed).normal(size=(len(labels), 16))
    return (noise + signal * np.eye(16)[labels]).astype("f")


def step_to(summaries, **options):
    def apply(dataset, recipe):
        return dataclasses.replace(recipe, parts=summaries)

    return Step("other features", apply, **{"trust": 1.0, "cost": "It costs."} | options)


def climbed(labels, first, *steps, kind=None):
    dataset = Dataset.of_views({"summary": first}, Labels(tuple("abcd"), labels))
    return fit(dataset, kind or OnGivenViews(), FitRecipe(parts=first, steps=steps))


LABELS = np.arange(60) % 4


def test_a_step_is_kept_if_it_helps_and_left_out_if_it_harms():
    weak, strong, useless = (features(LABELS, signal, signal) for signal in (1, 3, 0))
    result = climbed(LABELS, weak, step_to(strong), step_to(useless))
    assert [step.kept for step in result.steps] == [True, False]
    assert result.training.recipe.parts is strong
    assert result.expected.value == result.steps[0].after > result.steps[0].before + 20
    assert result.steps[0].sentence().endswith("It is kept. It costs.")


def test_a_full_score_leaves_no_room_but_for_a_step_that_is_required():
    labels = np.arange(200) % 4
    perfect, useless = features(labels, 20, 0), features(labels, 0, 1)
    assert not climbed(labels, perfect, step_to(useless)).steps
    assert climbed(labels, perfect, step_to(useless, is_required=True)).steps[0].kept


def test_choosing_among_useless_steps_does_not_lift_the_score():
    chosen, expected = [], []
    for seed in range(6):
        first, *others = (features(LABELS, 0, [seed, number]) for number in range(6))
        result = climbed(LABELS, first, *(step_to(other, trust=0.0) for other in others))
        chosen.append(max(result.steps[0].before, *(step.after for step in result.steps)))
        expected.append(result.expected.value)
    assert np.mean(expected) < np.mean(chosen) - 2


def test_a_large_set_tries_a_costly_step_on_a_sample():
    labels, kind = np.arange(1000) % 4, OnGivenViews()
    step = step_to(features(labels, 0, 1), encodes_again=True)
    (result,) = climbed(labels, features(labels, 2, 0), step, kind=kind).steps
    assert (result.kept, result.trial_images, kind.encoded) == (False, 400, [1000, 400, 400])


def test_without_a_network_it_goes_on_and_says_so():
    def unreachable(dataset, recipe):
        raise NoNetwork("It cannot be downloaded.")

    first = features(LABELS, 1, 0)
    result = climbed(LABELS, first, Step("a backbone", unreachable, 1.0, ""))
    assert result.notes == ["It could not try a backbone. It cannot be downloaded."]
    assert result.expected == climbed(LABELS, first).expected


def test_the_recipes_differ_in_their_steps(zoo):
    def steps(recipe, task="fsl", **flags):
        settings = requested(task, str(zoo), recipe=recipe, **flags).settings
        return settings.second_backbone, bool(settings.adapter_epochs)

    for task in ("fsl", "transfer", "columns", "numbers"):
        found = [steps(recipe, task) for recipe in ("fast", "tuned", "accurate")]
        assert found == [(False, False), (True, False), (True, True)]
    assert steps("tuned", backbone="resnet18") == (False, False)
    assert steps("tuned", overrides={"fit": "gradient"}) == (False, False)
    with pytest.raises(UsageError, match="fast, tuned, accurate"):
        ImageClassifier(recipe="best").fit(sorted(zoo.rglob("*.png"))[:20], [0] * 10 + [1] * 10)


def with_several_looks(count, seed):
    """Two classes of four looks each, whose means coincide."""
    rng = np.random.default_rng(seed)
    looks = np.arange(count) % 8
    centres = np.vstack([np.eye(4, 12), -np.eye(4, 12)])
    return (centres[looks] + rng.normal(0, 0.25, (count, 12))).astype("f"), looks % 2


def accuracy_on_new_images(summaries, labels):
    dataset = Dataset.of_views({"summary": summaries}, Labels(("a", "b"), labels))
    state = fit(dataset, KINDS["classes"], FitRecipe(embedder=Embedder())).state
    new, truth = with_several_looks(800, 99)
    return np.mean(state.answer({"summary": new})["probabilities"].argmax(axis=1) == truth)


def test_a_class_may_have_several_looks_and_more_images_help():
    few, many = (accuracy_on_new_images(*with_several_looks(count, 0)) for count in (24, 400))
    assert 0.65 < few < many and many > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_more_images_of_one_class_do_no_harm(seed):
    summaries, labels = with_several_looks(400, seed)
    unequal = (np.arange(400) < 40) | (labels == 0)
    even = accuracy_on_new_images(summaries[:40], labels[:40])
    assert accuracy_on_new_images(summaries[unequal], labels[unequal]) > even - 0.02


@pytest.mark.parametrize("has_place", [True, False])
def test_a_lesson_keeps_the_arrays_that_the_traced_graph_reads(has_place, tmp_path):
    summaries, labels = with_several_looks(80, 0)
    dataset = Dataset.of_views({"summary": summaries[:8]}, Labels(("a", "b"), labels[:8]))
    state = fit(dataset, KINDS["classes"], FitRecipe(embedder=Embedder())).state
    assert not state.head.kernel_scores.weights.any()
    state = state if has_place else state.with_head(kernel_scores=None)  # As format 3 stored it.

    def embed(digests):
        views = {"summary": summaries[list(map(int, digests))]}
        return views | {"embedding": state.embedder.embed(views)}

    examples = {"ab"[label]: list(map(str, range(8 + label, 80, 2))) for label in (0, 1)}
    taught = teach(state, KINDS["classes"], Lesson(examples), embed, tmp_path).state
    before, after = split(state.inference_graph), split(taught.inference_graph)
    assert after[0] == before[0] and open_shapes(after[1]) == open_shapes(before[1])
    assert not has_place or taught.head.kernel_scores.weights.any()
