"""What Label Studio's exports write in place of plain rows, file names and labels."""

import collections
import json
import posixpath
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from input_pipelines.documents import JSON_START
from keras_attr.errors import InputError

# A list of tasks, whole or as JSON-MIN.
JSON_SIGNS = JSON_START + rb'\[.*?"(annotation_id|annotations|completions)"\s*:'
UNKNOWN = "?"

_METADATA = {"id", "annotationid", "annotator", "createdat", "updatedat", "leadtime", "agreement"}
_LABEL_KEYS = ("choices", "taxonomy", "labels")
_ADDRESS = re.compile(r"(?:^|/)data/(?:upload/|local-files/?\?d=)|^[a-z][a-z0-9]+://", re.I)
_LOCAL_FILE = re.compile(r"local-files/?\?d=([^&]*)")
_UPLOAD_PREFIX = re.compile(r"(?:^|/)upload/(?:\d+/)?[0-9a-f]{8}-([^/]+)$")


def bookkeeping(headings: Iterable[str]) -> set[str]:
    """Returns Label Studio's columns about the annotation. Another tool's table has none."""
    by_key = {re.sub(r"[\W_]", "", heading.lower()): heading for heading in headings}
    if not {"annotationid", "annotator"} <= set(by_key):
        return set()
    return {heading for key, heading in by_key.items() if key in _METADATA}


def paths_in(address: str) -> list[str]:
    """The paths that an address may stand for, the likeliest first. A plain name has none."""
    if not _ADDRESS.search(address):
        return []
    local = _LOCAL_FILE.search(address)
    path = unquote(local[1] if local else address.partition("?")[0])
    # An upload is stored under eight random digits, and the user's own copy has none.
    upload = _UPLOAD_PREFIX.search(path)
    return [path, posixpath.basename(path), upload[1]] if upload else [path]


def as_uploaded(file_name: str) -> str:
    """Removes spaces and punctuation from a name, as Label Studio does on upload."""
    return re.sub(r"[^-\w.]", "", file_name.strip().replace(" ", "_"))


def labels_in(cell: str) -> list[str] | None:
    """The labels of several choices, a taxonomy or regions. None for any other text."""
    if not cell.startswith(("{", "[")) or "{" not in cell:
        return None
    try:
        results = json.loads(cell)
    except (ValueError, RecursionError):
        return None
    found = [
        # A taxonomy gives the path to each choice.
        " > ".join(map(str, label)) if isinstance(label, list) else str(label)
        for result in (results if isinstance(results, list) else [results])
        if isinstance(result, dict)
        for key, labels in result.items()
        if key.endswith(_LABEL_KEYS) and isinstance(labels, list)
        for label in labels
    ]
    return found if found or results == {"choices": []} else None


def is_whole_export(tasks: Sequence[dict[str, Any]]) -> bool:
    return any("data" in task and task.keys() & {"annotations", "completions"} for task in tasks)


def annotations_of(task: dict[str, Any]) -> list[Any]:
    """Those that were not skipped. Any that are marked as ground truth outrank the others."""
    given = task.get("annotations") or task.get("completions") or []
    given = [item for item in given if not (item.get("was_cancelled") or item.get("skipped"))]
    return [item for item in given if item.get("ground_truth")] or given


def flattened(path: Path, tasks: Sequence[Any]) -> tuple[list[dict[str, object]], list[str]]:
    """Returns a record for each annotation, as JSON-MIN has them, and the questions."""
    records, questions = [], dict[str, None]()
    for number, task in enumerate(tasks, 1):
        try:
            facts = {k: v for k, v in task["data"].items() if not isinstance(v, dict | list)}
            answers = [_answers(item.get("result") or []) for item in annotations_of(task)]
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path}: task {number} is not as Label Studio writes it.") from error
        questions |= dict.fromkeys(name for answer in answers for name in answer)
        records += [facts | answer | {"annotation_id": 1, "annotator": ""} for answer in answers]
        records += [] if answers else [facts | {"annotation_id": "", "annotator": ""}]
    if not questions:
        raise InputError(f"{path}: none of its tasks has been given a choice or a label.")
    return records, list(questions)


def _answers(results: Sequence[Any]) -> dict[str, object]:
    by_question = collections.defaultdict(list)
    for result in results:
        value = {k: v for k, v in (result.get("value") or {}).items() if k.endswith(_LABEL_KEYS)}
        if any(value.values()):
            by_question[str(result["from_name"])].append(value)
    answers: dict[str, object] = dict(by_question)
    for question, (first, *more) in by_question.items():
        if not more and len(first.get("choices", ())) == 1:
            answers[question] = first["choices"][0]
    return answers


def agreed(cells: Sequence[str], has_tags: bool) -> str | None:
    """Returns the majority's answer for one image, tag by tag for tags. None for a tie."""
    if len(set(cells)) == 1:
        return cells[0]
    if not has_tags:
        (first, most), *others = collections.Counter(filter(None, cells)).most_common(2)
        return None if others and others[0][1] == most else first
    lists = [
        [cell] if cell and labels_in(cell) is None else labels_in(cell) or [] for cell in cells
    ]
    votes = collections.Counter(tag for tags in lists for tag in set(tags))
    if len(cells) / 2 in votes.values():
        return None
    return json.dumps({"choices": sorted(t for t, n in votes.items() if n > len(cells) / 2)})
