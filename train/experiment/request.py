"""What a run was asked to do, checked before TensorFlow is imported."""

import dataclasses
import logging
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from input_pipelines.datasets import BUILDERS, is_built_in
from input_pipelines.folders import FolderIndex, ReadOptions
from input_pipelines.folders.unpacking import is_data_set
from input_pipelines.for_fitting import label_type
from input_pipelines.image_files import unpacked_name
from input_pipelines.packed.spool import SPOOL
from input_pipelines.tables.descriptions import read_descriptions
from keras_attr.core.labels import LabelType
from keras_attr.errors import InputError, did_you_mean
from keras_attr.evaluation.policy import Policy
from keras_attr.features.cache import default_cache_dir
from keras_attr.kinds import KINDS
from keras_attr.words.prompts import described_classes
from train import recipes
from train.recipes.fields import Recipe
from train.recipes.situation import Situation

_LOG = logging.getLogger(__name__)

STRATEGIES = ("auto", "single", "mirrored", "multi-worker")


@dataclasses.dataclass(frozen=True)
class Needs:
    """The data that a task reads. By default: one class an image, and nothing else."""

    target_classes: Literal["required", "optional", "ignored"] = "required"
    source_classes: Literal["required", "optional", "ignored"] = "required"
    table: Literal["classes", "attributes"] | None = None  # A row a class, or a row an image.
    sources: Literal["none", "one", "any"] = "none"
    published_class_split: bool = False  # A built-in set's split into seen and unseen classes.
    takes_unlabelled: bool = False
    takes_words: bool = False
    joins_near_copies: bool = True  # Parts from one line look like copies, and are none.
    methods: tuple[str, ...] = ()  # What `--method` may be.
    kind: str = "classes"  # Of the model that it makes.

    @property
    def label_kind(self) -> LabelType:
        return label_type(KINDS[self.kind].labels)


@dataclasses.dataclass
class Request:
    """The flags. `train.tasks.registry.prepare` then fills in the task, `needs` and `settings`."""

    task: str  # Empty to let the data decide.
    dataset: str  # Empty if there are only words.
    source: tuple[str, ...] = ()
    method: str | None = None
    recipe: str = "tuned"
    backbone: str | None = None
    overrides: Mapping[str, object] = dataclasses.field(default_factory=dict)
    seed: int = 0
    data_dir: Path | None = None
    cache_dir: Path | None = None
    out: Path | None = None
    overwrite: bool = False
    export_dir: Path | None = None
    export: bool = True
    attributes: Path | None = None
    splits: Path | None = None
    allow_missing: bool = False
    strategy: str = "auto"
    labels: Path | None = None
    label_column: Sequence[str] = ()
    labels_from_names: bool = False
    labels_from_folders: bool = False
    group_column: str | None = None
    unlabelled: Path | None = None
    names: Sequence[str] = ()
    descriptions: Path | None = None
    force: bool = False
    policy: Policy = dataclasses.field(default_factory=Policy)

    def __post_init__(self) -> None:
        self.data_dir = self.data_dir or default_data_dir()
        SPOOL.cache = self.cache
        table = read_descriptions(self.descriptions) if self.descriptions else {}
        self.described = described_classes(self.names, table)
        self._check_inputs()
        self.read_options = ReadOptions(
            self.labels,
            tuple(self.label_column),
            self.labels_from_names,
            self.labels_from_folders,
            self.allow_missing,
            self.group_column,
        )
        self.indexes: dict[str, FolderIndex] = {}  # Of the folders that choosing a task looked at.
        self.logged: list[str] = []  # The warnings so far.
        self.overrides = recipes.spelled_out(self.overrides)
        self.needs, self.settings = Needs(), Recipe()

    @property
    def asks_for_words(self) -> bool:
        """A recipe's own wish for them gives way where they cannot be used."""
        return self.settings.words and bool(self.described or "words" in self.overrides)

    @property
    def cache(self) -> Path:
        return Path(self.cache_dir or default_cache_dir())

    @property
    def situation(self) -> Situation:
        source = self.source[0] if self.source else ""
        is_folder = not is_built_in(self.dataset)
        return Situation(self.dataset, source, self.backbone, is_folder, bool(self.described))

    @property
    def name(self) -> str:
        sets = (*self.source, self.dataset) if self.needs.sources == "one" else (self.dataset,)
        return "-".join([self.task, *map(short_name, sets)])

    @property
    def usual_export_folder(self) -> Path:
        return Path("saved_models", self.name)

    def read_options_for(self, is_target: bool) -> ReadOptions:
        """`--labels`, `--splits` and `--group-column` are the target's. The rest serve all."""
        return dataclasses.replace(
            self.read_options,
            table=self.labels if is_target else None,
            group_column=self.group_column if is_target else None,
            keep_split=not (is_target and self.splits),
            shares_flags=bool(self.source) and not (is_target and self.labels),
        )

    def _check_inputs(self) -> None:
        if self.dataset or not self.described:
            check_data_name(self.dataset)
        elif self.source or self.unlabelled or self.splits or self.attributes or self.labels:
            raise InputError("Without a DATASET, a run reads only --names and --descriptions.")
        for name in self.source:
            check_data_name(name)
        if self.names and not self.dataset and os.path.isdir(last := self.names[-1]):
            _LOG.warning("%s is taken as a name. As the DATASET, it goes before --names.", last)
        for table in filter(None, (self.attributes, self.splits)):
            if not table.is_file():
                raise InputError(f"The table {table} does not exist.")
        if self.data_dir and not self.data_dir.is_dir():
            raise InputError(f"The data directory {self.data_dir} does not exist.")

    def check_outputs(self) -> None:
        export_folder = self.export_dir or self.usual_export_folder
        for folder in filter(None, (self.cache, self.out, export_folder)):
            nearest = next(p for p in (folder.absolute(), *folder.absolute().parents) if p.exists())
            if not nearest.is_dir() or not os.access(nearest, os.W_OK):
                raise InputError(f"Cannot write to {folder}: {nearest} is no writable folder.")


def default_data_dir() -> Path | None:
    return Path(os.environ["KERAS_ATTR_DATA"]) if os.environ.get("KERAS_ATTR_DATA") else None


def check_data_name(name: str) -> None:
    if not is_built_in(name) and not (name and is_data_set(Path(name))):
        hint = did_you_mean(name, BUILDERS) or f" Built in: {', '.join(BUILDERS)}."
        raise InputError(
            f"{name!r} is neither a built-in data set nor a folder or an archive.{hint}"
        )


def short_name(dataset: str) -> str:
    if not dataset:
        return "names"
    if is_built_in(dataset):
        return re.sub("[:/]", "_", dataset)
    path = Path(dataset).resolve()
    return path.name if path.is_dir() else unpacked_name(path.name)
