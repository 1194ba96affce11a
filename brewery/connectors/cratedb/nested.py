"""Arrays, objects and places. CrateDB casts what is inside them silently, so that `[1.9]` can become `[1]`."""

from __future__ import annotations

import json
import re
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from brewery.connectors.sql.encoders import SqlEncoder, in_runs
from brewery.connectors.sql.fitting import Fit, is_rounded
from brewery.errors import Place, UnfitValue, shorten
from brewery.lazy import pl
from brewery.ops.batch import Batch

BITS = "^([01]+|B'[01]+')$"
"""CrateDB returns a bit string in the second form, but takes only the first."""
UNTYPED_OBJECT = "object(ignored)"
"""An object that stores its undeclared members as they are."""
_WHOLE = ("byte", "smallint", "integer", "bigint", "date", "timestamp")
_TEXT = ("text", "character")
_GUESSES = {bool: "boolean", int: "bigint", float: "double precision", str: "text", dict: "object"}
_CHANGE = "Change the value or the column."
_AS_STRING = "Round it, or write it as a JSON string if it is meant for a numeric."


class BulkArguments(SqlEncoder):
    """Encodes `bulk_args`: runs of JSON arrays, with times in milliseconds since 1970."""

    def _encode(self, batch: Batch) -> Any:
        dump = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
        rows = zip(*(self._values(batch, fit) for fit in self.fits), strict=True)
        return in_runs(pl.Series(list(map(dump, rows))), 1 << 20)

    def _values(self, batch: Batch, fit: Fit) -> list[Any]:
        values, kind = batch[fit.name], batch.columns[fit.name].type.kind
        if kind in ("date", "datetime"):
            return values.dt.epoch("ms").to_list()
        if kind == "decimal":  # As a JSON number it could lose digits.
            return values.cast(pl.String).to_list()
        if kind == "float" and values.is_infinite().any():
            return [{1e999: "Infinity", -1e999: "-Infinity"}.get(value, value) for value in values]
        if fit.target.holds == "any":
            return list(map(_place, values))
        if fit.target.holds != "json":
            return (values.str.strip_chars("B'") if fit.target.shape == BITS else values).to_list()
        place, decode = Place(self.table, column=fit.column), json.JSONDecoder(parse_float=_as_double).decode
        try:
            return [decode(text) if text else None for text in values]
        except json.JSONDecodeError as error:
            raise UnfitValue(f"{shorten(error.doc)} is not JSON", place) from None
        except ArithmeticError as error:
            raise UnfitValue(f"{shorten(str(error))} would not be stored as it is", place, _AS_STRING) from None


class MemberTypes:
    """The type at each path of a table, such as `a['b']`, including the members that a load would add.

    CrateDB gives a new member the type of whichever value reaches it first, and casts the others to that. Rows arrive
    in no fixed order, so all the values of a new member must suggest the same type.
    """

    def __init__(self, declared: Mapping[str, str]) -> None:
        self._declared = declared
        self._guessed: dict[str, str] = {}

    def changes(self, value: Any, path: str) -> Iterator[tuple[Any, str, str]]:
        """Each value within this one that would be changed, with the reason and a hint."""
        items = list(_items(value))
        if not items:
            return
        if not (type := self._declared.get(path)):
            type = _guess(items) + "_array" * isinstance(value, list)
            if (earlier := self._guessed.setdefault(path, type)) != type:
                reason = f"the new member {path} has values of type {earlier} and of type {type}"
                yield value, reason, "Declare it with ALTER TABLE … ADD COLUMN, or make the column OBJECT(IGNORED)."
        for item in items:
            if isinstance(item, dict) and type.startswith("object"):
                for key, member in item.items():
                    if f"{path}['{key}']" in self._declared or not type.startswith(UNTYPED_OBJECT):
                        yield from self.changes(member, f"{path}['{key}']")
            elif not _is_kept(item, type):
                yield item, f"{path} is of type {type}", _AS_STRING if type.startswith("numeric") else _CHANGE


def _items(value: Any) -> Iterator[Any]:
    """The values within arrays of any depth, without the missing ones."""
    if isinstance(value, list):
        for item in value:
            yield from _items(item)
    elif value is not None:
        yield value


def _guess(items: list[Any]) -> str:
    classes = set(map(type, items))
    return _GUESSES[float if classes == {int, float} else type(items[0])]


def _is_kept(value: Any, column_type: str) -> bool:
    sizes = [int(size) for size in re.findall(r"\d+", column_type)]
    is_long = type(value) is int and -(2**63) <= value < 2**63
    if column_type.startswith("timestamp") and isinstance(value, str):
        return not value.partition(".")[2][3:4].isdigit()  # The server parses it, and keeps milliseconds.
    if column_type.startswith(_WHOLE):
        return is_long
    if column_type.startswith(_TEXT):
        return isinstance(value, str) and not (sizes and len(value) > sizes[0])
    if column_type.startswith("boolean"):
        return isinstance(value, bool)
    if column_type.startswith("numeric"):
        return (is_long or isinstance(value, float | str)) and _fits_numeric(str(value), *sizes)
    if column_type.startswith(("double", "real", "float_vector")):
        if type(value) not in (int, float) or abs(value) > (1.7e308 if column_type.startswith("double") else 3.4e38):
            return value in ("Infinity", "-Infinity", "NaN")
        if column_type.startswith("double"):
            return bool(float(value) == value)
        (single,) = struct.unpack("f", struct.pack("f", value))
        return any(float(f"{single:.{digits}g}") == value for digits in (7, 8, 9, 17))
    return not column_type.startswith("object")


def _fits_numeric(text: str, precision: int, scale: int) -> bool:
    with suppress(ArithmeticError):
        number = Decimal(text)
        return not number or (number.adjusted() < precision - scale and number == Decimal(f"{number:.{scale}f}"))
    return False


def _as_double(text: str) -> float:
    """CrateDB reads every fraction in JSON as a double."""
    if repr(number := float(text)) != text and is_rounded(Decimal(text)):
        raise ArithmeticError(text)
    return number


def _place(value: Any) -> Any:
    """A point or shape that is written as JSON is sent as JSON, since CrateDB takes any text for WKT."""
    with suppress(TypeError, ValueError):
        return json.loads(value)
    return value
