"""Gives values back the BSON types that they lost as columns. Brewers use this, so it must stay free of pydantic.

A column has one type, but a field can have several. So the source notes, for every value, its BSON type and its
shape: what it looks like in the column. The values `7`, `"seven"` and an ObjectId become the texts `7`, `seven` and
24 hexadecimal digits, which have three shapes, so the destination can restore each. The values `7` and `"7"` share
a shape, so their column is refused.
"""

from __future__ import annotations

import re
from base64 import b64decode
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple
from uuid import UUID

from brewery.errors import JobError, Place
from brewery.schema import Column, StoredType

STORE = "mongodb"
HEX = "[0-9a-f]{24}"
UUID_TEXT = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
match_shape = re.compile(
    rf"(?P<hex>{HEX})|(?P<uuid>{UUID_TEXT})|(?P<integer>-?\d+)|(?P<whole>-?\d+\.0+|-?[\d.]+[eE]\+\d+)"
    r"|(?P<fraction>-?[\d.]+(?:[eE]-\d+)?)|(?P<infinite>-?inf)|(?P<bool>true|false)"
    r"|(?P<date>\d{4}-\d\d-\d\d[T ][\d:.]+(?:Z|\+00:00))|(?P<json>[\[{].*)|(?P<other>.*)",
    re.ASCII | re.DOTALL,
).fullmatch
"""Matches any text. The name of the last group is the text's shape."""
INT32 = range(-(1 << 31), 1 << 31)
ABSENT = object()
"""Stands for a field that the document leaves out."""

_BY_DEFAULT = {"int": ("int", "wide"), "float": ("double",), "bool": ("bool",), "datetime": ("date",)}
"""For each kind of column, the BSON types that its values get without help."""


class FieldTypes(NamedTuple):
    """How the values of one column are stored."""

    by_shape: Mapping[str, str]
    """The BSON type of each shape. Values of any other shape are stored as they are."""
    longs: frozenset[str] = frozenset()
    """The paths within arrays and objects at which even a small integer takes 64 bits."""

    @classmethod
    def from_source(cls, column: Column, place: Place) -> FieldTypes:
        """The types that a column had in the collection that it was read from."""
        found: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        for path, shape, type, _ in stored_types(column):
            if not column.type.is_string and shape != "missing":  # In a column of numbers, 2 and 2.0 look alike.
                is_whole = shape in ("integer", "whole", "hex") and not type.startswith("binary")
                shape = "integer" if is_whole else "other"
            found[path, shape].add(type)
        by_shape, longs = {}, set()
        by_default = _BY_DEFAULT.get(column.type.kind, ())
        for (path, shape), types in sorted(found.items()):
            types -= {"wide"} if types & {"int", "long"} else set()
            types -= {"absent"} if "null" in types else set()
            if len(types) > 1:
                names = " and ".join(sorted({"wide": "long", "json": "array or object"}.get(t, t) for t in types))
                message = f"the source holds {names} values here that look alike, so a copy would change their types"
                kind = "str" if column.type.kind == "bytes" else column.type.kind
                raise JobError(message, place, f"Leave the column out, or cast it to {kind} to accept that.")
            (type,) = types
            if path and type == "long":
                longs.add(path)
            elif not path and type not in ("string", "null", *(() if shape == "missing" else by_default)):
                by_shape[shape] = type
        return cls(by_shape, frozenset(longs))

    def restore(self, value: Any) -> Any:
        if type := self.by_shape.get(_shape_of(value)):
            make = _maker(type)
            with suppress(Exception):  # A step may have put other text in the column, and that stays text.
                made = make(value)
                return self._with_longs(made, "[]") if self.longs and type == "json" else made
        return value

    def _with_longs(self, value: Any, path: str) -> Any:
        if isinstance(value, dict):
            return {key: self._with_longs(child, path_within(path, key)) for key, child in value.items()}
        if isinstance(value, list):
            return [self._with_longs(child, path) for child in value]
        return _maker("long")(value) if type(value) is int and path in self.longs else value


IDS = FieldTypes({"hex": "objectId", "uuid": "uuid"})


def stored_types(column: Column) -> list[StoredType]:
    """The BSON types of a column that was read from MongoDB."""
    return [each for each in column.stored_types if each.store == STORE]


def key_forms(value: Any) -> list[Any]:
    """An id as text, and as an ObjectId or a UUID; or a number as a double, and as a decimal."""
    if isinstance(value, float):
        return [value, _maker("decimal")(repr(value))]
    if type(value).__name__ == "Decimal128":
        nearest = float(value.to_decimal())
        return [value, nearest] if Decimal(repr(nearest)) == value.to_decimal() else [value]
    is_id = type(value).__name__ == "ObjectId"
    text = str(value) if is_id else str(UUID(bytes=value)) if isinstance(value, bytes) and len(value) == 16 else value
    return [value, text, IDS.restore(text)]


@cache
def _maker(type: str) -> Callable[[Any], Any]:
    """The function that makes a value of a BSON type. The driver is imported late, since it is an optional extra."""
    from bson import Binary, Code, DatetimeConversion, Decimal128, Int64, ObjectId, json_util

    if type.startswith("binary"):
        subtype = int(type.removeprefix("binary "))
        return lambda value: Binary(b64decode(value, validate=True) if isinstance(value, str) else value, subtype)
    options = json_util.DEFAULT_JSON_OPTIONS.with_options(datetime_conversion=DatetimeConversion.DATETIME_AUTO)
    makers: dict[str, Callable[[Any], Any]] = {
        "int": int,
        "wide": int,  # A long beyond 32 bits, which the driver stores as a long without being told.
        "long": lambda value: Int64(int(value)),
        "double": lambda value: float("nan" if value is None else value),
        "decimal": lambda value: Decimal128("NaN" if value is None else value),
        "bool": "true".__eq__,
        "date": datetime.fromisoformat,
        "objectId": ObjectId,
        "uuid": lambda text: Binary.from_uuid(UUID(text)),
        "javascript": Code,
        "absent": lambda _: ABSENT,
        "json": lambda text: json_util.loads(text, json_options=options),
    }
    return makers[type]


def path_within(path: str, key: str) -> str:
    """Keys such as ids and dates share one path, or there could be as many paths as documents."""
    return f"{path}.{key if key.isidentifier() else '*'}"


def _shape_of(value: Any) -> str:
    if isinstance(value, str) and (found := match_shape(value)):
        return str(found.lastgroup)
    if isinstance(value, int | float | Decimal):
        return "integer" if -(1 << 63) <= value < 1 << 63 and value == int(value) else "other"
    return "missing" if value is None else "other"
