"""Thrift's compact protocol, without a schema: what is decoded can be edited and encoded again, unknown fields too.

The Thrift libraries need generated classes for the whole of `parquet.thrift`, and drop the fields that those lack.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

TRUE, FALSE, BYTE, _I16, I32, I64, _DOUBLE, BINARY, LIST, _SET, _MAP, STRUCT = range(1, 13)

Struct = dict[int, tuple[int, Any]]
"""By field number: the type, and the value. A boolean field's type is its value."""

ReadItem = Callable[[bytes, int], tuple[Any, int]]
"""Given the data and where a struct starts: what to keep of it, and where it ends."""


class Items(NamedTuple):
    """A list. A struct in it may be given as bytes, already encoded."""

    type: int
    values: list[Any]


def get(struct: Struct, field: int, default: Any = None) -> Any:
    """A field's value, or for a list its values."""
    if field not in struct:
        return default
    type, value = struct[field]
    return value.values if type in (LIST, _SET) else value


def decode(
    data: bytes, at: int = 0, *, after: int = 0, lists: Mapping[int, ReadItem] | None = None
) -> tuple[Struct, int]:
    """Return the struct at `at`, and where it ends. Raise ValueError if there is none.

    For the rest of a struct, `after` is the field before it. `lists` has the readers for some fields' items.
    """
    try:
        return _read_struct(data, at, after, lists)
    except (IndexError, RecursionError):
        raise ValueError("a Thrift struct never ends") from None


def encode(struct: Struct, *, after: int = 0) -> bytes:
    out = bytearray()
    _write_struct(out, struct, after)
    return bytes(out)


def integer(number: int) -> bytes:
    """An integer that is not negative, as a field holds it."""
    return varint(number << 1)


def read_integer(data: bytes) -> int:
    number, _ = _read_varint(data, 0)
    return (number >> 1) ^ -(number & 1)


def varint(number: int) -> bytes:
    out = bytearray()
    _write_varint(out, number)
    return bytes(out)


def _read_struct(
    data: bytes, at: int, field: int = 0, lists: Mapping[int, ReadItem] | None = None
) -> tuple[Struct, int]:
    """The commonest kinds of field are read here without a call."""
    struct: Struct = {}
    value: Any
    while head := data[at]:
        type, at = head & 15, at + 1
        if head > 15:
            field += head >> 4
        else:
            field, at = _read(data, at, _I16)
        if _I16 <= type <= I64:
            if (value := data[at]) < 128:
                at += 1
            else:
                value, at = _read_varint(data, at)
            value = (value >> 1) ^ -(value & 1)
        elif type == BINARY and (size := data[at]) < 128:
            value, at = data[at + 1 : at + 1 + size], at + 1 + size
        elif type == STRUCT:
            value, at = _read_struct(data, at)
        elif type in (TRUE, FALSE):
            value = None
        else:
            value, at = _read(data, at, type, lists.get(field) if lists else None)
        struct[field] = type, value
    return struct, at + 1


def _read(data: bytes, at: int, type: int, read_item: ReadItem | None = None) -> tuple[Any, int]:
    if _I16 <= type <= I64:
        number, at = _read_varint(data, at)
        return (number >> 1) ^ -(number & 1), at
    if type == STRUCT:
        return _read_struct(data, at)
    if type in (BINARY, _DOUBLE):
        size, at = _read_varint(data, at) if type == BINARY else (8, at)
        return data[at : at + size], at + size
    if type in (TRUE, FALSE, BYTE):
        return data[at], at + 1
    if type not in (LIST, _SET):  # Parquet has no maps.
        raise ValueError(f"{type} is not a Thrift type that Parquet uses")
    item_type, values = data[at] & 15, []
    count, at = _read_varint(data, at + 1) if data[at] >> 4 == 15 else (data[at] >> 4, at + 1)
    if count > len(data) - at:
        raise IndexError(count)
    for _ in range(count):
        value, at = (read_item or _read_struct)(data, at) if item_type == STRUCT else _read(data, at, item_type)
        values.append(value)
    return Items(item_type, values), at


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    number = shift = 0
    while (byte := data[at]) > 127 and shift < 63:
        number |= (byte & 127) << shift
        at, shift = at + 1, shift + 7
    return number | byte << shift, at + 1


def _write(out: bytearray, type: int, value: Any) -> None:
    if _I16 <= type <= I64:
        _write_varint(out, (value << 1) ^ (value >> 63))
    elif isinstance(value, bytes):
        if type == BINARY:
            _write_varint(out, len(value))
        out += value
    elif type == STRUCT:
        _write_struct(out, value)
    elif type in (LIST, _SET):
        count = len(value.values)
        out.append(min(count, 15) << 4 | value.type)
        if count >= 15:
            _write_varint(out, count)
        for item in value.values:
            _write(out, value.type, item)
    else:
        out.append(value)


def _write_struct(out: bytearray, struct: Struct, last: int = 0) -> None:
    for field, (type, value) in sorted(struct.items()):
        if 0 < field - last < 16:
            out.append((field - last) << 4 | type)
        else:
            out.append(type)
            _write(out, _I16, field)
        if value is not None:
            _write(out, type, value)
        last = field
    out.append(0)


def _write_varint(out: bytearray, number: int) -> None:
    while number > 127:
        out.append(number & 127 | 128)
        number >>= 7
    out.append(number)
