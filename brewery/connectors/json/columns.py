"""Chooses columns and types from what each key holds in the whole input."""

from __future__ import annotations

from collections.abc import Mapping

from brewery.connectors.json.pieces import KeyColumn, Path
from brewery.native._codec import Holds
from brewery.schema import JSON, STR, distinct_names
from brewery.schema.json_values import CONTAINERS, type_for

_NUMBERS = Holds.short_int | Holds.long_int | Holds.fraction | Holds.huge_number
_NOUNS = (
    (_NUMBERS, "numbers"),
    (Holds.text, "strings"),
    (Holds.flag, "booleans"),
    (CONTAINERS, "arrays or objects"),
)


def settle_columns(keys: Mapping[Path, int]) -> dict[str, KeyColumn]:
    """Plain keys come first, and then the members of objects, parent by parent."""
    members: dict[str, list[Path]] = {path[0]: [] for path in keys}
    for path in keys:
        if len(path) > 1:
            members[path[0]].append(path)
    key_columns = []
    for path in [*((name,) for name in members), *(path for paths in members.values() for path in paths)]:
        kinds = keys[path] & ~int(Holds.nothing | Holds.opened)
        is_opened = keys[path] & Holds.opened
        if is_opened:
            kinds &= ~int(Holds.empty_object)
        if kinds or not is_opened:
            type = type_for(kinds)  # Arrays are text to most steps, and their sample says that it is JSON.
            key_columns.append(KeyColumn(path, int(kinds), STR if type == JSON else type))
    return dict(zip(distinct_names([".".join(column.path) for column in key_columns]), key_columns, strict=True))


def why_text(column: KeyColumn) -> str | None:
    """What a column holds, if it may surprise the user that it is text."""
    nouns = [noun for kinds, noun in _NOUNS if column.kinds & kinds]
    if len(nouns) > 1:
        return " and ".join(nouns)
    return (
        "numbers that neither int nor float holds exactly" if column.type == STR and column.kinds & _NUMBERS else None
    )
