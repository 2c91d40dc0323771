"""Finds likely wrong labels, duplicates, images of no class and unreadable files.

    keras-attr audit my_photos --out audit

The folder needs no labels. CSV has the columns `image`, `finding`, `score`, `label`,
`suggested` and `other`, with the worst first within each finding:

- `label`: a ridge regression on all the other images gives this one the `suggested` class. The
  score is that class's lead. Over 0.5 the label is likely wrong, and from 0.25 the image is
  perhaps just hard.
- `duplicate`: it is the same picture as `other`, perhaps resized, compressed or cropped by up
  to 16% of a side. The score is their likeness up to 1, plus 1 for different labels and 1 for
  different splits.
- `outlier`: it is far less like its three nearest images than is usual. The score is 1 if it is
  like nothing at all.
- `unreadable`: it is damaged or absent. JSON's `note` gives the reason.

A label is called wrong only where the model can judge it. On held-out images, it must recognise
70% of the label's class, tell that class from the suggested one 85% of the time, and be right
on 80% of the answers that are at least as sure. That fails where the backbone does not see the
difference, where a hard class has few labels, and where about a fifth of the labels are wrong.

It does not find recoloured copies, nor four or more strange images that resemble each other.
Among more than 4,000 images, the search for neighbours is approximate.
"""

import dataclasses
import json
import logging
import os
from collections.abc import Sequence
from pathlib import Path

from input_pipelines.datasets import is_built_in
from input_pipelines.folders import ReadOptions, read_folder
from input_pipelines.folders.unpacking import root_of_names
from input_pipelines.grouping import copies_in
from input_pipelines.packed.spool import SPOOL
from input_pipelines.tables.writing import to_csv
from keras_attr import atomic, recipes
from keras_attr.features.cache import default_cache_dir
from keras_attr.names import printable
from train.commands import console
from train.commands.console import not_a_formula
from train.commands.flags import add_backbone_flag, add_data_flags, add_label_flags, add_recipe_flag
from train.commands.parsers import documented_parser
from train.curation.auditing import Finding, findings_of, why_unreadable
from train.curation.encoding import PileEncoder
from train.experiment.data import open_built_in
from train.experiment.request import check_data_name, default_data_dir
from train.reporting.audit_page import render_audit, sections_of

__all__ = ["Finding", "audit"]

PathLike = str | os.PathLike[str]

_LOG = logging.getLogger("train.audit")
_MOST_PRINTED = 20


def audit(
    dataset: PathLike,
    *,
    out: PathLike | None = None,
    labels: PathLike | None = None,
    label_column: str | Sequence[str] = (),
    labels_from_names: bool = False,
    labels_from_folders: bool = False,
    backbone: str | None = None,
    data_dir: PathLike | None = None,
    cache_dir: PathLike | None = None,
    allow_missing: bool = False,
    recipe: str = "tuned",
) -> list[Finding]:
    """Does what `keras-attr audit` does. Each kind of finding comes worst first."""
    name = dataset if isinstance(dataset, str) else os.path.abspath(dataset)
    check_data_name(name)
    recipes.checked(recipe)
    cache = SPOOL.cache = Path(cache_dir or default_cache_dir())
    options = ReadOptions(
        Path(labels) if labels else None,
        (label_column,) if isinstance(label_column, str) else tuple(label_column),
        labels_from_names,
        labels_from_folders,
        # A listed image that is absent is one of the findings.
        allow_missing or not is_built_in(name),
        labels_optional=True,
        as_found=True,
    )
    if is_built_in(name):
        raw = Path(data_dir) if data_dir else default_data_dir()
        images = open_built_in(name, options, raw, cache, split_classes=False)
    else:
        images = read_folder(Path(name), options)
    if not (images.classes or images.attribute_names):
        _LOG.warning(
            "No labels were found, so none are checked. --labels TABLE, --label-column NAME or "
            "--labels-from-names says where they are."
        )
    console.quieten_tensorflow()
    views = PileEncoder(backbone, cache).views_for_labels(images, recipe)
    found = findings_of(
        images,
        views,
        copies_in(images),
        lambda file: why_unreadable(root_of_names(Path(name)) / file),
    )
    if found.cannot_judge:
        _LOG.warning("%s", printable(found.cannot_judge))
    if out:
        atomic.write_bytes(Path(out, "audit.html"), render_audit(images, found).encode())
        table = atomic.write_without_replacing(
            Path(out, "audit.csv"), _as_csv(found.findings).encode()
        )
        _LOG.info("The findings are in %s.", table)
    return found.findings


def main(argv: Sequence[str] | None = None) -> int:
    parser = documented_parser("audit", __doc__)
    add = parser.add_argument
    add("dataset", metavar="DATASET", help="a folder or a built-in name, as for run")
    add(
        "--format",
        choices=("table", "csv", "json"),
        default="table",
        help="how to print the result; default: table",
    )
    add(
        "--out", type=Path, metavar="DIR", help="write audit.html, with the pictures, and audit.csv"
    )
    add_label_flags(parser)
    add_recipe_flag(parser, "fast never tries a second backbone; default: tuned")
    add_backbone_flag(parser)
    add_data_flags(parser)
    flags = vars(parser.parse_args(argv))
    form = flags.pop("format")

    def report() -> None:
        findings = audit(**flags)
        if form == "table":
            _print_table(findings, flags["out"])
        elif form == "csv":
            print(_as_csv(findings), end="")
        else:
            print(json.dumps([dataclasses.asdict(finding) for finding in findings], indent=2))

    return console.run_command(report)


def _as_csv(findings: Sequence[Finding]) -> str:
    rows = [
        (
            not_a_formula(f.image),
            f.finding,
            round(f.score, 4),
            f.label,
            f.suggested,
            not_a_formula(f.other),
        )
        for f in findings
    ]
    return to_csv([("image", "finding", "score", "label", "suggested", "other"), *rows])


def _print_table(findings: Sequence[Finding], out: Path | None) -> None:
    for heading, listed in sections_of(findings):
        print(f"{heading.title}: {len(listed) or 'none'}")
        for finding in listed[:_MOST_PRINTED]:
            remarks = [
                finding.label and f"labelled {finding.label}",
                finding.suggested and f"looks like {finding.suggested}",
                finding.other and f"a copy of {finding.other}",
                "" if finding.finding == "label" else finding.note,  # The heading says it.
            ]
            print(printable(f"  {finding.image}  {', '.join(filter(None, remarks))}".rstrip()))
        if len(listed) > _MOST_PRINTED:
            print(f"  --format csv lists the other {len(listed) - _MOST_PRINTED:,}.")
    print(
        f"Pictures: {out / 'audit.html'}" if out else "Add --out DIR for a page with the pictures."
    )


if __name__ == "__main__":
    console.run_program(main)
