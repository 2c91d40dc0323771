"""The head that a few-shot run exports."""

import dataclasses

import numpy as np

from input_pipelines.image_set import ImageSet
from keras_attr.classify.class_table import ClassTable
from keras_attr.classify.few_shot import Way
from keras_attr.classify.nearest_mean import Labelled
from keras_attr.curate.spreading import Taught
from keras_attr.layers import NearestMeanHead
from train.recipes.fields import FewShotRecipe
from train.tasks.ldva.inference import Encoded


def embedded(
    recipe: FewShotRecipe, images: ImageSet, encoded: Encoded, trained_on: np.ndarray, share: float
) -> tuple[NearestMeanHead, Encoded]:
    """A head for all classes, and the images with its embeddings."""
    names = [images.classes[label] for label in np.unique(images.labels)]
    head = NearestMeanHead(len(names), recipe.distance, share, class_names=names)
    inputs = {"code": encoded.code, "summary": encoded.summary}
    head.build({name: values.shape for name, values in inputs.items()})
    if recipe.whiten:
        known = {name: values[trained_on] for name, values in inputs.items()}
        head.adapt(known, images.labels[trained_on])
    return head, dataclasses.replace(encoded, embedding=np.asarray(head.embed(inputs)))


def set_means(head: NearestMeanHead, embeddings: np.ndarray, labels: np.ndarray) -> None:
    head.class_means.assign(ClassTable.of_means(embeddings, labels, head.metric).vectors)


def fitted_head(
    recipe: FewShotRecipe,
    images: ImageSet,
    labelled: Labelled,
    unlabelled: np.ndarray | None,
    taught: Taught,
    way: Way,
) -> tuple[NearestMeanHead, np.ndarray]:
    """The head of a fit in closed form, and every image's embedding."""
    inputs = {"code": labelled.code, "summary": labelled.summary}
    if way.with_unlabelled and unlabelled is not None:
        inputs = {"summary": np.concatenate([labelled.summary, unlabelled])}
    names = [images.classes[label] for label in np.unique(taught.labels)]
    head = NearestMeanHead(len(names), recipe.distance, way.summary_share, class_names=names)
    head.adapt({name: values[taught.rows] for name, values in inputs.items()}, taught.labels)
    embeddings = np.asarray(head.embed(inputs))
    set_means(head, embeddings[taught.rows], taught.labels)
    return head, embeddings
