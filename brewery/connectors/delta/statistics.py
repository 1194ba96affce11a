"""The statistics that the log keeps of a data file, by which readers skip it. They come from its row groups."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from brewery.connectors.parquet.fields import Field
from brewery.connectors.parquet.footer import AboutField, Chunk
from brewery.connectors.parquet.pieces import leaf_ranges
from brewery.connectors.parquet.statistics import bounds_of
from brewery.connectors.parquet.thrift import get

_NULL_COUNT = 3
_MAX_COLUMNS = 32
"""As in other engines, only the first columns have statistics."""
_MAX_TEXT_BYTES = 64
_EPOCH = datetime(1970, 1, 1)


def statistics_of(fields: Sequence[Field], groups: Sequence[tuple[int, Sequence[Chunk]]]) -> str:
    """The JSON for a file of these row groups. What is not known of every group is left out."""
    lows, highs, nulls = dict[str, str](), dict[str, str](), dict[str, str]()
    for field, leaves in list(zip(fields, leaf_ranges(fields), strict=True))[:_MAX_COLUMNS]:
        chunks = [chunks[leaves.start] for _, chunks in groups]
        counts = [get(chunk.detail(AboutField.STATISTICS), _NULL_COUNT) for chunk in chunks]
        if field.children or None in counts:
            continue
        nulls[field.name] = str(sum(counts))
        ranges = [bounds_of(field, chunk) for chunk, count in zip(chunks, counts, strict=True) if count < chunk.values]
        if (known := list(filter(None, ranges))) and len(known) == len(ranges):
            low = _bound(min(each.low for each in known), field, is_high=False)
            high = _bound(max(each.high for each in known), field, is_high=True)
            if low and high:
                lows[field.name], highs[field.name] = low, high
    parts = {"minValues": _object(lows), "maxValues": _object(highs), "nullCount": _object(nulls)}
    return _object({"numRecords": str(sum(rows for rows, _ in groups)), **parts})


def _object(members: Mapping[str, str]) -> str:
    """Write a JSON object by hand, since `json` would round a decimal."""
    return "{" + ",".join(f"{json.dumps(name)}:{value}" for name, value in members.items()) + "}"


def _bound(value: Any, field: Field, *, is_high: bool) -> str | None:
    try:
        match field.kind:
            case "STRING":
                return json.dumps(value.decode()) if len(value) < _MAX_TEXT_BYTES else None
            case "DECIMAL":
                return f"{Decimal(f'{value}e-{field.scale}'):f}"
            case "DATE":
                return f'"{(_EPOCH + timedelta(days=value)).date()}"'
            case "TIMESTAMP":  # The log has milliseconds, so the range is widened to those.
                time = _EPOCH + timedelta(milliseconds=-(-value // 1000) if is_high else value // 1000)
                return f'"{time.isoformat(timespec="milliseconds")}{"Z" * field.type.is_instant}"'
    except (OverflowError, UnicodeDecodeError):
        return None
    return repr(value) if math.isfinite(value) else None
