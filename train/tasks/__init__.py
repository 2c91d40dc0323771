"""The tasks: our four, and those that other packages list under an entry point."""

import importlib.metadata
from typing import Any

from train.tasks.task import Task

ENTRY_POINT = "keras_attr.tasks"


def tasks() -> dict[str, Task[Any]]:
    # Imported here, since the tasks themselves import the modules that ask for this list.
    from train.tasks.ldva.da.task import Adaptation
    from train.tasks.ldva.fsl.task import FewShot
    from train.tasks.ldva.gzsl.task import ZeroShot
    from train.tasks.transfer.task import Transfer

    plug_ins = [entry.load() for entry in importlib.metadata.entry_points(group=ENTRY_POINT)]
    kinds: list[type[Task[Any]]] = [ZeroShot, FewShot, Adaptation, Transfer, *plug_ins]
    return {kind.name: kind() for kind in kinds}
