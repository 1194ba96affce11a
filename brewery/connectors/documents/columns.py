"""Columns as the fields of documents. Brewers use this, so it must stay free of pydantic."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from brewery.errors import JobError, Place, UnfitValue
from brewery.lazy import pl
from brewery.schema import Schema, Type, require_column
from brewery.schema.nested import with_fields, with_items

if TYPE_CHECKING:
    from brewery.ops.batch import Batch

ID = "_id"
SAMPLE_SIZE = 100
"""How many of a destination's documents show what form its fields have."""
FieldPath = tuple[str, ...]
"""The names that lead to a value through nested objects. Lists add nothing to it."""
Change = Callable[[FieldPath, "pl.Series", Type], tuple["pl.Series", Type]]


def key_columns(schema: Schema, key: Sequence[str], label: str) -> tuple[str, ...]:
    """The columns that `key` names."""
    columns = tuple(dict.fromkeys(require_column(name, schema) for name in key))
    for name in columns:
        if not (type := schema[name].type).is_ordered:
            raise JobError(f"a column of {type} cannot be a key", Place(label, column=name), "Cast it first.")
    return columns


def require_values(batch: Batch, key: Sequence[str], label: str) -> None:
    """A store would take every row that lacks its key for the same document."""
    for name in (*key, ID):
        if name in batch.columns and batch[name].has_nulls():
            hint = "Fill it in with fill_null, or leave such rows out with drop_nulls."
            raise UnfitValue("a row has no value for its key", Place(label, column=name), hint)


def value_at(document: Any, name: str) -> Any:
    """The value of a field, whether the dots in its name are part of a key or lead into objects."""
    if not isinstance(document, dict):
        return None
    if name in document or "." not in name:
        return document.get(name)
    parent, _, rest = name.partition(".")
    return value_at(document.get(parent), rest)


def parent_among(name: str, names: Container[str]) -> str | None:
    """The one of `names` that a name with dots leads through."""
    return next((name[:at] for at, letter in enumerate(name) if letter == "." and name[:at] in names), None)


def nested(row: Mapping[str, Any]) -> dict[str, Any]:
    """A document in which each name with dots has become a path."""
    document: dict[str, Any] = {}
    for name, value in row.items():
        *parents, last = name.split(".")
        within = document
        for parent in parents:
            within = within.setdefault(parent, {})
        within[last] = value
    return document


def map_leaves(values: pl.Series, type: Type, change: Change, path: FieldPath) -> tuple[pl.Series, Type]:
    """Change the plain values of a column, however deep in lists and objects they lie."""
    types: dict[str, Type] = {}

    def within(name: str, inner: pl.Series, inner_type: Type, inner_path: FieldPath) -> pl.Series:
        changed, types[name] = map_leaves(inner, inner_type, change, inner_path)
        return changed

    if item := type.item:
        return with_items(values, lambda items: within("", items, item, path)), type._replace(item=types[""])
    if type.kind == "struct":
        fields = dict(type.fields)
        changed = with_fields(values, lambda name, field: within(name, field, fields[name], (*path, name)))
        return changed, type._replace(fields=tuple(types.items()))
    return change(path, values, type)
