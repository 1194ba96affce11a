"""Looking values up in a mapping that the expression spells out."""

from __future__ import annotations

import sys
from dataclasses import replace

from brewery import native
from brewery.errors import JobError
from brewery.expr.calls import call
from brewery.expr.functions.logic import as_listed, is_present, where
from brewery.expr.operands import common, wrong_type
from brewery.expr.signatures import rule
from brewery.expr.tree import MAPPING, NONE, NULL, Node, Value, constant, value_of
from brewery.lazy import pl
from brewery.schema import INT, STR, Column, own_text


@rule(".map()")
def look_up(x: Node, mapping: Node, default: Node = NULL) -> Node:
    if mapping.type != MAPPING:
        raise wrong_type(mapping, "a mapping", "Write x.map({'a': 1, 'b': 2}, default). A `call` step runs a function.")
    pairs = value_of(mapping)
    x, keys = as_listed(x, [key for key, _ in pairs])
    if len(set(keys.values())) < len(keys):
        raise JobError("the mapping has a key twice")
    default, *results = common([default, *(pairs[at][1] for at in keys)])
    if default.type == NONE or not keys:
        return default
    if not all(isinstance(result, Value) for result in results):
        raise JobError(f"a value of the mapping does not fit in {default.type}")
    values = tuple(map(value_of, results))
    places = call(INT, _places, x, constant(tuple(keys.values()), x.type))
    found = call(default.type, _picked, places, constant(values, default.type))
    if default.type == STR and default.column.sample:
        found = replace(found, column=Column(STR, own_text(*filter(None, values)), declared=True))
    is_final = isinstance(default, Value) and default.value is None
    return found if is_final else where(found, is_present(places), default)


def _places(x: pl.Series, listed: pl.Series) -> pl.Series:
    """The position of each value among the keys, or null."""
    keys = listed[0]
    if x.dtype != pl.String or keys.has_nulls():
        return x.replace_strict(keys, pl.int_range(len(keys), eager=True), default=None, return_dtype=pl.Int64)
    dictionary = native.Dictionary()
    dictionary.encode(keys.rechunk(), sys.maxsize)
    return pl.Series(dictionary.encode(x.rechunk(), 0))


def _picked(places: pl.Series, listed: pl.Series) -> pl.Series:
    values: pl.Series = listed[0]
    return values[places.cast(pl.UInt32, strict=False, wrap_numerical=True)]
