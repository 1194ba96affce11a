"""The type rules that operations share: what may serve as a number, as text, as a condition or as a time."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal

from brewery.errors import JobError
from brewery.expr import decimals, quoted
from brewery.expr.calls import call
from brewery.expr.integers import Operator
from brewery.expr.tree import (
    INT_MAX,
    LIST,
    MAPPING,
    MONTHS,
    NONE,
    Checked,
    ColumnRef,
    Node,
    Value,
    constant,
    decimal_literal,
    literal,
    ticks_of,
    value_of,
)
from brewery.lazy import pl
from brewery.schema import BOOL, DATE, DATETIME, FLOAT, INT, JSON, STR, Type, casts, text_used_as_number
from brewery.schema.times import PER_SECOND
from brewery.schema.types import as_decimal, common_type

_NO_VALUES = {
    LIST: "A list can only follow `in`.",
    MAPPING: "A mapping can only be given to .map().",
    MONTHS: "Months and years have no fixed length, so they can only be added to a date or taken from one.",
}


def wrong_type(node: Node, wanted: str, hint: str | None = None) -> JobError:
    return JobError(f"expected {wanted}, but found {node}", hint=hint or "Convert it with a cast step or .astype().")


def any_value(node: Node) -> Node:
    """Anything that a column can hold."""
    if node.type in _NO_VALUES:
        raise wrong_type(node, "a single value", _NO_VALUES[node.type])
    return node


def ordered(node: Node) -> Node:
    if not node.type.is_ordered:
        raise wrong_type(node, "a value that has an order")
    return node


def number(node: Node) -> Node:
    """An int, a float or a decimal. True and False count as 1 and 0."""
    if node.type.is_number:
        return node
    if node.type in (BOOL, NONE):
        return widen(node, INT)
    if node.type == STR and isinstance(node, ColumnRef):
        raise text_used_as_number(node.name, node.column, in_expression=True)
    if node.type == STR and isinstance(node, Value):
        raise wrong_type(node, "a number", "Write a number without quotes, or use str(x) to make both sides text.")
    if node.type == STR:
        raise wrong_type(node, "a number", "Convert text with int(x) or float(x), or make both sides text with str(x).")
    if node.type.is_time or node.type.kind == "duration":
        hint = "Write days(3) for a length of time, and (a - b).dt.days or .dt.total_seconds() for a number."
        raise wrong_type(node, "a number", hint)
    raise wrong_type(any_value(node), "a number")


def real(node: Node) -> Node:
    return widen(number(node), FLOAT)


def whole(node: Node) -> Node:
    if number(node).type != INT:
        raise wrong_type(node, "an int", "Convert it with int(x) or round(x).")
    return number(node)


def text(node: Node) -> Node:
    """Text, in which a missing value reads as ''. A UUID or JSON serves as the text that it prints as."""
    if not (node.type.is_string or node.type == NONE):
        raise wrong_type(node, "text", "Convert it with str(x).")
    if isinstance(node, Value):
        return constant(node.value or "", STR)
    return call(STR, _null_as_blank, node, keeps_text=True)


def _null_as_blank(values: pl.Series) -> pl.Series:
    return values.fill_null("") if values.has_nulls() else values


def blank_as_null(values: pl.Series) -> pl.Series:
    blank = values == ""
    return values.set(blank.fill_null(False), None) if blank.any() else values


def nullable(node: Node) -> Node:
    """The node with null for every missing value, the text '' included."""
    if node.type == NONE:
        return constant(None, STR)
    return call(STR, blank_as_null, node, keeps_text=True) if node.type == STR else node


def condition(node: Node) -> Node:
    if node.type not in (BOOL, NONE):
        raise wrong_type(node, "a condition", "Compare it with something, or cast it to bool.")
    return widen(node, BOOL)


def moment(node: Node) -> Node:
    if not node.type.is_time:
        raise wrong_type(node, "a date or a datetime")
    return node


# Decimals.


def decimal_type(node: Node) -> Type:
    """The type of a decimal or an int, as a decimal. A literal has only the digits that it needs."""
    is_literal = node.type == INT and value_of(node) is not None
    return decimal_literal(Decimal(value_of(node))).type if is_literal else as_decimal(node.type)


def calculated(formula: decimals.Formula, left: Node, right: Node) -> Node:
    can_overflow = formula.may_overflow(*(10 ** decimal_type(side).precision - 1 for side in (left, right)))
    can_fail = can_overflow or (formula.op in decimals.DIVISIONS and not (isinstance(right, Value) and right.value))
    options = {"formula": formula, "can_overflow": can_overflow}
    return call(formula.type, decimals.calculate, left, right, options=options, can_fail=can_fail)


def rescaled(node: Node, scale: int, op: Operator = decimals.rounded_quotient) -> Node:
    return calculated(decimals.rescaling(node.type, scale, op), node, literal(1))


# Bringing values to one type.


def common(nodes: Sequence[Node], *, compared: bool = False) -> list[Node]:
    """Bring values that share a result to one type. Those that are only `compared` need no more than its order."""
    known = [any_value(node) for node in nodes if node.type != NONE]
    if typed := next((node for node in known if node.type.kind in quoted.KINDS), None):
        nodes = [quoted.read(value_of(node), typed.type) if _is_quoted(node) else node for node in nodes]
        known = [node for node in nodes if node.type != NONE]
    to = _common_type(known)
    if compared and to.kind == "decimal":  # Polars compares decimals of different scales exactly.
        return [widen(node, decimal_type(number(node))) for node in nodes]
    return [widen(node, to, exact=True, saturating=compared) for node in nodes]


def _is_quoted(node: Node) -> bool:
    return isinstance(node, Value) and node.type == STR and node.value is not None


def _common_type(nodes: Sequence[Node]) -> Type:
    types = [node.type for node in nodes]
    if len(set(types)) <= 1:
        return types[0] if types else NONE
    kinds = {type.kind for type in types}
    if any(type.is_time for type in types):
        return _common_time([moment(node).type for node in nodes])
    if all(type.is_string for type in types):
        return STR
    if kinds == {"bool", "str"}:
        raise wrong_type(next(node for node in nodes if node.type == STR), "a bool", "Cast it to bool, or quote both.")
    if kinds <= {"int", "float", "decimal", "bool", "str"}:
        numbers = list(map(number, nodes))
        exact = "decimal" in kinds and "float" not in kinds
        types = [decimal_type(node) if exact else node.type for node in numbers]
    if to := common_type(types):
        return to
    other = next(node for node in nodes if node.type != nodes[0].type)
    hint = "Write a duration as days(3) or hours(2)." if "duration" in kinds else "Convert one with .astype()."
    raise JobError(f"{nodes[0]} cannot be mixed with {other}", hint=hint)


def _common_time(types: Sequence[Type]) -> Type:
    """Instants meet in the offset or zone of the first."""
    if len({type.is_instant for type in types}) > 1:
        raise JobError(
            "a time with a UTC offset or a zone is mixed with one without",
            hint="Give the other a zone with .dt.tz_localize('UTC'), or compare dates, as with .dt.date and today().",
        )
    unit = "ns" if any(type.unit == "ns" for type in types) else "us"
    return (DATETIME if types[0] == DATE else types[0])._replace(unit=unit)  # type: ignore[arg-type]


def widen(node: Node, to: Type, *, exact: bool = False, saturating: bool = False) -> Node:
    """Convert to a type that `common` chose.

    If `exact`, an int that a float would round is a failure. If `saturating`, a time beyond the range of nanoseconds
    becomes its end, and is no failure.
    """
    if node.type == to:
        return node
    if isinstance(node, Value) and (folded := _widened_literal(node, to, exact, saturating)):
        return folded
    if to.kind == "decimal":
        return calculated(decimals.rescaling(node.type, to.scale)._replace(type=to), number(node), literal(1))
    if to.is_time or to.kind == "duration":
        options = {"source": node.type, "to": to, "saturating": saturating}
        return call(to, _widened_times, node, options=options, can_fail=to.unit != node.type.unit and not saturating)
    exact = exact and node.type == INT
    return call(to, _widened, node, options={"source": node.type, "to": to, "exact": exact}, can_fail=exact)


def _widened_literal(node: Value, to: Type, exact: bool, saturating: bool) -> Node | None:
    value = node.value
    if value is None or to in (STR, JSON):
        return constant(value, to)
    if to == INT:
        return constant(int(value), to)
    if to == FLOAT:
        return None if exact and node.type == INT and float(value) != value else constant(float(value), to)
    if to.kind == "decimal":
        return constant(Decimal(value), to) if Decimal(value).copy_abs() < 10 ** (to.precision - to.scale) else None
    factor, shift = _retiming(node.type, to)
    ticks = ticks_of(node.value) * factor + shift
    return constant(max(-INT_MAX, min(ticks, INT_MAX)), to) if saturating or abs(ticks) <= INT_MAX else None


def _widened(values: pl.Series, source: Type, to: Type, exact: bool) -> Checked:
    converted, bad = casts.convert(values, source, to, exact=exact)
    return Checked(converted, [] if bad is None else [(bad, "an integer beside floats would lose digits")])


def _retiming(source: Type, to: Type) -> tuple[int, int]:
    """What to multiply the counts that hold a time by, and what to add then."""
    per_second = PER_SECOND[to.unit]
    factor = 86_400 * per_second if source == DATE else per_second // PER_SECOND[source.unit]
    return factor, ((to.offset_min or 0) - (source.offset_min or 0)) * 60 * per_second


def _widened_times(values: pl.Series, source: Type, to: Type, saturating: bool) -> Checked:
    (factor, shift), ticks, failures = _retiming(source, to), values.to_physical().cast(pl.Int64), []
    if to.unit != source.unit:
        within = ticks.clip(-(most := (INT_MAX - abs(shift)) // factor), most)
        failures = [] if saturating else [(within != ticks, "the time is beyond what nanoseconds can count")]
        ticks = within
    ticks = ticks * factor if factor > 1 else ticks
    return Checked((ticks + shift if shift else ticks).cast(to.dtype), failures)
