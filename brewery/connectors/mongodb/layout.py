"""Rearranges documents into the columns that a `schema` declares. Brewers use it, so it imports no pydantic."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import product
from typing import Any, Literal, NamedTuple

from brewery.connectors.documents.columns import ID
from brewery.errors import DataError, Place

FieldType = Literal["string", "integer", "float", "decimal", "boolean", "date", "datetime", "array", "object", "json"]
ArrayHandling = Literal["keep", "flatten", "explode", "json"]
Document = dict[str, Any]

FLOAT_DIGITS = 15


class LaidField(NamedTuple):
    name: str
    path: str
    type: FieldType | None
    array_handling: ArrayHandling
    is_required: bool
    default: Any

    def makes(self, column: str) -> bool:
        if self.array_handling != "flatten":
            return column == self.name
        stem, _, number = column.rpartition("_")
        return stem == self.name and number.isdecimal()

    def cells(self, document: Document, label: str) -> list[Document]:
        """Return this field's columns, for each row that it makes of a document."""
        value = _value_at(document, self.path.split("."))
        value = self.default if value is None else value
        if value is None and self.is_required:
            message = f"the document with the _id {document.get(ID)} has no value at {self.path!r}, which is required"
            raise DataError(message, Place(label, column=self.name))
        items = value if isinstance(value, list) else [value]
        if self.array_handling == "explode":
            return [{self.name: self._typed(item)} for item in items or [None]]
        if self.array_handling == "flatten":
            return [{f"{self.name}_{index}": self._typed(item) for index, item in enumerate(items or [None])}]
        is_whole = self.array_handling == "json" or isinstance(value, dict)
        return [{self.name: _json(value) if is_whole else self._typed(value)}]

    def _typed(self, value: Any) -> Any:
        """Make the changes that a cast of the value's JSON could not. That cast then refuses what does not fit."""
        from bson import Decimal128

        if self.type == "json" or (isinstance(value, dict | list) and self.type not in (None, "array", "object")):
            return _json(value)
        with suppress(ArithmeticError, ValueError):
            if self.type == "decimal" and isinstance(value, int | float | str):
                return Decimal128(f"{value:.{FLOAT_DIGITS}g}" if isinstance(value, float) else str(value))
            if self.type == "datetime" and isinstance(value, str) and (time := datetime.fromisoformat(value)).tzinfo:
                return time.astimezone(UTC).replace(tzinfo=None)
        return value.date().isoformat() if self.type == "date" and isinstance(value, datetime) else value


class DocumentLayout(NamedTuple):
    fields: Sequence[LaidField]
    keeps_all: bool
    """Whether every other field gets a column too. If not, only those in `sampled` do."""
    keeps_id: bool
    sampled: Collection[str] = ()

    def rows(self, documents: Iterable[Document], left_out: set[str], label: str) -> Iterator[Document]:
        """Adds the names of the fields that it leaves out to `left_out`."""
        for document in documents:
            rest = self._rest(document, left_out, label)
            for parts in product(*(field.cells(document, label) for field in self.fields)):
                yield {name: value for part in (*parts, rest) for name, value in part.items()}

    def position(self, column: str) -> tuple[int, int]:
        """A key that sorts the declared columns first, in their order."""
        for position, field in enumerate(self.fields):
            if field.makes(column):
                return position, int(column.rpartition("_")[2]) if field.array_handling == "flatten" else 0
        return len(self.fields), 0

    def type_of(self, column: str) -> FieldType | None:
        """The declared type of a column's values, if it has one."""
        field = next((each for each in self.fields if each.makes(column)), None)
        return field.type if field and field.array_handling != "json" else None

    def _rest(self, document: Document, left_out: set[str], label: str) -> Document:
        rest: Document = {}
        for name, key, inner_key, value in columns_of(document):
            if (key == ID and not self.keeps_id) or any(_is_within(name, field.path) for field in self.fields):
                continue
            if not self.keeps_all and name not in self.sampled:
                known = (*(field.path for field in self.fields), *self.sampled)
                leads_to_known = isinstance(value, dict | list | None) and any(_is_within(each, name) for each in known)
                if not leads_to_known:
                    left_out.add(name)
            elif any(field.makes(key) or field.makes(name) for field in self.fields):
                message = "a document has a field of this name, which the schema gives to another"
                raise DataError(message, Place(label, column=name), "Declare that field too, under another name.")
            elif inner_key is None:
                rest[key] = value
            else:
                rest.setdefault(key, {})[inner_key] = value
        return rest


def columns_of(document: Document) -> Iterator[tuple[str, str, str | None, Any]]:
    """Objects are opened one level. Gives each column's name, its key, its key within an object, and its value."""
    for key, value in document.items():
        if isinstance(value, dict) and value:
            yield from ((f"{key}.{inner_key}", key, inner_key, inner) for inner_key, inner in value.items())
        else:
            yield key, key, None, value


def _is_within(path: str, outer: str) -> bool:
    return f"{path}.".startswith(f"{outer}.")


def _value_at(value: Any, keys: Sequence[str]) -> Any:
    """As in MongoDB, a number picks an element of an array, and a name is looked up in each."""
    if not keys:
        return value
    if isinstance(value, dict):
        return value[whole] if (whole := ".".join(keys)) in value else _value_at(value.get(keys[0]), keys[1:])
    if isinstance(value, list) and keys[0].isdecimal():
        return _value_at(value[int(keys[0])], keys[1:]) if int(keys[0]) < len(value) else None
    return [_value_at(item, keys) for item in value] if isinstance(value, list) else None


def _json(value: Any) -> str | None:
    from bson import json_util

    return None if value is None else json_util.dumps(value, ensure_ascii=False)
