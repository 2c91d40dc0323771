"""Between a model's plain arrays and the papers' Keras layers, which compute the same."""

import dataclasses

import numpy as np

from keras_attr.backbones import Backbone
from keras_attr.core.head import Fitted
from keras_attr.core.model import FittedState
from keras_attr.heads.class_table import ClassTable
from keras_attr.heads.embedding import (
    READING,
    UNIT,
    Blend,
    Dense,
    Embedder,
    Parts,
    Projection,
    tag_embedder,
)
from keras_attr.heads.kernel_scores import KernelScores
from keras_attr.heads.novelty import Anchors
from keras_attr.heads.whitening import Whitening
from keras_attr.kinds.classes.head import Classes
from keras_attr.kinds.tags.head import Tags
from keras_attr.layers import (
    ClassHead,
    ClassifierHead,
    NearestMeanHead,
    PartEncoder,
    SemanticHead,
    ViewBlend,
    ViewsHead,
    WordsHead,
)
from keras_attr.models.attribute_predictor import AttributePredictor
from keras_attr.models.classifier import Classifier
from keras_attr.models.fitted_model import FittedModel
from keras_attr.models.ldva import LDVA
from keras_attr.models.reading import feature_shapes
from keras_attr.preprocessing.framing import Framing
from keras_attr.preprocessing.tiling import Tiling


def parts_of(encoder: PartEncoder) -> Parts:
    grouping = encoder.grouping
    return Parts(
        grouping.part_vectors.numpy() if grouping else None,
        encoder.mean.numpy(),
        grouping.kernel.numpy() if grouping and grouping.by_image else None,
        encoder.autoencoder.projection.numpy(),
        encoder.whole_image,
        encoder.normalize,
        encoder.autoencoder.softmax,
        encoder.scales.numpy() if encoder.even_channels else None,
        encoder.attention.threshold,
    )


def projections_of(head: ClassHead) -> tuple[Projection, ...]:
    """What `head.embed` does."""
    if isinstance(head, WordsHead):
        return (*projections_of(head.looks), READING)
    if isinstance(head, SemanticHead):
        layers = tuple(Dense(*layer.get_weights()) for layer in head.projection)
        return (Projection(head.reads, UNIT, layers=layers),)
    if isinstance(head, ClassifierHead):
        # Its hidden layer ends in a ReLU, which acts only before another layer.
        after = Dense(np.eye(head.hidden_units), np.zeros(head.hidden_units))
        layers = (Dense(*head.hidden.get_weights()), after) if head.hidden_units else ()
        return (Projection("code", UNIT if head.cosine else None, layers=layers),)
    assert isinstance(head, NearestMeanHead)
    pieces = []
    for index, (view, share) in enumerate(head.shares().items()):
        factors, axes = np.linalg.eigh(head.whitenings[index].numpy().astype(np.float64))
        moved = max(int(np.sum(factors < 1 - 1e-5)), 1)
        whitening = Whitening(head.centres[index].numpy(), axes[:, :moved], factors[:moved])
        pieces.append(
            Projection(view, UNIT * share**0.5 if head.metric == "cosine" else None, whitening)
        )
    return tuple(pieces)


def from_keras(model: LDVA | AttributePredictor) -> Fitted:
    """Whose each anchor is, a Keras model does not say."""
    if isinstance(model, AttributePredictor):
        members = list(zip(model.kernel.numpy(), model.bias.numpy(), strict=True))
        embedder = tag_embedder(model.reader is not None, model.unit_summary)
        return embedder, Tags.of(model.attribute_names, members)
    assert model.backbone
    if not isinstance(model, Classifier):
        model = Classifier(model.encoder, model.head, model.backbone)
    parts, anchors = model.encoder and parts_of(model.encoder), model.anchors.numpy()
    arrays = [weight.numpy() for weight in model.kernel_arrays]
    head = Classes(
        model.classes,
        model.head.table(),
        Anchors(anchors, [""] * len(anchors)),
        model.calibration,
        model.seen,
        model.transform,
        model.trust,
        kernel_scores=KernelScores(*arrays) if arrays else None,
    )
    return Embedder(parts, projections_of(model.head), model.joins_summaries), head


def to_keras(
    state: FittedState,
    backbone: Backbone,
    reader: Backbone | None = None,
    framing: Framing | Tiling | None = None,
) -> Classifier | AttributePredictor | FittedModel:
    embedder, head = state.embedder, state.head
    if isinstance(head, Tags):
        return _predictor(embedder, head, backbone, reader)
    if not isinstance(head, Classes):
        return FittedModel.of(backbone, framing, state, reader)
    return Classifier(
        _encoder(embedder.parts, backbone) if embedder.parts else None,
        _head(embedder, head),
        backbone,
        calibration=head.calibration,
        seen=head.seen,
        anchors=head.anchors.vectors,
        transform=head.transform,
        reader=reader,
        trust=head.text_fusion,
        scene=head.scene and [*head.scene.kernel[:, 0].tolist(), float(head.scene.bias[0])],
        kernel_scores=head.kernel_scores,
    )


