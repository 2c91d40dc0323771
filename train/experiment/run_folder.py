"""The folder that a run writes. Only the chief touches it."""

import contextlib
import io
import json
import re
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from keras_attr import atomic
from keras_attr.errors import InputError, first_few, first_line
from keras_attr.store.manifest import FORMAT
from train.experiment.workers import Workers

RECORD = "training"
# The results go first and the configuration last, so that a half-cleared folder is still known.
_WRITTEN = (
    "results.json",
    "report.html",
    "model.keras",
    RECORD,
    "splits.csv",
    "checkpoints",
    "tensorboard",
    "config.json",
)
_STAGES = "train|refit|calibrate|source|adapt|target-only|uniform|attention|confusion|finetune"
_WRITTEN_WITHIN = re.compile(
    rf"checkpoints/(export_token|(pre|refit-)?({_STAGES}|last_stage)(-settle)?(\.npz|-trials\.json))"
    r"|tensorboard/(.+/events\.out\.tfevents\..+|codes(_metadata)?\.tsv|projector_config\.pbtxt)"
    rf"|{RECORD}/(assets/fitted\.safetensors|(assets\.extra/)?"
    r"((manifest|checksums)\.json|(memory|examples)\.npz|trained_on\.txt))"
)


class RunFolder:
    def __init__(self, path: Path, cluster: Workers) -> None:
        self.path = path
        self.cluster = cluster

    @contextlib.contextmanager
    def claim(self, config: Mapping[str, Any], overwrite: bool) -> Iterator[None]:
        """Holds the folder for the run that `config` describes. The lock dies with the process."""
        with contextlib.ExitStack() as held:

            def refusal() -> bytes:
                try:
                    self.path.mkdir(parents=True, exist_ok=True)
                    held.enter_context(filelock.FileLock(self.path / ".lock", blocking=False))
                    self._adopt(config, overwrite)
                except filelock.Timeout:
                    return f"Another live run is using {self.path}.".encode()
                except InputError as error:
                    return str(error).encode()
                return b""

            if message := self.cluster.from_chief(refusal):
                raise InputError(message.decode())
            yield

    def read(self, name: str) -> bytes | None:
        """Returns the file's bytes, or None if there is no such file."""
        path = self.path / name
        # The first byte tells an empty file from none.
        found = self.cluster.from_chief(lambda: b"+" + path.read_bytes() if path.exists() else b"")
        return found[1:] if found else None

    def damaged(self, name: str, cause: str) -> InputError:
        return InputError(
            f"{self.path / name} is damaged ({cause}). Delete it and run the same command again, "
            "which keeps the rest of the run; or pass --overwrite to start anew."
        )

    def write(self, name: str, content: bytes) -> None:
        if self.cluster.is_chief:
            atomic.write_bytes(self.path / name, content)

    def read_json(self, name: str) -> Any:
        """Returns the parsed file, or None if there is no such file."""
        content = self.read(name)
        try:
            return None if content is None else json.loads(content)
        except ValueError as error:
            raise self.damaged(name, str(error)) from error

    def write_json(self, name: str, value: Any) -> None:
        self.write(name, json.dumps(value, indent=2, ensure_ascii=False).encode() + b"\n")

    def read_arrays(self, name: str) -> dict[str, np.ndarray]:
        content = self.read(name)
        try:
            return {} if content is None else dict(np.load(io.BytesIO(content), allow_pickle=False))
        except (ValueError, EOFError, OSError, zipfile.BadZipFile) as error:
            raise self.damaged(name, first_line(error)) from error

    def write_arrays(self, name: str, arrays: Mapping[str, Any]) -> None:
        assert _WRITTEN_WITHIN.fullmatch(name), f"--overwrite would leave {name} behind"
        if self.cluster.is_chief:
            with atomic.replacing(self.path / name) as partial:
                np.savez(partial, **arrays)

    def _adopt(self, config: Mapping[str, Any], overwrite: bool) -> None:
        found = [name for name in _WRITTEN if (self.path / name).exists()]
        earlier = _parsed_config(self.path)
        is_ours = earlier is not None or _has_damaged_config(self.path)
        if earlier is None and is_ours and not overwrite:
            raise InputError(
                f"{self.path / 'config.json'} is damaged or gone, so it is not known which run "
                "this folder holds. Pass --overwrite to start anew, or choose another --out."
            )
        if found and not is_ours:
            raise InputError(
                f"{self.path} holds {first_few(found)}, which no run wrote. Choose another --out."
            )
        if earlier and earlier["format"] > FORMAT:
            raise InputError(
                f"{self.path} has format {earlier['format']}, and this keras-attr reads up to "
                f"{FORMAT}. Upgrade keras-attr."
            )
        if earlier and not overwrite and earlier["identity"] != config["identity"]:
            raise InputError(
                f"{self.path} holds another run: {first_few(_differences(earlier, config))}. "
                "Choose another --out, or pass --overwrite."
            )
        for path in atomic.partials_in(self.path) + atomic.partials_in(self.path / "checkpoints"):
            if path.is_file():
                path.unlink()
        for name in found if overwrite else ():
            self._delete(self.path / name)
        if overwrite or earlier is None:
            self.write_json("config.json", {"format": FORMAT, **config})

    def _delete(self, path: Path) -> None:
        """Deletes what a run wrote under `path`, and spares all other files."""
        name = path.relative_to(self.path).as_posix()
        if path.is_dir():
            for child in list(path.iterdir()):
                if not child.is_symlink():
                    self._delete(child)
            with contextlib.suppress(OSError):
                path.rmdir()
        elif name in _WRITTEN or _WRITTEN_WITHIN.fullmatch(name):
            path.unlink()


def stored_config(path: Path, cluster: Workers) -> dict[str, Any] | None:
    """The configuration of the run that the chief finds in `path`, if this release can read it."""
    config = json.loads(cluster.from_chief(lambda: json.dumps(_parsed_config(path)).encode()))
    return config if config and config["format"] <= FORMAT else None


def _parsed_config(path: Path) -> dict[str, Any] | None:
    try:
        config = json.loads((path / "config.json").read_bytes())
    except (OSError, ValueError):
        return None
    is_ours = isinstance(config, dict) and {"format", "identity"} <= config.keys()
    return config if is_ours else None


def _has_damaged_config(path: Path) -> bool:
    """Whether other files show that a run wrote the folder, despite its `config.json`."""
    splits = path / "splits.csv"
    wrote_splits = splits.is_file() and splits.read_bytes().startswith(b"image,split,group\n")
    return wrote_splits and (path / "checkpoints").is_dir()


def _differences(earlier: Mapping[str, Any], config: Mapping[str, Any]) -> list[str]:
    new = json.loads(json.dumps({**config, **config["settings"]}))
    old = new | {**earlier, **earlier["settings"]}
    return [
        "the images, labels or splits differ"
        if key == "data"
        else f"{key} was {old.get(key)}, is {value}"
        for key, value in new.items()
        if key not in ("identity", "settings", "overrides", "backbone_was_named")
        and old.get(key) != value
    ]
