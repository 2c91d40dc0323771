"""From a backbone's features to an image's views, and from those to its embedding.

Each class here is plain arrays and a call. Given tensors and `keras.ops`, the same call traces the
graphs that are exported.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from keras_attr._types import Ops, Tensor
from keras_attr.heads.details import detail_views
from keras_attr.heads.structure import stored_as
from keras_attr.heads.whitening import Whitening
from keras_attr.rows import unit_rows

# By name, one vector an image: the parts' `code`, the backbone's pooled `summary`, SigLIP's image
# vector (`reading`), and the `contents`, `texture`, `layout` and `colour`. Where the summary joins
# two backbones', the first one's is also there by itself, as `backbone`.
Views = dict[str, Tensor]

# A part lights what lies this many deviations above the mean, with an edge this sharp.
ATTENTION_THRESHOLD, ATTENTION_SHARPNESS = 1.5, 3.0
# The reading's length in a joint summary, where the first backbone's summary has length 1.
READING_LENGTH = 1.5
TURNS = (90, 180, 270)
LAYERS = ("middle_maps", "late_maps", "maps")  # A backbone has the last, and may have the others.
_PASSED_ON = ("canvas", "image_size")


@stored_as("Parts")
@dataclasses.dataclass(frozen=True)
class Parts:
    """`PartEncoder` at test time: Eq. 1–2 and 6 of LDVA.

    Attributes:
        vectors: `[parts, C]`, G's bias. Without any, the mean of the map is the one part.
        mean: `[slots, C]`, of the training images' parts.
        kernel: `[C, parts · C]`, G's kernel, if it was trained.
        prototypes: `[slots or 1, K, C]`. Without any, the code is the parts' features.
        scales: `[C]`, which multiply the channels before anything else.
        threshold: see `PartAttention`.
    """

    vectors: Tensor | None
    mean: Tensor
    kernel: Tensor | None = None
    prototypes: Tensor | None = None
    whole_image: bool = False
    normalize: bool = True
    softmax: bool = False
    scales: Tensor | None = None
    threshold: float = ATTENTION_THRESHOLD

    def attend(self, maps: Tensor, ops: Ops = np) -> tuple[Tensor, Tensor]:
        """The attention `[N, parts, H, W]`, and what it pools, `[N, parts, C]`."""
        _, height, width, channels = maps.shape
        cells = self._scaled(ops.reshape(maps, (-1, height * width, channels)))
        if self.vectors is None:
            return no_attention(maps, ops), ops.mean(cells, axis=1, keepdims=True)
        parts, grouping = self.vectors.shape[0], self.vectors[None]
        if self.kernel is not None:
            offsets = (standardized(ops.mean(cells, axis=1), ops) / channels) @ self.kernel
            grouping = grouping + ops.reshape(offsets, (-1, parts, channels))
        logits = grouping @ ops.transpose(cells, (0, 2, 1))
        if self.normalize:
            logits = ATTENTION_SHARPNESS * (standardized(logits, ops) - self.threshold)
        attention = weights = sigmoid(logits, ops)
        if self.normalize:
            weights = attention / ops.sum(attention, axis=-1, keepdims=True)
        return ops.reshape(attention, (-1, parts, height, width)), weights @ cells

    def __call__(self, maps: Tensor, summary: Tensor, ops: Ops = np) -> tuple[Tensor, Tensor]:
        """The code `[N, slots · K]` and the attention."""
        attention, slots = self.attend(maps, ops)
        if self.whole_image:
            slots = ops.concatenate([slots, self._scaled(summary)[:, None]], axis=1)
        code = standardized(slots - self.mean, ops) if self.normalize else slots
        if self.prototypes is not None:
            by_slot = ops.transpose(code, (1, 0, 2)) @ ops.transpose(self.prototypes, (0, 2, 1))
            code = ops.transpose(by_slot, (1, 0, 2))
        if self.softmax:
            code = softmax(code, ops)
        return ops.reshape(code, (-1, code.shape[1] * code.shape[2])), attention

    def _scaled(self, features: Tensor) -> Tensor:
        return features if self.scales is None else features * self.scales


@stored_as("Dense")
class Dense(NamedTuple):
    kernel: Tensor
    bias: Tensor


@stored_as("Projection")
@dataclasses.dataclass(frozen=True)
class Projection:
    """One view's piece of the embedding. A ReLU lies between any two `layers`.

    Attributes:
        length: of the piece, as an array `[1]`. None leaves it as long as it comes.
    """

    view: str
    length: Tensor | None = None
    whitening: Whitening | None = None
    layers: tuple[Dense, ...] = ()

    def __call__(self, views: Views, ops: Ops = np) -> Tensor:
        piece = self.whitening(views[self.view], ops) if self.whitening else views[self.view]
        for depth, (kernel, bias) in enumerate(self.layers):
            piece = (ops.maximum(piece, 0.0) if depth else piece) @ kernel + bias
        return piece if self.length is None else unit_rows(piece, ops) * self.length


@stored_as("Scaling")
class Scaling(NamedTuple):
    """Brings a view to unit length, once `centre` is taken off and `factors` have multiplied it."""

    view: str
    centre: Tensor
    factors: Tensor


@stored_as("Blend")
@dataclasses.dataclass(frozen=True)
class Blend:
    """A piece of the embedding that has several views side by side.

    Attributes:
        factors: `[D]`, the square root of each view's weight, for each of its numbers.
        unit: whether the piece ends at unit length. Without that it is linear in the scaled views.
    """

    scalings: tuple[Scaling, ...]
    factors: Tensor | None = None
    whitening: Whitening | None = None
    unit: bool = False

    def __call__(self, views: Views, ops: Ops = np) -> Tensor:
        return self.weighed(self.scaled(views, ops), ops)

    def scaled(self, views: Views, ops: Ops = np) -> Tensor:
        pieces = [(views[view] - centre) * factors for view, centre, factors in self.scalings]
        return ops.concatenate([unit_rows(piece, ops) for piece in pieces], axis=-1)

    def weighed(self, scaled: Tensor, ops: Ops = np) -> Tensor:
        piece = scaled if self.factors is None else scaled * self.factors
        piece = self.whitening(piece, ops) if self.whitening else piece
        return unit_rows(piece, ops) if self.unit else piece

    def folded(self, vectors: np.ndarray) -> Dense:
        """Folds the blend and `vectors` into one dense layer, leaving out any normalising."""
        bias = np.zeros(len(vectors), np.float32)
        if self.whitening:
            vectors = self.whitening._replace(centre=0)(vectors)
            bias = -vectors @ self.whitening.centre
        return Dense((vectors if self.factors is None else vectors * self.factors).T, bias)

    def blocks(self) -> dict[str, slice]:
        """Each view's columns."""
        ends = np.cumsum([len(scaling.centre) for scaling in self.scalings]).tolist()
        return {
            scaling.view: slice(end - len(scaling.centre), end)
            for scaling, end in zip(self.scalings, ends, strict=True)
        }


