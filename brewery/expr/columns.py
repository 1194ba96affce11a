"""Operations on a column as a whole: conversions, and the ones that look across rows."""

from __future__ import annotations

from functools import partial

from brewery.errors import JobError, did_you_mean
from brewery.expr.arithmetic import subtract
from brewery.expr.node import LIST, NONE, OPERATIONS, Batch, Node, Spanning, constant, literal, operation
from brewery.expr.operands import common, nullable, number, ordered, setting, wrong_type
from brewery.lazy import pl
from brewery.schema import BOOL, DATE, DATETIME, FLOAT, INT, STR, Type, text_used_as_number

_TYPES = {str(of): of for of in (INT, FLOAT, STR, BOOL, DATE, DATETIME)} | {"int64": INT, "float64": FLOAT}
_ONE = literal(1)


def _convert(target: Type, x: Node) -> Node:
    from brewery.casts import can_convert, convert

    if x.type == NONE:
        return constant(None, target)
    if x.type.kind == target.kind:
        return x._replace(column=None)
    if x.type == LIST or not can_convert(x.type, target):
        raise JobError(f"cannot convert {x} to {target}")
    if target.is_number and x.column and (sample := x.column.sample) and (sample.decimal != "." or sample.thousands):
        raise text_used_as_number(x.columns[0], x.column)  # Only the cast step knows a source's own notation.
    x = nullable(x)

    def run(batch: Batch) -> pl.Series:
        values, bad = convert(x.run(batch), x.type, target)
        return values if bad is None else batch.reject(values, bad, f"the value cannot be converted to {target}", x)

    return Node(target, run, x.columns)


@operation(".astype()")
def astype(x: Node, dtype: Node) -> Node:
    name = setting(dtype, STR, "the type")
    if name.lower() not in _TYPES:
        raise JobError(f"there is no type {name!r}", hint=did_you_mean(name, _TYPES))
    return _convert(_TYPES[name.lower()], x)


for _type in (INT, FLOAT, STR):
    OPERATIONS[f"{_type}()"] = partial(_convert, _type)


def _total(func: str, result: Type | None, x: Node) -> Spanning:
    x = number(x)
    return Spanning(func, x, result or x.type)


def _extreme(func: str, x: Node) -> Spanning:
    ordered(x)
    return Spanning(func, _plain(x), x.type)


def _tally(func: str, x: Node) -> Spanning:
    return Spanning(func, _plain(x), INT)


def _plain(x: Node) -> Node:
    if x.type == NONE:
        raise wrong_type(x, "a column")
    return common([x])[0]


@operation(".shift()")
def shift(x: Node, periods: Node = _ONE) -> Spanning:
    return Spanning("shift", _plain(x), x.type, setting(periods, INT, "the number of rows"))


@operation(".diff()")
def diff(x: Node, periods: Node = _ONE) -> Spanning:
    x = number(x)
    return shift(x, periods)._replace(then=partial(subtract, x))


OPERATIONS |= {f".{func}()": partial(_total, func, None) for func in ("sum", "cumsum")}
OPERATIONS |= {f".{func}()": partial(_total, func, FLOAT) for func in ("mean", "median", "std")}
OPERATIONS |= {f".{func}()": partial(_extreme, func) for func in ("min", "max", "cummin", "cummax")}
OPERATIONS |= {f".{func}()": partial(_tally, func) for func in ("count", "nunique")}
