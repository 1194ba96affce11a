"""Chooses the BSON types of a load's columns, from those of their source and those that the collection holds."""

from __future__ import annotations

from collections.abc import Collection as Names
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from bson import Binary

from brewery.connectors.documents.columns import ID, SAMPLE_SIZE
from brewery.connectors.mongodb.bson_types import HEX, IDS, UUID_TEXT, FieldTypes, stored_types
from brewery.errors import JobError, Place
from brewery.schema import INT, STR, UUID, Column, Schema

if TYPE_CHECKING:
    from pymongo.collection import Collection

_TEXTS = {"string", "hex text", "uuid text"}
_NUMBERS = {"int", "long", "wide", "double", "decimal"}
_FAMILIES = {
    "str": _TEXTS | {"objectId", "uuid"},
    "int": {"int", "long", "wide"},
    "float": _NUMBERS,
    "datetime": {"date"},
    "bool": {"bool"},
}
"""MongoDB compares values only within one of these families, each named for the kind of column that holds it."""
_STORED_AS = {"date": "datetime", "decimal": "float", "uuid": "str", "time": "str", "duration": "str"}
"""The family of each other kind."""
_OTHER_FRACTION = {"float": "decimal", "decimal": "double"}


class CollectionFields:
    """The BSON types that a collection holds in the fields that a load will write."""

    def __init__(
        self, collection: Collection[Any], schema: Schema, mode: str, key: Names[str], object_ids: Names[str]
    ) -> None:
        self._label, self._schema, self._mode, self._key = collection.name, schema, mode, key
        self._object_ids = object_ids
        unsettled = [
            name
            for name, column in schema.items()
            if column.type in (STR, INT, UUID) and not (stored_types(column) or name in object_ids or "$" in name)
        ]
        self._held = _types_in(collection, unsettled, SAMPLE_SIZE)
        # One int32 proves that a field is not all longs, and one text that it is not all ObjectIds or UUIDs.
        proofs = {INT: {"int"}, STR: _TEXTS if mode == "append" else set(), UUID: set()}
        unproven = [name for name in unsettled if not self._held[name] & proofs[schema[name].type]]
        self._held |= _types_in(collection, {*unproven, *key})

    def types_of(self, name: str) -> FieldTypes:
        column, place = self._schema[name], Place(self._label, column=name)
        types = FieldTypes.from_source(column, place) if stored_types(column) else self._as_held(name, column, place)
        if name in self._object_ids:
            if column.type != STR:
                raise JobError(f"an ObjectId is made from text, not {column.type}", place)
            types = types._replace(by_shape={**types.by_shape, "hex": "objectId"})
        if name in self._key:
            self._require_comparable(self._held[name], column, place)
        return types

    def has_other_form(self, name: str, types: FieldTypes) -> bool:
        """Whether the collection holds keys that look like those of the load, and that the server tells from them.

        Ids may be text, or ObjectIds and UUIDs. A fraction such as 1.1 may be a double, or a decimal.
        """
        if other := _OTHER_FRACTION.get(self._schema[name].type.kind):
            return other in self._held[name]
        others = {f"{shape} text" if shape in types.by_shape else type for shape, type in IDS.by_shape.items()}
        return bool(others & self._held[name])

    def _as_held(self, name: str, column: Column, place: Place) -> FieldTypes:
        held = self._held.get(name, set())
        if column.type == UUID:
            return FieldTypes({} if held & {"uuid", "uuid text"} == {"uuid text"} else {"uuid": "uuid"})
        if column.type == STR and column.is_json:
            return FieldTypes({"json": "json"})
        if column.type != STR:
            return FieldTypes({"integer": "long"} if column.type == INT and held & {"int", "long"} == {"long"} else {})
        if self._mode == "append" and held & _TEXTS:
            return FieldTypes({})
        if self._mode != "append" and column.is_uncast and name not in self._key:
            has_twins = held >= {"objectId", "hex text"} or held >= {"uuid", "uuid text"}
            if has_twins or (held & {"array", "date"} and len(held) > 1):
                message = f"the collection mixes {' and '.join(sorted(held))} here, and this text would replace them"
                raise JobError(
                    message, place, "Leave the column out, or cast it to str if every value is meant to be text."
                )
        by_shape = {"uuid": "uuid"} if held & {"uuid", "uuid text"} == {"uuid"} else {}
        if "hex text" not in held and ("objectId" in held or (name == ID and not held & _TEXTS)):
            by_shape["hex"] = "objectId"
        return FieldTypes(by_shape)

    def _require_comparable(self, held: set[str], column: Column, place: Place) -> None:
        """The text `1` does not match the number 1, so every row would be added beside its old self."""
        kind = _STORED_AS.get(column.type.kind, column.type.kind)
        written = {each.type for each in stored_types(column)} or _FAMILIES[kind]
        reached = {type for family in _FAMILIES.values() if family & written for type in family}
        missed = [kind for kind, family in _FAMILIES.items() if family & (held - reached)]
        if missed and (not held & reached or (column.is_uncast and not stored_types(column))):
            hint = f"Add a step: cast: {{mapping: {{{place.column}: {missed[0]}}}}}."
            message = f"this key is {column.type.kind}, and would not match the collection's {missed[0]} values"
            raise JobError(message, place, hint)


def _types_in(collection: Collection[Any], names: Iterable[str], limit: int | None = None) -> dict[str, set[str]]:
    """Have the server list the types in each field, among all documents or the first few."""
    fields = {f"f{number}": name for number, name in enumerate(names)}
    group = {"_id": None} | {field: {"$addToSet": _type_name(f"${name}")} for field, name in fields.items()}
    stages: list[Any] = [*([{"$limit": limit}] if limit else []), {"$group": group}]
    found: dict[str, list[str]] = next(collection.aggregate(stages), {}) if fields else {}
    return {name: set(found.get(field, ())) - {"null", "missing"} for field, name in fields.items()}


def _type_name(value: str) -> dict[str, Any]:
    """An expression like `$type`, which also tells UUIDs from other bytes, and the text of ids from other text."""
    # Bytes are ordered by length and subtype first, so only UUIDs lie between these two.
    is_uuid = {"$and": [{"$gte": [value, Binary(bytes(16), 4)]}, {"$lte": [value, Binary(b"\xff" * 16, 4)]}]}
    cases = [(is_uuid, "uuid"), ({"$ne": [{"$type": value}, "string"]}, {"$type": value})]
    for pattern, name in ((HEX, "hex text"), (UUID_TEXT, "uuid text")):
        cases.append(({"$regexMatch": {"input": value, "regex": rf"^{pattern}\z"}}, name))
    return {"$switch": {"branches": [{"case": case, "then": name} for case, name in cases], "default": "string"}}
