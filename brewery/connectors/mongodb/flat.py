"""Reads BSON a field at a time, for all documents at once. This is several times quicker than the driver.

It takes only the commonest documents: those without arrays or objects, in which each field has one type.
"""

from __future__ import annotations

import struct
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from brewery.connectors.mongodb.bson_types import INT32
from brewery.connectors.packed import Offsets, Packed, only_where
from brewery.schema import DATETIME, casts

_DOUBLE, _STRING, _OBJECT_ID, _BOOL, _DATE, _NULL, _INT, _LONG = 1, 2, 7, 8, 9, 10, 16, 18
_TYPES = {
    _DOUBLE: ("double", 8),
    _STRING: ("string", 4),
    _OBJECT_ID: ("objectId", 12),
    _BOOL: ("bool", 1),
    _DATE: ("date", 8),
    _NULL: ("null", 0),
    _INT: ("int", 4),
    _LONG: ("long", 8),
}
"""The name and size of each type, by its code. A string has as many more bytes as those four say."""
_SIZES = np.array([_TYPES.get(code, ("", -1))[1] for code in range(256)])
_CALENDAR_MS = -62_135_596_800_000, 253_402_300_799_999
_MAY_HAVE_A_SHAPE = r"^([-0-9.\[{]|[0-9a-f]{8}|(inf|true|false)$)"
_MAX_SPARSENESS = 8
"""Where most documents lack most fields, the driver is quicker."""


class FlatField(NamedTuple):
    values: pl.Series
    """As JSON holds them."""
    documents: int
    """How many documents have the field."""
    examples: dict[str, list[Any]]
    """For each BSON type, values that show every shape that there is."""


def read_flat(data: bytes) -> dict[str, FlatField] | None:
    """The fields of the documents, or None if they are not of the kind that this reads."""
    packed, starts = Packed(data), _starts(data)
    found = _find_fields(data, packed, starts + 4)
    fields = {}
    for key, (codes, at) in found.items():
        if not (field := _read_field(packed, codes, at)):
            return None
        fields[key] = field
    return fields or None


def _starts(data: bytes) -> Offsets:
    starts, at, end, size_at = [], 0, len(data), struct.Struct("<I").unpack_from
    while at < end:
        starts.append(at)
        at += size_at(data, at)[0]
    return np.array(starts, np.int64)


def _find_fields(data: bytes, packed: Packed, at: Offsets) -> dict[str, tuple[Offsets, Offsets]]:
    """For each key, its type and the offset of its value in each document. The type is 0 where it is absent."""
    found = defaultdict[str, tuple[Offsets, Offsets]](lambda: (np.zeros_like(at), np.zeros_like(at)))
    steps = taken = 0
    while (codes := packed.numbers(at, "u1")).any():  # A document ends with a zero.
        first = at[(codes != 0).argmax()] + 1
        name = data[first : data.index(0, first) + 1]
        here, sizes = (codes != 0) & packed.starts_with(at + 1, name), _SIZES[codes]
        steps, taken = steps + len(at), taken + int(here.sum())
        if sizes.min(where=here, initial=0) < 0 or steps > taken * _MAX_SPARSENESS:
            return {}
        values = np.where(here, at + 1 + len(name), 0)
        try:
            types, offsets = found[name[:-1].decode()]
        except UnicodeDecodeError:
            return {}
        np.copyto(types, codes, where=here)
        np.copyto(offsets, values, where=here)
        at = np.where(here, values + sizes + packed.numbers(values, "<u4") * (codes == _STRING), at)
    return found


def _read_field(packed: Packed, codes: Offsets, at: Offsets) -> FlatField | None:
    counts = np.bincount(codes, minlength=1)
    examples: dict[str, list[Any]] = {_TYPES[code][0]: [None] for code in _TYPES if counts[code : code + 1].any()}
    types, present = examples.keys() - {"null"}, (codes != 0) & (codes != _NULL)
    if types <= {"int", "long"}:
        values = pl.Series(np.where(codes == _INT, packed.numbers(at, "<i4"), packed.numbers(at, "<i8")))
        if "long" in types:
            longs = values.filter(pl.Series(codes == _LONG))
            examples["long"] = [longs.min(), longs.max(), *longs.filter(longs.is_between(INT32[0], INT32[-1]))[:1]]
    elif types == {"double"}:
        floats = packed.numbers(at, "<f8")
        if not np.isfinite(kept := floats[present]).all():
            return None
        is_whole = kept == np.floor(kept)
        values, examples["double"] = pl.Series(floats), [1.0] * bool(is_whole.any()) + [0.5] * (not is_whole.all())
    elif types == {"string"}:
        try:
            values = packed.slices(at + 4, (packed.numbers(at, "<i4") - 1).astype(np.int64) * present).cast(pl.String)
        except pl.exceptions.ComputeError:
            return None
        texts = values.filter(pl.Series(present))
        has_shape = texts.str.contains(_MAY_HAVE_A_SHAPE)
        examples["string"] = [*texts.filter(has_shape).unique(), *texts.filter(~has_shape)[:1]]
    elif types == {"date"}:
        milliseconds = packed.numbers(at, "<i8") * present
        if milliseconds.min() < _CALENDAR_MS[0] or milliseconds.max() > _CALENDAR_MS[1]:
            return None
        texts = casts.to_text(pl.Series(milliseconds * 1000).cast(DATETIME.dtype), DATETIME)
        values = texts.str.replace(" ", "T", literal=True) + "Z"
    elif types == {"objectId"}:
        values = packed.slices(at, _TYPES[_OBJECT_ID][1]).bin.encode("hex")
    elif types == {"bool"}:
        values = pl.Series(packed.numbers(at, "u1") != 0)
    else:
        return None
    return FlatField(only_where(present, values), len(codes) - int(counts[0]), examples)
