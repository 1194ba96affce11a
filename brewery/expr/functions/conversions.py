"""Conversions between types. Text from a source is read just as a cast would read it."""

from __future__ import annotations

from dataclasses import replace

from brewery.errors import JobError
from brewery.expr.calls import call
from brewery.expr.functions.nested import as_json
from brewery.expr.operands import any_value, nullable
from brewery.expr.signatures import Setting, rule
from brewery.expr.tree import NONE, Checked, ColumnRef, Node, Planned, constant, walk
from brewery.lazy import pl
from brewery.schema import FLOAT, INT, JSON, STR, Column, Sample, Type, casts
from brewery.schema.notations import settle_readings
from brewery.schema.types import ANY_DECIMAL, parse_type

_PANDAS_NAMES = {"int64": "int", "float64": "float"}


@rule("int()", target=INT)
@rule("float()", target=FLOAT)
@rule("str()", target=STR)
def convert(x: Node, *, target: Type) -> Node:
    if x.type == NONE:
        return constant(None, target)
    if x.type == target == STR:
        sample = x.column.sample and x.column.sample.changed(Sample.as_text)
        return replace(nullable(x), column=x.column._replace(sample=sample, declared=True))
    x = as_json(x) if target == JSON else x
    if x.type.kind == target.kind and (target.kind != "decimal" or target in (x.type, ANY_DECIMAL)):
        return x
    if not casts.can_convert(any_value(x).type, target):
        raise JobError(f"cannot convert {x} to {target}")
    if x.type == STR and x.column.sample and casts.is_parsed(target) and (parsed := _parsed(x, target)):
        return call(parsed.type, _require_parsed, nullable(x), parsed, options={"target": target}, can_fail=True)
    if target == ANY_DECIMAL:
        raise JobError(f"{x} does not show a decimal's scale", hint="Give its digits, as in 'decimal(18,2)'.")
    return call(target, _convert, nullable(x), options={"source": x.type, "target": target}, can_fail=target != STR)


@rule(".astype()")
def astype(x: Node, dtype: Node) -> Node:
    name = Setting(STR, "the type")(dtype)
    try:
        return convert(x, target=parse_type(_PANDAS_NAMES.get(name.lower(), name)))
    except ValueError as error:
        raise JobError(str(error)) from None


def _parsed(text: Node, target: Type) -> Planned | None:
    """Have the planner parse the text. Return None if it is in Brewery's own notation, which a kernel can read."""
    name = next((node.name for node in walk(text) if isinstance(node, ColumnRef) and node.column.sample), "")
    by_origin = settle_readings(name, text.column.sample, target.kind, like=target)
    readings = [reading for own in by_origin.values() for reading in own]
    if all(reading.is_plain and reading.type == target for reading in readings):
        return None
    return Planned(Column(readings[0].type), "parse", text, readings=by_origin)


def _convert(values: pl.Series, source: Type, target: Type) -> Checked:
    converted, bad = casts.convert(values, source, target)
    return Checked(converted, [] if bad is None else [(bad, _reason(target))])


def _require_parsed(texts: pl.Series, parsed: pl.Series, target: Type) -> Checked:
    return Checked(parsed, [(parsed.is_null() & (texts.str.strip_chars() != ""), _reason(target))])


def _reason(target: Type) -> str:
    return f"the value cannot be converted to {target}"
