"""The type of a column whose values are the names of folders. A type is chosen only if it prints each name again."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from functools import partial
from typing import Any

from brewery.schema import BOOL, DATE, DATETIME, FLOAT, INT, STR, Column, Sample, Type, decimal

_FRACTION = r"-?(?:0|[1-9][0-9]{0,17})\.[0-9]{1,18}"
_NUMBER = r"[-+]?[0-9]+(?:\.[0-9]*)?(?:[eE][-+]?[0-9]{1,3})?"
_READINGS: Mapping[Type, tuple[str, Callable[[str], Any]]] = {
    INT: (r"-?[0-9]{1,19}", int),
    FLOAT: (_FRACTION, float),
    BOOL: ("true|false", lambda text: text == "true"),
    DATE: ("[0-9-]{10}", date.fromisoformat),
    DATETIME: (r"[0-9-]{10} [0-9:]{8}(?:\.[0-9]{6})?", datetime.fromisoformat),
}


def typed(texts: Collection[str]) -> tuple[Column, Mapping[str, object]]:
    """Return the column that has these values, and what each text stands for."""
    scale = max((len(text.partition(".")[2]) for text in texts), default=0)
    readings = dict(_READINGS)
    if 0 < scale <= 18:  # As in a file's cells, the same two or more decimals in every value make a decimal.
        exact = {decimal(38, scale): (rf"(?!-0\.0+\Z)(?={_FRACTION}\Z).*\.[0-9]{{{scale}}}", Decimal)}
        readings = {**exact, **readings} if scale > 1 else {**readings, **exact}
    for type, (pattern, read) in readings.items():
        if texts and all(re.fullmatch(pattern, text) for text in texts):
            with suppress(ValueError):
                values = {text: read(text) for text in texts}
                if all(_prints_as(value, text) for text, value in values.items()):
                    return Column(type), values
    return Column(STR, Sample(partial(list, [text for text in texts if text]))), {text: text for text in texts}


def meaning(text: str | None) -> object:
    """The same for all ways in which programs spell a typed value, such as `3` and `3.0`."""
    if text is None:
        return None
    if re.fullmatch(_NUMBER, text):
        return Decimal(text)
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    return text.lower()


def _prints_as(value: object, text: str) -> bool:
    if isinstance(value, bool | Decimal):
        return True
    return str(value) == text and (not isinstance(value, int) or -(1 << 63) <= value < 1 << 63)
