"""Functions that look across rows. The planner works out their values, as aggregates or windows."""

from __future__ import annotations

import operator

from brewery.expr.aggregates import AGGREGATES, RUNNING
from brewery.expr.calls import call
from brewery.expr.functions.arithmetic import checked_op
from brewery.expr.functions.durations import is_temporal
from brewery.expr.operands import any_value, blank_as_null, number, ordered, wrong_type
from brewery.expr.signatures import Setting, rule
from brewery.expr.tree import NONE, Node, Planned, TextUse, literal
from brewery.schema import INT, STR, Column

_ONE = literal(1)


def _aggregate(x: Node, *, func: str) -> Node:
    function = AGGREGATES[RUNNING.get(func, func)]
    is_amount = function.takes == "amounts" and x.type.kind == "duration"
    x = number(x) if function.takes in ("numbers", "amounts") and not is_amount else _plain(x)
    x = ordered(x) if function.takes == "ordered" else x
    if function.takes == "ordered" and x.type == STR:
        x = call(STR, blank_as_null, x, keeps_text=True, guard=TextUse("order", [x]))
    type = function.type(x.type)
    return Planned(x.column.from_any_row() if type == STR else Column(type), func, x)


for _func in (*AGGREGATES, *RUNNING):
    if _func not in ("size", "cumcount", "first", "last", "quantile", "list", "join"):  # These differ in pandas.
        rule(f".{_func}()", func=_func)(_aggregate)


@rule(".shift()")
def shift(x: Node, periods: Node = _ONE) -> Node:
    return Planned(x.column.from_any_row(), "shift", _plain(x), Setting(INT, "the number of rows")(periods))


@rule(".diff()")
def diff(x: Node, periods: Node = _ONE) -> Node:
    x = x if is_temporal(x) else number(x)
    return checked_op(x, shift(x, periods), op=operator.sub)


def _plain(x: Node) -> Node:
    if x.type == NONE:
        raise wrong_type(x, "a column")
    return any_value(x)
