"""Between the types of MySQL and MariaDB, and Brewery's."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from pymysql.constants import FIELD_TYPE, FLAG

from brewery.connectors.mysql.encodings import Encoding
from brewery.connectors.mysql.session import BINARY_CHARSET
from brewery.connectors.sql.pieces import TOO_MANY_DIGITS, decimal_type, widest_decimal
from brewery.connectors.sql.stored import STANDARD, WIDTHS, standard_type
from brewery.connectors.sql.targets import Target, holds_of, integer, target_of
from brewery.schema import BYTES, DATE, DATETIME, FLOAT, INT, JSON, STR, TIME, UTC_DATETIME, UUID, Column, Type
from brewery.schema.types import UNSIGNED

STORE = "mysql"
_KEY_CHARACTERS = 700
"""InnoDB indexes 3,072 bytes, and a character may take four."""
IN_UTC = " COMMENT 'UTC'"
"""Marks a DATETIME that holds instants. TIMESTAMP would end in 2038."""
NOT_NULL = " NOT NULL"
"""Marks a TIMESTAMP that would store the current time in place of a missing value."""
_INTEGER_BITS = {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}
_GEOMETRIES = ("geometry", "point", "linestring", "polygon", "geometrycollection", "geomcollection")
_ENCODINGS = {
    FIELD_TYPE.TINY: ("<i1", INT),
    **dict.fromkeys((FIELD_TYPE.SHORT, FIELD_TYPE.YEAR), ("<i2", INT)),
    **dict.fromkeys((FIELD_TYPE.INT24, FIELD_TYPE.LONG), ("<i4", INT)),
    FIELD_TYPE.LONGLONG: ("<i8", INT),
    FIELD_TYPE.FLOAT: ("<f4", FLOAT),
    FIELD_TYPE.DOUBLE: ("<f8", FLOAT),
    FIELD_TYPE.BIT: ("bits", INT),
    FIELD_TYPE.DATE: ("datetime", DATE),
    **dict.fromkeys((FIELD_TYPE.DATETIME, FIELD_TYPE.TIMESTAMP), ("datetime", DATETIME)),
    FIELD_TYPE.TIME: ("time", STR),
    FIELD_TYPE.JSON: ("string", JSON),
    FIELD_TYPE.NULL: ("string", STR),
}
"""How each type is sent, and what it is read as unless more is known of it."""
_DECIMALS = (FIELD_TYPE.DECIMAL, FIELD_TYPE.NEWDECIMAL)
_WIDTHS = {"tinyint": "Int8", "smallint": "Int16", "mediumint": "Int32", "int": "Int32", "float": "Float32"}
_COLUMN_TYPES = {
    "int": "bigint",
    "float": "double",
    "bool": "tinyint(1)",
    "date": "date",
    "datetime": "datetime(6)",
    "instant": "datetime(6)" + IN_UTC,
    "time": "time(6)",
    "bytes": "longblob",
}
_EARLY_YEAR = r"^([1-9]\d{0,2}|1[0-8]\d\d|1900)$"
_TARGETS = {
    "year": Target("int", bounds=(0, 2155), changes=_EARLY_YEAR, description="full years from 1901 to 2155"),
    "float": Target("float", single=True, finite=True),
    "double": Target("float", finite=True),
    "decimal": Target("decimal", scale=0),
    "date": Target("date"),
    "datetime": Target("datetime", scale=0),
    "timestamp": Target("datetime", scale=0),
    "time": Target("time", scale=0, shape=r"^\s*-?(\d\d? )?\d{1,3}:\d\d(:\d\d(\.\d+)?)?\s*$"),
    "json": Target("json", unique_keys=True),
    "varchar": Target("text"),
    "char": Target("text", changes=" $"),
    "binary": Target("bytes"),
    **dict.fromkeys(("tinyblob", "blob", "mediumblob", "longblob", "vector"), Target("bytes")),
    **dict.fromkeys((*_GEOMETRIES, "multipoint", "multilinestring", "multipolygon"), Target("bytes")),
}
_SAFE = re.compile(
    r"[a-z0-9]+(\([0-9]+(,[0-9]+)?\))?( unsigned)?( zerofill)?|(enum|set)\(('[^'\\?\0]*',?)+\)", re.ASCII
)
"""The types that may be copied into a statement. The catalogue shows some characters of a label as `?`."""
_ROW_BYTES, _PAGE_BYTES = 60_000, 7000
"""Nearly the most that sized strings may take of a row, and that the short ones may take of InnoDB's page."""


def encoding(field: Any) -> Encoding:
    kind, _ = _ENCODINGS.get(field.type_code, ("string", STR))
    return Encoding(kind.replace("<i", "<u") if field.flags & FLAG.UNSIGNED else kind, min(field.scale, 6))


def measure(field: Any, name: str) -> str | None:
    """For a column that may hold more than its match does, an aggregate whose result `read_as` takes."""
    if field.type_code == FIELD_TYPE.TIME:
        return f"max(time_to_sec({name}) NOT BETWEEN 0 AND 86399.999999 OR {name} < TIME '00:00')"
    if field.type_code in _DECIMALS and not _declared_decimal(field):
        return f"max(abs({name}))"
    is_unsigned = field.type_code == FIELD_TYPE.LONGLONG and field.flags & FLAG.UNSIGNED and field.org_name
    if is_unsigned or (field.type_code == FIELD_TYPE.BIT and field.length == 64):
        return f"max({name} > {2**63 - 1})"
    return None


