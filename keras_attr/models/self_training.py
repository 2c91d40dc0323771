"""Domain adaptation on pseudo-labels."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attr._replicas import share_of_mean, sum_over_replicas
from keras_attr._types import Tensor
from keras_attr.layers._norms import unit_length
from keras_attr.models.ldva import LDVA
from keras_attr.models.tracked import Optimized, TrackedModel

_MOMENTUM = 0.9
_PRIOR_MOMENTUM = 0.98
# Of an even share: keeps the prior of a class that is never guessed above zero.
_PRIOR_SMOOTHING = 0.03
_NEAREST_VOTERS = 3
# Votes are much softer than probabilities. At this power, a lead of 7 to 4 becomes 0.9.
_VOTE_POWER = 4


class SelfTraining(TrackedModel):
    """Trains a compiled `LDVA` on Eq. 11: source labels, and its own guesses on the target.

    A batch is a dict: `source` and its `labels`; `target`, which is labelled by the model; and
    `distorted_target`, the same images as they are trained on. Save `model`, not this wrapper.

    Args:
        model: trained on the source.
        threshold: the probability from which a guess counts; 0 keeps them all.
        floors: a share of the target for each class, from the source-only model's view. A model
            that trains on its own guesses learns their frequencies as a prior, so a class that
            starts out under-guessed dies out. A class whose share of recent guesses falls below
            its floor has its logit raised. Nothing asks for equal shares.
        protection: by how much, for each factor of e that it falls short.
        teacher_momentum: guess with a running average of the model's weights, which keeps this
            share of itself at each step. 0 guesses with the model as it is.
        debias: in the loss on target images, add this times the log of each class's share of the
            recent confident guesses to its logit. The shares are then explained already, so the
            model does not learn them, and a class that starts out under-guessed can recover.
        voters: how many target images `set_voters` will be given.
        target_share: the target's share of all images. The loss is then the mean over both
            domains' images, as in the paper. By default it is the sum of the two domains' means.
    """

    def __init__(
        self,
        model: LDVA,
        threshold: float = 0.0,
        floors: np.ndarray | None = None,
        protection: float = 3.0,
        teacher_momentum: float = 0.0,
        *,
        debias: float = 0.0,
        voters: int = 0,
        target_share: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(("confident",), **kwargs)
        self.model = model
        self.threshold = threshold
        self.protection = protection
        self.target_share = target_share
        classes, width = model.head.class_table()[0].shape
        self.floors = self.add_weight((classes,), "zeros", trainable=False)
        self.shares = self.add_weight(
            (classes,), "zeros", trainable=False, aggregation="only_first_replica"
        )
        if floors is not None:
            self.floors.assign(floors)
            self.shares.assign(floors)
        self.teacher_momentum = teacher_momentum
        self.averages = [self.add_weight(w.shape, "zeros", trainable=False) for w in self._moving()]
        for average, weight in zip(self.averages, self._moving(), strict=True):
            average.assign(weight)
        self.debias = debias
        if debias:
            self.prior = self.add_weight(
                (classes,), "zeros", trainable=False, aggregation="only_first_replica"
            )
            self.prior.assign(self.floors)
        self.voters = voters
        if voters:
            self.voter_embeddings = self.add_weight((voters, width), "zeros", trainable=False)
            self.votes = self.add_weight((voters, classes), "ones", trainable=False)
            self.say = self.add_weight((), "zeros", trainable=False)
        self.built = True

    def set_voters(self, embeddings: np.ndarray, votes: np.ndarray, say: float) -> None:
        """From now on, the `votes` of the voters nearest to an image make up `say` of its guess.

        `embeddings` are the head's, `[voters, D]`, and `votes` is `[voters, classes]`.
        """
        self.voter_embeddings.assign(unit_length(embeddings))
        self.votes.assign(votes)
        self.say.assign(say)

    @property
    def metrics(self) -> list[keras.Metric]:
        return [*self.model.metrics, self.trackers[1]]

    def optimized(self) -> dict[str, Optimized]:
        return self.model.optimized()

    def call(self, inputs: Any) -> Tensor:
        return self.model(inputs)

    def train_step(self, data: dict[str, Any]) -> dict[str, Tensor]:
        averaged = list(zip(self._moving(), self.averages, strict=True))
        with keras.StatelessScope([(weight, average.value) for weight, average in averaged]):
            encoded = self.model.encode(data["target"])
            logits = self.model.head(encoded) * self.model.head.scale
            embeddings = self.model.head.embed(encoded)
        shortfall = ops.relu(ops.log((self.floors + 1e-6) / (self.shares + 1e-6)))
        probabilities = ops.softmax(logits + self.protection * shortfall)
        totals = sum_over_replicas(ops.sum(ops.softmax(logits), axis=0))
        self.shares.assign(_MOMENTUM * self.shares + (1 - _MOMENTUM) * totals / ops.sum(totals))
        if self.voters:
            probabilities += self.say * (self._vote(embeddings) - probabilities)
        guesses = ops.argmax(probabilities, axis=-1)
        confident = ops.cast(ops.max(probabilities, axis=-1) >= self.threshold, "float32")

        # One pass over both domains: batch norm must see in training the mixture whose
        # statistics it will use when it guesses.
        inputs = keras.tree.map_structure(
            lambda *domains: ops.concatenate([ops.cast(x, "float32") for x in domains]),
            data["source"],
            data["distorted_target"],
        )
        labels = ops.concatenate([ops.cast(data["labels"], "int32"), guesses])
        share = self.target_share
        of_source, of_target = (1.0, 1.0) if share is None else (1 - share, share)
        # Doubled, since the model averages over both halves of the batch together.
        weights = 2 * ops.concatenate(
            [of_source * ops.ones_like(data["labels"], "float32"), of_target * confident]
        )
        offsets = self._offsets(data["labels"], guesses, confident) if self.debias else 0.0
        logs = self.model.step(inputs, labels, weights, offsets)
        for weight, average in averaged:
            average.assign(weight + self.teacher_momentum * (average - weight))
        return self._report({"confident": share_of_mean(confident)}) | logs

    def _vote(self, embeddings: Tensor) -> Tensor:
        similarities = ops.matmul(embeddings, ops.transpose(self.voter_embeddings))
        _, nearest = ops.top_k(similarities, min(_NEAREST_VOTERS, self.voters))
        votes = ops.mean(ops.take(self.votes, nearest, axis=0), axis=1)
        return ops.softmax(_VOTE_POWER * ops.log(votes + 1e-9))

    def _offsets(self, labels: Tensor, guesses: Tensor, confident: Tensor) -> Tensor:
        """Updates the prior, and gives what it adds to the source's scores and the target's."""
        classes = self.prior.shape[0]
        guessed = ops.one_hot(guesses, classes)
        counts = sum_over_replicas(ops.sum(guessed * confident[:, None], axis=0))
        images = sum_over_replicas(ops.sum(guessed))
        prior = _PRIOR_MOMENTUM * self.prior + (1 - _PRIOR_MOMENTUM) * counts / images
        self.prior.assign(prior)
        offset = self.debias * ops.log(prior + _PRIOR_SMOOTHING / classes) / self.model.head.scale
        is_target = ops.concatenate([ops.zeros_like(labels, "float32"), ops.ones_like(confident)])
        return is_target[:, None] * offset

    def _moving(self) -> list[keras.Variable]:
        """The weights that the teacher keeps an average of."""
        layers = [self.model.backbone, self.model.encoder, self.model.head]
        moving = [w for layer in layers if layer and layer.trainable for w in layer.weights]
        return moving if self.teacher_momentum else []
