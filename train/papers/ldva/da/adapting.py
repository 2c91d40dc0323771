"""The stages that train on both domains."""

import dataclasses
from typing import Any

import keras
import numpy as np
import scipy.special
import scipy.stats

from input_pipelines import batches, loaders
from keras_attr.models import LDVA, SelfTraining
from keras_attr.rows import thinned
from train.fitting.verdict import WATCHED_IMAGES, doubt
from train.papers.callbacks import Measure
from train.papers.ldva.da.neighbours import spread
from train.papers.ldva.inference import Inference, use_xla
from train.papers.ldva.training import LdvaTraining, distorted
from train.papers.loop import Trainer
from train.papers.settings import AdaptationRecipe

_MOST_CHARTED_CLASSES = 20
# A model with less doubt than this, in percent, guesses better than its neighbours vote.
_LEAST_DOUBT = 12.0


def adapt(
    training: LdvaTraining,
    recipe: AdaptationRecipe,
    inference: Inference,
    stage: str,
    labelled: np.ndarray,
    labels: np.ndarray,
    unlabelled: np.ndarray,
) -> None:
    """Trains `inference.model` further, in place. `labels` has an entry for every image."""
    _self_train(training, recipe, inference, stage, labelled, labels, unlabelled)
    if recipe.settle_epochs:
        # Strong distortions carry a model across the shift, but blur the target's close calls.
        settling = dataclasses.replace(
            recipe,
            augment="none" if recipe.augment == "none" else "gentle",
            adapt_epochs=recipe.settle_epochs,
            adapt_learning_rate=recipe.adapt_learning_rate / 2,
        )
        _self_train(training, settling, inference, f"{stage}-settle", labelled, labels, unlabelled)


def _self_train(
    training: LdvaTraining,
    recipe: AdaptationRecipe,
    inference: Inference,
    stage: str,
    labelled: np.ndarray,
    labels: np.ndarray,
    unlabelled: np.ndarray,
) -> None:
    context, model, load = training.context, inference.model, training.inputs.load
    steps = recipe.steps_for(max(len(labelled), len(unlabelled)))
    source_plan = training.plan(labelled, labels, steps)
    label_of = loaders.column(labels)
    watched = thinned(unlabelled, WATCHED_IMAGES)
    target_share = len(unlabelled) / (len(labelled) + len(unlabelled))

    def plan(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        return source_plan(rng), batches.shuffled(unlabelled, steps, recipe.batch_size, rng)

    def assemble(rows: tuple[Any, Any], seed: Any) -> dict[str, Any]:
        target = load(rows[1])
        return {
            "source": distorted(load(rows[0]), seed, recipe.augment),
            "labels": label_of(rows[0]),
            "target": target,
            "distorted_target": distorted(target, seed + np.array([1, 0]), recipe.augment),
        }

    def watch(epoch: int) -> dict[str, float]:
        names = model.head.class_names or []
        shares = np.bincount(inference.guesses(watched), minlength=len(names)) / len(watched)
        if recipe.parts:
            context.board.image(stage, "parts", inference.overlays(watched), epoch + 1)
        charted = zip(names[:_MOST_CHARTED_CLASSES], shares, strict=False)
        balance = scipy.stats.entropy(shares, base=len(names))
        return {"pseudo_labels/balance": balance} | {f"class_share/{n}": s for n, s in charted}

    def hold_vote(epoch: int, logs: object) -> None:
        voters = context.rng(stage, "voters", epoch).permutation(unlabelled)[:WATCHED_IMAGES]
        embeddings = inference.encode(voters).embedding
        votes = spread(embeddings, probabilities(model, embeddings), recipe.neighbours)
        # With half of the say, a guess counts only where the votes and the model agree.
        votes_lead = doubt(first_guesses) > _LEAST_DOUBT and 2 * epoch < recipe.adapt_epochs
        student.set_voters(embeddings, votes, 1.0 if votes_lead else 0.5)

    with context.timed(stage):
        first_guesses = probabilities(model, inference.encode(watched).embedding)
        training.compile(model, recipe.adapt_learning_rate, steps * recipe.adapt_epochs)
        with context.cluster.strategy.scope():
            student = SelfTraining(
                model,
                recipe.threshold,
                _floors(first_guesses),
                recipe.protection,
                recipe.teacher_momentum,
                debias=recipe.debias,
                voters=min(len(unlabelled), WATCHED_IMAGES) if recipe.neighbours else 0,
                target_share=target_share if recipe.weigh_domains == "by_size" else None,
            )
        callbacks: list[keras.callbacks.Callback] = [Measure(watch)]
        if recipe.neighbours:
            callbacks.append(keras.callbacks.LambdaCallback(on_epoch_begin=hold_vote))
        trainer = Trainer(context, student, use_xla(recipe, model))
        trainer.fit(stage, plan, assemble, recipe.adapt_epochs, callbacks)


def probabilities(model: LDVA, embeddings: np.ndarray) -> np.ndarray:
    """`[N, classes]`, at the scale of training."""
    scores = np.concatenate(list(model.head.table().chunks(embeddings)))
    return scipy.special.softmax(model.head.scale * scores, axis=1)


def _floors(guesses: np.ndarray) -> np.ndarray:
    """The shares that adaptation protects: a little less than the model now sees in the target.

    Large classes need no protection, and an overestimate would hold on to others' images, so no
    floor lies above an even share.
    """
    shares = guesses.mean(axis=0)
    return 0.9 * np.minimum(shares, 1 / len(shares))
