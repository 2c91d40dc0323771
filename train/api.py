"""Training in one call."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from keras_attr.errors import InputError
from train.commands import console
from train.commands.console import RunFailed
from train.experiment.request import Request

__all__ = ["InputError", "Result", "RunFailed", "train"]

PathLike = str | os.PathLike[str]


@dataclasses.dataclass(frozen=True)
class Result:
    """`results` is what `out/results.json` holds; `export` is the SavedModel's version folder."""

    results: dict[str, Any]
    out: Path
    export: Path | None

    @property
    def metrics(self) -> dict[str, float]:
        return self.results["metrics"]


def train(
    task: str,
    dataset: PathLike,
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
) -> Result:
    """Does what `python -m train.run` does; each argument is the flag of the same name.

    A `Path` always means a folder, even if it has a built-in name. Mistakes in the input raise a
    `ValueError`. Progress goes to the `train` and `input_pipelines` loggers.
    """
    sources = [source] if isinstance(source, str | os.PathLike) else source
    request = Request(
        task=task,
        dataset=_data_name(dataset),
        source=tuple(map(_data_name, sources)),
        method=method,
        recipe=recipe,
        backbone=backbone,
        overrides=overrides or {},
        seed=seed,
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
    )
    console.import_tensorflow()
    from train.experiment.runner import execute

    results, folder = execute(request)
    return Result(results, folder, _path(results["export"]))


def _data_name(data: PathLike) -> str:
    return data if isinstance(data, str) else os.path.abspath(data)


def _path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path).expanduser()
