"""What the classes' names and descriptions add to a few-shot run."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np

from input_pipelines.image_set import ImageSet
from keras_attr.classify.class_table import ClassTable
from keras_attr.classify.few_shot import FewShotFit
from keras_attr.errors import first_few
from keras_attr.layers import WordsHead
from keras_attr.metrics import class_average_accuracy
from keras_attr.words.prompts import in_plain_words
from keras_attr.words.weighing import EXAMPLE_BIAS, Words
from train.engine.reader import Reader, refuse_twins
from train.experiment.context import RunContext
from train.experiment.outcome import Findings
from train.recipes.fields import FewShotRecipe
from train.tasks.ldva.finishing import Finish

_GOOD_ENOUGH = 97.0


class ClassWords:
    """`names` are the photographed classes, and then those that have only words."""

    def __init__(self, context: RunContext[FewShotRecipe], images: ImageSet) -> None:
        self._reader, self._images = Reader(context), images
        self.is_second = self._reader.is_second
        self.names = self._reader.with_given(images.classes)
        texts, photographed = self._reader.texts(self.names), len(images.classes)
        refuse_twins(self.names[photographed:], texts[photographed:])
        self.words = Words(self._reader.readings(images), texts, images.labels)

    def joined(self, summaries: np.ndarray, images: ImageSet) -> np.ndarray:
        """Reading the run's own images again would cost a pass, if features are not stored."""
        readings = self.words.readings if images is self._images else self._reader.readings(images)
        return self._reader.joined(summaries, readings)

    def finish(
        self, looks: Finish, fit: FewShotFit, rows: np.ndarray, findings: Findings
    ) -> Finish:
        """Adds the words to a model that was fitted on `rows`, and says what they count for."""
        words, photographed = self.words, len(self._images.classes)
        weight = words.weight(rows, fit.way.trust)
        table = words.table(ClassTable.of(looks.head), rows, weight, fit.named_bias)
        trust = self._reader.trust(words.texts, weight.value, fit.named_bias)
        width, threshold = looks.anchors.shape[1], looks.calibration.unknown_below
        named_anchors = trust.named_anchors(words.texts[photographed:], width, threshold)

        alone = (words.readings @ words.texts.T).argmax(axis=1)
        findings.metrics["words_alone"] = class_average_accuracy(words.labels, alone)
        findings.details["word_weight"] = weight.value
        if named := self.names[photographed:]:
            findings.details["not_measured"] = named
            findings.notes.append(
                f"{len(named)} class(es) have only words, and are not measured: {first_few(named)}."
            )
        return Finish(
            WordsHead.of(looks.head, table, self.names),
            dataclasses.replace(looks.calibration, example_bias=EXAMPLE_BIAS),
            np.concatenate([looks.anchors, named_anchors]),
            reader=self._reader.second_backbone(),
            trust=trust,
        )


def suggest_words(
    findings: Findings, context: RunContext[FewShotRecipe], names: Sequence[str]
) -> None:
    """Where there is something to gain, and most names hold a word that no other does."""
    words = [frozenset(re.findall(r"[a-z]{3,}", in_plain_words(name))) for name in names]
    are_telling = 2 * len(set(words) - {frozenset()}) > len(names)
    has_room = not findings.expected or findings.expected.value < _GOOD_ENOUGH
    if are_telling and has_room and context.request.recipe == "tuned":
        findings.notes.append(
            "--recipe accurate is worth trying: it also reads the class names, which helps most "
            "with few images. It downloads SigLIP (813 MB), and takes over twice as long."
        )
