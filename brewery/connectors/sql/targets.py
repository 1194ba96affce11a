"""What a table's column holds unchanged, and which types can go into it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from brewery.schema import BYTES, JSON, UUID, Type

Holds = Literal[
    "int", "float", "decimal", "bool", "flag", "date", "datetime", "instant", "time", "duration", "text", "json",
    "bytes", "any",
]  # fmt: skip
"""A `flag` is a small integer that usually stands for a boolean. `any` is a column that takes values as they are."""
NUMBERS = ("int", "float", "decimal", "bool", "flag")
TIMES = ("date", "datetime", "instant")
_HOLDS: Mapping[str, Holds] = {
    "int": "int",
    "float": "float",
    "decimal": "decimal",
    "bool": "bool",
    "date": "date",
    "datetime": "datetime",
    "time": "time",
    "duration": "duration",
    "bytes": "bytes",
    **dict.fromkeys(("json", "list", "struct"), "json"),
}


class Target(NamedTuple):
    """What a column holds unchanged."""

    holds: Holds
    scale: int | None = None
    """The digits after the point, of a number or of the seconds."""
    length: int | None = None
    """The most characters of text, or the exact number of bytes."""
    max_bytes: int | None = None
    """The most bytes of text."""
    padded: bool = False
    """The column pads text to `length` with spaces, so only text of that length keeps its trailing spaces."""
    single: bool = False
    """A float of 32 bits."""
    finite: bool = False
    unsigned: bool = False
    """A decimal or a float that cannot be negative."""
    changes: str | None = None
    """A regular expression that finds other values that would be changed."""
    choices: tuple[str, ...] = ()
    shape: str | None = None
    """A regular expression that text must match, or the database would guess at its meaning."""
    precision: int | None = None
    """All the digits of a decimal."""
    bounds: tuple[int, int] | None = None
    """The least and the greatest value of an integer."""
    unique_keys: bool = False
    """The column holds JSON, and keeps only the last value of a key that an object repeats."""
    text_is_hex: bool = False
    """The column takes any value but is meant for bytes, so text is decoded as hexadecimal."""
    required: bool = False
    """The database would put a value of its own in place of a missing one."""
    container: Literal["array", "multirange", "record"] | None = None
    """How a value's text is made up of other values. A range is written like a record of two fields."""
    parts: tuple[Target, ...] = ()
    """The fields of a record, or the one kind of item in another container."""
    server_type: str | None = None
    """Set if only the server can tell whether a text is kept. It converts the text to this type, for comparison."""
    description: str | None = None
    """What the column holds, for messages, where the other fields do not say it well."""

    @property
    def innermost(self) -> Target:
        """What an array's items hold, or else the column itself."""
        return self.parts[0] if self.container == "array" else self

    @property
    def asks_server(self) -> bool:
        return self.server_type is not None or any(part.asks_server for part in self.parts)


def integer(bits: int, *, signed: bool = True) -> Target:
    """An integer column. One that outgrows Brewery's own integers takes its values as decimals."""
    bounds = (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if signed else (0, 2**bits - 1)
    if bits < 64:
        return Target("int", bounds=bounds)
    return Target("int") if signed else Target("decimal", scale=0, precision=len(str(bounds[1])), bounds=bounds)


def target_of(column_type: str, known: Mapping[str, Target]) -> Target:
    """Look a type up by its name, and apply the sizes in its brackets. The database itself parses unknown types."""
    sizes = re.search(r"\((\d+)(?:, ?(-?\d+))?\)", column_type)
    name = re.sub(r"\([-\d, ]*\)", "", column_type).lower()
    target = known.get(name, Target("text"))
    if not sizes or name not in known:
        return target
    if target.holds == "decimal" or (target.holds == "float" and sizes[2]):
        precision = int(sizes[1]) if target.holds == "decimal" else None
        return target._replace(scale=int(sizes[2] or 0), precision=precision)
    if target.holds in ("datetime", "instant", "time"):
        return target._replace(scale=int(sizes[1]))
    return target._replace(length=int(sizes[1])) if target.holds in ("text", "bytes") else target


def holds_of(type: Type) -> Holds:
    """The kind of column that is made for a type."""
    return "instant" if type.is_instant else _HOLDS.get(type.kind, "text")


def can_hold(target: Target, type: Type) -> bool:
    """Whether any value of this type could go into such a column."""
    if target.container == "array" and type.item and not type.is_map:
        return can_hold(target.parts[0], type.item)
    if type == BYTES or target.holds == "bytes":
        return target.holds in ("bytes", "any") and (type == BYTES or type.is_string)
    if target.container:
        return type.is_string and type != UUID and (type != JSON or target.container == "array")
    if type.is_string or target.holds in ("text", "json", "any"):
        return True
    if type.is_instant:
        return target.holds == "instant"
    families = (NUMBERS, TIMES, ("time", "duration"))
    counts_units = type.is_number and target.holds == "duration"
    return counts_units or any(holds_of(type) in family and target.holds in family for family in families)


def describe(target: Target) -> str:
    """What the column holds, for messages."""
    places = "" if target.scale is None else f" with {target.scale} decimal place(s)"
    places += ", and none below zero" * target.unsigned
    if target.description:
        return target.description
    if target.holds == "bytes" or target.text_is_hex:
        return f"{f'exactly {target.length} ' if target.length else ''}bytes, which text must give in hexadecimal"
    if target.bounds:
        return f"whole numbers from {target.bounds[0]} to {target.bounds[1]}"
    if target.unique_keys:
        return "JSON in which no object repeats a key"
    if target.container:
        return "arrays of one dimension, such as [1, 2]" if target.container == "array" else "ranges or records"
    if target.choices:
        return "one of " + ", ".join(map(repr, target.choices[:20]))
    if target.holds == "text" and target.length is not None:
        spaces = ", without spaces at the end" if target.changes or target.padded else ""
        return f"text of up to {target.length} character(s){spaces}"
    return {
        "int": "whole numbers",
        "float": f"{'finite ' if target.finite else ''}floats of about {7 if target.single else 16} digits{places}",
        "decimal": f"numbers{f' of up to {target.precision} digits' if target.precision else ''}{places}",
        "bool": "true or false",
        "flag": "true, false or whole numbers",
        "date": "dates, such as 2024-01-31",
        "datetime": f"times without an offset, such as 2024-01-31 12:00:00{places and ',' + places}",
        "instant": f"times, such as 2024-01-31 12:00:00+01:00{places and ',' + places}",
        "time": f"times without an offset, such as 12:00:00{places and ',' + places}",
        "json": "JSON",
        "any": "numbers wherever text looks like one",
    }.get(target.holds, "text without spaces at the end")
