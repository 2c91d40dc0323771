"""Recognises the columns that say which images show one thing."""

import re
from typing import NamedTuple

from input_pipelines.grouping import FILMS, NO_GROUPING, PEOPLE, THINGS, words_of
from input_pipelines.tables import cells
from input_pipelines.tables.table import Table
from keras_attr.label_cells import is_blank
from keras_attr.names import name_key

_SURE = ("group", *PEOPLE, *FILMS, *THINGS)
# Their images may be alike for reasons that have nothing to do with the class, or may not.
_LIKELY = (
    *("product", "sku", "part", "session", "visit", "scene", "batch", "lot", "plate", "plot"),
    *("field", "farm", "site", "location", "hospital", "camera", "device", "photographer", "user"),
)
# Without "id" these may as well count the people in a picture, or name its kind.
_VAGUE = {"person", "animal", "plant", "object", "sample", "scan", "series", "sequence", "seq"}
_NAMING = "id|uid|uuid|instanceuid|no|nr|num|number|name|code|key|ref|idx|index|file|path|#"
_HEADING = re.compile(rf"(?:source|src|parent)?({'|'.join(_SURE + _LIKELY)})({_NAMING})?")
# The numbers of these are about the labels, or about the image alone.
_OF_LABELS = {"class", "label", "category", "species", "breed", "target"}
_NO_THINGS = _OF_LABELS | {"annotator", "image", "frame"}
_NOBODY = {"", "unknown", "none", "-1"}


class GroupColumn(NamedTuple):
    name: str
    keys: list[str]  # One for each row, and empty where nothing is said.
    sure: bool
    given: bool = False
    is_film: bool = False


def group_columns(table: Table, asked: str | None = None) -> list[GroupColumn]:
    """Finds the columns of groups, the likeliest first. `asked` names one, or is "none"."""
    if asked and name_key(asked) == NO_GROUPING:
        return []
    given = given_group_column(table, asked)
    first = [GroupColumn(given, cells.read_groups(table, given), True, True)] if given else []
    ranked = [_recognised(table, name) for name in table.columns if name != given and not asked]
    return first + [column for _, column in sorted(filter(None, ranked))]


def given_group_column(table: Table, asked: str | None) -> str | None:
    """The column that the user named, or else the one called `group`."""
    if asked and name_key(asked) != NO_GROUPING:
        return table.find(asked)
    name = table.find("group")
    # AwA has an attribute of that name, and two groups would be of no use for splitting.
    return None if name and cells.holds_flags(table.columns[name]) else name


def holds_identifiers(table: Table, name: str) -> bool:
    """Whether a column says which person, thing or image a row is, and not what it shows."""
    words, column = words_of(name), table.columns[name]
    if not words or not _OF_LABELS.isdisjoint(words):
        return False
    if words[-1] in ("id", "uid", "uuid", "serial", "barcode", "timestamp"):
        return True
    if len(words) > 1 and re.fullmatch(_NAMING, words[-1]) and len(set(column)) == len(column):
        return all(re.search(r"\d", text) for text in column)
    found = _recognised(table, name)
    return bool(found and found[1].sure)


def _recognised(table: Table, name: str) -> tuple[int, GroupColumn] | None:
    words, column = words_of(name), table.columns[name]
    known = _HEADING.fullmatch("".join(words))
    other_id = len(words) > 1 and words[-1] == "id" and _NO_THINGS.isdisjoint(words)
    if not (known or other_id) or cells.holds_flags(column):
        return None
    values = {text for text in set(column) if not is_blank(text)}
    values = {text for text in values if name_key(text) not in _NOBODY}
    keys = [f"{name} {name_key(text)}" if text in values else "" for text in column]
    if not known:
        return len(_SURE + _LIKELY), GroupColumn(name, keys, sure=False)

    noun, naming = known.groups()
    # "item" holds either items' numbers or their kinds, such as shoe and hat.
    numbered = all(re.search(r"\d", text) for text in values)
    identifies = naming not in (None, "name") or (numbered and noun not in _VAGUE)
    sure = noun in _SURE and (identifies or noun in ("patient", "participant", "video", "clip"))
    column_found = GroupColumn(name, keys, sure and len(values) > 1, is_film=noun in FILMS)
    return (_SURE + _LIKELY).index(noun), column_found
