"""The process behind the workbench's Export and Shrink. It tells its stages and result as JSON.

Its arguments are `train` or `shrink`, and then that function's arguments as JSON.
"""

import contextlib
import dataclasses
import json
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from input_pipelines.folders import open_images
from input_pipelines.folders.indexing import index_pile
from input_pipelines.for_fitting import dataset_of
from keras_attr import presets
from keras_attr.exported_model import load
from keras_attr.kinds import KINDS
from keras_attr.shrinking import shrink as shrinking
from keras_attr.store.manifest import Manifest
from keras_attr.store.version import Version
from train import api
from train.commands import console
from train.curation.export_job import ExportResult

_STAGES = logging.getLogger("train.stages")
_WHY_NO_SCORE = ("No score", "Scores are left out")


def score_in(results: dict[str, Any]) -> str:
    """Returns the run's score as a sentence, or the reason why it has none."""
    reasons = (note for note in results["notes"] if note.startswith(_WHY_NO_SCORE))
    return results["headline"] if results["expected"] else next(reasons, results["headline"])


def train(**arguments: Any) -> ExportResult:
    result = api.train(**arguments)
    results, held_back = result.results, result.results["held_back"]
    score, warnings = score_in(results), list(results["warnings"])
    if held_back:
        warnings.append(f"This model is kept, but not served: {held_back['reason']}.")
    version = (result.export or Path(held_back["path"])).resolve()
    sizes = (
        _smaller_sizes(Manifest.read(version), arguments.get("backbone")) if result.export else ()
    )
    model, report = version.parent if result.export else version, result.out / "report.html"
    return ExportResult(score, warnings, str(report.resolve()), str(model), sizes, str(version))


def _smaller_sizes(manifest: Manifest, backbone: str | None) -> Sequence[str]:
    if not KINDS[manifest.kind].climbs:
        return ()
    is_small = backbone in (None, presets.DEFAULT_BACKBONE) and "reader" not in manifest.encoders
    return ("tiny",) if is_small else shrinking.SIZES


def shrink(model: str, pile: str, to: str, cache_dir: str) -> ExportResult:
    if cache_dir:
        os.environ["KERAS_ATTR_CACHE"] = cache_dir
    console.quieten_tensorflow()
    teacher = Version(Path(model))
    folder = shrinking.folder_for(teacher, to, None, None)
    images = dataset_of(open_images(index_pile(Path(pile))))
    _STAGES.debug("teach")
    student = load(shrinking.shrink(teacher, [images], to, None, folder).version)
    warnings = [student.warning] if student.warning else []
    if student.held_back:
        warnings.append(console.not_served(student.held_back, student.path))
    place = student.path if student.held_back else folder
    return ExportResult("\n".join(student.report), warnings, "", str(place))


def main() -> int:
    pipe = sys.stdout

    def tell(message: dict[str, Any]) -> None:
        print(json.dumps(message), file=pipe, flush=True)

    class Stages(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            tell({"stage": record.getMessage()})

    _STAGES.handlers, _STAGES.propagate = [Stages()], False
    _STAGES.setLevel(logging.DEBUG)

    def run() -> None:
        arguments = json.loads(sys.argv[2])
        with contextlib.redirect_stdout(sys.stderr):
            result = train(**arguments) if sys.argv[1] == "train" else shrink(**arguments)
        tell(dataclasses.asdict(result))

    return console.run_command(run)


if __name__ == "__main__":
    console.run_program(main)
