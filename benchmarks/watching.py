"""Sends files through `predict --watch`, and kills it again and again.

Each file must have one row, with the right answer. A second run, which is not killed, shows the
memory, the delay and the idle load as the folder grows. The model is tiny, so the times are those
of everything but a backbone.
"""

import argparse
import collections
import csv
import random
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil

from tests.streams import COLOURS, coloured, tiny_model
from tests.support import encoded

_JPEGS = [encoded(coloured(number), "JPEG") for number in range(30)]
_FILES_A_SECOND = 250


def write_files(folder: Path, numbers: range) -> None:
    """Most go into one folder. Some are written in two halves, and some renamed into place."""
    unfinished = collections.deque[tuple[float, Path, bytes]]()
    for number in numbers:
        parent = folder / f"day-{number // 1000}" if number % 4 == 0 else folder
        parent.mkdir(parents=True, exist_ok=True)
        path, content = parent / f"{number}.jpg", _JPEGS[number % len(_JPEGS)]
        if number % 50 == 1:
            path.write_bytes(content[:-40])
            unfinished.append((time.monotonic() + 1, path, content[-40:]))
        elif number % 10 == 2:
            path.with_suffix(".part").write_bytes(content)
            path.with_suffix(".part").rename(path)
        else:
            path.write_bytes(content)
        time.sleep(1 / _FILES_A_SECOND)
        while unfinished and (unfinished[0][0] < time.monotonic() or number == numbers[-1]):
            _, late, rest = unfinished.popleft()
            with late.open("ab") as file:
                file.write(rest)


def start(model: Path, folder: Path, out: Path) -> psutil.Popen:
    command = [sys.executable, "-m", "train.predict", model, folder, "--watch", "--out", out]
    return psutil.Popen(command, stderr=subprocess.DEVNULL)


def count_rows(out: Path) -> int:
    return max(out.read_bytes().count(b"\n") - 1, 0) if out.exists() else 0


def wait_for_rows(process: psutil.Popen, out: Path, count: int) -> None:
    deadline = time.monotonic() + 300
    while count_rows(out) < count:
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.01)


def check(out: Path, files: int) -> None:
    with out.open(newline="") as file:
        rows = [(int(Path(row["image"]).stem), row["label"]) for row in csv.DictReader(file)]
    numbers = {number for number, _ in rows}
    wrong = sum(label != COLOURS[number % 3] for number, label in rows)
    faults = (files - len(numbers), len(rows) - len(numbers), wrong)
    print("{:,} rows: {} missing, {} repeated and {} wrong.".format(len(rows), *faults))
    assert not any(faults)


def with_kills(model: Path, folder: Path, files: int) -> None:
    out, chance, kills = folder.with_suffix(".csv"), random.Random(0), 0
    folder.mkdir()
    writer = threading.Thread(target=write_files, args=(folder, range(files)))
    writer.start()
    while count_rows(out) < files:
        process = start(model, folder, out)
        try:
            if kills % 4:  # The other kills come while it starts.
                wait_for_rows(process, out, count_rows(out) + 1)
            time.sleep(chance.uniform(0, 0.5))
        finally:
            process.kill()
            process.wait()
        kills += 1
    writer.join()
    print(f"It was killed {kills} times.")
    check(out, files)


def without_kills(model: Path, folder: Path, files: int) -> None:
    out, step = folder.with_suffix(".csv"), files // 5
    folder.mkdir()
    process = start(model, folder, out)
    print("\n| Files | Memory, MB | From a file to its row, s | Idle, % of a core |")
    try:
        for end in range(step, files + 1, step):
            write_files(folder, range(end - step, end - 5))
            wait_for_rows(process, out, end - 5)
            delays = []
            for number in range(end - 5, end):
                began = time.monotonic()
                write_files(folder, range(number, number + 1))
                wait_for_rows(process, out, number + 1)
                delays.append(time.monotonic() - began)
            load, memory = process.cpu_percent(3), process.memory_info().rss / 1e6
            print(f"| {end:,} | {memory:.1f} | {statistics.median(delays):.2f} | {load:.1f} |")
    finally:
        process.kill()
        process.wait()
    check(out, 5 * step)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=10_000, help="default: 10000")
    count = parser.parse_args().files
    with tempfile.TemporaryDirectory() as temporary:
        tiny = tiny_model(Path(temporary))
        with_kills(tiny, Path(temporary, "killed"), count)
        without_kills(tiny, Path(temporary, "steady"), count)
