"""From an `ImageSet` to what the library fits on."""

from typing import Any

from input_pipelines.image_set import TEST, TRAIN, VALIDATION, ImageSet
from keras_attr.core.dataset import Dataset
from keras_attr.core.kind import LabelForm
from keras_attr.core.labels import Labels, LabelType


def label_type(form: LabelForm | LabelType) -> LabelType:
    """What a table or a folder must give, for a kind of model that reads this `form`."""
    types: dict[str, Any] = {"columns": "tags", "good_or_defect": "classes"}
    return types.get(form, form)


def labels_of(images: ImageSet, wanted: LabelType | None = None) -> Labels:
    """By default its boxes or masks, or else its classes, if it has any."""
    if images.regions is not None and wanted in (None, "boxes", "masks"):
        return Labels.of_regions(list(images.regions), images.classes)
    if images.values is not None and wanted in (None, "numbers"):
        return Labels((images.value_name,), images.values)
    if images.attributes is not None and (wanted == "tags" or not (wanted or images.classes)):
        return Labels(images.attribute_names, images.attributes)
    return Labels(images.classes, images.labels)


def dataset_of(images: ImageSet, form: LabelForm | LabelType = "classes") -> Dataset:
    """Its groups are those that reading the folder found."""
    return Dataset(
        images.digests,
        labels_of(images, label_type(form)),
        images.groups,
        train=images.rows(TRAIN, VALIDATION),
        test=images.rows(TEST),
        read=images.read,
        file_names=images.images,
        levels=images.levels,
        doubtful_groups=images.doubtful_groups,
        scenes=dataset_of(images.photographs) if images.photographs else None,
        is_folder=images.is_folder,
    )
