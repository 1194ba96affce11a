"""Chooses the `Field`s that columns are written as, and spells fields as the schema of a footer."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import count

from brewery.connectors.parquet import arrow_schema as arrow
from brewery.connectors.parquet import thrift
from brewery.connectors.parquet.arrow_schema import ArrowField, ArrowType
from brewery.connectors.parquet.fields import STORE, Field, Physical
from brewery.connectors.parquet.file_schema import (
    CONVERTED,
    LOGICAL,
    OPTIONAL,
    REPEATED,
    REQUIRED,
    ElementField,
    field_of,
)
from brewery.connectors.parquet.footer import FileField
from brewery.connectors.parquet.thrift import BINARY, FALSE, I32, LIST, STRUCT, TRUE, Items, Struct
from brewery.schema import Column, Type, title

_CREATED_BY = b"brewery version 1"
"""Some readers ignore the statistics of a writer that does not name itself in this form."""
_PLAIN = {"bool": Physical.BOOLEAN, "int": Physical.INT64, "float": Physical.DOUBLE, "bytes": Physical.BYTES}
_ARROW_TYPES = {
    **dict.fromkeys(("STRING", "JSON"), ArrowType(arrow.UTF8)),
    **{kind: ArrowType(arrow.FLOAT, (precision,)) for precision, kind in enumerate(("FLOAT16", "FLOAT", "DOUBLE"))},
    "BOOLEAN": ArrowType(arrow.BOOL),
    "NULL": ArrowType(arrow.NULL),
    "DATE": ArrowType(arrow.DATE, (0,)),
    "STRUCT": ArrowType(arrow.STRUCT),
}


def field_for(name: str, column: Column) -> Field:
    """Choose a column's field. A column from Parquet that still has its type is stored as it was."""
    stored = (packed := column.stored_type(STORE)) and Field.unpack(packed)
    if stored and stored.type == column.type:
        return writable(stored._replace(name=name).with_leaves(_current))
    if (narrow := NARROW_TYPES.get(column.stored_type("polars") or "")) and narrow.type == column.type:
        return narrow._replace(name=name)
    return _usual(name, column.type)


def writable(field: Field, is_required: bool = False) -> Field:
    """The same type, laid out as Polars writes it: only a map's keys are required, and a decimal's size is fixed."""
    children = field.children
    if field.type.is_map:
        key, value = children[0].children
        children = (children[0]._replace(children=(writable(key, True), writable(value))),)
    elif field.kind == "DECIMAL" and not field.is_raw_decimal:
        usual = _usual(field.name, field.type)
        if (usual.physical, usual.length) != (field.physical, field.length) or field.annotation == b"\0":
            field = usual._replace(arrow=field.arrow)
    else:
        children = tuple(map(writable, children))
    return field._replace(is_required=is_required, children=children)


def new_footer(fields: Sequence[Field], metadata: Sequence[Struct] = ()) -> Struct:
    """The footer of a file of these columns, without its row groups."""
    pairs = [pair for pair in metadata if thrift.get(pair, 1) not in (arrow.KEY, b"geo")]
    if geometries := {field.name: json.loads(field.geo) for field in fields if field.geo}:
        geo = {"version": "1.1.0", "primary_column": next(iter(geometries)), "columns": geometries}
        pairs.append({1: (BINARY, b"geo"), 2: (BINARY, json.dumps(geo).encode())})
    if any(map(_needs_arrow, fields)):
        pairs.append({1: (BINARY, arrow.KEY), 2: (BINARY, arrow.encode(list(map(_arrow_field, fields))))})
    elements = [element for field in fields for element in _elements(field, _stored_leaf, with_maps=True)]
    usual_order: Struct = {1: (STRUCT, {})}
    return {
        **_footer(elements, len(fields)),
        **({FileField.METADATA: (LIST, Items(STRUCT, pairs))} if pairs else {}),
        FileField.CREATED_BY: (BINARY, _CREATED_BY),
        FileField.ORDERS: (LIST, Items(STRUCT, [usual_order for field in fields for _ in field.leaves()])),
    }


