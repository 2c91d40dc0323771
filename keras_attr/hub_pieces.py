"""Fetches only some tensors of a safetensors file on Hugging Face, by ranges of bytes.

Three quarters of SigLIP 2's file read text, and most of that is a vocabulary in 100 languages.
"""

import dataclasses
import functools
import json
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from keras_attr import atomic
from keras_attr.errors import NoNetwork, first_line
from keras_attr.progress import SECONDS_UNSHOWN, progress_bar

_LOG = logging.getLogger(__name__)
WEIGHTS = "model.safetensors"
_ROWS_A_BLOCK = 512
_TIMEOUT_SECONDS = 20


@dataclasses.dataclass(frozen=True)
class HubPieces:
    """The pieces of one commit's weights. Each is fetched once, and kept in `folder`."""

    repository: str
    revision: str
    folder: Path

    def file(self, name: str) -> Path:
        """Returns another file of the repository, such as its `config.json`."""
        return self._kept(name, lambda file: self._fetch(name, None, file))

    def tensors(self, purpose: str, wanted: Callable[[str], bool]) -> Path:
        """Returns a folder in Hugging Face's layout, whose weights are the `wanted` tensors."""

        def write(file: BinaryIO) -> None:
            entries = {name: entry for name, entry in self._entries.items() if wanted(name)}
            header, spans, size = {}, list[list[int]](), 0
            for name, entry in sorted(entries.items(), key=lambda item: item[1]["data_offsets"]):
                start, end = entry["data_offsets"]
                header[name] = entry | {"data_offsets": [size, size + end - start]}
                size += end - start
                if spans and spans[-1][1] == start:
                    spans[-1][1] = end
                else:
                    spans.append([start, end])
            # A program that shows only warnings must hear of so large a download too.
            _LOG.log(
                logging.INFO if _LOG.isEnabledFor(logging.INFO) else logging.WARNING,
                "Downloading the part of %s that reads %s: %.0f MB, once, into %s.",
                *(self.repository, purpose, size / 1e6, self.folder),
            )
            text = json.dumps(header).encode()
            file.write(len(text).to_bytes(8, "little") + text)
            for start, end in spans:
                self._fetch_data(start, end, file)

        self._kept(f"{purpose}/config.json", lambda file: self._fetch("config.json", None, file))
        return self._kept(f"{purpose}/{WEIGHTS}", write).parent

    def rows(self, name: str, rows: Sequence[int]) -> np.ndarray:
        """Returns some rows of a float32 matrix."""
        (first, last), (count, width) = (self._entries[name][k] for k in ("data_offsets", "shape"))
        block_bytes, found = _ROWS_A_BLOCK * (last - first) // count, []
        for row in rows:
            block, place = divmod(row, _ROWS_A_BLOCK)
            start = first + block * block_bytes
            fetch = functools.partial(self._fetch_data, start, min(start + block_bytes, last))
            path = self._kept(f"{name}/{block}", fetch)
            found.append(np.fromfile(path, "<f4", width, offset=4 * width * place))
        return np.array(found)

    @functools.cached_property
    def _header(self) -> bytes:
        length = self._kept("length", lambda file: self._fetch(WEIGHTS, (0, 8), file))
        span = (8, 8 + int.from_bytes(length.read_bytes(), "little"))
        return self._kept("header", lambda file: self._fetch(WEIGHTS, span, file)).read_bytes()

    @functools.cached_property
    def _entries(self) -> dict[str, dict[str, Any]]:
        return {name: entry for name, entry in json.loads(self._header).items() if "shape" in entry}

    def _kept(self, name: str, write: Callable[[BinaryIO], None]) -> Path:
        path = self.folder / name
        if not path.exists():
            with atomic.replacing(path) as partial, partial.open("wb") as file:
                write(file)
        return path

    def _fetch_data(self, start: int, end: int, file: BinaryIO) -> None:
        offset = 8 + len(self._header)
        self._fetch(WEIGHTS, (offset + start, offset + end), file)

    def _fetch(self, name: str, span: tuple[int, int] | None, file: BinaryIO) -> None:
        import huggingface_hub  # Slow to import.
        from huggingface_hub.utils import build_hf_headers

        address = huggingface_hub.hf_hub_url(self.repository, name, revision=self.revision)
        headers = build_hf_headers() | ({"Range": f"bytes={span[0]}-{span[1] - 1}"} if span else {})
        size, began = span[1] - span[0] if span else 0, file.tell()
        try:
            with (
                huggingface_hub.get_session().stream(
                    "GET", address, headers=headers, follow_redirects=True, timeout=_TIMEOUT_SECONDS
                ) as response,
                progress_bar("download", size // 10**6, "MB", delay=SECONDS_UNSHOWN) as bar,
            ):
                if response.status_code != (206 if span else 200):
                    raise ConnectionError(f"it answers with status {response.status_code}")
                for chunk in response.iter_bytes(10**6):
                    file.write(chunk)
                    bar.update()
            if span and file.tell() - began != size:
                raise ConnectionError("the download was cut short")
        except Exception as error:  # The client's errors depend on its HTTP library.
            raise NoNetwork(
                f"{self.repository} is not on this machine, and cannot be downloaded from Hugging "
                f"Face ({first_line(error)})."
            ) from error
