"""Lengths of time, and arithmetic on dates, times and durations.

`hours(24)` is a fixed length. `days(1)` is as long, except that adding it to a time in a zone keeps the time of day.
`months(1)` has no length, and can only be added to a time or taken from one.
"""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import NamedTuple

from brewery.errors import JobError
from brewery.expr.calls import call
from brewery.expr.days import by_day
from brewery.expr.decimals import rounded_quotient
from brewery.expr.floats import divide_ints, of_floats
from brewery.expr.functions.zones import localized, wall_clock
from brewery.expr.integers import Operator, bounds, narrow, op_on_ints
from brewery.expr.operands import common, number, real, whole, widen, wrong_type
from brewery.expr.program import aligned
from brewery.expr.signatures import rule
from brewery.expr.tree import INT_MAX, MONTHS, Checked, KernelCall, Node, Value, constant, literal, ticks_of
from brewery.lazy import pl
from brewery.schema import DATE, DATETIME, DURATION, FLOAT, INT, STR, TIME, Type
from brewery.schema.times import PER_SECOND

_DAY_S = 86_400
_FIRST_DAY, _END_DAY = -719_162, 2_932_897
"""The start of the year 1 and of the year 10000, in days since 1970."""
_MAX_MONTHS = 12 * 10_000
_OUT_OF_RANGE = "the time is not within the years 1 to 9999"
_SIGNS = {operator.add: "+", operator.sub: "-", operator.mul: "*", operator.truediv: "/", operator.floordiv: "//"}


class CalendarStep(NamedTuple):
    amount: Node
    """An int."""
    unit: str

    def node(self) -> Node:
        if self.unit == "month":
            return call(MONTHS, _months, self.amount)
        is_safe = isinstance(self.amount, Value) and abs(self.amount.value or 0) < _END_DAY
        return call(DURATION, _days, self.amount, can_fail=not is_safe)


def calendar_step(node: Node) -> CalendarStep | None:
    if isinstance(node, KernelCall) and node.kernel in (_days, _months):
        return CalendarStep(node.args[0], "day" if node.kernel is _days else "month")
    return None


def _days(amount: pl.Series) -> Checked:
    return _on_ticks(amount, pl.Series([_DAY_S * 10**6]), operator.mul, DURATION)


def _months(amount: pl.Series) -> pl.Series:
    raise AssertionError("months are only ever added to a time, which takes their amount")


@rule("seconds()", seconds=1)
@rule("minutes()", seconds=60)
@rule("hours()", seconds=3600)
def clock_span(n: Node, *, seconds: int) -> Node:
    return _scaled(constant(seconds * 10**6, DURATION), number(n), operator.mul)


@rule("days()", days=1)
@rule("weeks()", days=7)
def day_span(n: Node, *, days: int) -> Node:
    if number(n).type != INT:
        return _scaled(CalendarStep(literal(days), "day").node(), number(n), operator.mul)
    return CalendarStep(_counted(number(n), literal(days), operator.mul, INT), "day").node()


@rule("months()", months=1)
@rule("years()", months=12)
def month_span(n: Node, *, months: int) -> Node:
    return CalendarStep(_counted(whole(n), literal(months), operator.mul, INT), "month").node()


def is_temporal(node: Node) -> bool:
    return node.type.is_time or node.type.kind == "duration" or node.type in (TIME, MONTHS)


def calculate(left: Node, right: Node, op: Operator) -> Node:
    """Apply an operator, where either operand `is_temporal`."""
    if op in (operator.add, operator.mul) and (right.type.is_time or not is_temporal(left)):
        left, right = right, left
    is_additive, is_span = op in (operator.add, operator.sub), right.type.kind == "duration"
    if step := _combined_steps(left, right, op):
        return step.node()
    if left.type.is_time and is_additive and (is_span or right.type == MONTHS):
        return _shifted(left, right, op)
    if op is operator.sub and _is_point(left) and _is_point(right):
        return _between(*common([left, right]))
    if left.type.kind == "duration" and is_span and op is not operator.mul:
        left, right = common([left, right])
        if is_additive:
            return _counted(left, right, op, left.type)
        gives = FLOAT if op is operator.truediv else INT if op is operator.floordiv else left.type
        return call(gives, _ratio, left, right, options={"op": op, "to": gives}, can_fail=True)
    if left.type.kind == "duration" and not is_temporal(right) and op in (operator.mul, operator.truediv):
        return _scaled(left, number(right), op)
    hint = "Write x + days(30), x - months(1) or x + hours(2). For days between dates, write (a - b).dt.days."
    raise JobError(f"cannot work out {left} {_SIGNS.get(op, '%')} {right}", hint=hint)


