"""What the tags' names and descriptions add to a fit in closed form."""

import numpy as np

from input_pipelines.image_set import ImageSet
from keras_attr.classify.tags import TagModel
from keras_attr.errors import first_few
from keras_attr.models import AttributePredictor
from keras_attr.words.tags import VOCABULARY, TagWords, unfitted_tags
from keras_attr.words.trust import READING_LENGTH
from train.engine.reader import Reader
from train.experiment.context import RunContext
from train.experiment.outcome import Findings
from train.recipes.fields import TransferRecipe


class TagReader:
    def __init__(self, context: RunContext[TransferRecipe], images: ImageSet) -> None:
        self._context, self._reader, self._images = context, Reader(context), images
        self._names = self._reader.with_given(images.attribute_names)
        directions, labelled = self._reader.tag_directions(self._names), len(images.attribute_names)
        sources = None
        if context.recipe.word_classifiers == "attention":
            sources = np.concatenate([directions, self._reader.tag_directions(VOCABULARY)])
        self.words, self._unlabelled = (
            TagWords(directions[:labelled], sources),
            directions[labelled:],
        )

    def features(self, own_summaries: np.ndarray) -> np.ndarray:
        readings = self._reader.readings(self._images)
        return self._reader.joined(own_summaries, readings) if self._reader.is_second else readings

    def predictor(self, fitted: TagModel, findings: Findings) -> AttributePredictor:
        """With the tags that have only words after the labelled ones."""
        is_second, (kernel, bias) = self._reader.is_second, unfitted_tags(self._unlabelled)
        kernel = kernel / READING_LENGTH if is_second else kernel
        kernel = np.pad(kernel, ((len(fitted.kernel) - len(kernel), 0), (0, 0)))
        model = AttributePredictor(
            self._context.backbones.for_export(None),
            self._names,
            reader=self._reader.second_backbone(),
            unit_summary=not is_second,
        )
        model.set_members([(np.hstack([fitted.kernel, kernel]), np.hstack([fitted.bias, bias]))])
        if named := self._names[len(fitted.bias) :]:
            findings.details["not_measured"] = named
            findings.notes.append(
                f"{len(named)} tag(s) have only words, and are not measured: {first_few(named)}."
            )
        return model
