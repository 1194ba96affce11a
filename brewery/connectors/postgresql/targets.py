"""What each of PostgreSQL's types holds unchanged.

Brewers judge the scalar types below, and the containers that are built from them. For any other type, the server
converts each text, and what it would print is compared with what was given.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal

from brewery.connectors.sql.database import Database
from brewery.connectors.sql.targets import Target, integer, target_of

MAX_NAME_BYTES = 63
_CLOCK = r"^\s*\d\d?:\d\d(:[0-5]\d(\.\d*)?)?( ?[AaPp][Mm])?"
_NUMBER = r"^\s*[-+]?([0-9.]+([eE][-+]?[0-9]+)?|(?i:nan|inf(inity)?))\s*$"
_BELOW_A_MICROSECOND = r"\.\d{6}0*[1-9]|\.\d{3}0*[1-9]\d*\s*(ms|millis)|\.0*[1-9]\d*\s*(us|micros)"
_VERBATIM = Target("text")
_TARGETS = {
    "smallint": integer(16),
    "integer": integer(32),
    "bigint": integer(64),
    "real": Target("float", single=True),
    "double precision": Target("float"),
    "numeric": Target("decimal"),
    "money": Target("decimal", scale=2, server_type="money"),  # The server's locale decides how it is read.
    "boolean": Target("bool"),
    "date": Target("date"),
    "timestamp without time zone": Target("datetime"),
    "timestamp with time zone": Target("instant"),
    "time without time zone": Target("time", scale=6, shape=rf"{_CLOCK}\s*$"),
    "time with time zone": Target(
        "time",
        scale=6,
        shape=rf"{_CLOCK} ?(Z|[-+]\d[\d:]*)\s*$",
        description="times with an offset, such as 12:00:00+01:00, and no more decimal places than its type",
    ),
    "character varying": _VERBATIM,
    "character": _VERBATIM,
    "name": Target("text", max_bytes=MAX_NAME_BYTES, description=f"text of up to {MAX_NAME_BYTES} bytes"),
    "bytea": Target("bytes"),
    "json": Target("json"),
    "jsonb": Target("json", unique_keys=True),
}
_EXACT = {
    "text",
    "bpchar",
    "xml",
    "uuid",
    "inet",
    "macaddr",
    "macaddr8",
    "bit",
    "varbit",
    "geometry",
    "geography",
}
"""These types may print a value in another notation, but they refuse one that they cannot keep."""
_TYPE = """
    SELECT typname::text, typtype::text, format_type(typbasetype, typtypmod), typdelim::text, oid, typrelid
    FROM pg_type WHERE oid = CAST(:type AS regtype)
"""
_LABELS = "SELECT enumlabel::text FROM pg_enum WHERE enumtypid = :oid ORDER BY enumsortorder"
_BOUND = "SELECT format_type(rngsubtype, NULL) FROM pg_range WHERE rngtypid = :oid"
_RANGE = "SELECT format_type(rngtypid, NULL) FROM pg_range WHERE rngmultitypid = :oid"
_FIELDS = """
    SELECT format_type(atttypid, atttypmod) FROM pg_attribute
    WHERE attrelid = :relation AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_TOKEN = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,4})?)|[^\W\d]+")


def target(database: Database, type: str) -> Target:
    """`type` is spelled as `format_type` does."""
    if type == "numeric":  # With a scale, the check of the scale would refuse what is not a number.
        return Target("decimal", shape=_NUMBER)
    if re.sub(r"\([-\d, ]*\)", "", type) in _TARGETS:
        found = target_of(type, _TARGETS)
        return found._replace(padded=type.startswith("character("))
    if type == "text":
        return _VERBATIM
    ((name, kind, base, delimiter, oid, relation),) = database.run(_TYPE, {"type": type}).rows

    def ask(query: str) -> list[str]:
        return [text for (text,) in database.run(query, {"oid": oid, "relation": relation}).rows]

    def targets(types: Sequence[str]) -> tuple[Target, ...]:
        return tuple(target(database, each) for each in types)

    if kind == "d":
        return target(database, base)
    if kind == "e":
        return Target("text", choices=tuple(ask(_LABELS)))
    if type.endswith("[]") and delimiter == ",":
        return Target("text", container="array", parts=(target(database, type.removesuffix("[]")),))
    if kind == "m":
        return Target("text", container="multirange", parts=targets(ask(_RANGE)))
    if kind in "rc":
        return Target("text", container="record", parts=targets(ask(_FIELDS) if relation else ask(_BOUND) * 2))
    if _is_interval(type):
        return Target("duration", server_type=type)
    return _VERBATIM if name.removeprefix("_") in _EXACT else Target("text", server_type=type)


def changes_query(type: str) -> str:
    """SQL that takes an array of texts, and gives those that the type may change, each with what it would store."""
    shown = "CAST(value AS numeric)" if type == "money" else "value"
    if _is_interval(type):
        # An interval has too many spellings to compare. Only its declared fields and its precision can lose anything.
        # A bare integer counts the last declared field, which COPY knows but a cast does not.
        differs = rf"value <> CAST(given AS interval) AND given !~ '^[-+]?\d+$' OR given ~* '{_BELOW_A_MICROSECOND}'"
    else:
        differs = "concat(value) <> given"
    values = f"SELECT given, CAST(given AS {type.replace('%', '%%')}) AS value FROM unnest(CAST(%s AS text[])) AS given"
    return f"SELECT given, concat({shown}) FROM ({values}) AS converted WHERE {differs}"


def is_respelled(type: str, given: str, stored: str) -> bool:
    """Whether two texts have the same numbers and words, whatever their order, case, spacing and punctuation."""

    def tokens(text: str) -> Counter[Decimal | str]:
        return Counter(Decimal(found[1]) if found[1] else found[0] for found in _TOKEN.finditer(text.casefold()))

    return not _is_interval(type) and tokens(given) == tokens(stored)


def _is_interval(type: str) -> bool:
    return re.match(r"interval\b", type) is not None
