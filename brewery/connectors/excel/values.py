"""What a cell can hold, and the one type that suits a column of them."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from types import NoneType
from typing import Any, NamedTuple

from brewery.schema import BOOL, DATE, DATETIME, FLOAT, INT, STR, Type

_TYPES = (({bool}, BOOL), ({int}, INT), ({int, float}, FLOAT), ({date}, DATE), ({date, datetime}, DATETIME))
_NOUNS = {
    str: "text",
    bool: "booleans",
    int: "numbers",
    float: "numbers",
    date: "dates",
    datetime: "dates",
    time: "times",
    timedelta: "durations",
}


class BadSheet(NamedTuple):
    """A cell that has no value to give."""

    text: str
    reason: str
    hint: str


def settle_type(values: Sequence[Any]) -> tuple[Type, str | None]:
    """The type that changes none of the values. If only text can hold them all, a description of them too."""
    kinds = set(map(type, values)) - {NoneType, BadSheet}
    found = next((found for held, found in _TYPES if kinds and kinds <= held), STR)
    limit = 2**63 - 1 if found == INT else 2**53
    if found.is_number and any(abs(value) > limit for value in values if type(value) is int):
        return STR, "numbers that neither int nor float holds exactly"
    nouns = sorted({_NOUNS[kind] for kind in kinds})
    return found, " and ".join(nouns) if len(nouns) > 1 else None


def converted(value: Any, target: Type) -> Any:
    if value is None:
        return None
    if target == DATETIME and not isinstance(value, datetime):
        return datetime.combine(value, time())
    return text_of(value) if target == STR else float(value) if target == FLOAT else value


def text_of(value: Any) -> str:
    if isinstance(value, timedelta):  # As Excel shows it, in hours that may pass 24.
        hours, rest = divmod(abs(value), timedelta(hours=1))
        return f"{'-' * (value < timedelta())}{hours:02}{str(rest)[1:]}"
    return "" if value is None else value.text if isinstance(value, BadSheet) else str(value)
