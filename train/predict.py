"""Prints an exported model's classes and probabilities for images.

python -m train.predict saved_models/gzsl-cub bird.jpg
"""

import argparse
import dataclasses
import io
import json
import logging
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from input_pipelines.shots import batches_of, holds_images, shots_in
from keras_attr import atomic
from keras_attr.core.kind import Kind
from keras_attr.drift import LEAST_IMAGES
from keras_attr.errors import InputError
from keras_attr.exported_model import ExportedModel
from keras_attr.heads.corrections import parse_corrections
from keras_attr.heads.evidence import in_words
from keras_attr.kinds import KINDS
from keras_attr.names import printable
from keras_attr.store.manifest import Manifest
from train.commands import console
from train.commands.console import not_a_formula
from train.commands.exports import add_engine_flag, command_parser
from train.curation.sorting import check_destination, sort_into

_LOG = logging.getLogger("train.predict")
# File systems allow 255 bytes a name, or 143 when encrypted.
_STEM_BYTES = 100
_SHORTEST_STEP = 0.01  # A frame's name has its time to two decimals.


Answer = dict[str, Any]


def main(argv: Sequence[str] | None = None) -> int:
    parser = command_parser("predict", __doc__)
    add = parser.add_argument
    add("images", nargs="+", type=Path, metavar="IMAGE_OR_FOLDER", help="or a clip or an archive")
    add(
        "--every",
        type=float,
        default=1,
        metavar="SECONDS",
        help="between a clip's frames; default: 1",
    )
    add("--top-k", type=int, metavar="N", help="default: 5 classes, or every tag")
    add("--format", choices=("table", "csv", "json"), default="table")
    add(
        "--explain",
        type=Path,
        metavar="DIR",
        help="draw the evidence, the parts and the nearest training images there",
    )
    add(
        "--unknown-threshold",
        type=float,
        metavar="X",
        help="flag images whose unknown score is higher; default: the model's own",
    )
    add(
        "--correct",
        action="append",
        default=[],
        metavar="ATTRIBUTE=VALUE",
        help="for a zero-shot model: what you know of the images, as in stripes=yes; repeatable",
    )
    add("--sort-into", type=Path, metavar="DIR", help="copy each image to a folder for its class")
    add("--link", action="store_true", help="with --sort-into: make links, and no copies")
    add_engine_flag(parser)
    flags = parser.parse_args(argv)
    return console.run_command(lambda: _predict(flags))


def _predict(flags: argparse.Namespace) -> None:
    if flags.top_k is not None and flags.top_k < 1:
        raise InputError(f"--top-k must be at least 1. Received: {flags.top_k}")
    if flags.link and not flags.sort_into:
        raise InputError("--link needs --sort-into DIR.")
    if not flags.every >= _SHORTEST_STEP:
        raise InputError(f"--every must be at least {_SHORTEST_STEP}. Received: {flags.every}")
    if (flags.sort_into or flags.explain) and any(map(holds_images, flags.images)):
        raise InputError("--sort-into and --explain need image files, and no clip or archive.")
    if flags.correct and flags.explain:
        raise InputError("--explain shows what the image alone says, so it takes no --correct.")
    corrections = parse_corrections(flags.correct)
    files_only = bool(flags.sort_into or flags.explain)
    shots = [shot for path in flags.images for shot in shots_in(path, flags.every, files_only)]
    paths = [shot.path for shot in shots]
    if flags.sort_into:
        check_destination(flags.sort_into, flags.images)
    model = ExportedModel(flags.model, engine=flags.engine)
    kind = KINDS[Manifest.read(model.path).kind]
    if flags.sort_into and not kind.noun:
        raise InputError(
            f"--sort-into needs a model with labels, and this one gives {kind.labels}."
        )
    watch = model.drift_watch() if len(paths) >= LEAST_IMAGES else None
    options = {"unknown_threshold": flags.unknown_threshold, "watch": watch}
    predictions = []
    for batch in batches_of(shots):
        predictions += model.predict(batch, flags.top_k, correct=corrections, **options)
    if watch and watch.verdict().state == "drifted":
        _LOG.warning("%s", watch.verdict().message)
    answers = []
    for number, (shot, prediction) in enumerate(zip(shots, predictions, strict=True), 1):
        path = shot.path
        answer = {"image": str(path), **dataclasses.asdict(prediction)}
        if shot.seconds is not None:
            answer["seconds"] = shot.seconds
        if prediction.error:
            _LOG.warning("Skipping %s: %s", printable(path), printable(prediction.error))
        elif flags.explain:
            answer |= _explained(model, path, flags.explain / _picture_name(number, path))
        answers.append(answer)
    skipped = sum(bool(answer["error"]) for answer in answers)
    if skipped == len(answers):
        raise InputError("None of the images is readable.")
    if skipped:
        _LOG.warning("%d of %d images were skipped.", skipped, len(answers))
    if flags.explain and not any(answer.get("nearest") for answer in answers):
        _LOG.info(
            "The most similar training images are not shown. An export holds no pictures, and this "
            "machine's cache has none of this model's."
        )
    if flags.sort_into:
        sort_into(flags.sort_into, paths, predictions, link=flags.link)
    if flags.format == "table":
        lines = [[] if found.error else kind.describe(found) for found in predictions]
        _print_table(answers, lines)
    elif flags.format == "csv":
        _print_csv(answers, kind)
    else:
        print(json.dumps(answers, indent=2))


