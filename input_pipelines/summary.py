"""Says what was read: the classes, tags or numbers, the split, and what was left out."""

import logging

import numpy as np

from input_pipelines.image_set import SOURCE, TEST, TRAIN, VALIDATION, ImageSet
from keras_attr.core.labels import UNKNOWN, LabelType
from keras_attr.errors import first_few
from keras_attr.names import printable
from keras_attr.regions import Boxes

_LOG = logging.getLogger(__name__)

_SPLITS = (SOURCE, TRAIN, VALIDATION, TEST, "")
_ROW_MEANS = {"boxes": "counts its objects", "masks": "is its share of the labelled pixels"}


def summary(images: ImageSet) -> dict[str, object]:
    """Returns what `describe` prints, in JSON's types. The counts are by split."""
    return {
        "name": images.name,
        "images": len(images),
        "splits": _by_split(images, np.ones(len(images), bool)),
        "own_split": images.has_user_split,
        "groups": len(set(images.groups)),
        "grouped_by": list(images.grouped_by),
        "perhaps_grouped_by": images.doubtful_groups.origin if images.doubtful_groups else None,
        "classes": _classes(images),
        **_regions(images),
        "tags": _tags(images),
        "numbers": _numbers(images),
        "left_out": [{"reason": why, "names": list(names)} for why, names, _ in images.left_out],
    }


def describe(images: ImageSet, kind: LabelType, most_rows: int | None = None) -> list[str]:
    """The lines of a heading and a table, whose rows are the tags or else the classes.

    For boxes it counts each class's objects, and for masks it gives their share of the pixels.
    """
    of_tags, of_regions = kind == "tags", kind in ("boxes", "masks")
    counts = _tags(images) if of_tags else _classes(images) if kind != "numbers" else {}
    plural, is_one = "classes" if of_regions else kind, of_regions and len(counts) == 1
    totals = _by_split(images, np.ones(len(images), bool))
    heading = f"{images.name}{' (synthetic)' * images.synthetic}: {len(images):,} images"
    heading += f", {len(counts):,} {'class' if is_one else plural}" if counts else ""
    heading += f" of {kind}" if of_regions else ""
    heading += f"; {images.missing:,} missing" if images.missing else ""
    lines = [heading + ("; the test split is yours." if images.has_user_split else ".")]
    if numbers := _numbers(images):
        spread = (
            "{count:,} numbers in {name!r}, from {min:.10g} to {max:.10g}; median {median:.10g}."
        )
        lines.append("  " + spread.format(**numbers))

    rows = [(printable(name), by_split) for name, by_split in counts.items()][:most_rows]
    if kind == "classes" and counts and (unknown := images.labels == UNKNOWN).any():
        rows.append(("(no label)", _by_split(images, unknown)))
    rows.append(("(all images)", totals))
    width = min(max(len(name) for name, _ in rows), 40)
    splits = [split for split in totals if split]

    def line(name: str, cells: list[str]) -> str:
        return f"  {name:<{width}}" + "".join(f"{cell:>12}" for cell in cells)

    lines.append(line("", ["total", *splits]))
    if of_regions:
        amounts = _amounts(images)
        columns = [amounts.sum(axis=0), *(amounts[images.splits == s].sum(axis=0) for s in splits)]
        for label, (name, _) in enumerate(rows[:-1]):
            lines.append(line(name, [_amount(column, label, kind) for column in columns]))
    for name, by_split in rows[-1:] if of_regions else rows:
        sums = [sum(by_split.values()), *(by_split.get(split, 0) for split in splits)]
        lines.append(line(name, [f"{count:,}" for count in sums]))
    if of_regions:
        lines.append(f"  A class's row {_ROW_MEANS[kind]}.")
    if most_rows is not None and len(counts) > most_rows:
        lines.append(f"  --dry-run lists the other {len(counts) - most_rows:,} {plural}.")
    if images.is_folder:
        lines += _remarks(images, counts if not of_tags else {})
    return [printable(line) for line in lines]


def describe_unlabelled(images: ImageSet) -> str:
    return f"{len(images):,} images without a label are learned from too, and never scored."


def describe_left_out(images: ImageSet) -> list[str]:
    return [
        printable(f"{images.name}: {len(names):,} left out ({reason}): {first_few(names, 3)}")
        for reason, names, _ in images.left_out
    ]


def warn_of_left_out(images: ImageSet) -> None:
    for line in describe_left_out(images):
        _LOG.warning("%s", line)


def _remarks(images: ImageSet, classes: dict[str, dict[str, int]]) -> list[str]:
    remarks = []
    distinct, groups = len(set(images.digests)), len(set(images.groups))
    if distinct < len(images):
        remarks.append(f"  {len(images) - distinct:,} are copies of another file, and count once.")
    if images.grouped_by:
        remarks.append(
            f"  Images of one thing stay together, by {' and '.join(images.grouped_by)}: "
            f"{groups:,} groups. --group-column names another column, or none."
        )
    elif groups < distinct:
        remarks.append(f"  Bursts, edited copies and named groups make {groups:,} groups of them.")
    if doubt := images.doubtful_groups:
        remarks.append(
            f"  Going by {doubt.origin}, they may show only {len(set(doubt.groups)):,} things. "
            "--group-column names the column that says so, or none."
        )
    small = [name for name, counts in classes.items() if set(counts) == {TRAIN}]
    if small and set(images.splits) != {TRAIN}:
        remarks.append(f"  Used for training only: {first_few(small)}.")
    return remarks


def _by_split(images: ImageSet, chosen: np.ndarray) -> dict[str, int]:
    splits = images.splits[chosen].tolist()
    return {split: splits.count(split) for split in _SPLITS if split in splits}


def _classes(images: ImageSet) -> dict[str, dict[str, int]]:
    """Counts the images that show each class, by split."""
    if images.regions is not None:
        shown = zip(images.classes, _amounts(images).T > 0, strict=True)
        return {name: _by_split(images, column) for name, column in shown}
    return {
        name: _by_split(images, images.labels == label) for label, name in enumerate(images.classes)
    }


def _amounts(images: ImageSet) -> np.ndarray:
    """`[rows, classes]` of objects or pixels."""
    amounts = np.zeros((len(images), len(images.classes)), np.int64)
    for row, found in enumerate(() if images.regions is None else images.regions):
        amounts[row] = 0 if found is None else found.amounts(len(images.classes))
    return amounts


def _amount(amounts: np.ndarray, label: int, kind: LabelType) -> str:
    if kind == "boxes":
        return f"{amounts[label]:,}"
    share = amounts[label] / max(amounts.sum(), 1)
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def _regions(images: ImageSet) -> dict[str, object]:
    """Each class's objects or pixels, for a set that has boxes or masks."""
    if images.regions is None:
        return {}
    unit = "objects" if any(isinstance(one, Boxes) for one in images.regions) else "pixels"
    return {unit: dict(zip(images.classes, _amounts(images).sum(axis=0).tolist(), strict=True))}


def _numbers(images: ImageSet) -> dict[str, object] | None:
    if images.values is None or not len(values := images.values[~np.isnan(images.values)]):
        return None
    return {
        "name": images.value_name,
        "count": len(values),
        "min": float(values.min()),
        "max": float(values.max()),
        "median": float(np.median(values)),
    }


def _tags(images: ImageSet) -> dict[str, dict[str, int]]:
    """Counts the images that have each tag, by split."""
    if images.attributes is None:
        return {}
    columns = zip(images.attribute_names, images.attributes.T, strict=True)
    return {name: _by_split(images, column == 1) for name, column in columns}
