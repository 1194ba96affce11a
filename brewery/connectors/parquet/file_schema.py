"""Reads a footer's schema as `Field`s.

Writers say what a column means in up to four places: a `logicalType`, the older `converted_type`, an Arrow schema, and
the metadata of pandas or GeoParquet. The numbers here are those of `parquet.thrift`.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from brewery import schema
from brewery.connectors.parquet import arrow_schema as arrow
from brewery.connectors.parquet import thrift
from brewery.connectors.parquet.arrow_schema import ArrowField, ArrowType
from brewery.connectors.parquet.fields import Field, Physical
from brewery.connectors.parquet.footer import FileField, Footer
from brewery.connectors.parquet.thrift import Struct, get
from brewery.schema import STR, Type, decimal, distinct_names, in_zone
from brewery.schema.types import MAX_DIGITS, UNSIGNED

REQUIRED, OPTIONAL, REPEATED = range(3)


class ElementField:
    TYPE, LENGTH, REPETITION, NAME, CHILDREN, CONVERTED, SCALE, PRECISION, ID, LOGICAL = range(1, 11)


CONVERTED = (
    *("STRING", "MAP", "MAP", "LIST", "ENUM", "DECIMAL", "DATE", "TIME ms", "TIME us", "TIMESTAMP ms", "TIMESTAMP us"),
    *(f"{sign}INT {bits}" for sign in ("U", "") for bits in (8, 16, 32, 64)),
    *("JSON", "BSON", "INTERVAL"),
)
LOGICAL = (
    *("", "STRING", "MAP", "LIST", "ENUM", "DECIMAL", "DATE", "TIME", "TIMESTAMP", "", "INT", "NULL", "JSON", "BSON"),
    *("UUID", "FLOAT16", "VARIANT", "GEOMETRY", "GEOGRAPHY"),
)
_PHYSICAL = ("BOOLEAN", "INT 32", "INT 64", "INT96", "FLOAT", "DOUBLE", "BYTES", "BYTES")
_ANNOTATION = (ElementField.CONVERTED, ElementField.SCALE, ElementField.PRECISION, ElementField.LOGICAL)
_TYPES = {
    **dict.fromkeys(("STRING", "ENUM", "NULL"), STR),
    **dict.fromkeys(("FLOAT16", "FLOAT", "DOUBLE"), schema.FLOAT),
    **dict.fromkeys(("BYTES", "BSON", "GEOMETRY", "GEOGRAPHY"), schema.BYTES),
    "BOOLEAN": schema.BOOL,
    "JSON": schema.JSON,
    "UUID": schema.UUID,
    "INTERVAL": schema.DURATION,
}
_GEO_KEYS = ("encoding", "crs", "edges", "orientation", "epoch")
_ARROW_TIMES = {arrow.DATE: "DATE", arrow.TIME: "TIME", arrow.TIMESTAMP: "TIMESTAMP", arrow.DURATION: "DURATION"}


class _Node(NamedTuple):
    element: Struct
    children: Sequence[_Node]

    @property
    def name(self) -> str:
        return str(get(self.element, ElementField.NAME).decode())

    @property
    def is_repeated(self) -> bool:
        return bool(get(self.element, ElementField.REPETITION) == REPEATED)


def fields_of(footer: Footer) -> list[Field]:
    """Raises ValueError, LookupError or the like if the schema is damaged."""
    nodes, encoded = _tree(footer.struct).children, footer.metadata(arrow.KEY)
    if not nodes:
        raise ValueError("it has no columns")
    timedeltas, geometries = _timedelta_columns(footer), _geometry_columns(footer)

    def refined(field: Field) -> Field:
        if field.kind == "TIME" and field.name in timedeltas:
            return field._replace(kind="DURATION", type=schema.DURATION)
        return field._replace(geo=geometries[field.name]) if field.name in geometries else field

    return list(map(refined, _fields(nodes, arrow.decode(encoded) if encoded else [])))


def paths_of(footer: Struct) -> list[list[bytes]]:
    """The names that lead to each leaf."""

    def paths(node: _Node) -> list[list[bytes]]:
        inner = [[each.name.encode(), *path] for each in node.children for path in paths(each)]
        return inner if node.children else [[]]

    return paths(_tree(footer))


def field_of(name: str, element: Struct, hint: ArrowType | None = None) -> Field:
    """A leaf."""
    physical, length = get(element, ElementField.TYPE), get(element, ElementField.LENGTH, 0)
    kind, _, detail = _logical_type(element).partition(" ")
    annotation = thrift.encode({key: element[key] for key in _ANNOTATION if key in element})
    length = length if physical == Physical.FIXED_BYTES else 0
    field = Field(name, kind, STR, physical, length, annotation=annotation, arrow=hint)
    logical: Struct = next((details for _, details in get(element, ElementField.LOGICAL, {}).values()), {})
    if kind == "INT" and hint and hint.id in _ARROW_TIMES:  # Parquet has no durations, and no unit of seconds.
        kind = _ARROW_TIMES[hint.id]
        detail = (("d", "ms") if kind == "DATE" else arrow.UNITS)[hint.parameters[0]]
    match kind:
        case "INT" | "UINT":
            return field._replace(type=UNSIGNED if (kind, detail) == ("UINT", "64") else schema.INT, bits=int(detail))
        case "DECIMAL":
            scale = get(logical, 1, get(element, ElementField.SCALE, 0))
            precision = get(logical, 2, get(element, ElementField.PRECISION))
            if not 0 <= scale <= precision:
                raise ValueError("a decimal has more places than digits")
            return field._replace(type=decimal(precision, scale) if precision <= MAX_DIGITS else STR, scale=scale)
        case "DATE" | "TIME":
            return field._replace(kind=kind, type=schema.DATE if kind == "DATE" else schema.TIME, unit=detail or "d")
        case "DURATION":
            return field._replace(kind=kind, type=Type("duration", unit=_held_in(detail)), unit=detail)
        case "TIMESTAMP" | "INT96":
            unit, zone = hint.parameters if hint and hint.id == arrow.TIMESTAMP else (-1, b"")
            is_instant = bool(zone) or logical.get(1) == (thrift.TRUE, None)
            held_in = _held_in(detail or arrow.UNITS[unit])
            type = in_zone(_named_zone(zone.decode()), held_in) if is_instant else Type("datetime", unit=held_in)
            return field._replace(kind=kind, type=type, unit=detail)
        case "BYTES" if hint and hint.id == arrow.INT and length == 16:  # Polars stores 128-bit integers so.
            return field._replace(kind="DECIMAL", type=decimal(MAX_DIGITS, 0), arrow=None)
    return field._replace(type=_TYPES[kind])


def widened(leaf: Field) -> Field:
    """The leaf in the type that holds what its usual one cannot: years past 2262, or intervals of months."""
    if leaf.kind == "INT96":
        return leaf._replace(type=leaf.type._replace(unit="us"))
    return leaf._replace(type=STR) if leaf.kind == "INTERVAL" else leaf


def may_need_widening(leaf: Field) -> bool:
    """Whether a leaf's type depends on its values: an interval, or an INT96 whose unit no Arrow schema gives."""
    return leaf.kind == "INTERVAL" or (leaf.kind == "INT96" and not leaf.arrow)


