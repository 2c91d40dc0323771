"""Scores two versions of a model on the labelled images that neither has learned from.

    keras-attr compare my_model checked_photos --versions 2 held-back/1

It prints the difference in accuracy, averaged over classes, with a paired 95% interval. It also
lists each class's change, and the images that were fixed and broken. For tags, having and
lacking each tag count as two classes. For numbers it compares the mean error.
"""

import json
from collections.abc import Sequence
from typing import Any

from keras_attr.kinds import KINDS
from keras_attr.names import counted, printable
from train import api
from train.commands import console
from train.commands.exports import command_parser
from train.commands.flags import add_scoring_flags

_MOST_PRINTED = 20


def main(argv: Sequence[str] | None = None) -> int:
    parser = command_parser("compare", __doc__)
    add_scoring_flags(parser)
    parser.add_argument(
        "--versions",
        nargs=2,
        metavar=("A", "B"),
        help="numbers, or folders such as held-back/1; default: the last two",
    )
    flags = vars(parser.parse_args(argv))
    show = _print_json if flags.pop("format") == "json" else _print_table
    return console.run_command(lambda: show(api.compare(**flags)))


def _print_json(results: dict[str, Any]) -> None:
    print(json.dumps(results, indent=2))


def _print_table(results: dict[str, Any]) -> None:
    (first, second), images = results["versions"], counted(results["images"], "image")
    metric = KINDS[results["kind"]].metric
    before, after = metric.in_words(results["before"]), metric.in_words(results["after"])
    averaged = ", averaged over classes" * (len(results["classes"]) > 1)
    print(f"On {images}, version {first} {before} and version {second} {after}{averaged}.")
    verdicts = {"better": "is better", "worse": "is worse"}
    verdict = verdicts.get(results["verdict"], "is not clearly better or worse")
    difference, low, high = (metric.signed(results[key]) for key in ("difference", "low", "high"))
    print(
        f"The difference is {difference} (likely {low} to {high}), so version {second} {verdict}."
    )
    for row in results["classes"]:
        before, after = metric.formatted(row["before"]), metric.formatted(row["after"])
        images = counted(row["images"], "image")
        print(printable(f"  {row['name']} went from {before} to {after}, on {images}."))
    for kind, got in (("fixed", "better"), ("broken", "worse")):
        print(f"Answers that got {got}: {len(results[kind]) or 'none'}")
        for row in results[kind][:_MOST_PRINTED]:
            change = f"The answer was {row['before']}, and is now {row['after']}."
            print(printable(f"  {row['image']} is labelled {row['truth']}. {change}"))
        if len(results[kind]) > _MOST_PRINTED:
            print(f"  --format json lists the other {len(results[kind]) - _MOST_PRINTED:,}.")


if __name__ == "__main__":
    console.run_program(main)
