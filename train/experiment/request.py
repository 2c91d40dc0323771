"""What a run was asked to do, checked before TensorFlow is imported."""

import dataclasses
import os
import re
from collections.abc import Mapping
from pathlib import Path

import platformdirs

from input_pipelines.datasets import BUILDERS, is_built_in
from keras_attr.errors import InputError, did_you_mean
from train import recipes
from train.recipes.fields import Recipe
from train.recipes.situation import Situation
from train.tasks.transfer.methods import DEFAULT_METHOD, METHODS

STRATEGIES = ("auto", "single", "mirrored", "multi-worker")


@dataclasses.dataclass
class Request:
    task: str
    dataset: str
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

    def __post_init__(self) -> None:
        if self.data_dir is None and os.environ.get("KERAS_ATTR_DATA"):
            self.data_dir = Path(os.environ["KERAS_ATTR_DATA"])
        if self.task == "transfer":
            self.method = self.method or DEFAULT_METHOD
        if (
            self.task in ("da", "transfer")
            and self.dataset == "demo"
            and set(self.source) <= {"demo"}
        ):
            self.source = ("demo_sketch",)
        self._check_choices()
        self._check_sources()
        self._check_paths()
        self.settings: Recipe = recipes.resolve(self.recipe, self.situation, self.overrides)

    @property
    def cache(self) -> Path:
        chosen = self.cache_dir or os.environ.get("KERAS_ATTR_CACHE")
        return Path(chosen) if chosen else platformdirs.user_cache_path("keras-attr")

    @property
    def situation(self) -> Situation:
        source = self.source[0] if self.source else ""
        is_folder = not is_built_in(self.dataset)
        return Situation(self.task, self.dataset, source, self.backbone, is_folder)

    @property
    def name(self) -> str:
        sets = (*self.source, self.dataset) if self.task == "da" else (self.dataset,)
        return "-".join([self.task, *map(short_name, sets)])

    @property
    def export_folder(self) -> Path:
        return self.export_dir or Path("saved_models", self.name)

    def _check_choices(self) -> None:
        for flag, value, choices in (
            ("task", self.task, recipes.TASKS),
            ("recipe", self.recipe, recipes.RECIPES),
            ("strategy", self.strategy, STRATEGIES),
            ("method", self.method or DEFAULT_METHOD, METHODS),
        ):
            if value not in choices:
                raise InputError(
                    f"--{flag} must be one of {', '.join(choices)}. Received: {value!r}"
                )
        if self.method and self.task != "transfer":
            raise InputError("--method belongs to --task transfer.")
        if self.attributes and self.task not in ("gzsl", "transfer"):
            raise InputError("--attributes belongs to --task gzsl and --task transfer.")
        if self.seed < 0:
            raise InputError(f"--seed must not be negative. Received: {self.seed}")
        if self.strategy == "multi-worker" and not os.environ.get("TF_CONFIG"):
            raise InputError("--strategy multi-worker needs TF_CONFIG to describe the workers.")

    def _check_sources(self) -> None:
        if self.source and self.task in ("gzsl", "fsl"):
            raise InputError("--source belongs to --task da and --task transfer.")
        if self.task == "da" and len(self.source) != 1:
            raise InputError("--task da needs exactly one --source: the labelled domain.")
        if self.method and METHODS[self.method].other_domains and not self.source:
            raise InputError(
                f"{self.method} needs --source: domains with plenty of labels. "
                "Without any, use --method target-only."
            )
        places = [n if is_built_in(n) else Path(n).resolve() for n in (self.dataset, *self.source)]
        if len(set(places)) < len(places):
            raise InputError("--source must name each domain once, and not the --dataset.")

    def _check_paths(self) -> None:
        for name in (self.dataset, *self.source):
            if not is_built_in(name) and not (name and Path(name).is_dir()):
                hint = did_you_mean(name, BUILDERS) or f" Built in: {', '.join(BUILDERS)}."
                raise InputError(f"{name!r} is neither a built-in data set nor a folder.{hint}")
        for table in filter(None, (self.attributes, self.splits)):
            if not table.is_file():
                raise InputError(f"The table {table} does not exist.")
        if self.data_dir and not self.data_dir.is_dir():
            raise InputError(f"The data directory {self.data_dir} does not exist.")
        for folder in filter(None, (self.cache, self.out, self.export_folder)):
            nearest = next(p for p in (folder.absolute(), *folder.absolute().parents) if p.exists())
            if not nearest.is_dir() or not os.access(nearest, os.W_OK):
                raise InputError(f"Cannot write to {folder}: {nearest} is no writable folder.")


def short_name(dataset: str) -> str:
    return re.sub("[:/]", "_", dataset) if is_built_in(dataset) else Path(dataset).resolve().name
