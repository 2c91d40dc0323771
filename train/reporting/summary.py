"""What a finished run says in the terminal."""

import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from input_pipelines.datasets import is_built_in
from keras_attr.errors import first_few
from keras_attr.heads.evidence import in_words
from keras_attr.names import counted
from train.reporting.wording import ON_METHOD

Results = Mapping[str, Any]


def summary_lines(results: Results, dataset: str | None, scores: bool = True) -> Iterator[str]:
    """For a folder: what to expect, what was left out, and what to do. Others get every score.

    A run of an earlier release lacks most keys.
    """
    yield from (f"WARNING: {warning}" for warning in results.get("warnings", ()))
    yield from _what_to_expect(results)
    is_folder = not (dataset and is_built_in(dataset)) and "headline" in results
    for name, value in (results["metrics"] if scores and not is_folder else {}).items():
        yield f"  {name:<22}{value:9.{2 if abs(value) >= 1 else 3}f}"
    for entry in results.get("left_out", ()):
        yield f"Left out, {entry['reason']} ({entry['count']:,}): {first_few(entry['names'], 3)}"
    yield from (
        f"Note: {n}" for n in results["notes"] if not (is_folder and n.startswith(ON_METHOD))
    )
    if is_folder:
        yield from (f"Next: {step}" for step in _next_steps(results))


def _what_to_expect(results: Results) -> Iterator[str]:
    if "headline" in results:
        yield results["headline"]
    if points := results.get("operating_points"):
        yield "Accepting more false alarms, with --false-alarms, finds this share of the defects:"
        yield "  False alarms   Defects found"
        yield from (f"  {one['false_alarms']:11g}%  {one['found']:13.0f}%" for one in points)
    if (share := results["metrics"].get("within_one_step")) is not None:
        yield f"If these are grades, {share:.0f}% of the answers are right or one step off."
    yield from (step["sentence"] for step in results.get("steps", ()))
    if views := results.get("views"):
        yield f"It judges images {in_words(views)}."
    for column in results.get("columns", ()):
        yield f"{column['name']}: {column.get('headline', 'It has no score.')}"
    if promise := results.get("promise"):
        yield promise["sentence"]


def _next_steps(results: Results) -> Iterator[str]:
    gain = round(results.get("twice_the_labels", 0))
    worth = f" Twice the labels would probably add about {counted(gain, 'point')}." if gain else ""
    if weak := [row["name"] for row in results.get("needs_images", ())]:
        yield f"add images of {first_few(weak, 3)}, and run again.{worth}"
    elif gain:
        yield f"add images of every class, and run again.{worth}"
    if results.get("mistakes") or results.get("missed") or results.get("flagged_good"):
        yield "look at its mistakes in the report. Some may turn out to be wrong labels."
    if results["export"]:
        model = shlex.quote(str(Path(results["export"]).parent))
        yield f"try it on new images with `keras-attr serve {model}`, or `keras-attr predict`."
