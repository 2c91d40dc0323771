"""What all the tabs must agree on: each class's number key, and what a renamed class is now."""

import dataclasses
import json
from collections.abc import Collection, Sequence
from pathlib import Path

from keras_attr import atomic
from train.curation.answers import Change
from train.curation.sheet import TAGS, YES

Keys = list[str | None]


@dataclasses.dataclass
class ClassNames:
    """One question's number keys and renamings. A removed class leaves None in `keys`."""

    keys: Keys = dataclasses.field(default_factory=list)
    renamed: dict[str, str] = dataclasses.field(default_factory=dict)

    def update(self, names: Collection[str]) -> None:
        """Takes in the table's classes. A new one gets the first free key."""
        known = set(self.keys)
        for name in names:
            if name in known:
                continue
            if None in self.keys:
                self.keys[self.keys.index(None)] = name
            else:
                self.keys.append(name)
        self.keys = [name if name in names else None for name in self.keys]
        self.renamed = {old: new for old, new in self.renamed.items() if old not in names}

    def rename(self, old: str, new: str) -> None:
        """Renames a class, which keeps its key. After a merge, the later keys move up."""
        if new in self.keys:
            self.keys = [name for name in self.keys if name not in (old, None)]
        else:
            self.keys = [new if name == old else name for name in self.keys]
        self.renamed = {first: new if last == old else last for first, last in self.renamed.items()}
        self.renamed[old] = new

    def with_current_names(
        self, changes: Sequence[Change], question: str, new_names: Collection[str]
    ) -> list[Change]:
        """Applies renamings to changes from a stale tab, other than to the `new_names`."""
        renamed = {old: new for old, new in self.renamed.items() if old not in new_names}
        if question == TAGS:
            changes = [
                dataclasses.replace(change, column=renamed.get(change.column, change.column))
                for change in changes
            ]
            # An image has a merged tag if it has either of the two.
            present = {(change.image, change.column) for change in changes if change.label == YES}
            return [c for c in changes if c.label == YES or (c.image, c.column) not in present]
        return [
            dataclasses.replace(
                change,
                was=change.was and renamed.get(change.was, change.was),
                label=change.label and renamed.get(change.label, change.label),
            )
            for change in changes
        ]


class ClassNamesFile:
    """Saves the keys and renamings. A damaged file is started afresh, as it holds no answer."""

    def __init__(self, table: Path) -> None:
        self._path = table.with_name(f".{table.stem}.names.json")
        try:
            self._content = self._path.read_bytes()
            self._questions = {
                question: ClassNames(list(fields["keys"]), dict(fields["renamed"]))
                for question, fields in json.loads(self._content).items()
            }
        except (OSError, ValueError, TypeError, KeyError, AttributeError):
            self._content, self._questions = b"", {}

    def __getitem__(self, question: str) -> ClassNames:
        return self._questions.setdefault(question, ClassNames())

    def save(self) -> None:
        content = json.dumps(self._questions, default=dataclasses.asdict).encode()
        if content != self._content:
            atomic.write_bytes(self._path, content)
            self._content = content
