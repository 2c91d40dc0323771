"""Any kind of model in Keras, for the kinds that have no layers of their own."""

import json
from typing import Any

import keras
from keras import ops

from keras_attr._types import Config, Tensor
from keras_attr.backbones.backbone import Backbone
from keras_attr.core.head import InferenceGraph
from keras_attr.core.model import FittedState
from keras_attr.heads import structure
from keras_attr.heads.embedding import PATCHES
from keras_attr.kinds import KINDS
from keras_attr.models.reading import detailed, read
from keras_attr.preprocessing.framing import Framing, framing_of
from keras_attr.preprocessing.tiling import Tiling


# Files hold the name that it had when it served defects alone.
@keras.saving.register_keras_serializable(package="keras_attr", name="DefectFinder")
class FittedModel(keras.Model):
    """Pixels `[N, side, side, 3]` to one `output` of the answer, such as a defect's score.

    `answer` gives all outputs. `tree` and `shapes` describe the fitted arrays. A model of boxes or
    masks takes its canvas, which the image fills unless `answer` is given the `image_size`.
    """

    def __init__(
        self,
        backbone: Backbone,
        framing: str,
        tree: str,
        shapes: str,
        output: str = "defect_score",
        reader: Backbone | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        # As text, so that the order of the arrays survives.
        self._framing, self._tree, self._shapes, self._output = framing, tree, shapes, output
        self.backbone = backbone
        self.reader = reader
        self.arrays = [
            self.add_weight(tuple(shape), "zeros", trainable=False)
            for shape in json.loads(shapes).values()
        ]
        self.side = (json.loads(framing) or [backbone.image_size])[0]
        self.built = True

    @classmethod
    def of(
        cls,
        backbone: Backbone,
        framing: Framing | Tiling | None,
        state: FittedState,
        reader: Backbone | None = None,
    ) -> "FittedModel":
        tree, arrays = structure.split(state.inference_graph)
        shapes = {name: array.shape for name, array in arrays.items()}
        output = KINDS[state.head.kind].keras_output
        model = cls(
            backbone, json.dumps(framing), json.dumps(tree), json.dumps(shapes), output, reader
        )
        for weight, value in zip(model.arrays, arrays.values(), strict=True):
            weight.assign(value)
        return model

    def answer(self, pixels: Tensor, image_size: Tensor | None = None) -> dict[str, Tensor]:
        weights = dict(zip(json.loads(self._shapes), self.arrays, strict=True))
        graph = structure.joined(json.loads(self._tree), lambda name: weights[name].value)
        # Format 3 stored the answers alone.
        embedder, answers = graph if isinstance(graph, InferenceGraph) else (PATCHES, graph)
        if framing := framing_of(json.loads(self._framing)):
            network, pixels = self.backbone.with_earlier_maps, ops.cast(pixels, "float32")
            features = framing.features(network, pixels, self.backbone.image_size, ops)
            whole = ops.ones_like(pixels[:, 0, 0, :2]) * [pixels.shape[2], pixels.shape[1]]
            features["image_size"] = (
                whole if image_size is None else ops.cast(image_size, "float32")
            )
        else:
            features = detailed(self.backbone, pixels) | read(self.reader, pixels)
        return answers(embedder(features, ops), ops)

    def call(self, pixels: Tensor) -> Tensor:
        return self.answer(pixels)[self._output]

    def get_config(self) -> Config:
        return super().get_config() | {
            "backbone": keras.saving.serialize_keras_object(self.backbone),
            "framing": self._framing,
            "tree": self._tree,
            "shapes": self._shapes,
            "output": self._output,
            "reader": keras.saving.serialize_keras_object(self.reader),
        }

    @classmethod
    def from_config(cls, config: Config) -> "FittedModel":
        return cls(**keras.saving.deserialize_keras_object(config))