UNIT = np.ones(1, np.float32)
READING = Projection("reading", UNIT)


@stored_as("Embedder")
@dataclasses.dataclass(frozen=True)
class Embedder:
    """
    Attributes:
        parts: without them, the code is the summary.
        joins_reading: the summary holds both backbones'. Otherwise a reading only meets the text.
        details: it reads what `details_of` gives, and finds the parts in the `late_maps`.
        patches: it gives `patches` `[N, H, W, D]`, the maps of its layers side by side. It
            also passes on any `canvas` of pixels, and the `image_size`.
    """

    parts: Parts | None = None
    projections: tuple[Projection | Blend, ...] = ()
    joins_reading: bool = False
    details: bool = False
    patches: bool = False

    @property
    def viewed(self) -> list[str]:
        """The views that an answer needs."""
        names = ["summary"]
        for projection in self.projections:
            readers = projection.scalings if isinstance(projection, Blend) else [projection]
            names += [reader.view for reader in readers]
        return list(dict.fromkeys(names))

    @property
    def reading_length(self) -> float:
        """The length of the SigLIP vector, in an embedding that ends in one."""
        return READING_LENGTH if self.joins_reading and not self.details else 1.0

    def views(self, features: dict[str, Tensor], ops: Ops = np) -> Views:
        """From float32 `summary`, any `maps` and any `reading`. With maps it gives `attention`."""
        summary = features["summary"]
        views = {"reading": features.get("reading", summary), "summary": summary}
        if self.joins_reading:
            views["summary"] = joint_summary(summary, features["reading"], ops)
            views["backbone"] = summary
        views["code"] = views["summary"]
        if self.patches:
            layers = [unit_rows(features[name], ops) for name in LAYERS if name in features]
            passed_on = {name: features[name] for name in _PASSED_ON if name in features}
            return views | passed_on | {"patches": ops.concatenate(layers, axis=-1)}
        if self.details and self.parts:
            views["code"], views["attention"] = self.parts(features["late_maps"], summary, ops)
            return views | detail_views(features, ops)
        if self.parts:
            code, views["attention"] = self.parts(features["maps"], summary, ops)
            turned = [
                self.parts(features[f"maps_{degrees}"], features[f"summary_{degrees}"], ops)[0]
                for degrees in TURNS
                if f"maps_{degrees}" in features
            ]
            views["code"] = ops.concatenate([code, *turned], axis=-1)
        elif "maps" in features:
            views["attention"] = no_attention(features["maps"], ops)
        return views

    def embed(self, views: Views, ops: Ops = np) -> Tensor:
        return ops.concatenate([piece(views, ops) for piece in self.projections], axis=-1)

    def __call__(self, features: dict[str, Tensor], ops: Ops = np) -> Views:
        """The views and the `embedding`."""
        views = self.views(features, ops)
        return views | {"embedding": self.embed(views, ops)}


