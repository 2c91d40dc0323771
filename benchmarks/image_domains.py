"""Four domains whose attributes were labelled image by image, as folders."""

import collections
import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks.small_sets import data_folder
from input_pipelines.folders import read_folder
from input_pipelines.tables.writing import to_csv

_COLUMNS = ("baseColour", "gender", "usage", "season")
_FEWEST_OF_EACH_ANSWER = 25


def write_domains(root: Path) -> list[Path]:
    products, by_domain = data_folder() / "field/products", collections.defaultdict(list)
    with (products / "styles.csv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            by_domain[row["masterCategory"].lower()].append(row)
    for name, rows in by_domain.items():
        counts = collections.Counter((column, row[column]) for row in rows for column in _COLUMNS)
        tags = [
            (column, value)
            for (column, value), count in sorted(counts.items())
            if value and min(count, len(rows) - count) >= _FEWEST_OF_EACH_ANSWER
        ]
        _write(
            root / name,
            [f"{column}: {value}" for column, value in tags],
            [products / "images" / f"{row['id']}.jpg" for row in rows],
            [[int(row[column] == value) for column, value in tags] for row in rows],
        )
    folder = data_folder() / "field/safety_gear"
    gear = read_folder(folder)
    assert gear.attributes is not None
    files = [folder / name for name in gear.images]
    _write(root / folder.name, gear.attribute_names, files, gear.attributes.tolist())
    return [root / name for name in (*sorted(by_domain), folder.name)]


def _write(
    folder: Path, tags: Sequence[str], files: Sequence[Path], labels: Iterable[Sequence[int]]
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        (folder / file.name).write_bytes(file.read_bytes())
    rows = [[file.name, *own] for file, own in zip(files, labels, strict=True)]
    (folder / "attributes.csv").write_text(to_csv([["image", *tags], *rows]), "utf-8")
