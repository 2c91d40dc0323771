"""How a folder is to be read."""

import dataclasses
from pathlib import Path

from keras_attr.core.labels import LabelType
from keras_attr.errors import InputError


@dataclasses.dataclass(frozen=True)
class Reading:
    # What the user said about the labels.
    table: Path | None = None
    columns: tuple[str, ...] = ()
    from_names: bool = False
    from_folders: bool = False
    allow_missing: bool = False
    group_column: str | None = None  # None recognises columns and takes; "none" uses neither.

    # What the caller needs.
    kind: LabelType | None = None  # None lets the data decide.
    labels_optional: bool = False  # Images without a label are kept.
    allow_empty_classes: bool = False
    keep_split: bool = True
    as_found: bool = False  # Copies across splits stay, and any number of files may be unreadable.
    skim: bool = False  # Of a large image only the header is checked, which is many times quicker.
    # The flags may be meant for another folder of the run, so they apply only where they can.
    shares_flags: bool = False

    def __post_init__(self) -> None:
        given = {
            "--labels" if self.table else "--label-column": bool(self.table or self.columns),
            "--labels-from-names": self.from_names,
            "--labels-from-folders": self.from_folders,
        }
        if len(flags := [flag for flag in given if given[flag]]) > 1:
            raise InputError(f"Give either {flags[0]} or {flags[1]}.")
        if self.table and not self.table.is_file():
            raise InputError(f"The table {self.table} does not exist.")

    @property
    def names_labels(self) -> bool:
        """Whether the user said where the labels are."""
        return bool(self.table or self.columns or self.from_names or self.from_folders)