def decoder_footer(fields: Sequence[Field]) -> Struct:
    """What Polars is told of the columns. They are named by their places, and have hardly any logical types."""
    numbered = (field._replace(name=str(place)) for place, field in enumerate(fields))
    elements = [element for field in numbered for element in _elements(field, _plain_leaf, with_maps=False)]
    return _footer(list(map(thrift.encode, elements)), len(fields))


def _footer(elements: Sequence[Struct | bytes], columns: int) -> Struct:
    root: Struct = {ElementField.NAME: (BINARY, b"root"), ElementField.CHILDREN: (I32, columns)}
    return {FileField.VERSION: (I32, 1), FileField.SCHEMA: (LIST, Items(STRUCT, [root, *elements]))}


def _current(leaf: Field) -> Field:
    """A new file gets no obsolete type, and none that can only be missing."""
    is_odd = leaf.kind in ("INT96", "NULL") or (leaf.kind == "DURATION" and not leaf.arrow)
    return _usual(leaf.name, leaf.type) if is_odd else leaf


def _usual(name: str, type: Type) -> Field:
    if type.item:
        item = _usual("entries" if type.is_map else "element", type.item)._replace(is_required=type.is_map)
        return writable(Field(name, "LIST", type, children=(item,)))
    if type.kind == "struct":
        return Field(name, "STRUCT", type, children=tuple(_usual(*each) for each in type.fields))
    hint, unit = None, "ns" if type.kind == "time" else type.unit
    clock: Struct = {
        1: (TRUE if type.is_instant else FALSE, None),
        2: (STRUCT, {arrow.UNITS.index(unit): (STRUCT, {})}),
    }
    match type.kind:
        case "str":
            element = _physical(Physical.BYTES) | _annotation("STRING")
        case "json":
            element, hint = _physical(Physical.BYTES) | _annotation("JSON"), ArrowType(arrow.UTF8)
        case "uuid":
            element = _physical(Physical.FIXED_BYTES, 16) | _annotation("UUID")
        case "decimal":
            size = next(size for size in count(1) if 10**type.precision <= 1 << 8 * size - 1)
            small = Physical.INT32 if type.precision <= 9 else Physical.INT64 if type.precision <= 18 else None
            element = (_physical(small) if small else _physical(Physical.FIXED_BYTES, size)) | _decimal(type)
        case "date":
            element = _physical(Physical.INT32) | _annotation("DATE")
        case "time":
            element = _physical(Physical.INT64) | _annotation("TIME", clock)
        case "datetime":
            element = _physical(Physical.INT64) | _annotation("TIMESTAMP", clock)
            if type.is_instant and unit == "us":
                element[ElementField.CONVERTED] = I32, CONVERTED.index("TIMESTAMP us")
            hint = ArrowType(arrow.TIMESTAMP, (arrow.UNITS.index(unit), type.zone.encode())) if type.zone else None
        case "duration":
            element, hint = _physical(Physical.INT64), ArrowType(arrow.DURATION, (arrow.UNITS.index(unit),))
        case _:
            element = _physical(_PLAIN[type.kind])
    return field_of(name, element, hint)


def _physical(type: int | None, length: int = 0) -> Struct:
    return {ElementField.TYPE: (I32, type), **({ElementField.LENGTH: (I32, length)} if length else {})}


def _annotation(kind: str, details: Struct | None = None) -> Struct:
    older: Struct = {ElementField.CONVERTED: (I32, CONVERTED.index(kind))} if kind in CONVERTED else {}
    return older | {ElementField.LOGICAL: (STRUCT, {LOGICAL.index(kind): (STRUCT, details or {})})}


def _decimal(type: Type) -> Struct:
    scale, precision = (I32, type.scale), (I32, type.precision)
    older: Struct = {ElementField.SCALE: scale, ElementField.PRECISION: precision}
    return _annotation("DECIMAL", {1: scale, 2: precision}) | older


def _stored_leaf(leaf: Field) -> Struct:
    return _physical(leaf.physical, leaf.length) | thrift.decode(leaf.annotation)[0]


