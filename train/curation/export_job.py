"""Trains or shrinks the workbench's model in a process of its own, and remembers how it ended."""

import contextlib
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
from keras_attr import atomic
from keras_attr.errors import InputError

Command = Literal["train", "shrink"]

STEPS: dict[Command, Sequence[str]] = {
    "train": ("Reading the images", "Looking at them", "Learning and scoring", "Writing the model"),
    "shrink": ("Reading the images", "Teaching the smaller model, and writing it"),
}
_STEP_OF_STAGE = {"encode": 1, "train": 2, "tune": 2, "score": 2, "export": 3, "teach": 1}


@dataclasses.dataclass(frozen=True)
class ExportResult:
    """`score` says in sentences what to expect, or why that is not known yet."""

    score: str
    warnings: Sequence[str]
    report: str
    model: str
    sizes: Sequence[str] = ()  # Those to which shrinking would make it smaller.
    version: str = ""  # The folder of this export, within `model`.


@dataclasses.dataclass(frozen=True)
class ExportState:
    """It is `stopped` if the server ended while it ran."""

    stage: Literal["idle", "running", "done", "failed", "stopped"] = "idle"
    step: int = 0  # In `STEPS`.
    subject: str = ""  # The question that was exported, or the size that was shrunk to.
    columns: Sequence[str] = ()
    revision: str = ""  # Of the labels, when it started.
    result: ExportResult | None = None
    error: str = ""

    @classmethod
    def stored(cls, fields: Mapping[str, Any]) -> "ExportState":
        result = fields["result"] and ExportResult(**fields["result"])
        stage = "stopped" if fields["stage"] == "running" else fields["stage"]
        return cls(**{**fields, "stage": stage, "result": result})


class ExportJob:
    """The last export and its shrinking. A hidden file beside the labels keeps both."""

    def __init__(self, folder: Path, options: Mapping[str, str | None]) -> None:
        """`options` are further arguments of `train.api.train`."""
        self._folder, self._options = folder.resolve(), options
        table = answers_file(self._folder)
        self._record = table.with_name(f".{table.stem}.export.json")
        self._process: subprocess.Popen[str] | None = None
        self._lock, self._is_stopping = threading.RLock(), False
        self.thread: threading.Thread | None = None
        self._states = self._recorded()

    @property
    def state(self) -> ExportState:
        return self._states["train"]

    def status(self) -> dict[str, Any]:
        """Returns what `ExportPanel` draws."""
        train, shrink = (
            dataclasses.asdict(self._states[command]) | {"steps": steps}
            for command, steps in STEPS.items()
        )
        return train | {"shrink": shrink}

    def start(self, arguments: dict[str, Any], revision: str, subject: str) -> None:
        """Calls `train.api.train` with the arguments, unless a job is running."""
        columns = arguments.get("label_column", ())
        with self._lock:
            if not self._is_running():
                self._states["shrink"] = ExportState()
                state = ExportState("running", 0, subject, columns, revision)
                self._begin("train", state, {**arguments, **self._options})

    def shrink(self, to: str) -> None:
        """Shrinks the last exported model on the folder's images, unless a job is running."""
        with self._lock:
            if self._is_running():
                return
            result = self.state.result
            if not (result and to in result.sizes):
                raise InputError(f"There is no model that can be made {to}. Export one first.")
            arguments = {"model": result.version, "pile": str(self._folder), "to": to}
            arguments["cache_dir"] = self._options.get("cache_dir") or ""
            self._begin("shrink", ExportState("running", subject=to), arguments)

    def stop(self) -> None:
        with self._lock:
            self._is_stopping = True
            if self._process:
                self._process.terminate()

    def run(self, command: Command, arguments: dict[str, Any]) -> tuple[ExportResult | None, str]:
        """Runs the process, and returns its result, or None if it failed, and its log."""
        # With -P, a train.py in the working folder does not hide this package.
        program = [sys.executable, "-P", "-m", "train.label_export", command, json.dumps(arguments)]
        result = None
        with tempfile.TemporaryFile() as log:
            self._process = subprocess.Popen(
                program, stdout=subprocess.PIPE, stderr=log, encoding="utf-8"
            )
            with self._process as process:
                assert process.stdout
                for message in map(json.loads, process.stdout):
                    if "stage" in message:
                        step = _STEP_OF_STAGE.get(message["stage"], 0)
                        self._update(command, step=max(self._states[command].step, step))
                    else:
                        result = ExportResult(**message)
            log.seek(0)
            return result, log.read().decode(errors="replace")

    def _is_running(self) -> bool:
        return any(state.stage == "running" for state in self._states.values())

    def _begin(self, command: Command, state: ExportState, arguments: dict[str, Any]) -> None:
        self._states[command] = state
        self._update(command)
        self.thread = threading.Thread(target=self._finish, args=(command, arguments), daemon=True)
        self.thread.start()

    def _finish(self, command: Command, arguments: dict[str, Any]) -> None:
        try:
            result, log = self.run(command, arguments)
        except (OSError, ValueError) as error:
            result, log = None, str(error)
        if result:
            self._update(command, stage="done", result=result)
        elif self._is_stopping or "Interrupted" in log[-200:]:  # Ctrl-C reaches the process too.
            self._update(command, stage="stopped")
        else:
            self._update(command, stage="failed", error=_reason_in(log))

    def _update(self, command: Command, **fields: Any) -> None:
        with self._lock:
            self._states[command] = dataclasses.replace(self._states[command], **fields)
            content = json.dumps(self._states, default=dataclasses.asdict).encode()
            with contextlib.suppress(OSError):  # The model matters more than this note of it.
                atomic.write_bytes(self._record, content)

    def _recorded(self) -> dict[Command, ExportState]:
        try:
            fields = json.loads(self._record.read_bytes())
            return {command: ExportState.stored(fields[command]) for command in STEPS}
        except (OSError, ValueError, TypeError, KeyError):
            return dict.fromkeys(STEPS, ExportState())


def _reason_in(log: str) -> str:
    _, is_explained, reason = f"\n{log}".rpartition("\nerror: ")
    if is_explained:
        return reason.strip()
    last_line = log.strip().rpartition("\n")[2]
    return f"It ended early. Its last message was: {last_line}" if last_line else "It was killed."
