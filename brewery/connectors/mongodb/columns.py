"""Settles the types of a collection's columns, from what brewers noted of their values."""

from __future__ import annotations

from collections import Counter, defaultdict

from brewery.connectors.mongodb.bson_types import STORE
from brewery.connectors.mongodb.layout import FLOAT_DIGITS, FieldType
from brewery.connectors.mongodb.pieces import DecodedDocuments
from brewery.schema import (
    BOOL,
    BYTES,
    DATE,
    DATETIME,
    FLOAT,
    INT,
    STR,
    UTC_DATETIME,
    UUID,
    Column,
    StoredType,
    Type,
    decimal,
)
from brewery.schema.types import MAX_DIGITS

_INTEGERS = {"int", "long", "wide"}
_DECLARED: dict[FieldType | None, Type] = {"string": STR, "integer": INT, "float": FLOAT, "boolean": BOOL, "date": DATE}


class ColumnTypes:
    def __init__(self) -> None:
        self._documents = 0
        self._counts: Counter[str] = Counter()
        self._stored: dict[str, set[StoredType]] = defaultdict(set)
        self._digits: dict[str, tuple[int, int]] = defaultdict(lambda: (0, 0))

    def enter(self, decoded: DecodedDocuments) -> None:
        self._documents += decoded.lines.count(b"\n")
        self._counts.update(decoded.counts)
        for name, path, shape, type in decoded.stored_types:
            self._stored[name].add(StoredType(path, shape, type, STORE))
        for name, (whole, scale) in decoded.digits.items():
            self._digits[name] = max(self._digits[name][0], whole), max(self._digits[name][1], scale)

    def settle(self, name: str, found: Column, declared: FieldType | None = None) -> Column:
        stored = self._stored[name]
        if (type := self._as_declared(name, declared)) and type != (self._type_of(name) or found.type):
            return Column(type)
        if self._counts[name] < self._documents:
            stored = stored | {StoredType("", "missing", "absent", STORE)}
        type = self._type_of(name) or found.type
        return (found if type == found.type else Column(type))._replace(stored_types=frozenset(stored))

    def _as_declared(self, name: str, declared: FieldType | None) -> Type | None:
        if declared == "decimal":
            return decimal(MAX_DIGITS, min(max(self._digits[name][1], 0), MAX_DIGITS))
        if declared == "datetime":
            return UTC_DATETIME if any(each.type == "date" for each in self._stored[name]) else DATETIME
        return _DECLARED.get(declared)

    def _type_of(self, name: str) -> Type | None:
        """The column's type, where JSON alone would show another."""
        types = {each.type for each in self._stored[name] if not each.path} - {"null"}
        whole, scale = self._digits[name]
        if types == {"date"}:
            return UTC_DATETIME
        if types == {"uuid"}:
            return UUID
        if types and all(type.startswith("binary") for type in types):
            return BYTES
        if types - _INTEGERS == {"double"} and whole <= FLOAT_DIGITS:
            return FLOAT
        if types - _INTEGERS == {"decimal"} and max(whole, 10 * bool(types & _INTEGERS)) + scale <= MAX_DIGITS:
            return decimal(MAX_DIGITS, scale)
        return None

    def with_object_ids(self) -> list[str]:
        return [name for name, stored in self._stored.items() if StoredType("", "hex", "objectId", STORE) in stored]
