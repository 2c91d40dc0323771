"""Turns answers into text, a batch at a time."""

import json
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from input_pipelines.tables.writing import to_csv
from keras_attr.core.kind import Kind
from keras_attr.heads.evidence import in_words
from keras_attr.names import printable
from train.commands.console import not_a_formula
from train.predicting.answering import Answer
from train.predicting.wording import Wording

FORMATS = ("table", "csv", "json", "jsonl", "coco")


class Format:
    """The output is `header`, then the `rows` of each batch, and then `footer()`."""

    header = ""

    def rows(self, answers: Sequence[Answer]) -> str:
        raise NotImplementedError

    def footer(self) -> str:
        return ""


class JsonLines(Format):
    def rows(self, answers: Sequence[Answer]) -> str:
        return "".join(json.dumps(answer.fields()) + "\n" for answer in answers)


class Json(Format):
    header, _separator = "[", "\n"

    def rows(self, answers: Sequence[Answer]) -> str:
        if not answers:
            return ""
        items = json.dumps([answer.fields() for answer in answers], indent=2)[2:-2]
        separator, self._separator = self._separator, ",\n"
        return separator + items

    def footer(self) -> str:
        return "\n]\n"


class Table(Format):
    """For people. Unreadable images are named on standard error, and with `with_errors` here."""

    def __init__(self, wording: Wording, with_errors: bool = False) -> None:
        self._wording, self._with_errors = wording, with_errors

    def rows(self, answers: Sequence[Answer]) -> str:
        lines = (line for answer in answers for line in self._lines(answer))
        return "".join((line if line.isprintable() else printable(line)) + "\n" for line in lines)

    def _lines(self, answer: Answer) -> Iterator[str]:
        found, more = answer.prediction, answer.more
        if found.error:
            if self._with_errors:
                yield f"{answer.shot.name}  (unreadable: {found.error})"
            return
        score = (
            "" if found.unknown_score is None else f", with a score of {found.unknown_score:.2f}"
        )
        remark = f"  (unknown: it is unlike the training images{score})" if found.unknown else ""
        yield answer.shot.name + (remark or "  (review: a person should look)" * found.review)
        for line in self._wording.in_full(found):
            yield f"  {line}"
        if found.ask_about:
            flag = shlex.quote(f"{found.ask_about}=yes")
            yield f"  To settle it, add --correct {flag} if the image shows that, or =no if not."
        if more.get("views"):
            yield f"  The model judged it {in_words(more['views'])}."
        if reasons := _reasons(more):
            yield f"  These attributes put it ahead of {more['runner_up']}: {reasons}"
        if nearest := [f"{row['image']} ({row['label']})" for row in more.get("nearest", ())]:
            yield f"  The most similar training images: {', '.join(nearest)}"
        if "picture" in more:
            yield f"  Picture: {more['picture']}"


class Csv(Format):
    """A row for each of an image's best `most_labels` labels, or one if the model has none."""

    def __init__(
        self, kind: Kind, most_labels: int, more_columns: Sequence[str], classes: Sequence[str] = ()
    ) -> None:
        self._most_labels, self._amounts = most_labels, kind.amounts
        if kind.amounts:
            columns = [
                *map(self._column_for, classes),
                "unknown",
                "unknown_score",
                "review",
                "error",
            ]
        elif "labels" in kind.outputs:
            columns = ["rank", "label", "probability", "unknown", "reasons", "error"]
            columns += ["unknown_score", "present", "review", "answers", "defect", "defect_score"]
            columns += ["tags"] * ("present" in kind.outputs)
            columns += ["defect_kind"] * ("defect" in kind.outputs)
        else:
            columns = [*kind.outputs, "unknown", "unknown_score", "review", "error"]
        self._columns = ["image", *columns, *more_columns]
        self.header = to_csv([self._columns])

    def rows(self, answers: Sequence[Answer]) -> str:
        rows = (row for answer in answers for row in self._rows(answer))
        return to_csv([_cell(row.get(column)) for column in self._columns] for row in rows)

    def _column_for(self, name: str) -> str:
        """As in "count: cell". With its prefix, no class can take another column's name."""
        return f"{self._amounts.removesuffix('s')}: {name}"

    def _rows(self, answer: Answer) -> Iterator[dict[str, Any]]:
        found, row = answer.prediction, answer.fields()
        row |= {"image": not_a_formula(answer.shot.name), "reasons": None, "present": None}
        row |= {key: not_a_formula(row[key]) for key in row.keys() & {"drawn", "mask_file"}}
        row |= {self._column_for(n): value for n, value in (row.get(self._amounts) or {}).items()}
        if found.present is not None:
            row["tags"] = "; ".join(found.present)
        if not found.labels:
            yield row | {"unknown": None} if found.error and "label" in self._columns else row
        for rank, label in enumerate(found.labels[: self._most_labels], 1):
            yield row | {
                "rank": rank,
                "label": label,
                "probability": found.probabilities[rank - 1],
                "reasons": _reasons(answer.more) if rank == 1 else None,
                "present": None if found.present is None else label in found.present,
            }


def _reasons(more: dict[str, Any]) -> str:
    reasons = more.get("reasons", ())
    return "; ".join(("" if r["present"] else "not ") + r["attribute"] for r in reasons)


def _cell(value: object) -> object:
    if isinstance(value, float):
        return round(value, 6)
    return json.dumps(value, ensure_ascii=False) if isinstance(value, (dict, list)) else value