def _picture_name(number: int, path: Path) -> str:
    stem = os.fsencode(path.stem)[:_STEM_BYTES].decode(sys.getfilesystemencoding(), "ignore")
    return f"{number}-{stem}.png"


def _explained(model: ExportedModel, path: Path, picture: Path) -> Answer:
    from train.reporting.explanation import draw_explanation

    explanation = model.explain(path)
    picture.parent.mkdir(parents=True, exist_ok=True)
    drawn = io.BytesIO()
    draw_explanation(path, explanation).save(drawn, "PNG")
    picture = atomic.write_without_replacing(picture, drawn.getvalue())
    reasons = [
        {"attribute": name, "lead": lead, "present": present, "place": explanation.place_of(name)}
        for name, lead, present in explanation.reasons
    ]
    return {
        "picture": str(picture),
        "runner_up": explanation.runner_up,
        "reasons": reasons,
        "views": explanation.views,
        "nearest": [
            {"image": example.name, "label": example.label} for example in explanation.nearest
        ],
    }


def _reasons(answer: Answer) -> str:
    return "; ".join(
        ("" if r["present"] else "not ") + r["attribute"] for r in answer.get("reasons", [])
    )


def _print_table(answers: list[Answer], descriptions: list[list[str]]) -> None:
    for answer, lines in zip(answers, descriptions, strict=True):
        if answer["error"]:
            continue
        score = "" if answer["unknown_score"] is None else f", score {answer['unknown_score']:.2f}"
        remark = f"  (unknown: unlike every class{score})" if answer["unknown"] else ""
        remark = remark or "  (review: a person should look)" * answer["review"]
        print(printable(answer["image"]) + remark)
        for line in lines:
            print(printable(f"  {line}"))
        if answer["ask_about"]:
            flag = shlex.quote(f"{answer['ask_about']}=yes")
            print(printable(f"  To settle it, add --correct {flag}, or the same with no."))
        if answer.get("views"):
            print(f"  It went {in_words(answer['views'])}.")
        if reasons := _reasons(answer):
            print(printable(f"  Ahead of {answer['runner_up']} by: {reasons}"))
        if nearest := [f"{row['image']} ({row['label']})" for row in answer.get("nearest", ())]:
            print(printable(f"  Most like: {', '.join(nearest)}"))
        if "picture" in answer:
            print(f"  Picture: {printable(answer['picture'])}")


def _print_csv(answers: list[Answer], kind: Kind) -> None:
    from input_pipelines.tables.writing import to_csv

    timed = ["seconds"] * any("seconds" in answer for answer in answers)
    if "labels" in kind.outputs:
        rows = _rows_by_label(answers, timed)
    else:
        rows = _rows_by_image(
            answers, [*kind.outputs, "unknown", "unknown_score", "review", "error", *timed]
        )
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file name that is not UTF-8 is written as the bytes that it has.
        sys.stdout.reconfigure(errors="surrogateescape")
    print(to_csv(rows), end="")


def _rows_by_image(answers: list[Answer], keys: list[str]) -> list[Any]:
    rows = [
        (not_a_formula(answer["image"]), *(_cell(answer.get(key)) for key in keys))
        for answer in answers
    ]
    return [("image", *keys), *rows]


def _rows_by_label(answers: list[Answer], more_keys: list[str]) -> list[Any]:
    header = ("image", "rank", "label", "probability", "unknown", "reasons", "error")
    of_image = ["review", "answers", "defect", "defect_score", *more_keys]
    rows: list[Any] = [(*header, "unknown_score", "present", *of_image)]
    for answer in answers:
        image, more = not_a_formula(answer["image"]), [_cell(answer.get(key)) for key in of_image]
        if answer["error"]:
            rows.append((image, "", "", "", "", "", answer["error"], "", "", *more))
        ranked = zip(answer["labels"], answer["probabilities"], strict=True)
        for rank, (label, probability) in enumerate(ranked, 1):
            reasons = _reasons(answer) if rank == 1 else ""
            present = None if answer["present"] is None else label in answer["present"]
            cells = (probability, answer["unknown"], reasons, "", answer["unknown_score"], present)
            rows.append((image, rank, label, *map(_cell, cells), *more))
    return rows


def _cell(value: object) -> object:
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    return "" if value is None else round(value, 6) if isinstance(value, float) else value


if __name__ == "__main__":
    console.run_program(main)
