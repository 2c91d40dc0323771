"""A model from words, without one photograph."""

import numpy as np

from keras_attr.classify.calibration import Calibration
from keras_attr.classify.class_table import ClassTable
from keras_attr.layers import NearestMeanHead, WordsHead
from keras_attr.models import AttributePredictor
from keras_attr.models.classifier import Classifier
from keras_attr.serving.export import Exportable
from keras_attr.serving.training_record import TrainingRecord
from keras_attr.words.tags import unfitted_tags
from keras_attr.words.trust import with_texts
from train.engine.reader import Reader, refuse_twins
from train.experiment.context import RunContext
from train.experiment.outcome import Findings, Outcome
from train.recipes.fields import Recipe

# With no image to fit them on, these are what suited other data.
_SHARPNESS, _WEIGHT = 100.0, 8.0
_NAMED_BIAS, _UNKNOWN_BELOW = 0.78, 0.65  # For classes that are later taught from examples.


def classes(context: RunContext[Recipe]) -> Outcome:
    reader, names = Reader(context), list(context.request.described)
    texts = reader.texts(names)
    refuse_twins(names, texts)
    trust, width = reader.trust(texts, _WEIGHT, _NAMED_BIAS), texts.shape[1]
    looks = NearestMeanHead(1, summary_share=1.0, class_names=[""])
    looks.build({"summary": (None, width)})
    vectors = with_texts(np.zeros_like(texts), texts, _WEIGHT)
    table = ClassTable(vectors, np.full(len(names), _NAMED_BIAS, np.float32))
    return _outcome(
        Classifier(
            None,
            WordsHead.of(looks, table, names),
            context.backbones.for_export(None),
            calibration=Calibration(_SHARPNESS / _WEIGHT, unknown_below=_UNKNOWN_BELOW),
            anchors=trust.named_anchors(texts, width, _UNKNOWN_BELOW),
            trust=trust,
        )
    )


def tags(context: RunContext[Recipe]) -> Outcome:
    names = list(context.request.described)
    directions = Reader(context).tag_directions(names)
    model = AttributePredictor(context.backbones.for_export(None), names, unit_summary=True)
    model.set_members([unfitted_tags(directions)])
    return _outcome(model)


def _outcome(model: Exportable) -> Outcome:
    note = "No photograph was used, so the probabilities and thresholds are not fitted to yours."
    return Outcome(model, TrainingRecord(), Findings(notes=[note]), closed_form=True)
