"""Runs `keras-attr run` on the answers so far, in a process of its own."""

import dataclasses
import json
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from input_pipelines.folders.unpacking import answers_file
from keras_attr.errors import InputError
from train.curation.sheet import TAGS, YES, Sheet

STEPS = ("Reading the images", "Looking at them", "Learning and scoring", "Writing the model")
_STEP_OF_STAGE = {"encode": 1, "train": 2, "tune": 2, "score": 2, "export": 3}


@dataclasses.dataclass(frozen=True)
class ExportResult:
    """`score` is a sentence: what to expect, or why that is not known yet."""

    score: str
    warnings: Sequence[str]
    report: str
    model: str


@dataclasses.dataclass(frozen=True)
class ExportState:
    stage: Literal["idle", "running", "done", "failed"] = "idle"
    step: int = 0  # In `STEPS`.
    columns: Sequence[str] = ()
    revision: str = ""  # Of the table, when it started.
    result: ExportResult | None = None
    error: str = ""


def exported_columns(sheet: Sheet, question: str) -> list[str]:
    """Returns the columns to train on: the tags in use, or all that have two classes."""
    if question == TAGS:
        return [tag for tag, column in sheet.tags.items() if YES in column.values()]
    return [name for name in sheet.classes if len(sheet.members(name)) > 1]


def run_arguments(folder: Path, sheet: Sheet, question: str) -> dict[str, Any]:
    """Returns the arguments of `train.api.train`, which ignore sub-folders and absent images."""
    columns = exported_columns(sheet, question)
    if not columns:
        raise InputError("A model needs two classes, or a tag.")
    return {
        "task": "transfer" if question == TAGS else "fsl" if len(columns) == 1 else "columns",
        "dataset": str(folder),
        "labels": str(answers_file(folder)),
        "label_column": columns,
        "allow_missing": True,
    }


class ExportJob:
    def __init__(self, folder: Path, options: Mapping[str, str | None]) -> None:
        """`options` are further arguments of `train.api.train`."""
        self._folder, self._options = folder.resolve(), options
        self._process: subprocess.Popen[str] | None = None
        self.thread: threading.Thread | None = None
        self.state = ExportState()

    def start(self, sheet: Sheet, question: str, revision: str) -> None:
        if self.state.stage == "running":
            return
        arguments = {**run_arguments(self._folder, sheet, question), **self._options}
        self.state = ExportState("running", columns=arguments["label_column"], revision=revision)
        self.thread = threading.Thread(target=self._run, args=(arguments,), daemon=True)
        self.thread.start()

    def stop(self) -> None:
        if self._process:
            self._process.terminate()

    def _run(self, arguments: dict[str, Any]) -> None:
        try:
            result, log = self.train(arguments)
        except (OSError, ValueError) as error:
            result, log = None, str(error)
        if result:
            self.state = dataclasses.replace(self.state, stage="done", result=result)
            return
        _, is_explained, reason = f"\n{log}".rpartition("\nerror: ")
        if not is_explained:
            reason = f"The run ended early. Its last words: {log.strip().rpartition(chr(10))[2]}"
        self.state = dataclasses.replace(self.state, stage="failed", error=reason.strip())

    def train(self, arguments: dict[str, Any]) -> tuple[ExportResult | None, str]:
        """Runs the training, and returns its result, or None if it failed, and its log."""
        # With -P, a train.py in the working folder does not hide this package.
        command = [sys.executable, "-P", "-m", "train.label_export", json.dumps(arguments)]
        result = None
        with tempfile.TemporaryFile() as log:
            self._process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=log, encoding="utf-8"
            )
            with self._process as process:
                assert process.stdout
                for message in map(json.loads, process.stdout):
                    if "stage" in message:
                        step = max(self.state.step, _STEP_OF_STAGE.get(message["stage"], 0))
                        self.state = dataclasses.replace(self.state, step=step)
                    else:
                        result = ExportResult(**message)
            log.seek(0)
            return result, log.read().decode(errors="replace")
