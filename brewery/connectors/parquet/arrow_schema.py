"""The Arrow schema among a file's metadata. It tells what Parquet's own types cannot, such as zones and durations.

It is a FlatBuffers message. The numbers here are those of Arrow's `Schema.fbs` and `Message.fbs`.
"""

from __future__ import annotations

import base64
import struct
from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

KEY = b"ARROW:schema"
NULL, INT, FLOAT, BINARY, UTF8, BOOL, DECIMAL, DATE, TIME, TIMESTAMP, INTERVAL, LIST, STRUCT = range(1, 14)
FIXED_BINARY, FIXED_LIST, MAP, DURATION = range(15, 19)
UNITS = ("s", "ms", "us", "ns")

_PARAMETERS: dict[int, Sequence[tuple[str, Any]]] = {
    INT: [("i", 0), ("?", False)],
    FLOAT: [("h", 0)],
    DECIMAL: [("i", 0), ("i", 0), ("i", 128)],
    DATE: [("h", 1)],
    TIME: [("h", 1), ("i", 32)],
    TIMESTAMP: [("h", 0), ("s", b"")],
    INTERVAL: [("h", 0)],
    FIXED_BINARY: [("i", 0)],
    FIXED_LIST: [("i", 0)],
    DURATION: [("h", 1)],
}
"""For each parameter of a type: its code for `struct`, and its default."""
_CONTINUATION = b"\xff" * 4
_VERSION_5, _SCHEMA = 4, 1

_Table = dict[int, Any]
"""By field number: a code and a number, or else bytes, a table, or a list of tables."""


class ArrowType(NamedTuple):
    id: int
    parameters: tuple[Any, ...] = ()
    indices: tuple[int, bool] | None = None
    """For categories: the width of their indices, and whether these are signed."""
    metadata: tuple[tuple[bytes, bytes], ...] = ()


class ArrowField(NamedTuple):
    name: str
    type: ArrowType
    is_nullable: bool
    children: Sequence[ArrowField]


def decode(encoded: bytes) -> list[ArrowField]:
    try:
        message = _FlatTable(base64.b64decode(encoded).removeprefix(_CONTINUATION)[4:], 0)
        return list(map(_read_field, message.table(2).tables(1)))
    except (struct.error, RecursionError, ValueError):
        raise ValueError("its Arrow schema is damaged") from None


def encode(fields: Sequence[ArrowField]) -> bytes:
    ids = count()

    def table(field: ArrowField) -> _Table:
        type = field.type
        own: _Table = {0: field.name.encode(), 1: ("?", field.is_nullable), 2: ("B", type.id)}
        if type.indices:
            own[4] = {0: ("q", next(ids)), 1: _parameters(INT, type.indices)}
        if type.metadata:
            own[6] = [dict(enumerate(pair)) for pair in type.metadata]
        return own | {3: _parameters(type.id, type.parameters), 5: list(map(table, field.children))}

    out = bytearray(4)
    _put(out, 0, {0: ("h", _VERSION_5), 1: ("B", _SCHEMA), 2: {1: list(map(table, fields))}})
    out += bytes(-len(out) % 8)
    return base64.b64encode(_CONTINUATION + struct.pack("<I", len(out)) + out)


def _read_field(field: _FlatTable) -> ArrowField:
    def parameters(id: int, table: _FlatTable) -> tuple[Any, ...]:
        return tuple(table.value(number, *each) for number, each in enumerate(_PARAMETERS.get(id, ())))

    id, indices = field.value(2, "B", 0), None
    if field.find(4):
        indices = parameters(INT, field.table(4).table(1)) if field.table(4).find(1) else (32, True)
    metadata = tuple((pair.value(0, "s", b""), pair.value(1, "s", b"")) for pair in field.tables(6))
    type = ArrowType(id, parameters(id, field.table(3)), indices, metadata)
    children = list(map(_read_field, field.tables(5)))
    return ArrowField(field.value(0, "s", b"").decode(), type, field.value(1, "?", False), children)


def _parameters(id: int, values: Sequence[Any]) -> _Table:
    given = enumerate(zip(_PARAMETERS.get(id, ()), values, strict=True))
    return {number: value if code == "s" else (code, value) for number, ((code, _), value) in given if value != b""}


def _put(out: bytearray, pointer: int, value: bytes | list[_Table] | _Table) -> None:
    """Append a value, and set the offset at `pointer` to it. Each field of a table gets eight bytes."""
    out += bytes(-len(out) % 4)
    start, inner = len(out), []
    if isinstance(value, bytes):
        out += struct.pack("<I", len(value)) + value + b"\0"
    elif isinstance(value, list):
        inner = [(start + 4 + 4 * index, item) for index, item in enumerate(value)]
        out += struct.pack("<I", len(value)) + bytes(4 * len(value))
    else:
        offsets = [4 + 8 * number if number in value else 0 for number in range(max(value, default=-1) + 1)]
        out += struct.pack(f"<{len(offsets) + 2}H", 4 + 2 * len(offsets), 4 + 8 * len(offsets), *offsets)
        out += bytes((4 - len(out)) % 8)
        vtable, start = start, len(out)
        out += struct.pack("<i", start - vtable) + bytes(8 * len(offsets))
        for number, field in value.items():
            if isinstance(field, tuple):
                struct.pack_into(f"<{field[0]}", out, start + offsets[number], field[1])
            else:
                inner.append((start + offsets[number], field))
    struct.pack_into("<I", out, pointer, start - pointer)
    for place, each in inner:
        _put(out, place, each)


class _FlatTable:
    """A FlatBuffers table, given the place of the offset that points to it. Its fields are found by number."""

    def __init__(self, data: bytes, pointer: int) -> None:
        self._data = data
        self._start = self._follow(pointer)
        vtable = self._start - self._read("i", self._start)
        self._offsets = struct.unpack_from(f"<{self._read('H', vtable) // 2}H", data, vtable)[2:]

    def value(self, field: int, code: str, default: Any) -> Any:
        if not (at := self.find(field)):
            return default
        if code != "s":
            return self._read(code, at)
        text = self._follow(at)
        return self._data[text + 4 : text + 4 + self._read("I", text)]

    def table(self, field: int) -> _FlatTable:
        return _FlatTable(self._data, self.find(field))

    def tables(self, field: int) -> list[_FlatTable]:
        if not (at := self.find(field)):
            return []
        vector = self._follow(at)
        return [_FlatTable(self._data, vector + 4 + 4 * index) for index in range(self._read("I", vector))]

    def find(self, field: int) -> int:
        """Where a field's value lies, or 0 if it is left out."""
        return self._start + self._offsets[field] if field < len(self._offsets) and self._offsets[field] else 0

    def _follow(self, pointer: int) -> int:
        return pointer + self._read("I", pointer)

    def _read(self, code: str, at: int) -> int:
        return int(struct.unpack_from(f"<{code}", self._data, at)[0])
