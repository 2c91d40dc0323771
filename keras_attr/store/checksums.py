"""`assets.extra/checksums.json`, which has a checksum of every other file of a version."""

import functools
import json
from collections.abc import Mapping
from pathlib import Path

from keras_attr import atomic
from keras_attr.features.cache import checksum

CHECKSUMS = Path("assets.extra", "checksums.json")
_LARGE_BYTES = 2**23


def write_checksums(version: Path, known: Mapping[str, str]) -> None:
    """Writes every file's checksum. Those in `known` are not computed again."""
    files = [path for path in version.rglob("[!.]*") if path.is_file()]
    names = sorted(path.relative_to(version).as_posix() for path in files)
    checksums = {
        name: known.get(name) or checksum(version / name)
        for name in names
        if name != CHECKSUMS.as_posix()
    }
    atomic.write_bytes(version / CHECKSUMS, json.dumps(checksums, indent=1).encode())


def read_checksums(version: Path) -> dict[str, str]:
    return dict(json.loads((version / CHECKSUMS).read_bytes()))


def current_checksum(path: Path) -> str:
    """Returns the checksum. A large file's is cached, since a server asks every second."""
    stat = path.stat()
    if stat.st_size < _LARGE_BYTES:
        return checksum(path)
    stamp = stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    return _remembered_checksum(path.resolve(), stamp)


@functools.lru_cache(64)
def _remembered_checksum(path: Path, stamp: tuple[int, ...]) -> str:
    return checksum(path)
