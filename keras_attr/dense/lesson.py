"""Teaches a model of boxes or masks, by training it again on its earlier and new images."""

import dataclasses
from pathlib import Path

import numpy as np

from keras_attr.core.dataset import Dataset
from keras_attr.core.fit import fit
from keras_attr.core.kind import Kind
from keras_attr.core.labels import Labels
from keras_attr.core.lesson import MORE_EXAMPLES, Lesson, Taught
from keras_attr.core.model import FittedState
from keras_attr.core.support_set import SupportImages
from keras_attr.core.training import FitRecipe
from keras_attr.dense import examples
from keras_attr.dense.head import DenseHead
from keras_attr.evaluation.gate import Change
from keras_attr.names import counted, name_key


def teach_regions(kind: Kind, state: FittedState, lesson: Lesson) -> Taught:
    """An image that the model has already takes its new boxes or mask."""
    head, support, new = state.head, state.support, lesson.annotated
    assert isinstance(head, DenseHead)
    assert lesson.pipeline
    others = np.flatnonzero(~np.isin(support.images.digests, new.digests if new else []))
    earlier = examples.kept(support, others, head.names, lesson.pipeline.backbone.cache_dir)
    dataset = _joined(earlier, new) if new else earlier
    dataset = dataclasses.replace(dataset, labels=dataset.labels.without(lesson.remove))
    # The earlier groups keep their keys, so that more images of one thing can join them.
    keys = SupportImages.of(dataset.digests, np.zeros(0), {}, dataset.groups).group_keys
    keys[: len(earlier)] = earlier.groups
    dataset = dataclasses.replace(dataset, groups=keys).grouped(keys.tolist())

    result = fit(dataset, kind, FitRecipe(lesson.pipeline, name=head.recipe))
    images, names = result.state.support.images, result.state.head.names
    was_taught = support.images.digests[support.images.taught]
    key_of = dict(
        zip(np.concatenate([earlier.digests, new.digests if new else []]), keys, strict=True)
    )
    images = dataclasses.replace(
        images,
        taught=np.isin(images.digests, [*was_taught, *(new.digests if new else ())]),
        group_keys=np.array([key_of[digest] for digest in images.digests]),
    )
    added = [name for name in names if name not in head.names]
    taught = {name: how for name, how in head.taught.items() if name not in lesson.remove}
    taught |= dict.fromkeys(added, "examples") | ({MORE_EXAMPLES: MORE_EXAMPLES} if new else {})
    removed = [name for name in support.removed if name_key(name) not in map(name_key, names)]
    refitted = result.state.with_head(taught=taught).with_support(
        images=images,
        trained_on={**support.trained_on, **result.state.support.trained_on},
        removed=removed,
        light=support.light,
    )
    changes = [f"added {counted(len(new), 'image')}"] if new else []
    changes += [*(f"added {name}" for name in added), *(f"removed {n}" for n in lesson.remove)]
    change = Change.between(support.record, refitted.support.record, kind.metric)
    return Taught(refitted, changes, result.expected, change)


def earlier_lesson(earlier: FittedState, new: FittedState, cache_dir: Path) -> Lesson:
    """The taught images that the new data lacks, and the classes that were removed."""
    images, removed = earlier.support.images, set(map(name_key, earlier.support.removed))
    rows = np.flatnonzero(images.taught & ~np.isin(images.digests, list(new.support.trained_on)))
    return Lesson(
        remove=[name for name in new.head.names if name_key(name) in removed],
        annotated=examples.kept(earlier.support, rows, (), cache_dir) if len(rows) else None,
    )


def _joined(earlier: Dataset, new: Dataset) -> Dataset:
    labels, count = new.labels.with_names(earlier.labels.names), len(earlier)
    regions = [
        *map(earlier.labels.regions_of, range(count)),
        *map(labels.regions_of, range(len(new))),
    ]
    return Dataset(
        np.concatenate([earlier.digests, new.digests]).astype(str),
        Labels.of_regions(regions, labels.names),
        np.concatenate([earlier.groups, new.groups]).astype(str),
        np.arange(len(regions)),
        read=lambda row: earlier.read(row) if row < count else new.read(row - count),
        file_names=np.concatenate([earlier.file_names, new.file_names]),
        levels=new.levels,
    )
