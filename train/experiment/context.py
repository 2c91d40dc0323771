"""What every stage of a run has to hand."""

import contextlib
import dataclasses
import hashlib
import logging
import time
from collections.abc import Iterator
from typing import Any, Generic

import numpy as np
from tqdm import tqdm

from keras_attr.progress import progress_bar
from keras_attr.store.version import Version
from train.experiment.request import Request
from train.experiment.run_folder import RunFolder
from train.experiment.workers import Workers
from train.recipes.fields import RecipeKind
from train.reporting.board import Board

# The workbench follows a run by these.
_STAGES = logging.getLogger("train.stages")


def named_seed(seed: int, *names: object) -> int:
    """Randomness comes from the run's seed and a name, and never from what ran before."""
    digest = hashlib.sha256(repr((seed, *names)).encode()).digest()
    return int.from_bytes(digest[:4]) >> 2


@dataclasses.dataclass(frozen=True)
class RunContext(Generic[RecipeKind]):
    request: Request
    recipe: RecipeKind
    cluster: Workers
    folder: RunFolder
    board: Board
    seconds: dict[str, float] = dataclasses.field(default_factory=dict)
    # A cache of what is slow to build, keyed by its settings. Several runs may share it.
    shelf: dict[object, Any] = dataclasses.field(default_factory=dict)

    served: Version | None = None  # The version of this data that the run is to replace.

    def seed(self, *names: object) -> int:
        return named_seed(self.request.seed, *names)

    def rng(self, *names: object) -> np.random.Generator:
        return np.random.default_rng(self.seed(*names))

    @contextlib.contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        """Adds the block's time to the stage's, less that of any stage within it."""
        _STAGES.debug(stage)
        start, booked = time.monotonic(), sum(self.seconds.values())
        yield
        spent = time.monotonic() - start - (sum(self.seconds.values()) - booked)
        self.seconds[stage] = self.seconds.get(stage, 0) + spent

    def progress(self, stage: str, total: int, unit: str, done: int = 0) -> tqdm:
        return progress_bar(stage, total, unit, done, shown=self.cluster.is_chief)