def _tree(footer: Struct) -> _Node:
    def take(elements: Iterator[Struct]) -> _Node:
        element = next(elements, None)
        if element is None:
            raise ValueError("its schema is cut short")
        return _Node(element, [take(elements) for _ in range(get(element, ElementField.CHILDREN, 0))])

    return take(iter(get(footer, FileField.SCHEMA)))


def _fields(nodes: Sequence[_Node], hints: Sequence[ArrowField]) -> tuple[Field, ...]:
    names = distinct_names([node.name for node in nodes])
    fitting = hints if len(hints) == len(nodes) else [None] * len(nodes)
    return tuple(_field(node, hint)._replace(name=name) for name, node, hint in zip(names, nodes, fitting, strict=True))


def _field(node: _Node, hint: ArrowField | None) -> Field:
    if node.is_repeated:
        return _list(_content(node, _item_of(hint))._replace(is_required=True), hint)._replace(is_required=True)
    return _content(node, hint)._replace(is_required=get(node.element, ElementField.REPETITION) != OPTIONAL)


def _content(node: _Node, hint: ArrowField | None) -> Field:
    """The field, apart from how often it occurs."""
    if not node.children and ElementField.TYPE in node.element:
        return field_of(node.name, node.element, hint.type if hint and not hint.children else None)
    kind = _logical_type(node.element)
    if kind not in ("LIST", "MAP") or len(node.children) != 1 or not node.children[0].is_repeated:
        struct = Field(node.name, "STRUCT", STR, arrow=hint.type if hint and hint.type.id == arrow.STRUCT else None)
        return struct.with_children(_fields(node.children, hint.children if hint else []))
    (repeated,), item_hint = node.children, _item_of(hint)
    if kind == "MAP" and len(repeated.children) == 2:
        key, value = _fields(repeated.children, item_hint.children if item_hint else [])
        entries = Field("entries", "STRUCT", STR, is_required=True)
        entries = entries.with_children((key._replace(name="key"), value._replace(name="value")))
        return Field(node.name, "LIST", STR._replace(is_map=True)).with_children((entries,))
    # In the lists of old writers, the repeated part is the item itself.
    is_wrapper = len(repeated.children) == 1 and not repeated.children[0].is_repeated
    if is_wrapper and repeated.name not in ("array", f"{node.name}_tuple"):
        return _list(_field(repeated.children[0], item_hint), hint)
    return _list(_content(repeated, item_hint)._replace(is_required=True), hint)