def _is_point(node: Node) -> bool:
    return node.type.is_time or node.type == TIME or (isinstance(node, Value) and node.type == STR)


def _combined_steps(left: Node, right: Node, op: Operator) -> CalendarStep | None:
    """`2 * days(n)` and `years(1) + months(6)` still follow the calendar."""
    step, other = calendar_step(left), calendar_step(right)
    if step and other and step.unit == other.unit and op in (operator.add, operator.sub):
        return step._replace(amount=_counted(step.amount, other.amount, op, INT))
    if step and right.type == INT and op is operator.mul:
        return step._replace(amount=_counted(step.amount, right, op, INT))
    return None


def _between(end: Node, start: Node) -> Node:
    if end.type == DATE:
        return day_span(_counted(end, start, operator.sub, INT), days=1)
    return _counted(end, start, operator.sub, DURATION._replace(unit="ns" if end.type == TIME else end.type.unit))


def _shifted(time: Node, span: Node, op: Operator) -> Node:
    step = calendar_step(span)
    if step and time.type.zone:
        return localized(_shifted(wall_clock(time), span, op), time.type, original=time)
    if time.type.zone and (in_days := _share_in_days(span)):
        days = CalendarStep(call(INT, _days_in, in_days, options={"unit": in_days.type.unit}), "day").node()
        return _shifted_by_clock(_shifted(time, days, op), calculate(span, days, operator.sub), op)
    if step and step.unit == "month":
        step, op = CalendarStep(_days_in_months(time, _counted(literal(0), step.amount, op, INT)), "day"), operator.add
    if step and time.type == DATE:
        return _counted(time, step.amount, op, DATE)
    if step:
        span = _counted(step.amount, literal(_DAY_S * 10**6), operator.mul, DURATION)
    return _shifted_by_clock(time, span, op)


def _shifted_by_clock(time: Node, span: Node, op: Operator) -> Node:
    to = (DATETIME if time.type == DATE else time.type)._replace(unit=min(time.type.unit, span.type.unit))
    return _counted(widen(time, to), widen(span, DURATION._replace(unit=to.unit)), op, to)


def _share_in_days(span: Node) -> Node | None:
    """The part of a duration that was written in days, as in `days(2) + hours(1)` or `coalesce(days(n), days(1))`."""
    if calendar_step(span):
        return span
    if not isinstance(span, KernelCall):
        return None
    spans = [arg for arg in dict.fromkeys(span.args) if arg.type.kind == "duration"]
    shares = {arg: _share_in_days(arg) for arg in spans}
    if not any(shares.values()):
        return None
    if all(share is arg for arg, share in shares.items()):
        return span
    is_choice = span.reached is not None
    if not (is_choice or span.kernel in (_on_ticks, _scale)):
        message = "this mixes days, which follow the calendar of the time's zone, with a fixed length"
        raise JobError(message, hint="Add each to the time first, as in max(x + days(n), x + hours(24)).")
    zeroed = {arg: share or _counted(arg, literal(0), operator.mul, arg.type) for arg, share in shares.items()}
    return replace(span, args=[zeroed.get(arg, arg) for arg in span.args])


def _days_in(spans: pl.Series, unit: str) -> pl.Series:
    ticks = spans.to_physical()
    return ticks.abs() // (_DAY_S * PER_SECOND[unit]) * ticks.sign()


def _days_in_months(time: Node, months: Node) -> Node:
    """How many days lie between each time and the same day some months later, or the end of a shorter month."""
    return call(INT, _days_until_months_later, time, months, can_fail=True)


def _days_until_months_later(times: pl.Series, months: pl.Series) -> Checked:
    dates, within = times.cast(pl.Date), months.clip(-_MAX_MONTHS, _MAX_MONTHS)
    steps = within.cast(pl.String) + "mo"

    def days_until(starts: pl.Series) -> pl.Series:
        later = aligned(starts, steps)[0].dt.offset_by(steps[0] if len(steps) == 1 and steps[0] else pl.lit(steps))
        return (later.to_physical() - starts.to_physical()).cast(pl.Int64)

    days = by_day(days_until, dates) if len(steps) == 1 else days_until(dates)
    return Checked(days, [((months != within) & dates.is_not_null(), _OUT_OF_RANGE)])


