"""Tells whether a labelling tool showed the photographs upright, or as they are stored."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from typing import TypeVar

from input_pipelines.boxes.formats import Annotated
from input_pipelines.boxes.frame import Frame
from input_pipelines.folders.index import FolderIndex
from keras_attr import parallel
from keras_attr.errors import InputError
from keras_attr.names import counted
from keras_attr.progress import SECONDS_UNSHOWN, progress_bar

_BOXES_ON = "KERAS_ATTR_BOXES_ON"

_Result = TypeVar("_Result")


@dataclasses.dataclass
class View:
    """How the tool showed one photograph."""

    presumed_stored: bool
    # Whether its labels go by it as it is stored, and not as EXIF turns it. None is "unclear".
    as_stored: set[bool | None] = dataclasses.field(default_factory=set)

    def frame_for(self, frame: Frame, entry: Annotated) -> Frame:
        as_stored = frame.is_stored_size(entry.size)
        if frame.is_turned and not entry.is_upright:
            self.as_stored.add(as_stored)
        return frame.as_shown(self.presumed_stored if as_stored is None else as_stored)


def each_photograph(
    index: FolderIndex, rows: Sequence[int], work: Callable[[int, View], _Result], verb: str
) -> list[_Result]:
    """Does `work` for each row, and again where other photographs prove its view wrong."""
    boxes_on = os.environ.get(_BOXES_ON, "")
    if boxes_on not in ("", "stored", "upright"):
        raise InputError(f"{_BOXES_ON} must be stored or upright. Received: {boxes_on!r}")
    results, views = [], {row: View(boxes_on == "stored") for row in rows}
    with progress_bar(verb, len(rows), "photograph", delay=SECONDS_UNSHOWN) as bar:
        for result in parallel.in_order(lambda r: work(r, views[r]), rows, parallel.worker_count()):
            results.append(result)
            bar.update()
    unclear = [row for row in rows if None in views[row].as_stored]
    if boxes_on or not unclear:
        return results
    # The photographs that lie on their side show what the tool did.
    shown = {as_stored for view in views.values() for as_stored in view.as_stored} - {None}
    if len(shown) != 1:
        raise InputError(
            f"{index.folder}: EXIF turns or mirrors {counted(len(unclear), 'photograph')}, such as "
            f"{index.names[unclear[0]]}, and {index.origin} do not say whether they were "
            f"drawn before or after that. Set {_BOXES_ON}=upright if the labelling tool showed "
            f"them as a photo viewer does, or {_BOXES_ON}=stored if it showed them turned."
        )
    return [
        work(row, View(True)) if shown == {True} and None in views[row].as_stored else result
        for row, result in zip(rows, results, strict=True)
    ]