def _list(item: Field, hint: ArrowField | None) -> Field:
    own = hint.type if hint and _item_of(hint) and hint.type.id != arrow.MAP else None
    return Field("", "LIST", STR, arrow=own).with_children((item._replace(name="element"),))


def _item_of(hint: ArrowField | None) -> ArrowField | None:
    return hint.children[0] if hint and len(hint.children) == 1 and hint.type.id != arrow.STRUCT else None


def _logical_type(element: Struct) -> str:
    """Name an element's logical type, with any unit or width. An unknown one counts as its physical type."""
    for number, (_, details) in get(element, ElementField.LOGICAL, {}).items():
        name = LOGICAL[number] if 0 < number < len(LOGICAL) else ""
        if name in ("TIME", "TIMESTAMP"):
            return f"{name} {arrow.UNITS[next(iter(get(details, 2)))]}"
        if name:
            return f"{'INT' if details[2][0] == thrift.TRUE else 'UINT'} {get(details, 1)}" if name == "INT" else name
    if ElementField.CONVERTED in element:
        return str(CONVERTED[get(element, ElementField.CONVERTED)])
    return str(_PHYSICAL[get(element, ElementField.TYPE)]) if ElementField.TYPE in element else "STRUCT"


def _held_in(unit: str) -> Literal["us", "ns"]:
    return "ns" if unit == "ns" else "us"


def _named_zone(zone: str) -> str:
    """An offset such as +05:30, or a name that is not known, gives UTC. The instants are the same."""
    if zone in ("", "UTC"):
        return "UTC"
    import zoneinfo

    try:
        return zoneinfo.ZoneInfo(zone).key
    except (LookupError, ValueError, OSError):
        return "UTC"


def _timedelta_columns(footer: Footer) -> set[str]:
    """The columns that were timedeltas in pandas. fastparquet stores them as times of day."""
    try:
        columns = json.loads(footer.metadata(b"pandas") or b"{}").get("columns", [])
        return {each.get("field_name", each["name"]) for each in columns if "timedelta" in str(each["numpy_type"])}
    except (ValueError, LookupError, TypeError, AttributeError):
        return set()  # They are then read as times, and refused from 24 hours on.


def _geometry_columns(footer: Footer) -> dict[str, str]:
    """What is said of each, apart from what holds only for this file's rows."""
    try:
        columns = json.loads(footer.metadata(b"geo") or b"{}").get("columns", {})
        return {
            name: json.dumps({key: about[key] for key in _GEO_KEYS if key in about} | {"geometry_types": []})
            for name, about in columns.items()
        }
    except (ValueError, TypeError, AttributeError):
        return {}