PATCHES = Embedder(projections=(Projection("summary", UNIT),), patches=True)


def tag_embedder(has_reader: bool = False, is_siglip: bool = False) -> Embedder:
    """Returns an embedder of the summary. A SigLIP's is normalised, to give cosines."""
    return Embedder(None, (Projection("summary", UNIT if is_siglip else None),), has_reader)


def take(views: Views, rows: np.ndarray) -> Views:
    return {name: values[rows] for name, values in views.items()}


def first_backbone_views(views: Views) -> Views:
    """Returns the views as a model without the second backbone would have them."""
    others = {name: view for name, view in views.items() if name not in ("backbone", "reading")}
    return others | {"summary": views.get("backbone", views["summary"])}


def joint_summary(summary: Tensor, image_vector: Tensor, ops: Ops = np) -> Tensor:
    """Two backbones' summaries as one."""
    pieces = [unit_rows(summary, ops), READING_LENGTH * unit_rows(image_vector, ops)]
    return ops.concatenate(pieces, axis=-1)


def no_attention(maps: Tensor, ops: Ops = np) -> Tensor:
    """The attention of no parts, `[N, 0, H, W]`."""
    return ops.transpose(maps[..., :0], (0, 3, 1, 2))


def standardized(values: Tensor, ops: Ops = np) -> Tensor:
    centred = values - ops.mean(values, axis=-1, keepdims=True)
    return centred / ops.sqrt(ops.mean(centred * centred, axis=-1, keepdims=True) + 1e-6)


def sigmoid(logits: Tensor, ops: Ops = np) -> Tensor:
    return 1 / (1 + ops.exp(-ops.maximum(logits, -80.0)))


def softmax(logits: Tensor, ops: Ops = np) -> Tensor:
    odds = ops.exp(logits - ops.max(logits, axis=-1, keepdims=True))
    return odds / ops.sum(odds, axis=-1, keepdims=True)
