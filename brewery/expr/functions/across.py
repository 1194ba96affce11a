"""Functions that look across rows. The planner works out their values, as aggregates or windows."""

from __future__ import annotations

import operator

from brewery.expr.calls import call
from brewery.expr.functions.arithmetic import ring
from brewery.expr.operands import blank_as_null, common, number, wrong_type
from brewery.expr.signatures import Setting, rule
from brewery.expr.tree import NONE, Node, Planned, TextUse, literal
from brewery.schema import FLOAT, INT, STR, Column, Type

_ONE = literal(1)


def _total(x: Node, *, func: str, gives: Type | None = None) -> Node:
    x = number(x)
    return Planned(Column(gives or x.type), func, x)


def _extreme(x: Node, *, func: str) -> Node:
    if _plain(x).type == STR:
        x = call(STR, blank_as_null, x, keeps_text=True, guard=TextUse("order", [x]))
    return Planned(x.column.from_any_row(), func, x)


def _tally(x: Node, *, func: str) -> Node:
    return Planned(Column(INT), func, _plain(x))


for _func in ("sum", "cumsum"):
    rule(f".{_func}()", func=_func, gives=None)(_total)
for _func in ("mean", "median", "std"):
    rule(f".{_func}()", func=_func, gives=FLOAT)(_total)
for _func in ("min", "max", "cummin", "cummax"):
    rule(f".{_func}()", func=_func)(_extreme)
for _func in ("count", "nunique"):
    rule(f".{_func}()", func=_func)(_tally)


@rule(".shift()")
def shift(x: Node, periods: Node = _ONE) -> Node:
    return Planned(x.column.from_any_row(), "shift", _plain(x), Setting(INT, "the number of rows")(periods))


@rule(".diff()")
def diff(x: Node, periods: Node = _ONE) -> Node:
    x = number(x)
    return ring(x, shift(x, periods), op=operator.sub)


def _plain(x: Node) -> Node:
    if x.type == NONE:
        raise wrong_type(x, "a column")
    return common([x])[0]
