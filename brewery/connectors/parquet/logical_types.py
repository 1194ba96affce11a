"""What a column's stored numbers and bytes mean.

Writers say so in up to three places: a `logicalType`, the older `converted_type`, and an Arrow schema among the file's
metadata. The numbers here are those of `parquet.thrift` and of Arrow's `Schema.fbs`.
"""

from __future__ import annotations

import base64
import json
import struct
from collections.abc import Iterator

from brewery.connectors.parquet.footer import ElementField, FileField, Physical
from brewery.connectors.parquet.thrift import Struct, get

_PHYSICAL = ("BOOLEAN", "INT(32)", "INT(64)", "INT96", "FLOAT", "DOUBLE", "BINARY", "FIXED_LEN_BYTE_ARRAY")
_CONVERTED = (
    *("STRING", "MAP", "MAP", "LIST", "ENUM", "DECIMAL", "DATE", "TIME(ms)", "TIME(us)"),
    *("TIMESTAMP(ms)", "TIMESTAMP(us)", *(f"{sign}INT({bits})" for sign in ("U", "") for bits in (8, 16, 32, 64))),
    *("JSON", "BSON", "INTERVAL"),
)
_LOGICAL = {
    1: "STRING",
    2: "MAP",
    3: "LIST",
    4: "ENUM",
    5: "DECIMAL",
    6: "DATE",
    7: "TIME",
    8: "TIMESTAMP",
    10: "INT",
    11: "NULL",
    12: "JSON",
    13: "BSON",
    14: "UUID",
    15: "FLOAT16",
    16: "VARIANT",
    17: "GEOMETRY",
    18: "GEOGRAPHY",
}
_UNITS = {1: "ms", 2: "us", 3: "ns"}
_ARROW_SCHEMA = b"ARROW:schema"
_ARROW_DEFAULT_UNITS = {9: 1, 10: 0, 18: 1}
"""For Arrow's times, timestamps and durations. Unit 0 is seconds."""


def logical_type(element: Struct) -> str:
    """One name for each type, however the writer spelled it. A decimal's size and a time's zone are left out."""
    for number, (_, details) in get(element, ElementField.LOGICAL, {}).items():
        name = _LOGICAL.get(number, f"logical type {number}")
        if name in ("TIME", "TIMESTAMP"):
            return f"{name}({_UNITS[next(iter(get(details, 2)))]})"
        if name == "INT":
            is_signed = details[2][0] == 1
            return f"{'' if is_signed else 'U'}INT({get(details, 1)})"
        return name
    if ElementField.CONVERTED in element:
        return str(_CONVERTED[get(element, ElementField.CONVERTED)])
    return "STRUCT" if ElementField.TYPE not in element else str(_PHYSICAL[get(element, ElementField.TYPE)])


def unannotated(element: Struct) -> Struct:
    """The element as plain numbers or bytes."""
    return {key: value for key, value in element.items() if key not in (ElementField.CONVERTED, ElementField.LOGICAL)}


def has_arrow_schema(footer: Struct) -> bool:
    return _metadata(footer, _ARROW_SCHEMA) is not None


def timedelta_columns(footer: Struct) -> set[str]:
    """The columns that were timedeltas in pandas. fastparquet stores them as times of day."""
    try:
        columns = json.loads(_metadata(footer, b"pandas") or b"{}").get("columns", [])
        return {each.get("field_name", each["name"]) for each in columns if "timedelta" in str(each["numpy_type"])}
    except (ValueError, LookupError, TypeError, AttributeError):
        return set()  # They are then read as times, and refused from 24 hours on.


def leaves_in_seconds(footer: Struct) -> set[int]:
    """The leaf columns that count whole seconds. Parquet has no such unit, so only the Arrow schema tells."""
    if (encoded := _metadata(footer, _ARROW_SCHEMA)) is None:
        return set()
    data = base64.b64decode(encoded).removeprefix(b"\xff" * 4)[4:]
    try:
        schema = _FlatTable(data, 0).table(2)
        return {index for index, leaf in enumerate(_arrow_leaves(schema.tables(1))) if _is_in_seconds(leaf)}
    except (struct.error, RecursionError):
        raise ValueError("its Arrow schema is damaged") from None


def is_int96(element: Struct) -> bool:
    return bool(get(element, ElementField.TYPE) == Physical.INT96)


def _metadata(footer: Struct, key: bytes) -> bytes | None:
    return next((get(pair, 2) for pair in get(footer, FileField.METADATA, []) if get(pair, 1) == key), None)


def _arrow_leaves(fields: list[_FlatTable]) -> Iterator[_FlatTable]:
    for field in fields:
        yield from _arrow_leaves(children) if (children := field.tables(5)) else [field]


def _is_in_seconds(field: _FlatTable) -> bool:
    default = _ARROW_DEFAULT_UNITS.get(field.number(2, "B", 0))
    return default is not None and field.table(3).number(0, "h", default) == 0


class _FlatTable:
    """A FlatBuffers table, given the place of the offset that points to it. Its fields are found by number."""

    def __init__(self, data: bytes, pointer: int) -> None:
        self._data = data
        self._start = self._follow(pointer)

    def number(self, field: int, code: str, default: int) -> int:
        return self._read(code, at) if (at := self._find(field)) else default

    def table(self, field: int) -> _FlatTable:
        return _FlatTable(self._data, self._find(field))

    def tables(self, field: int) -> list[_FlatTable]:
        if not (at := self._find(field)):
            return []
        vector = self._follow(at)
        return [_FlatTable(self._data, vector + 4 + 4 * index) for index in range(self._read("I", vector))]

    def _find(self, field: int) -> int:
        """Where a field's value lies, or 0 if it is left out."""
        vtable, entry = self._start - self._read("i", self._start), 4 + 2 * field
        offset = self._read("H", vtable + entry) if entry < self._read("H", vtable) else 0
        return offset and self._start + offset

    def _follow(self, pointer: int) -> int:
        return pointer + self._read("I", pointer)

    def _read(self, code: str, at: int) -> int:
        return int(struct.unpack_from(f"<{code}", self._data, at)[0])
