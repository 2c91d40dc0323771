"""The process behind the workbench's Export: a run that tells its stages and result as JSON lines.

Its one argument holds the arguments of `train.api.train`, as JSON.
"""

import contextlib
import dataclasses
import json
import logging
import sys
from pathlib import Path
from typing import Any

from train import api
from train.commands import console
from train.curation.export_job import ExportResult

_WHY_NO_SCORE = ("No score", "Scores are left out")


def score_in(results: dict[str, Any]) -> str:
    """Returns the run's score as a sentence, or the reason why it has none."""
    reasons = (note for note in results["notes"] if note.startswith(_WHY_NO_SCORE))
    return results["headline"] if results["expected"] else next(reasons, results["headline"])


def exported(result: api.Result) -> ExportResult:
    results, held_back = result.results, result.results["held_back"]
    score, warnings = score_in(results), list(results["warnings"])
    if held_back:
        warnings.append(f"This model is kept, but not served: {held_back['reason']}.")
    model = result.export.parent if result.export else Path(held_back["path"])
    report = (result.out / "report.html").resolve()
    return ExportResult(score, warnings, str(report), str(model.resolve()))


def main() -> int:
    pipe = sys.stdout

    def tell(message: dict[str, Any]) -> None:
        print(json.dumps(message), file=pipe, flush=True)

    class Stages(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            tell({"stage": record.getMessage()})

    stages = logging.getLogger("train.stages")
    stages.handlers, stages.propagate = [Stages()], False
    stages.setLevel(logging.DEBUG)

    def run() -> None:
        with contextlib.redirect_stdout(sys.stderr):
            result = api.train(**json.loads(sys.argv[1]))
        tell(dataclasses.asdict(exported(result)))

    return console.run_command(run)


if __name__ == "__main__":
    console.run_program(main)
