"""What a task hands back."""

import dataclasses

from keras_attr.core.model import Model
from keras_attr.reporting.findings import Findings


@dataclasses.dataclass(frozen=True)
class Outcome:
    model: Model
    findings: Findings
    refit_dropped: bool = False  # The recipe asked for a refit, and the model is without it.
    devices: int = 1
    device_kind: str = "CPU"
    precision: str | None = None  # Of the backbone in training, if that is not the model's.
