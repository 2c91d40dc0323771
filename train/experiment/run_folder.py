"""The folder that a run writes. Only the chief touches it."""

import contextlib
import io
import json
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from keras_attr import atomic
from keras_attr.errors import InputError, first_few
from train.engine.cluster import Cluster

FORMAT = 1
# The results go first and the configuration last, so that a half-cleared folder is still known.
_WRITTEN = (
    "results.json",
    "report.html",
    "model.keras",
    "splits.csv",
    "checkpoints",
    "tensorboard",
    "config.json",
)


class RunFolder:
    def __init__(self, path: Path, cluster: Cluster) -> None:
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

    def read(self, name: str) -> bytes:
        """Empty if there is no such file."""
        path = self.path / name
        return self.cluster.from_chief(lambda: path.read_bytes() if path.exists() else b"")

    def write(self, name: str, content: bytes) -> None:
        if self.cluster.is_chief:
            atomic.write_bytes(self.path / name, content)

    def read_json(self, name: str) -> Any:
        return json.loads(self.read(name) or "null")

    def write_json(self, name: str, value: Any) -> None:
        self.write(name, json.dumps(value, indent=2, ensure_ascii=False).encode() + b"\n")

    def read_arrays(self, name: str) -> dict[str, np.ndarray]:
        content = self.read(name)
        return dict(np.load(io.BytesIO(content), allow_pickle=False)) if content else {}

    def write_arrays(self, name: str, arrays: Mapping[str, Any]) -> None:
        if self.cluster.is_chief:
            with atomic.replacing(self.path / name) as partial:
                np.savez(partial, **arrays)

    def _adopt(self, config: Mapping[str, Any], overwrite: bool) -> None:
        found = [name for name in _WRITTEN if (self.path / name).exists()]
        earlier = self._earlier_config()
        if found and earlier is None:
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
        stale = [*self.path.glob(f"{atomic.PARTIAL_PREFIX}*")]
        stale += self.path.glob(f"checkpoints/{atomic.PARTIAL_PREFIX}*")
        for path in stale + [self.path / name for name in found if overwrite]:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        if overwrite or earlier is None:
            self.write_json("config.json", {"format": FORMAT, **config})

    def _earlier_config(self) -> dict[str, Any] | None:
        try:
            config = json.loads((self.path / "config.json").read_bytes())
        except (OSError, ValueError):
            return None
        is_ours = isinstance(config, dict) and {"format", "identity"} <= config.keys()
        return config if is_ours else None


def _differences(earlier: Mapping[str, Any], config: Mapping[str, Any]) -> list[str]:
    old, new = ({**c, **c["settings"]} for c in (earlier, json.loads(json.dumps(config))))
    return [
        "the images, labels or splits differ"
        if key == "data"
        else f"{key} was {old.get(key)}, is {value}"
        for key, value in new.items()
        if key not in ("identity", "settings", "overrides") and old.get(key) != value
    ]
