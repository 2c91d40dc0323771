"""A model from words, without one photograph."""

import dataclasses

import numpy as np

from keras_attr.core.head import Head
from keras_attr.core.model import FeaturePipeline, FittedState, Model
from keras_attr.core.support_set import SupportSet
from keras_attr.heads.calibration import Calibration
from keras_attr.heads.class_table import ClassTable
from keras_attr.heads.embedding import READING, UNIT, Embedder, Projection, tag_embedder
from keras_attr.heads.text_fusion import with_texts
from keras_attr.heads.whitening import Whitening
from keras_attr.kinds.classes.head import Classes
from keras_attr.kinds.tags.words import unfitted_tags
from keras_attr.reporting.findings import Findings
from train.experiment.context import RunContext
from train.experiment.outcome import Outcome
from train.experiment.reader import Reader
from train.recipes.fields import Recipe

# With no image to fit them on, these are what suited other data.
_SHARPNESS, _WEIGHT = 100.0, 8.0
_NAMED_BIAS, _UNKNOWN_BELOW = 0.78, 0.65  # For classes that are later taught from examples.


def classes(context: RunContext[Recipe]) -> Outcome:
    reader = Reader(context)
    names, texts, fusion, _ = reader.classes(())
    fusion = dataclasses.replace(fusion, weight=_WEIGHT, named_bias=_NAMED_BIAS)
    width = fusion.width
    vectors = with_texts(np.zeros_like(texts), texts, _WEIGHT)
    head = Classes(
        names,
        ClassTable(vectors, np.full(len(names), _NAMED_BIAS, np.float32)),
        fusion.named_anchors(names, texts, width, _UNKNOWN_BELOW),
        Calibration(_SHARPNESS / _WEIGHT, unknown_below=_UNKNOWN_BELOW),
        text_fusion=fusion,
    )
    visual = Projection("summary", UNIT, Whitening.none(width))
    return _outcome(reader, Embedder(None, (visual, READING)), head)


def tags(context: RunContext[Recipe]) -> Outcome:
    reader = Reader(context)
    names, directions, fusion, _ = reader.tags(())
    head = dataclasses.replace(unfitted_tags(names, directions, fusion.width), text_fusion=fusion)
    return _outcome(reader, tag_embedder(is_siglip=True), head)


def _outcome(reader: Reader, embedder: Embedder, head: Head) -> Outcome:
    note = "No photograph was used, so the probabilities and thresholds are not fitted to yours."
    model = Model(FeaturePipeline(reader.encoder), FittedState(embedder, head, SupportSet()))
    return Outcome(model, Findings(notes=[note]))
