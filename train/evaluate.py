"""Scores a model on labelled images, with a row for each class or tag.

    keras-attr evaluate my_model checked_photos

Images of a class that the model lacks count as mistakes. Files that it learned from, which it
knows by their bytes, are left out. With `--split`, or if there are no others, they are scored
with a warning. It also gives the share of images that was `answered` without review, and the
share `right_among_answered`.
"""

import json
from collections.abc import Sequence
from typing import Any

from keras_attr.names import counted, printable
from train import api
from train.commands import console
from train.commands.exports import command_parser
from train.commands.flags import add_scoring_flags
from train.reporting.wording import metric_name, metric_value


def main(argv: Sequence[str] | None = None) -> int:
    parser = command_parser("evaluate", __doc__)
    add_scoring_flags(parser)
    flags = vars(parser.parse_args(argv))
    show = _print_json if flags.pop("format") == "json" else _print_table
    return console.run_command(lambda: show(api.evaluate(**flags)))


def _print_json(results: dict[str, Any]) -> None:
    print(json.dumps(results, indent=2))


def _print_table(results: dict[str, Any]) -> None:
    images, known = counted(results["images"], "image"), results["trained_on"] or "none"
    print(f"The model was scored on {images}. It had learned from {known} of them.")
    for name, value in results["metrics"].items():
        print(printable(f"  {metric_name(name):<28}{metric_value(name, value):>9}"))
    if (lacking := results.get("lacking")) and lacking["images"]:
        print(
            f"{lacking['images']} images are of classes that the model lacks, and count as "
            f"mistakes. It flagged {lacking['flagged_unknown']} of them as unknown."
        )
    for scored in results.get("columns", [results]):
        column = f"{scored['name']}: " if "name" in scored else ""
        for row in filter(lambda row: row["count"], scored.get("classes", [])):
            right = f"It got {row['recall']:.1f}% of {counted(row['count'], 'image')} right."
            print(printable(f"  {column}{row['name']}: {right}"))
    for row in results.get("per_class", []):
        scores = [(key, value) for key, value in row.items() if key != "name" and value is not None]
        cells = (f"{metric_name(key).lower()} {round(value, 1):,}" for key, value in scores)
        print(printable(f"  {row['name']}: {', '.join(cells)}"))
    if "attributes" in results:
        print(f"  {'F-measure':>9}{'Average precision':>19}{'Accuracy':>10}{'Images':>8}  Tag")
    for row in results.get("attributes", []):
        f1, precision, accuracy = (
            "–" if row[key] is None else f"{row[key]:.1f}"
            for key in ("f1", "average_precision", "accuracy")
        )
        counts = f"{f1:>9}{precision:>19}{accuracy:>10}{row['positives']:>8}"
        print(f"  {counts}  {printable(row['name'])}")


if __name__ == "__main__":
    console.run_program(main)
