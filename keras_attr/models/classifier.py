"""A finished model, from pixels to calibrated answers."""

import dataclasses
import json
from collections.abc import Collection, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attr._types import Config, Tensor
from keras_attr.backbones import Backbone
from keras_attr.heads.calibration import Calibration
from keras_attr.heads.class_table import ClassTable
from keras_attr.heads.class_vectors import ClassVectorTransform
from keras_attr.heads.details import detail_views
from keras_attr.heads.embedding import Dense, joint_summary
from keras_attr.heads.kernel_scores import KernelScores
from keras_attr.heads.novelty import NoveltyScorer
from keras_attr.heads.text_fusion import TextFusion
from keras_attr.layers import ClassHead, PartEncoder
from keras_attr.models.ldva import LDVA
from keras_attr.models.reading import detailed, feature_shapes, read
from keras_attr.rows import floats


@keras.saving.register_keras_serializable(package="keras_attr")
class Classifier(LDVA):
    """What a run saves as `model.keras`.

    Calling it gives class scores `[N, classes]`, less the seen penalty. `answer` gives
    probabilities = softmax(scale · those scores), and tells which images are unknown.

    Import `keras_attr` before loading the file. It names a frozen backbone from Hugging Face by
    its commit, and does not hold it, until you save the loaded model again. A model of tags is an
    `AttributePredictor` instead, and one of defects or numbers gives their scores or values.

    For a head of your own, build on `model.encoder(model.backbone(pixels))["code"]`. For other
    classes, give `with_classes` their names and `model.head.embed(model.encode(images))`.

    >>> head = ClassifierHead(2, class_names=["cat", "dog"])
    >>> model = Classifier(PartEncoder(), head, load_backbone("convnet", 16))
    >>> model.answer(np.zeros((1, 16, 16, 3)))["probabilities"].shape
    TensorShape([1, 2])

    Args:
        encoder: turns the backbone's features into a code; `None` uses its summary as it is.
        head: embeds the code, and holds the class table and the classes' names.
        backbone: turns pixels into features.
        calibration: the scale, the seen penalty and the unknown threshold.
        seen: the classes that take the penalty.
        anchors: unit vectors `[A, C]`. An image whose summary is near none of them is unknown.
        transform: how a zero-shot model turns a row of attributes into a class vector.
        reader: a SigLIP beside the backbone, whose summary a `WordsHead` compares with text.
        trust: how a model with a `WordsHead` weighs words. Teaching needs it.
        scene: a kernel's numbers and then a bias, which tell whole photographs from cut-out boxes.
        kernel_scores: what a fit in closed form adds to the scores of classes with several looks.
    """

    def __init__(
        self,
        encoder: PartEncoder | None,
        head: ClassHead,
        backbone: Backbone,
        *,
        calibration: Calibration | None = None,
        seen: Collection[str] = (),
        anchors: np.ndarray | None = None,
        transform: ClassVectorTransform | None = None,
        reader: Backbone | None = None,
        trust: TextFusion | None = None,
        scene: Sequence[float] | None = None,
        kernel_scores: KernelScores | None = None,
        **kwargs: Any,
    ) -> None:
        if head.class_names is None:
            raise ValueError("A Classifier's head needs class_names. Received: None")
        super().__init__(encoder, head, backbone, **kwargs)
        self.backbone: Backbone
        self.calibration = calibration or Calibration(head.scale)
        self.seen = tuple(seen)
        self.transform = transform
        self.reader = reader
        self.trust = trust
        self.scene = scene and tuple(scene)
        shapes = feature_shapes(backbone, reader, head.reads_details)
        if anchors is None:
            joined = ("summary", "reading") if self.joins_summaries else ("summary",)
            anchors = np.zeros((1, sum(shapes[name][-1] or 0 for name in joined)))
        self.anchors = self.add_weight(anchors.shape, "zeros", trainable=False, name="anchors")
        self.anchors.assign(anchors)
        self.kernel_arrays = []
        for array in vars(kernel_scores).values() if kernel_scores else ():
            weight = self.add_weight(array.shape, "zeros", trainable=False, autocast=False)
            weight.assign(array)
            self.kernel_arrays.append(weight)
        self.build(shapes)

    @property
    def joins_summaries(self) -> bool:
        """Whether the reading is a part of the summary, and does not only meet the text."""
        return bool(self.reader and (not self.trust or self.trust.reading_share))

    def encode(self, inputs: Any, training: bool | None = None) -> dict[str, Tensor]:
        if self.head.reads_details:
            features = detailed(self.backbone, inputs)
            encoded = self._encoded(features, training) | detail_views(features, ops)
        else:
            features = self.features(inputs, training)
            encoded = self._encoded(features, training)
        if not self.reader:
            return encoded
        if not isinstance(inputs, dict):
            features = features | read(self.reader, inputs)
        first, reading = features["summary"], features["reading"]
        summary = joint_summary(first, reading, ops) if self.joins_summaries else first
        return encoded | {"summary": summary, "backbone": first, "reading": reading}

    @property
    def classes(self) -> list[str]:
        return list(self.head.class_names or ())

    def penalties(self) -> np.ndarray:
        """What is taken off each class's score."""
        return np.float32(self.calibration.seen_penalty) * np.isin(self.classes, self.seen)

    def call(self, inputs: Any, training: bool | None = None) -> Tensor:
        encoded = self.encode(inputs, training)
        if self.encoder:
            self.encoder.add_part_losses(encoded, self)
        return self.head(encoded) + self._by_kernel(encoded) - self.penalties()

    def _by_kernel(self, encoded: dict[str, Tensor]) -> Tensor:
        if not self.kernel_arrays:
            return 0.0
        kernel_scores = KernelScores(*(weight.value for weight in self.kernel_arrays))
        return kernel_scores(ops.cast(self.head.embed(encoded), "float32"), ops)

    def answer(self, inputs: Any) -> dict[str, Tensor]:
        """`scores` and `probabilities` `[N, classes]`; `unknown` and `unknown_score` `[N]`."""
        encoded = self.encode(inputs)
        by_head = self.head(encoded)
        scores = by_head + self._by_kernel(encoded)
        calibration = self.calibration
        least = calibration.least_familiarity
        share = calibration.looks_share or None
        scene = (
            Dense(floats(self.scene)[:-1, None], floats(self.scene)[-1:]) if self.scene else None
        )
        novelty = NoveltyScorer(self.anchors.value, least, share, scene)
        return novelty(
            ops.cast(encoded["summary"], "float32"), ops, by_head - self.head.class_table()[1]
        ) | {
            "scores": scores,
            "probabilities": ops.softmax(calibration.scale * (scores - self.penalties())),
        }

    def with_classes(
        self, names: Sequence[str], vectors: np.ndarray, bias: np.ndarray | None = None
    ) -> "Classifier":
        """A new classifier for other classes. It shares this one's backbone and encoder.

        `vectors` `[classes, D]` lie in the space of `head.embed`. A seen class stays seen.
        """
        bias = np.zeros(len(names)) if bias is None else bias
        if not len(names) == len(vectors) == len(bias):
            raise ValueError(
                "Each class needs a name, a vector and a bias. "
                f"Received: {len(names)}, {len(vectors)} and {len(bias)}"
            )
        table = ClassTable(np.asarray(vectors, "float32"), np.asarray(bias, "float32"))
        arrays = [weight.numpy() for weight in self.kernel_arrays]
        kernel_scores = KernelScores(*arrays).for_classes(self.classes, names) if arrays else None
        return Classifier(
            self.encoder,
            self.head.with_table(table, names),
            self.backbone,
            calibration=self.calibration,
            seen=self.seen,
            anchors=self.anchors.numpy(),
            transform=self.transform,
            reader=self.reader,
            trust=self.trust,
            scene=self.scene,
            kernel_scores=kernel_scores,
            **self.objective(),
        )

    def get_config(self) -> Config:
        return super().get_config() | {
            "calibration": dataclasses.asdict(self.calibration),
            "seen": list(self.seen),
            "anchors_shape": list(self.anchors.shape),
            # As text, or Keras would walk through each of its many numbers.
            "transform": self.transform and json.dumps(dataclasses.asdict(self.transform)),
            "reader": keras.saving.serialize_keras_object(self.reader),
            "trust": self.trust and dataclasses.asdict(self.trust),
            "scene": self.scene and list(self.scene),
            "kernel_shapes": [list(weight.shape) for weight in self.kernel_arrays],
        }

    @classmethod
    def from_config(cls, config: Config) -> "Classifier":
        config = keras.saving.deserialize_keras_object(config)
        config["calibration"] = Calibration(**config["calibration"])
        # The anchors themselves are stored with the weights.
        config["anchors"] = np.zeros(config.pop("anchors_shape"))
        if shapes := config.pop("kernel_shapes", None):
            config["kernel_scores"] = KernelScores(*map(np.zeros, shapes))
        if config["transform"]:
            config["transform"] = ClassVectorTransform(**json.loads(config["transform"]))
        if config.get("trust"):
            config["trust"] = TextFusion(**config["trust"])
        return cls(**config)
