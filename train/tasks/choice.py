"""Chooses the task that the data suits, when `--task` is left out."""

import dataclasses
import logging
from pathlib import Path
from typing import NamedTuple

from input_pipelines.columns import has_columns
from input_pipelines.datasets import is_built_in
from input_pipelines.defects import shows_one_class
from input_pipelines.folders import index_folder
from input_pipelines.folders.table_search import describes_classes, find_class_table
from keras_attr.core.kind import Kind, flag_for
from keras_attr.kinds import KINDS
from keras_attr.kinds.defects.names import is_good_name
from train.experiment.request import Request
from train.recipes.fields import PartSettings

_LOG = logging.getLogger(__name__)

# A built-in data set's contents are not known until it has been downloaded.
_DESCRIBED = {"apy", "awa2", "cub", "demo", "demo_sketch", "sun"}
_TAGGED = {"apy", "awa2", "kth_tips2", "shoes", "sun"}
_CLOSED_FORM_KEYS = {field.name for field in dataclasses.fields(PartSettings)} - {"words"}


# A folder's owner need not know the papers' names for these.
EVERYDAY_NAMES = {"classes": "fsl", "tags": "transfer"}


def everyday_name(task: str) -> str:
    return next((name for name, papers in EVERYDAY_NAMES.items() if papers == task), task)


class _Use(NamedTuple):
    task: str
    purpose: str

    @classmethod
    def of(cls, kind: Kind) -> "_Use":
        return cls(everyday_name(kind.task), kind.purpose)


_CLASSES, _DESCRIPTIONS = _Use.of(KINDS["classes"]), _Use.of(KINDS["zero_shot"])
_TAGS, _COLUMNS = _Use.of(KINDS["tags"]), _Use.of(KINDS["columns"])
_DEFECTS, _ADAPTING = _Use.of(KINDS["defects"]), _Use("da", "adapts the source's classes")


class _Contents(NamedTuple):
    has_tags: bool
    has_classes: bool
    origin: str
    has_columns: bool = False


def choose_task(request: Request) -> str:
    """Logs the reason, and the flag for any other task that the data would suit."""
    use, reason, other = _with_source(request) if request.source else _alone(request)
    instead = f" With --task {other.task}, it {other.purpose} instead." if other else ""
    _LOG.info("The task is %s, because %s.%s", use.task, reason, instead)
    return use.task


def _alone(request: Request) -> tuple[_Use, str, _Use | None]:
    name, options = request.dataset, request.read_options
    if request.method:
        return _TAGS, "--method is given", None
    if not name:
        return _CLASSES, "the names are taken as classes, one for each image", _TAGS
    if request.attributes:
        if describes_classes(request.attributes):
            return _DESCRIPTIONS, f"{request.attributes.name} describes classes", None
        return _TAGS, f"{request.attributes.name} lists images", None
    if name in _DESCRIBED and not options.table:
        return _DESCRIPTIONS, f"{name} describes its classes", _CLASSES
    if not is_built_in(name) and (table := find_class_table(Path(name))):
        return _DESCRIPTIONS, f"{table.name} describes the classes", _CLASSES
    for kind in KINDS.values():
        if given := [option for option in kind.options if option.name in request.overrides]:
            return _Use.of(kind), f"{flag_for(given[0])} is given", None
    contents, index = _contents(request, name, is_target=True), request.indexes.get(name)
    if index and index.labels.kind not in ("classes", "tags"):
        for kind in (kind for kind in KINDS.values() if kind.labels == index.labels.kind):
            origin = "" if contents.origin == f"the {kind.labels}" else f", from {contents.origin}"
            return _Use.of(kind), f"the images have {kind.labels}{origin}", _CLASSES
    if index and not request.described and (only := shows_one_class(index)):
        return _DEFECTS, f"every training image has the same class, {only}", None
    # Only the task of tags reads words, and trains by gradient.
    is_plain = request.recipe != "paper" and not request.described
    if contents.has_columns and is_plain and set(request.overrides) <= _CLOSED_FORM_KEYS:
        return _COLUMNS, f"each column of {contents.origin} has one value an image", _TAGS
    if contents.has_tags:
        return _TAGS, f"{contents.origin} gives tags", _CLASSES if contents.has_classes else None
    has_good = index and any(map(is_good_name, index.labels.names))
    return (
        _CLASSES,
        f"each image has one class, from {contents.origin}",
        _DEFECTS if has_good else None,
    )


def _with_source(request: Request) -> tuple[_Use, str, _Use | None]:
    if request.method or request.attributes or len(request.source) > 1:
        return _TAGS, "no other task takes --method, --attributes or several sources", None
    source = _contents(request, request.source[0], is_target=False)
    if not source.has_classes:
        return _TAGS, "the source has tags", None
    target = _contents(request, request.dataset, is_target=True, labels_optional=True)
    if target.has_tags and (source.has_tags or not target.has_classes):
        return _TAGS, f"{target.origin} gives tags", _ADAPTING
    return _ADAPTING, "the source has classes", _TAGS if target.has_tags else None


def _contents(
    request: Request, name: str, is_target: bool, labels_optional: bool = False
) -> _Contents:
    if is_built_in(name):
        return _Contents(name in _TAGGED, True, name)
    options = request.read_options_for(is_target)
    options = dataclasses.replace(options, labels_optional=labels_optional)
    index = request.indexes[name] = index_folder(Path(name), options)
    has_tags = index.labels.kind == "tags"
    return _Contents(
        has_tags, index.has_class_folders or not has_tags, index.origin, has_columns(index.labels)
    )
