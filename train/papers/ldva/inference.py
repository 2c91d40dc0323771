"""Runs an LDVA model over a run's images."""

import dataclasses

import numpy as np

from input_pipelines.image_set import ImageSet
from keras_attr._types import Tensor
from keras_attr.backbones.last_stage import LastStage
from keras_attr.core.support_set import SupportSet
from keras_attr.features import hardware
from keras_attr.features.stored import Arrays, joined
from keras_attr.heads.embedding import Embedder, Projection
from keras_attr.metrics import part_centroids, part_overlap
from keras_attr.models import LDVA
from keras_attr.models.conversion import parts_of, projections_of
from keras_attr.preprocessing.files import load_image
from keras_attr.reporting import pictures
from keras_attr.rows import thinned
from train.papers.context import TrainingContext
from train.papers.inputs import Inputs
from train.papers.mapper import Mapper
from train.papers.settings import LdvaRecipe


@dataclasses.dataclass(frozen=True)
class Encoded:
    """What a model makes of some images, one row each."""

    code: np.ndarray
    summary: np.ndarray
    embedding: np.ndarray
    centroids: np.ndarray  # Of the parts.
    overlap: np.ndarray
    peak: np.ndarray

    def take(self, rows: np.ndarray) -> "Encoded":
        return Encoded(**{name: values[rows] for name, values in vars(self).items()})


class Inference:
    """Follows the model as it trains. Rows are those of `images`."""

    def __init__(
        self, context: TrainingContext[LdvaRecipe], images: ImageSet, inputs: Inputs, model: LDVA
    ) -> None:
        self.images = images
        self.model = model

        def encode(batch: Tensor) -> dict[str, Tensor]:
            encoded = model.encode(batch, training=False)
            kept = {name: encoded[name] for name in ("code", "summary", "attention")}
            return kept | {"embedding": model.head.embed(encoded)}

        large = inputs.needs_backbone and context.recipe.image_size > 64
        xla = use_xla(context.recipe, model)
        self._mapper = Mapper(context.cluster, encode, inputs.load, 16 if large else 64, xla)
        self._maps = Mapper(
            context.cluster, lambda batch: {"maps": model.features(batch)["maps"]}, inputs.load, 8
        )
        self._image_size = context.recipe.image_size

    def encode(self, rows: np.ndarray) -> Encoded:
        # One row stands in for none, to give the arrays their shapes.
        stream = self._mapper.stream(rows if len(rows) else np.array([0]))
        encoded = Encoded(**joined([_summarised(batch) for batch in stream]))
        return encoded if len(rows) else encoded.take(np.zeros(0, int))

    def summaries(self, rows: np.ndarray) -> np.ndarray:
        return self.encode(rows).summary

    def guesses(self, rows: np.ndarray) -> np.ndarray:
        """The best class of each, among those that the head was trained on."""
        return self.model.head.table().best(self.encode(rows).embedding)[0]

    def overlays(self, rows: np.ndarray) -> np.ndarray:
        rows = thinned(rows, pictures.SHEET_IMAGES)
        pixels = [self.pixels(row, self._image_size) for row in rows]
        return pictures.part_sheet(pixels, self.attention(rows))

    def pixels(self, row: int, size: int) -> np.ndarray:
        return load_image(self.images.read(row), size, self.images.levels)

    def embedder(self, projections: tuple[Projection, ...] = ()) -> Embedder:
        """The model as plain arrays, with its own head's projections unless others are given."""
        assert self.model.encoder
        return Embedder(
            parts_of(self.model.encoder), projections or projections_of(self.model.head)
        )

    def support(self, images: ImageSet, rows: np.ndarray) -> SupportSet:
        """Of labelled `rows`, which `images` numbers as this model's images do."""
        labels = np.array(images.classes)[images.labels[rows]]
        return SupportSet.of_classes(
            images.digests[rows], labels, lambda chosen: self.summaries(rows[chosen])
        )

    def maps(self, rows: np.ndarray) -> np.ndarray:
        return self._maps(rows)["maps"]

    def attention(self, rows: np.ndarray) -> np.ndarray:
        return self._mapper(rows)["attention"]


def use_xla(recipe: LdvaRecipe, model: LDVA) -> bool:
    backbone = model.backbone
    only_multiplies = isinstance(backbone, LastStage) or (backbone and backbone.is_transformer)
    return hardware.use_xla(recipe.xla, bool(only_multiplies))


def _summarised(batch: Arrays) -> Arrays:
    """With a few numbers in place of the attention, which is too large to keep for all images."""
    attention = batch.pop("attention")
    peaks = attention.max(axis=(2, 3))
    return batch | {
        "centroids": part_centroids(attention),
        "overlap": part_overlap(attention),
        "peak": peaks.sum(axis=1) / max(peaks.shape[1], 1),
    }
