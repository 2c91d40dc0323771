"""Runs `keras-attr run` on the answers so far, in a process of its own."""

import collections
import dataclasses
import subprocess
import sys
import tempfile
import threading
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Literal

from input_pipelines.tables.table import to_csv
from keras_attr.errors import InputError
from train.curation.advice import FEWEST_CHECKS
from train.curation.answers import SKIPPED


@dataclasses.dataclass(frozen=True)
class ExportState:
    stage: Literal["idle", "running", "done", "failed"] = "idle"
    lines: tuple[str, ...] = ()


class ExportJob:
    def __init__(self, folder: Path, flags: Sequence[str]) -> None:
        self._folder, self._flags = folder, flags
        self._process: subprocess.Popen[str] | None = None
        self.state = ExportState()

    def start(self, answers: Mapping[str, str], checks: Collection[str]) -> None:
        """The spot checks are the run's test split, if there are enough."""
        labels = {image: label for image, label in answers.items() if label != SKIPPED}
        if len(set(labels.values())) < 2:
            raise InputError("A model needs two classes.")
        if self.state.stage != "running":
            self.state = ExportState("running")
            threading.Thread(target=self._run, args=(labels, checks), daemon=True).start()

    def stop(self) -> None:
        if self._process:
            self._process.terminate()

    def _run(self, labels: Mapping[str, str], checks: Collection[str]) -> None:
        learned = collections.Counter(
            label for image, label in labels.items() if image not in checks
        )
        tested = {image for image in checks if learned[labels.get(image, SKIPPED)]}
        is_fair = len(tested) >= FEWEST_CHECKS
        rows = [
            (i, label, "test" if is_fair and i in tested else "train")
            for i, label in labels.items()
        ]
        try:
            with tempfile.TemporaryDirectory() as scratch:
                # A copy, since labelling goes on meanwhile.
                table = Path(scratch, "labels.csv")
                table.write_text(to_csv([("image", "label", "split"), *rows]), "utf-8")
                code, output, log = self._train(table)
        except OSError as error:
            code, output, log = 1, "", str(error)
        if code:
            self.state = ExportState("failed", tuple(log.strip().splitlines()[-2:]))
            return
        # Without spot checks, the run's score is of the chosen images.
        wanted = ("SavedModel:", "Report:", *(("Expect", "WARNING") if is_fair else ()))
        self.state = ExportState(
            "done", tuple(s for s in output.splitlines() if s.startswith(wanted))
        )

    def _train(self, table: Path) -> tuple[int, str, str]:
        # With -P, a train.py in the working folder does not hide this package.
        command = [
            sys.executable,
            "-P",
            "-m",
            "train.run",
            str(self._folder.resolve()),
            "--task",
            "fsl",
        ]
        self._process = subprocess.Popen(
            [*command, "--labels", str(table), *self._flags],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        )
        output, log = self._process.communicate()
        return self._process.returncode, output, log
