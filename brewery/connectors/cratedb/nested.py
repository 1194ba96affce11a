"""Arrays, objects and places. CrateDB casts what is inside them without a word, so that `[1.9]` can become `[1]`."""

from __future__ import annotations

import json
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from brewery.connectors.sql.encoders import BulkArguments
from brewery.connectors.sql.fitting import Fit
from brewery.ops.batch import Batch

_WHOLE = ("byte", "smallint", "integer", "bigint", "date", "timestamp")


class Arguments(BulkArguments):
    """Sends a point or a shape as JSON if it is written so, since CrateDB takes any text for WKT."""

    def _values(self, batch: Batch, fit: Fit) -> list[Any]:
        values = super()._values(batch, fit)
        return list(map(_place, values)) if fit.target.holds == "any" else values


def changed_values(value: Any, path: str, types: Mapping[str, str]) -> Iterator[tuple[str, Any]]:
    """The values within this one that their type would change, each with its path, such as `a['b']`."""
    if isinstance(value, list):
        for item in value:
            yield from changed_values(item, path, types)
    elif isinstance(value, dict) and not types.get(path, "").startswith(("text", "character")):
        for key, item in value.items():
            yield from changed_values(item, f"{path}['{key}']", types)
    elif value is not None and path in types and not _is_kept(value, types[path]):
        yield path, value


def _is_kept(value: Any, column_type: str) -> bool:
    if column_type.startswith("timestamp") and isinstance(value, str):
        return not value.partition(".")[2][3:4].isdigit()  # The server parses it, and keeps milliseconds.
    if column_type.startswith(_WHOLE):
        return type(value) is int
    if column_type.startswith(("text", "character")):
        return isinstance(value, str)
    if column_type.startswith("boolean"):
        return isinstance(value, bool)
    if column_type.startswith(("double", "real", "float_vector")):
        if type(value) not in (int, float) or abs(value) > (1.7e308 if column_type.startswith("double") else 3.4e38):
            return value in ("Infinity", "-Infinity", "NaN")
        if column_type.startswith("double"):
            return bool(float(value) == value)
        (single,) = struct.unpack("f", struct.pack("f", value))
        return any(float(f"{single:.{digits}g}") == value for digits in (7, 8, 9, 17))
    return True


def _place(value: Any) -> Any:
    with suppress(TypeError, ValueError):  # It is missing, or is WKT.
        return json.loads(value)
    return value