def _counted(left: Node, right: Node, op: Operator, to: Type) -> Node:
    """Add, subtract or multiply the counts that hold two values. Literals give a literal, for readers to skip by."""
    if isinstance(right, Value) and right.value == 1 and op is operator.mul and left.type == to:
        return left
    if isinstance(left, Value) and isinstance(right, Value) and None not in (left.value, right.value):
        least, most = _range_of(to)
        if least <= (ticks := op(ticks_of(left.value), ticks_of(right.value))) <= most:
            return constant(ticks, to)
    return call(to, _on_ticks, left, right, options={"op": op, "to": to}, can_fail=right.type != DATE)


def _on_ticks(left: pl.Series, right: pl.Series, op: Operator, to: Type) -> Checked:
    ticks, failures = op_on_ints(_ticks(left), _ticks(right), op)
    (least, most), (low, high) = _range_of(to), bounds(ticks)
    if to.is_time and not least <= low <= high <= most:
        within = ticks.clip(least, most)
        ticks, failures = within, [*failures, (ticks != within, _OUT_OF_RANGE)]
    return Checked(ticks.cast(to.dtype), failures)


def _range_of(type: Type) -> tuple[int, int]:
    if not type.is_time or type.unit == "ns":
        return -INT_MAX, INT_MAX
    per_day = 1 if type == DATE else _DAY_S * 10**6
    return _FIRST_DAY * per_day, _END_DAY * per_day - 1


def _ticks(values: pl.Series) -> pl.Series:
    return values if values.dtype == pl.Int64 else values.to_physical().cast(pl.Int64)


def _scaled(span: Node, factor: Node, op: Operator) -> Node:
    """The result is rounded to the duration's unit."""
    if factor.type == INT and op is operator.mul:
        return _counted(span, factor, op, span.type)
    factor = factor if factor.type == INT else real(factor)
    return call(span.type, _scale, span, factor, options={"op": op}, can_fail=True)


def _scale(spans: pl.Series, factors: pl.Series, op: Operator) -> Checked:
    spans, factors = aligned(spans, factors)
    zero = (factors == 0).fill_null(False) & (op is operator.truediv)
    ticks, factors = _ticks(spans), factors.set(zero, None)
    if factors.dtype == pl.Int64:
        scaled, failures = narrow(rounded_quotient(ticks.cast(pl.Int128), factors.cast(pl.Int128)))
    else:
        scaled, failures = narrow(of_floats(ticks.cast(pl.Float64), factors, op).round())
    return Checked(scaled.cast(spans.dtype), [(zero & spans.is_not_null(), "division by zero"), *failures])


def _ratio(left: pl.Series, right: pl.Series, op: Operator, to: Type) -> Checked:
    dividend, divisor = aligned(_ticks(left), _ticks(right))
    zero = (divisor == 0).fill_null(False)
    ratio = (divide_ints if to == FLOAT else op)(dividend, divisor.set(zero, None))
    return Checked(ratio.cast(to.dtype), [(zero & dividend.is_not_null(), "division by zero")])


def _span(x: Node) -> Node:
    if x.type.kind != "duration":
        raise wrong_type(x, "a duration", "Subtract one time from another to get one, as in (a - b).dt.days.")
    return x


@rule(".dt.days")
def whole_days(x: Node) -> Node:
    if step := calendar_step(_span(x)):
        return step.amount
    return call(INT, _whole_units, x, options={"ticks": _DAY_S * PER_SECOND[x.type.unit]})


def _whole_units(spans: pl.Series, ticks: int) -> pl.Series:
    return spans.to_physical() // ticks


@rule(".dt.total_seconds()")
def total_seconds(x: Node) -> Node:
    return call(FLOAT, _fractional_units, _span(x), options={"ticks": PER_SECOND[x.type.unit]})


def _fractional_units(spans: pl.Series, ticks: int) -> pl.Series:
    return divide_ints(spans.to_physical(), pl.Series([ticks]))