def _plain_leaf(leaf: Field) -> Struct:
    element = _physical(leaf.physical, leaf.length)
    match leaf.kind:
        case "STRING" | "ENUM" | "JSON":
            return element | _annotation("STRING")
        case "FLOAT16":
            return element | _annotation("FLOAT16")
        case "UINT":
            return element | {ElementField.CONVERTED: (I32, CONVERTED.index(f"UINT {max(leaf.bits, 32)}"))}
        case "DECIMAL" if not leaf.is_raw_decimal:
            return element | _decimal(leaf.type)
        case "INT96" if leaf.type.unit != "ns":
            return _physical(Physical.FIXED_BYTES, 12)
    return element


def _elements(field: Field, leaf: Callable[[Field], Struct], *, with_maps: bool) -> Iterator[Struct]:
    """Depth first. Every list has today's three levels, which its pages fit however it was declared."""
    name = title(field.name) if with_maps else field.name
    own: Struct = {
        ElementField.NAME: (BINARY, name.encode()),
        ElementField.REPETITION: (I32, REQUIRED if field.is_required else OPTIONAL),
    }
    children = field.children
    if field.physical is not None:
        yield own | leaf(field)
    elif field.kind == "STRUCT":
        yield own | {ElementField.CHILDREN: (I32, len(children))}
    else:
        is_map = with_maps and field.type.is_map
        children = children[0].children if is_map else children
        yield own | {ElementField.CHILDREN: (I32, 1)} | _annotation("MAP" if is_map else "LIST")
        yield {
            ElementField.NAME: (BINARY, b"key_value" if is_map else b"list"),
            ElementField.REPETITION: (I32, REPEATED),
            ElementField.CHILDREN: (I32, len(children)),
        }
    for child in children:
        yield from _elements(child, leaf, with_maps=with_maps)


def _needs_arrow(field: Field) -> bool:
    return field.arrow is not None or any(map(_needs_arrow, field.children))


def _arrow_field(field: Field) -> ArrowField:
    children = list(map(_arrow_field, field.children))
    return ArrowField(title(field.name), field.arrow or _arrow_type(field), not field.is_required, children)


def _arrow_type(field: Field) -> ArrowType:
    """What a reader would make of the field if there were no Arrow schema."""
    match field.kind:
        case "LIST":
            return ArrowType(arrow.MAP if field.type.is_map else arrow.LIST)
        case "INT" | "UINT":
            return ArrowType(arrow.INT, (field.bits, field.kind == "INT"))
        case "DECIMAL":
            precision = thrift.get(_stored_leaf(field), ElementField.PRECISION, field.type.precision)
            return ArrowType(arrow.DECIMAL, (precision, field.scale, 128 if field.type.precision else 256))
        case "TIME" | "DURATION":  # Such a duration is one that fastparquet stored as a time.
            return ArrowType(arrow.TIME, (arrow.UNITS.index(field.unit), 32 if field.unit == "ms" else 64))
        case "TIMESTAMP" | "INT96":
            unit = arrow.UNITS.index(field.unit or field.type.unit)
            return ArrowType(arrow.TIMESTAMP, (unit, b"UTC" if field.type.is_instant else b""))
    plain = ArrowType(arrow.FIXED_BINARY, (field.length,)) if field.length else ArrowType(arrow.BINARY)
    return _ARROW_TYPES.get(field.kind, plain)


def _integer(bits: int, *, is_signed: bool) -> Field:
    logical = _annotation("INT", {1: (thrift.BYTE, bits), 2: (TRUE if is_signed else FALSE, None)})
    older: Struct = {ElementField.CONVERTED: (I32, CONVERTED.index(f"{'' if is_signed else 'U'}INT {bits}"))}
    return field_of("", _physical(Physical.INT64 if bits == 64 else Physical.INT32) | logical | older)


NARROW_TYPES = {
    **{f"Int{bits}": _integer(bits, is_signed=True) for bits in (8, 16, 32)},
    **{f"UInt{bits}": _integer(bits, is_signed=False) for bits in (8, 16, 32, 64)},
    "Float32": field_of("", _physical(Physical.FLOAT)),
}
"""By Polars' names, under which widths ride along between stores of different kinds."""