def read_as(field: Any, declared: str | None, measured: Sequence[Any]) -> tuple[Column, str | None]:
    """The column, and what it has if it must be read as text. `measured` is empty if nothing was."""
    type, reason = _type(field, declared or "", measured)
    column = Column(type or STR)
    if declared and (declared != "json" or field.type_code == FIELD_TYPE.JSON):  # MariaDB's json is not MySQL's.
        name = re.findall(r"\w+", declared)[0]
        column = column.stored_as(STORE, declared.removesuffix(NOT_NULL).removesuffix(IN_UTC))
        if name == "varchar":
            column = column.stored_as(STANDARD, declared)
        elif name in _WIDTHS:
            column = column.stored_as(WIDTHS, "U" * (type == INT and "unsigned" in declared) + _WIDTHS[name])
    return column, None if type else reason


def _type(field: Any, declared: str, measured: Sequence[Any]) -> tuple[Type | None, str | None]:
    if field.type_code in _DECIMALS:
        return widest_decimal(measured[0], field.scale) if measured else _declared_decimal(field), TOO_MANY_DIGITS
    if measured and field.type_code == FIELD_TYPE.TIME:
        return None if measured[0] else TIME, "times beyond a day"
    if any(measured):
        return UNSIGNED, None
    if declared.endswith(IN_UTC):
        return UTC_DATETIME, None
    _, type = _ENCODINGS.get(field.type_code, ("", BYTES if field.charsetnr == BINARY_CHARSET else STR))
    return {"uuid": UUID, "json": JSON}.get(declared, type), None


def _declared_decimal(field: Any) -> Type | None:
    """Return a field's decimal type. MySQL counts the point and the sign in the field's length."""
    return decimal_type(field.length - (field.scale > 0) - (not field.flags & FLAG.UNSIGNED), field.scale)


def usual_type(type: Type, key_size: int, *, is_mariadb: bool) -> str:
    """MySQL's `json` rounds numbers, while MariaDB's keeps the text."""
    holds = holds_of(type)
    if holds == "decimal":
        return f"decimal({type.precision},{type.scale})"
    if type == UUID:
        return "char(36)"
    if key_size and holds in ("text", "json", "duration", "bytes"):
        return f"{'varbinary' if holds == 'bytes' else 'varchar'}({_KEY_CHARACTERS // key_size})"
    return "json" if holds == "json" and is_mariadb else _COLUMN_TYPES.get(holds, "longtext")


def closest_type(column: Column, key_size: int) -> str | None:
    """The type that is most like the one in the column's source. The server may not have it."""
    stored = column.stored_type(STORE) or ""
    type = stored if _SAFE.fullmatch(stored) else standard_type(column) or ("uuid" if column.type == UUID else None)
    if not type or (
        key_size and (re.search("text$|blob$|^json|^timestamp", type) or _length(type) > _KEY_CHARACTERS // key_size)
    ):
        return None
    suffix = " NULL" if type.startswith("timestamp") else IN_UTC if column.type.is_instant else ""
    return {"real": "float", "integer": "int"}.get(type, type) + suffix


def within_row_limits(types: Sequence[str | None]) -> Sequence[str | None]:
    """Leave out the sized strings if they might be too much for one row, at four bytes a character."""
    sizes = [4 * _length(type or "") for type in types]
    in_page = sum(size if 0 < size < 256 else 40 for size in sizes)
    if sum(sizes) <= _ROW_BYTES and in_page <= _PAGE_BYTES:
        return types
    return [None if size else type for type, size in zip(types, sizes, strict=True)]


def _length(type: str) -> int:
    found = re.match(r"(?:var)?(?:char|binary)\((\d+)", type)
    return int(found[1]) if found else 0


def target(column_type: str, *, is_in_utc: bool) -> Target:
    """`is_in_utc` tells the zone of the session."""
    if column_type.startswith(("enum(", "set(")):
        found = re.findall(r"'((?:[^']|'')*)'", column_type)
        choices = tuple(each.replace("''", "'").replace("\\\\", "\\") for each in found)
        return Target("text", choices=choices) if column_type.startswith("enum") else _set_of(choices)
    if column_type == "tinyint(1)":
        return Target("flag")
    if column_type.startswith("varbinary"):
        return Target("bytes")
    name, size = re.findall(r"(\w+)(?:\((\d+))?", column_type)[0]
    if name in _INTEGER_BITS:
        return integer(_INTEGER_BITS[name], signed="unsigned" not in column_type)
    if name == "bit":
        return integer(int(size), signed=False)
    target = target_of(column_type.partition(" ")[0], _TARGETS)._replace(required=column_type.endswith(NOT_NULL))
    target = target._replace(unsigned=" unsigned" in column_type and name != "year")
    in_utc = column_type.endswith(IN_UTC) or (name == "timestamp" and is_in_utc)
    return target._replace(holds="instant") if in_utc else target


def _set_of(choices: Sequence[str]) -> Target:
    """A SET takes a number for the bits of its members, and any spelling that its collation finds equal."""
    member = "|".join("".join(rf"\x{{{ord(character):x}}}" for character in choice) for choice in choices)
    description = f"any of {', '.join(map(repr, choices[:20]))}, with commas between"
    return Target("text", shape=f"^(({member})(,({member}))*)?$", description=description)
