"""Tells from the least and greatest value that a file records for a column chunk that no row there passes a filter."""

from __future__ import annotations

import struct
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from brewery.connectors.parquet.footer import ThriftField
from brewery.connectors.parquet.logical_types import logical_type
from brewery.connectors.parquet.thrift import Struct, get

_OLD_MAX, _OLD_MIN, _MAX, _MIN = 1, 2, 5, 6
_EPOCH = datetime(1970, 1, 1)

Bounds = tuple[Any, Any]


def _int(data: bytes) -> int:
    if len(data) not in (4, 8):
        raise ValueError(data)
    return int.from_bytes(data, "little", signed=True)


def _timestamp(data: bytes, microseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=_int(data) * microseconds)


_DECODERS: dict[str, Callable[[bytes], Any]] = {
    **{f"INT({bits})": _int for bits in (8, 16, 32, 64)},
    "DOUBLE": lambda data: struct.unpack("<d", data)[0],
    "DATE": lambda data: _EPOCH.date() + timedelta(_int(data)),
    "TIMESTAMP(ms)": partial(_timestamp, microseconds=1000),
    "TIMESTAMP(us)": partial(_timestamp, microseconds=1),
}
"""All of these are ordered as signed numbers, on which old and new writers agree."""


def bounds_of(field: ThriftField, statistics: Struct) -> Bounds | None:
    """None if they are not recorded, or are no values of ours."""
    decode = _DECODERS.get(logical_type(field.elements[0])) if field.is_flat else None
    low = get(statistics, _MIN, get(statistics, _OLD_MIN))
    high = get(statistics, _MAX, get(statistics, _OLD_MAX))
    if not (decode and low and high):
        return None
    try:
        low, high = decode(low), decode(high)
    except (ValueError, OverflowError, struct.error):
        return None
    return (low, high) if low <= high else None  # That is false of NaN, too.


def rules_out(bounds: Bounds, sign: str, value: Any) -> bool:
    """Whether `x sign value` is false for every x within the bounds."""
    low, high = bounds
    if type(low) is not type(value):
        return False
    outcomes = {"<": low >= value, "<=": low > value, ">": high <= value, ">=": high < value}
    return bool(outcomes["<="] or outcomes[">="] if sign == "==" else outcomes.get(sign))
