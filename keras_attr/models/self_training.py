"""Domain adaptation on pseudo-labels."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attr._replicas import share_of_mean, sum_over_replicas
from keras_attr._types import Config, Tensor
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


@keras.saving.register_keras_serializable(package="keras_attr")
class SelfTraining(TrackedModel):
    """Trains an `LDVA` on Eq. 11: source labels, and its own guesses on the target.

    A batch is a dict: `source` and its `labels`; `target`, which is labelled by the model; and any
    `distorted_target`, the same images as they are trained on. The source's labels and sample
    weights may also follow the dict, as usual. Validation takes labelled images of either domain.

    >>> features = {"maps": np.ones((4, 3, 3, 8), "f"), "summary": np.ones((4, 8), "f")}
    >>> model = LDVA(PartEncoder(), ClassifierHead(2))
    >>> model.adapt(features)
    >>> student = SelfTraining(model)
    >>> student.compile("adam", run_eagerly=True)
    >>> batch = {"source": features, "labels": np.arange(4) % 2, "target": features}
    >>> student.train_on_batch(batch, return_dict=True)["confident"]
    1.0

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
        if not model.head.built:
            raise ValueError("SelfTraining needs a model that was trained on the source.")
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

    def compile(self, optimizer: Any = None, **kwargs: Any) -> None:
        """Takes the arguments of `LDVA.compile`. Without an optimiser, the model keeps its own."""
        model = self.model
        if optimizer is None and model.compiled:
            optimizer = model.optimizer
            kwargs.setdefault("grouping_optimizer", model.grouping_optimizer)
            kwargs.setdefault("loss", model.loss)
        model.compile(optimizer or "adam", **kwargs)
        self._run_as_the_model_does()

    def _run_as_the_model_does(self) -> None:
        names = ("run_eagerly", "steps_per_execution", "jit_compile")
        options = {name: getattr(self.model, name) for name in names}
        super().compile(self.model.optimizer, auto_scale_loss=False, **options)

    def compile_from_config(self, config: Config) -> None:
        if self.model.compiled:
            self._run_as_the_model_does()

    def call(self, inputs: Any, training: bool | None = None) -> Tensor:
        if training and self.trainable:
            raise ValueError(
                "SelfTraining needs both domains, so it cannot train inside another model. "
                "Fit it by itself, and use its `model` there."
            )
        return self.model(_source_of(inputs))

    def test_step(self, data: Any) -> dict[str, Tensor]:
        inputs, labels, weights = _unpacked(data)
        images = _source_of(inputs)
        logs = self.model.test_step((images, labels, weights))
        target = images if images is inputs else inputs["target"]
        logits = self.model.head(self.model.encode(target)) * self.model.head.scale
        confident = ops.cast(ops.max(ops.softmax(logits), axis=-1) >= self.threshold, "float32")
        return self._report({"confident": share_of_mean(confident)}, labels) | logs

    def train_step(self, data: Any) -> dict[str, Tensor]:
        data, source_labels, source_weights = _unpacked(data)
        if source_labels is None or _source_of(data) is data or "target" not in data:
            raise ValueError('SelfTraining trains on a dict of "source", "labels" and "target".')
        source_labels = ops.cast(ops.reshape(source_labels, (-1,)), "int32")
        averaged = list(zip(self._moving(), self.averages, strict=True))
        with keras.StatelessScope([(weight, average.value) for weight, average in averaged]):
            encoded = self.model.encode(data["target"])
            logits = self.model.head(encoded) * self.model.head.scale
            embeddings = ops.cast(self.model.head.embed(encoded), "float32")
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
            data.get("distorted_target", data["target"]),
        )
        labels = ops.concatenate([source_labels, guesses])
        share = self.target_share
        of_source, of_target = (1.0, 1.0) if share is None else (1 - share, share)
        if source_weights is not None:
            of_source *= ops.cast(ops.reshape(source_weights, (-1,)), "float32")
        # Doubled, since the model averages over both halves of the batch together.
        weights = 2 * ops.concatenate(
            [of_source * ops.ones_like(source_labels, "float32"), of_target * confident]
        )
        offsets = self._offsets(source_labels, guesses, confident) if self.debias else 0.0
        logs = self.model.step(inputs, labels, weights, offsets)
        for weight, average in averaged:
            average.assign(weight + self.teacher_momentum * (average - weight))
        return self._report({"confident": share_of_mean(confident)}, source_labels) | logs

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

    def get_config(self) -> Config:
        names = ("threshold", "protection", "teacher_momentum", "debias", "voters", "target_share")
        settings = {name: getattr(self, name) for name in names}
        model = keras.saving.serialize_keras_object(self.model)
        return super().get_config() | settings | {"model": model}

    @classmethod
    def from_config(cls, config: Config) -> "SelfTraining":
        return cls(**keras.saving.deserialize_keras_object(config))


def _unpacked(data: Any) -> tuple[Any, Tensor | None, Tensor | None]:
    inputs, labels, weights = keras.utils.unpack_x_y_sample_weight(data)
    if labels is None and isinstance(inputs, dict):
        labels = inputs.get("labels")
    return inputs, labels, weights


def _source_of(inputs: Any) -> Any:
    return inputs["source"] if isinstance(inputs, dict) and "source" in inputs else inputs
