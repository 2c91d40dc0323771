"""Training and scoring, in one call each."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from input_pipelines import summary
from input_pipelines.folders import ReadOptions
from input_pipelines.folders.unpacking import is_data_set
from input_pipelines.for_fitting import label_type
from input_pipelines.image_set import ImageSet
from input_pipelines.packed.spool import SPOOL
from input_pipelines.tables.split_table import apply_split_table
from keras_attr.errors import InputError, first_few
from keras_attr.evaluation.policy import Policy
from keras_attr.exported_model import load
from keras_attr.features.cache import default_cache_dir
from keras_attr.kinds import KINDS
from keras_attr.store.manifest import Manifest
from keras_attr.store.version import Version
from keras_attr.store.versions import resolve
from keras_attr.store.versions import versions as stored_versions
from train import runner
from train.commands import console
from train.commands.console import RunFailed
from train.experiment.data import open_built_in
from train.experiment.reading_for import read_for
from train.experiment.request import Needs, Request, check_data_name, default_data_dir, short_name
from train.repeats import Repeats, repeat
from train.reporting import scoring
from train.tasks.registry import prepare, tasks

__all__ = ["InputError", "Result", "RunFailed", "compare", "evaluate", "train"]

PathLike = str | os.PathLike[str]


@dataclasses.dataclass(frozen=True)
class Result:
    """A finished run, whose folder is `out`.

    `results` is what `out/results.json` holds, and `export` is the folder of the model's version.
    That is None for a model that is not served, which `results["held_back"]` then describes.
    With `seeds` or `with_plain`, these are the first seed's, and `repeats` has every run's scores.
    """

    results: dict[str, Any]
    out: Path
    export: Path | None
    repeats: Repeats | None = None

    @property
    def metrics(self) -> dict[str, float]:
        return self.results["metrics"]


def train(
    task: str | None = None,
    dataset: PathLike | None = None,
    *,
    source: PathLike | Sequence[PathLike] = (),
    method: str | None = None,
    recipe: str = "tuned",
    backbone: str | None = None,
    overrides: Mapping[str, object] | None = None,
    seed: int = 0,
    data_dir: PathLike | None = None,
    cache_dir: PathLike | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    export_dir: PathLike | None = None,
    export: bool = True,
    attributes: PathLike | None = None,
    splits: PathLike | None = None,
    allow_missing: bool = False,
    strategy: str = "auto",
    labels: PathLike | None = None,
    label_column: str | Sequence[str] = (),
    labels_from_names: bool = False,
    labels_from_folders: bool = False,
    group_column: str | None = None,
    dry_run: bool = False,
    unlabelled: PathLike | None = None,
    names: str | Sequence[str] = (),
    descriptions: PathLike | None = None,
    force: bool = False,
    min_accuracy: float | None = None,
    miss_cost: Mapping[str, float] | None = None,
    false_alarms: float | None = None,
    seeds: Sequence[int] = (),
    with_plain: bool = False,
    **options: float | None,
) -> Result:
    """Makes, scores and exports a model, as `keras-attr run` does.

    Each argument is the flag of the same name. `overrides` holds the settings of `--set`, and
    `export=False` is `--no-export`. A `Path` always means a folder, even if it has a built-in
    name. Mistakes in the input raise a `ValueError`. Progress goes to the `train` and
    `input_pipelines` loggers.

    A dry run writes nothing. Its `results["data"]` describes the data set, and then each
    source, and `results["summary"]` is what the command prints.
    """
    if dataset is None and not (names or descriptions):
        raise InputError('Name the data: train(dataset="photos"), or train("fsl", "photos").')
    if seed and seeds:
        raise InputError("Give --seed or --seeds, and not both.")
    options["false_alarms"] = false_alarms
    known = {option.name for kind in KINDS.values() for option in kind.options}
    if unknown := options.keys() - known:
        raise TypeError(f"train() got an unexpected keyword argument {min(unknown)!r}")
    sources = [source] if isinstance(source, str | os.PathLike) else source
    request = Request(
        task=task or "",
        dataset="" if dataset is None else _data_name(dataset),
        source=tuple(map(_data_name, sources)),
        method=method,
        recipe=recipe,
        backbone=backbone,
        overrides=dict(overrides or {}) | {k: v for k, v in options.items() if v is not None},
        seed=seeds[0] if seeds else seed,
        data_dir=_path(data_dir),
        cache_dir=_path(cache_dir),
        out=_path(out),
        overwrite=overwrite,
        export_dir=_path(export_dir),
        export=export,
        attributes=_path(attributes),
        splits=_path(splits),
        allow_missing=allow_missing,
        strategy=strategy,
        labels=_path(labels),
        label_column=_names(label_column),
        labels_from_names=labels_from_names,
        labels_from_folders=labels_from_folders,
        group_column=group_column,
        unlabelled=_path(unlabelled),
        names=_names(names),
        descriptions=_path(descriptions),
        force=force,
        policy=Policy(min_accuracy, dict(miss_cost or {})),
    )
    console.quieten_tensorflow()
    if dry_run:
        return _dry_run(prepare(request))
    if seeds or with_plain:
        results, folder, repeats = repeat(request, seeds or [seed], with_plain)
        return Result(results, folder, _path(results["export"]), repeats)
    with console.recording_warnings(request.logged):
        results, folder = runner.execute(prepare(request))
    return Result(results, folder, _path(results["export"]))


def evaluate(
    model: PathLike,
    dataset: PathLike,
    *,
    labels: PathLike | None = None,
    label_column: str | Sequence[str] = (),
    labels_from_names: bool = False,
    labels_from_folders: bool = False,
    splits: PathLike | None = None,
    split: str | None = None,
    data_dir: PathLike | None = None,
    cache_dir: PathLike | None = None,
    allow_missing: bool = False,
    engine: str = "auto",
) -> dict[str, Any]:
    """Returns what `keras-attr evaluate --format json` prints. Arguments are its flags."""
    path = resolve(Path(model).expanduser())
    options = ReadOptions(
        _path(labels), _names(label_column), labels_from_names, labels_from_folders, allow_missing
    )
    images = _to_score([path], dataset, options, _path(splits), split, data_dir, cache_dir)
    return scoring.score(load(path, engine=engine), images)


def compare(
    model: PathLike,
    dataset: PathLike,
    *,
    versions: Sequence[int | PathLike] | None = None,
    labels: PathLike | None = None,
    label_column: str | Sequence[str] = (),
    labels_from_names: bool = False,
    labels_from_folders: bool = False,
    splits: PathLike | None = None,
    split: str | None = None,
    data_dir: PathLike | None = None,
    cache_dir: PathLike | None = None,
    allow_missing: bool = False,
    engine: str = "auto",
) -> dict[str, Any]:
    """Returns what `keras-attr compare --format json` prints. Arguments are its flags."""
    paths = _two_versions(Path(model).expanduser(), versions)
    manifests = [Manifest.read(path) for path in paths.values()]
    if len({KINDS[manifest.kind].labels for manifest in manifests}) > 1:
        raise InputError("These versions answer different kinds of question.")
    options = ReadOptions(
        _path(labels), _names(label_column), labels_from_names, labels_from_folders, allow_missing
    )
    images = _to_score(
        [*paths.values()], dataset, options, _path(splits), split, data_dir, cache_dir
    )
    earlier, later = (load(path, engine=engine) for path in paths.values())
    return {"versions": list(paths)} | scoring.compare(earlier, later, images)


def _two_versions(folder: Path, asked: Sequence[int | PathLike] | None) -> dict[str, Path]:
    """Returns the two versions' folders, by the names that the output gives them."""
    found = stored_versions(folder)
    if not asked and len(found) < 2:
        resolve(folder)
        raise InputError(f"{folder} has one version. Give a model's folder that has two or more.")
    numbers = [path.name for path in found]
    names = list(map(str, asked or numbers[-2:]))
    paths = {name: folder / name if (folder / name).exists() else Path(name) for name in names}
    if len(names) != 2 or len(paths) != 2:
        raise InputError(f"Name two different versions. Received: {first_few(names)}")
    for name, path in paths.items():
        if not path.is_dir():
            raise InputError(f"{folder} has no version {name}. It has {first_few(numbers, 50)}.")
    return {name: resolve(path) for name, path in paths.items()}


