"""DuckDB's types: those that new columns get, what existing ones hold, and how their values are read.

DuckDB's own export loses digits: it writes a HUGEINT as a float, and an interval in milliseconds. So each column is
read through an expression that gives a plain type, and that fails for a value which our type cannot hold.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from brewery import schema
from brewery.connectors.parquet.fields import STORE as PARQUET
from brewery.connectors.parquet.fields import Field
from brewery.connectors.sql import typed
from brewery.connectors.sql.stored import standard_type
from brewery.connectors.sql.targets import Target, integer
from brewery.connectors.sql.typed import TEXT, TableType
from brewery.schema import DATETIME, INT, STR, UTC_DATETIME, Column, Type, decimal, list_of, struct_of
from brewery.schema.types import MAX_DIGITS, UNSIGNED, map_of

STORE = "duckdb"
"""The name under which a column's own type rides along; see `Column.stored_as`."""
_NAMES = {"int": "BIGINT", "float": "DOUBLE", "str": "VARCHAR", "duration": "INTERVAL", "bytes": "BLOB"}
_WIDTHS = {"tinyint": 8, "smallint": 16, "integer": 32, "bigint": 64}
_HUGE = ("hugeint", "uhugeint", "bignum")
_PLAIN: dict[str, TableType] = {
    **{name: typed.integers(bits) for name, bits in _WIDTHS.items()},
    **{f"u{name}": TableType(INT, integer(bits, signed=False), f"UInt{bits}") for name, bits in _WIDTHS.items()},
    "ubigint": TableType(UNSIGNED, integer(64, signed=False), "UInt64"),
    "hugeint": TableType(STR, Target("decimal", scale=0, precision=39, bounds=(-(2**127), 2**127 - 1))),
    "uhugeint": TableType(STR, Target("decimal", scale=0, precision=39, bounds=(0, 2**128 - 1))),
    "bignum": TableType(STR, Target("decimal", scale=0, shape=r"^[-+]?\d+(\.0*)?$")),
    "float": typed.SINGLE,
    "double": typed.DOUBLE,
    "boolean": TableType(schema.BOOL, Target("bool")),
    "blob": TableType(schema.BYTES, Target("bytes")),
    "uuid": TableType(schema.UUID, Target("text")),
    "json": TableType(schema.JSON, Target("json")),
    "date": TableType(schema.DATE, Target("date")),
    "time": TableType(schema.TIME, Target("time", scale=6)),
    "time_ns": TableType(schema.TIME, Target("time")),
    "timestamp_s": TableType(DATETIME, Target("datetime", scale=0)),
    "timestamp_ms": TableType(DATETIME, Target("datetime", scale=3)),
    "timestamp": TableType(DATETIME, Target("datetime")),
    "timestamp_ns": TableType(DATETIME._replace(unit="ns"), Target("datetime")),
    "timestamp with time zone": TableType(UTC_DATETIME, Target("instant")),
    "timestamptz_ns": TableType(UTC_DATETIME._replace(unit="ns"), Target("instant")),
    "interval": TableType(STR, Target("duration", changes=r"\.\d{6}0*[1-9]", description="whole microseconds")),
    "time with time zone": TableType(STR, Target("text", changes=r"\.\d{6}0*[1-9]", description="whole microseconds")),
}


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def column_type(column: Column) -> str:
    """The type of a new column. What a source knows beyond our type is kept."""
    stored = column.stored_type(PARQUET)
    has_nanoseconds = column.type == schema.TIME and stored and Field.unpack(stored).unit == "ns"
    return column.stored_type(STORE) or standard_type(column) or ("TIME_NS" if has_nanoseconds else _name(column.type))


def _name(type: Type) -> str:
    if type.item:
        return (
            f"MAP({', '.join(_name(each) for _, each in type.item.fields)})" if type.is_map else f"{_name(type.item)}[]"
        )
    if type.kind == "struct":
        return f"STRUCT({', '.join(f'{quote(name)} {_name(field)}' for name, field in type.fields)})"
    if type.kind == "datetime":
        return f"TIMESTAMP{'TZ' * type.is_instant}{'_NS' * (type.unit == 'ns')}"
    return _NAMES.get(type.kind, str(type).upper())


def _kind(own: Any) -> str:
    return "json" if str(own) == "JSON" else str(own.id)


def table_type(own: Any) -> TableType:
    """What a column holds, given DuckDB's object for its type. DuckDB itself parses the types that we lack."""
    match kind := _kind(own):
        case "list" | "array":
            return typed.lists(table_type(own.children[0][1]))
        case "struct":
            return typed.structs({name: table_type(field) for name, field in own.children})
        case "map":
            return typed.maps(*(table_type(each) for _, each in own.children))
        case "decimal":
            return typed.decimals(*(size for _, size in own.children))
        case "enum":
            return TableType(STR, Target("text", choices=tuple(own.children[0][1])))
    return _PLAIN.get(kind, TEXT)


class Export(NamedTuple):
    sql: str
    type: Type
    can_fail: bool = False


def export(value: str, own: Any, depth: int = 0) -> Export:
    """How to read the SQL expression `value`, which has DuckDB's type `own`."""

    def only_if(condition: str, sql: str, type: Type) -> Export:
        return Export(f"CASE WHEN {value} IS NULL OR ({condition}) THEN {sql} ELSE error('unfit') END", type, True)

    kind, item = _kind(own), f"item{depth}"
    match kind:
        case "list" | "array":
            inner = export(item, own.children[0][1], depth + 1)
            return Export(f"list_transform({value}, lambda {item}: {inner.sql})", list_of(inner.type), inner.can_fail)
        case "map":
            key, held = (export(f"{item}['{name}']", each, depth + 1) for name, each in own.children)
            sql = f"list_transform(map_entries({value}), lambda {item}: {{'key': {key.sql}, 'value': {held.sql}}})"
            return Export(sql, map_of(key.type, held.type), key.can_fail or held.can_fail)
        case "struct" if own.children:
            fields = {name: export(f"({value}).{quote(name)}", each, depth) for name, each in own.children}
            packed = ", ".join(f"{quote(name)} := {field.sql}" for name, field in fields.items())
            type = struct_of({name: field.type for name, field in fields.items()})
            can_fail = any(field.can_fail for field in fields.values())
            return Export(f"CASE WHEN {value} IS NOT NULL THEN struct_pack({packed}) END", type, can_fail)
        case _ if kind in _HUGE:
            return Export(f"{value}::VARCHAR::DECIMAL({MAX_DIGITS}, 0)", decimal(MAX_DIGITS, 0), True)
        case "interval":  # A month has no fixed length.
            has_no_months = f"year({value}) = 0 AND month({value}) = 0"
            return only_if(has_no_months, f"epoch_us({value})", schema.DURATION)
    type = table_type(own).type
    if type.is_string or type.is_nested:
        return Export(f"{value}::VARCHAR", type if type.is_string else STR)
    if type == schema.TIME:
        return only_if(f"hour({value}) < 24", value, type)
    if type == schema.DATE:
        return only_if(f"abs(year({value})) < 250000", value, type)
    return only_if(f"{value} NOT IN ('infinity', '-infinity')", value, type) if type.is_time else Export(value, type)
