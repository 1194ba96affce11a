"""Plans a call of a user's function: what it is given, and what columns it makes."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any, Literal, get_type_hints

from brewery.errors import JobError
from brewery.functions.calls import KeepRows, OnArrays, OnFrames, OnRows, Transform, UserFunction
from brewery.functions.pickling import Pickled
from brewery.functions.tea import fields_of, is_tea
from brewery.plan.nodes import InferNode
from brewery.plan.table import Table
from brewery.plan.teas import fit
from brewery.record import record
from brewery.schema import DATETIME, INT, STR, Column, Schema, Type, decimal, text_made_from
from brewery.schema.notations import has_decimal_commas
from brewery.schema.types import ANY_DECIMAL, MAX_DIGITS, parse_type

Over = Literal["batch", "arrays", "row"]


@record
class Callee:
    """A function that is ready to be sent, and what its signature says."""

    function: UserFunction
    over: Over
    tea: type | None
    returns: type | None


def prepare(
    function: Any, args: Mapping[str, Any], over: Over | None, tea: type | None = None, usual_tea: type | None = None
) -> Callee:
    """Check a function. The class of its rows is `tea`, or else the one in its annotation, or else `usual_tea`."""
    name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
    if not callable(function):
        raise JobError(f"a value of type {name} cannot be called")
    if inspect.iscoroutinefunction(function):
        raise JobError(f"{name} is async, and only plain functions can be called")
    takes = returns = None
    with suppress(ValueError):  # Some built-in functions have no signature.
        signature = inspect.signature(function)
        try:
            signature.bind(None, **args)
        except TypeError as error:
            hint = "It gets the batch or the row, and then `args` as keywords."
            raise JobError(f"{name}{signature} cannot be called: {error}", hint=hint) from None
        takes = _annotated_tea(function, next(iter(signature.parameters.values())).annotation)
        returns = _annotated_tea(function, signature.return_annotation)
    over = over or ("row" if tea or takes else "batch")
    tea = (tea or takes or usual_tea) if over == "row" else None
    pickled = Pickled.of((partial(function, **args) if args else function, tea), name)
    return Callee(UserFunction(name, pickled), over, tea, returns)


def call(table: Table, callee: Callee, returns: type | Mapping[str, str] | None) -> Table:
    """`returns` is a Tea that has all the function's columns, or names the types of some."""
    op: Transform
    passing: Schema = {}
    if callee.over == "row":
        table, inputs = _row_inputs(table, callee)
        op = OnRows(callee.function, inputs=inputs)
        passing = {name: column for name, column in table.schema.items() if name not in inputs}
    elif callee.over == "arrays":
        op, passing = OnArrays(callee.function), table.schema
    else:
        op = OnFrames(callee.function)

    tea = returns if isinstance(returns, type) else callee.returns
    wanted = {name: field.kind and Type(field.kind) for name, field in fields_of(tea).items()} if tea else {}
    wanted.update({name: parse_type(text) for name, text in returns.items()} if isinstance(returns, Mapping) else {})

    def finish(table: Table, found: Schema | None) -> Table:
        if found is None and not tea:
            table.note(f"no row reached {op.function.name}, so any columns that it would add are unknown")
        schema = _columns(table.schema, found, wanted, passing, is_complete=tea is not None)
        types = {name: column.type for name, column in schema.items()}
        guessed = frozenset(name for name in types if not wanted.get(name))
        commas = any(type.is_number for type in types.values()) and has_decimal_commas(table.schema.values())
        return table.then(replace(op, types=types, guessed=guessed, gets_decimal_commas=commas), schema)

    # The scale of a decimal, and whether a new datetime has a UTC offset, show only in the values.
    unknown = (None, ANY_DECIMAL)
    if tea and all(each not in unknown and (each != DATETIME or name in table.schema) for name, each in wanted.items()):
        return finish(table, None)
    return table.add(InferNode, op=op, resume=lambda node, found: finish(table.at(node), found).node)


def keep_rows(table: Table, callee: Callee, verdict: bool) -> Table:
    """Keep the rows of which a function gives this verdict."""
    table, inputs = _row_inputs(table, callee)
    return table.then(KeepRows(callee.function, inputs, verdict))


def _row_inputs(table: Table, callee: Callee) -> tuple[Table, list[str]]:
    return fit(table, callee.tea) if callee.tea else (table, list(table.schema))


def _annotated_tea(function: Any, annotation: Any) -> type | None:
    if isinstance(annotation, str):
        inner = inspect.unwrap(getattr(function, "func", function))
        scope = getattr(inner, "__globals__", None) or vars(sys.modules.get(inner.__module__, sys))
        with suppress(Exception):  # It may name what is imported only for a type checker.
            annotation = get_type_hints(SimpleNamespace(__annotations__={"it": annotation}), scope)["it"]
    return annotation if is_tea(annotation) else None


def _columns(
    before: Schema, found: Schema | None, wanted: Mapping[str, Type | None], passing: Schema, *, is_complete: bool
) -> Schema:
    """The columns after the function. Where `wanted` is silent, the types `found` in its first results are used."""
    known, made = before if found is None else found, text_made_from(before.values())

    def declared(name: str, type: Type | None) -> Column:
        shown = known[name].type if name in known else STR
        if type is None or (type.kind == shown.kind and not type.precision):
            type = shown
        elif type == ANY_DECIMAL:
            if found is not None and shown != INT:
                hint = f"Declare its digits, as in returns: {{{name}: 'decimal(18,2)'}}."
                raise JobError(
                    f"column {name!r} is to be a decimal, but the first rows do not show its scale", hint=hint
                )
            type = decimal(MAX_DIGITS, 0)
        return made if type == STR else Column(type)

    own = {name: declared(name, type) for name, type in wanted.items()}
    if not is_complete:
        return {**known, **own}
    return {name: column for name, column in before.items() if passing and (name in passing or name in own)} | own