def _predictor(
    embedder: Embedder, head: Tags, backbone: Backbone, reader: Backbone | None
) -> AttributePredictor:
    answers, first, last = head.answers(), embedder.projections[0], embedder.projections[-1]
    model = AttributePredictor(
        backbone,
        head.names,
        len(head.kernel),
        reader=reader,
        unit_summary=isinstance(last, Projection) and last.length is not None,
        anchors=len(head.anchors.vectors),
        encoder=_encoder(embedder.parts, backbone) if embedder.parts else None,
        blend=ViewBlend.of(first) if isinstance(first, Blend) else None,
        columns=[head.columns[name] for name in head.names if head.columns],
    )
    model.set_members(list(zip(answers.kernel, answers.bias[:, 0], strict=True)))
    novelty = answers.novelty.anchors, answers.novelty.least
    finish = answers.slopes, answers.offsets, answers.thresholds, *novelty
    for weight, value in zip(model.finish, finish, strict=True):
        weight.assign(value)
    return model


def _encoder(parts: Parts, backbone: Backbone) -> PartEncoder:
    channels = parts.mean.shape[-1]
    prototypes = np.eye(channels)[None] if parts.prototypes is None else parts.prototypes
    encoder = PartEncoder(
        0 if parts.vectors is None else len(parts.vectors),
        prototypes.shape[1],
        parts.whole_image,
        parts.normalize,
        softmax=parts.softmax,
        threshold=parts.threshold,
        by_image=parts.kernel is not None,
        even_channels=parts.scales is not None,
    )
    encoder.build(feature_shapes(backbone, None))
    if encoder.grouping:
        encoder.grouping.part_vectors.assign(parts.vectors)
    if encoder.grouping and parts.kernel is not None:
        encoder.grouping.kernel.assign(parts.kernel)
    if parts.scales is not None:
        encoder.scales.assign(parts.scales)
    encoder.mean.assign(parts.mean)
    prototypes = np.broadcast_to(prototypes, encoder.autoencoder.projection.shape)
    encoder.autoencoder.projection.assign(prototypes)
    # The dictionary plays no part in an answer. This one undoes the projection as well as any can.
    encoder.autoencoder.dictionary.assign(np.linalg.pinv(prototypes).swapaxes(1, 2))
    return encoder


def _head(embedder: Embedder, head: Classes) -> ClassHead:
    visual, _ = head.visual_and_text_vectors()
    first = embedder.projections[0]
    layer: ClassHead
    if isinstance(first, Blend):
        layer = ViewsHead(ViewBlend.of(first), 1)
    elif first.whitening:
        pieces = [piece for piece in embedder.projections if isinstance(piece, Projection)]
        layer, visual = _nearest_mean(pieces, visual, head.table.metric)
    elif head.transform or first.view == "summary":
        hidden_units = len(first.layers[0].bias) if len(first.layers) > 1 else 0
        layer = SemanticHead(visual, hidden_units, reads=first.view)
        layer.build({first.view: (None, len(first.layers[0].kernel))})
        for dense, weights in zip(layer.projection, first.layers, strict=True):
            dense.set_weights(weights)
    else:
        hidden = first.layers[0] if first.layers else None
        layer = ClassifierHead(1, len(hidden.bias) if hidden else 0, first.length is not None)
        layer.build({"code": (None, len(hidden.kernel) if hidden else visual.shape[1])})
        if hidden:
            layer.hidden.set_weights(hidden)
    if not head.text_fusion:
        return layer.with_table(dataclasses.replace(head.table, vectors=visual), head.names)
    texts = head.table.vectors[:, -head.text_fusion.width :]
    return WordsHead.of(layer, ClassTable(np.hstack([visual, texts]), head.table.bias), head.names)


def _nearest_mean(
    projections: list[Projection], visual: np.ndarray, metric: str
) -> tuple[ClassHead, np.ndarray]:
    """The layer has no columns for a view without a share, so `visual` loses them too."""
    whitenings = {piece.view: piece.whitening for piece in projections if piece.whitening}
    lengths = {piece.view: piece.length for piece in projections}
    share = min(float(lengths["summary"][0]) ** 2, 1.0) if "summary" in whitenings else 0.0  # type: ignore[index]
    layer, widths = (
        NearestMeanHead(1, metric, share),
        {n: len(w.centre) for n, w in whitenings.items()},
    )
    layer.build({view: (None, width) for view, width in widths.items()})
    for index, view in enumerate(layer.shares()):
        layer.centres[index].assign(whitenings[view].centre)
        layer.whitenings[index].assign(whitenings[view].matrix())
    has_share = np.repeat([view in layer.shares() for view in widths], list(widths.values()))
    return layer, visual[:, has_share]
