import concurrent.futures
import os
import subprocess
import sys
import time

import numpy as np
import pytest

from keras_attr import UsageError
from keras_attr.features.cache import (
    LIMIT_VARIABLE,
    DamagedFeatures,
    FeatureCache,
    cached_folder,
    checksum,
    features_folder,
    trim,
)

DIGESTS = [f"{number:032x}" for number in range(4)]
VALUES = np.arange(1, 401, dtype=np.float16).reshape(4, 100)
MEGABYTE = 10**6


def zero_the_middle(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2 + 2)
        file.write(bytes(8))


DAMAGES = {
    "zeroed": zero_the_middle,
    "truncated": lambda path: os.truncate(path, path.stat().st_size - 3),
    "emptied": lambda path: os.truncate(path, 0),
    "missing": os.unlink,
}


@pytest.fixture
def root(tmp_path):
    return tmp_path / "cache[1]"


def features(root):
    return FeatureCache(features_folder(root, "pixels", 1), {"summary": ((100,), "float16")})


def write_a_megabyte(folder):
    (folder / "deep").mkdir()
    (folder / "deep" / "graph").write_bytes(b"x" * MEGABYTE)


def last_used(path, days_ago):
    os.utime(path, (time.time() - days_ago * 86_400,) * 2)
    return path


def old_folder(root, key, days_ago):
    return last_used(cached_folder(root, "kind", key, write_a_megabyte).path, days_ago)


@pytest.mark.parametrize("damage", DAMAGES.values(), ids=DAMAGES)
@pytest.mark.parametrize("suffix", ["rows", "keys"])
def test_damaged_records_are_lacking_until_they_are_added_again(root, suffix, damage):
    features(root).add(DIGESTS, {"summary": VALUES})
    damage(next(root.rglob(f"*.{suffix}")))
    cache = features(root)
    lacking = cache.lacks(DIGESTS)
    assert lacking.any()
    with pytest.raises(DamagedFeatures):
        cache.read(DIGESTS)
    cache.add(np.array(DIGESTS)[lacking], {"summary": VALUES[lacking]})
    np.testing.assert_array_equal(features(root).read(DIGESTS)["summary"], VALUES)


def test_one_damaged_record_costs_only_itself(root):
    features(root).add(DIGESTS, {"summary": VALUES})
    zero_the_middle(next(root.rglob("*.rows")))
    assert features(root).lacks(DIGESTS).tolist() == [False, False, True, False]


def test_keys_out_of_order_never_give_another_images_features(root):
    features(root).add(DIGESTS, {"summary": VALUES})
    next(root.rglob("*.keys")).write_text("\n".join(DIGESTS[1:]))
    assert features(root).lacks(DIGESTS).all()


@pytest.mark.parametrize("damage", DAMAGES.values(), ids=DAMAGES)
@pytest.mark.parametrize("name", ["deep/graph", ".checksums.json"])
def test_a_damaged_folder_is_made_again(root, name, damage):
    first = cached_folder(root, "kind", "key", write_a_megabyte)
    damage(first.path / name)
    again = cached_folder(root, "kind", "key", write_a_megabyte)
    assert again.checksums == first.checksums == {"deep/graph": checksum(again.path / "deep/graph")}


def test_a_folder_is_made_once_however_many_ask(root):
    calls = []

    def make(folder):
        calls.append(folder)
        time.sleep(0.1)
        write_a_megabyte(folder)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        paths = set(pool.map(lambda _: cached_folder(root, "kind", "key", make).path, range(4)))
    assert len(calls) == len(paths) == 1
    assert calls[0] not in paths


def test_a_failure_leaves_no_folder(root):
    with pytest.raises(ZeroDivisionError):
        cached_folder(root, "kind", "key", lambda folder: (write_a_megabyte(folder), 1 / 0))
    assert not list(root.rglob("graph"))


def test_the_limit_drops_what_was_used_least_recently(root, monkeypatch):
    monkeypatch.setenv(LIMIT_VARIABLE, "0.0035")
    paths = [old_folder(root, key, days) for key, days in (("a", 9), ("b", 8), ("c", 7))]
    cached_folder(root, "kind", "a", write_a_megabyte)
    cached_folder(root, "kind", "d", write_a_megabyte)
    assert [path.exists() for path in paths] == [True, False, True]


def test_adding_features_makes_room_but_spares_what_is_in_use(root, monkeypatch):
    idle, held = old_folder(root, "idle", 1), cached_folder(root, "kind", "a", write_a_megabyte)
    monkeypatch.setenv(LIMIT_VARIABLE, "0")
    cache = features(root)
    for row in range(4):
        cache.add([DIGESTS[row]], {"summary": VALUES[[row]]})
    np.testing.assert_array_equal(cache.read(DIGESTS)["summary"], VALUES)
    assert (idle.exists(), held.path.exists()) == (False, True)


def test_what_another_process_reads_is_spared_until_it_is_killed(root, monkeypatch):
    path = old_folder(root, "key", 1)
    program = (
        "import pathlib, sys; from keras_attr.features.cache import cached_folder;"
        "held = cached_folder(pathlib.Path(sys.argv[1]), 'kind', 'key', None);"
        "print(flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program, root], **pipes) as reader:
        reader.stdout.readline()
        monkeypatch.setenv(LIMIT_VARIABLE, "0")
        trim(root)
        assert path.exists()
        reader.kill()
    trim(root)
    assert not path.exists()
    assert not list(root.rglob("*.lease"))


def test_earlier_releases_entries_age_out_and_nothing_else_is_touched(root, monkeypatch):
    key = "0123456789abcdef01234567"
    stale = [f"litert/v2-{key}.tflite", f"litert/v2-{key}.link", f"graphs/{key}.pb"]
    stale += [f"features/v2-{key}-litert_int8-summary/a.rows", "features/v2-pixels-28/a.rows"]
    others = [f"downloads/v3-{key}01234567/a", "records/cub/a", "graphs/mine.pb", "notes.txt"]
    others += ["features/v2-final/a.npy", "litert/mine.tflite"]
    for name in stale + others:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("content")
    monkeypatch.setenv(LIMIT_VARIABLE, "0")
    trim(root)
    assert [name for name in stale + others if (root / name).exists()] == others


def test_a_limit_that_is_no_number_is_named(root, monkeypatch):
    monkeypatch.setenv(LIMIT_VARIABLE, "5GB")
    with pytest.raises(UsageError, match=f"{LIMIT_VARIABLE} is a number of gigabytes"):
        trim(root)