def _to_score(
    models: Sequence[Path],
    dataset: PathLike,
    options: ReadOptions,
    splits: Path | None,
    split: str | None,
    data_dir: PathLike | None,
    cache_dir: PathLike | None,
) -> ImageSet:
    """Reads the images for the last of `models`, by default without any training images."""
    name, manifest = _data_name(dataset), Manifest.read(models[-1])
    check_data_name(name)
    console.quieten_tensorflow()
    needs = tasks()[manifest.task].needs if manifest.task in tasks() else Needs()
    options = dataclasses.replace(
        options,
        kind=label_type(KINDS[manifest.kind].labels),
        allow_empty_classes=True,
        keep_split=splits is None,
    )
    if is_data_set(Path(name)):
        SPOOL.cache = _path(cache_dir)
        images = read_for(manifest, Path(name), options)
    else:
        raw, cache = _path(data_dir) or default_data_dir(), _path(cache_dir) or default_cache_dir()
        images = open_built_in(name, options, raw, cache, needs.published_class_split)
    if splits:
        images = apply_split_table(images, splits, options.allow_missing)
    summary.warn_of_left_out(images)
    images = scoring.images_to_score(images, split)
    if split is not None:
        return images
    trained_on = frozenset().union(*(Version(path).trained_on for path in models))
    return scoring.without_training_images(images, trained_on)


def _dry_run(request: Request) -> Result:
    request.read_options = dataclasses.replace(request.read_options, skim=True)
    data, lines = runner.load_data(request), []
    runner.settings_read(request, data)
    sets = (data.listed, *data.sources)
    for images in sets:
        lines += summary.describe(images, request.needs.label_kind)
        lines += summary.describe_left_out(images)
    if data.unlabelled:
        lines.append(summary.describe_unlabelled(data.unlabelled))
    results = {
        "task": request.task,
        "dataset": short_name(request.dataset),
        "synthetic": any(images.synthetic for images in sets),
        "metrics": {},
        "data": [summary.summary(images) for images in sets],
        "summary": "\n".join(lines),
    }
    return Result(results, request.out or Path("runs", request.name), None)


def _names(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _data_name(data: PathLike) -> str:
    return data if isinstance(data, str) else os.path.abspath(data)


def _path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path).expanduser()
