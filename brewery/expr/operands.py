"""The type rules that operations share: what may serve as a number, as text, as a condition or as a time."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import datetime, time, timedelta

from brewery.errors import JobError, shorten
from brewery.expr.calls import call
from brewery.expr.tree import NONE, Checked, ColumnRef, Node, Value, constant
from brewery.lazy import pl
from brewery.schema import BOOL, DATE, DATETIME, FLOAT, INT, STR, Type, casts, text_used_as_number


def wrong_type(node: Node, wanted: str, hint: str | None = None) -> JobError:
    return JobError(f"expected {wanted}, but found {node}", hint=hint or "Convert it with a cast step or .astype().")


def number(node: Node) -> Node:
    """An int or a float. True and False count as 1 and 0."""
    if node.type.is_number:
        return node
    if node.type in (BOOL, NONE):
        return widen(node, INT)
    if node.type == STR and isinstance(node, ColumnRef):
        raise text_used_as_number(node.name, node.column)
    if node.type == STR:
        raise wrong_type(node, "a number", "Write a number without quotes, or use str(x) to make both sides text.")
    raise wrong_type(node, "a number", "For days between dates, write (a - b).dt.days." if node.type.is_time else None)


def real(node: Node) -> Node:
    return widen(number(node), FLOAT)


def text(node: Node) -> Node:
    """Text, in which a missing value reads as ''."""
    if node.type not in (STR, NONE):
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


def widen(node: Node, to: Type, *, exact: bool = False) -> Node:
    """Convert to a type that `common` chose. If `exact`, an int that a float would round is a failure."""
    if node.type == to:
        return node
    shift = timedelta(minutes=(to.offset_min or 0) - (node.type.offset_min or 0))
    if isinstance(node, Value):
        value = node.value
        if value is None or to == INT or (to == FLOAT and not (exact and float(value) != value)):
            return constant(value if value is None else int(value) if to == INT else float(value), to)
        if to.is_time:
            return constant((value if node.type != DATE else datetime.combine(value, time())) + shift, to)
    if exact and node.type == INT:
        return call(to, _exact_floats, node, can_fail=True)
    return call(to, _widened, node, options={"to": to, "shift": shift})


def _widened(values: pl.Series, to: Type, shift: timedelta) -> pl.Series:
    return values + shift if shift else values.cast(to.dtype)


def _exact_floats(ints: pl.Series) -> Checked:
    floats, bad = casts.convert(ints, INT, FLOAT, exact=True)
    return Checked(floats, [] if bad is None else [(bad, "an integer beside floats would lose digits")])


def common(nodes: Sequence[Node]) -> list[Node]:
    """Bring values that are compared, or that share a result, to one type."""
    known = [node for node in nodes if node.type != NONE]
    kinds = {node.type.kind for node in known}
    for node in known:
        if not node.type.is_basic:
            raise wrong_type(node, "a number, text, a bool or a date")
    if any(node.type.is_time for node in known):
        return _common_time(nodes)
    if kinds == {"bool", "str"}:
        raise wrong_type(next(node for node in known if node.type == STR), "a bool", "Cast it to bool, or quote both.")
    if len(kinds) > 1:
        nodes = [number(node) for node in nodes]
        to = FLOAT if "float" in kinds else INT
    else:
        to = known[0].type if known else NONE
    return [widen(node, to, exact=True) for node in nodes]


def _common_time(nodes: Sequence[Node]) -> list[Node]:
    offset_min = next(node.type.offset_min for node in nodes if node.type.is_time)
    nodes = [
        _quoted_time(node.value, offset_min) if isinstance(node, Value) and node.type == STR else node for node in nodes
    ]
    known = [moment(node) for node in nodes if node.type != NONE]
    for node in known:
        if (node.type.offset_min is None) != (offset_min is None):
            raise JobError(
                "a time with a UTC offset is mixed with one without", hint="Give both an offset, or neither."
            )
    to = DATE if all(node.type == DATE for node in known) else Type("datetime", offset_min)
    return [widen(node, to) for node in nodes]


def _quoted_time(quoted: str, offset_min: int | None) -> Node:
    """A quoted ISO date. Without an offset of its own, it takes that of the column beside it."""
    try:
        if not re.fullmatch(r"\d{4}-\d\d-\d\d([T ].+)?", quoted):
            raise ValueError
        when = datetime.fromisoformat(quoted)
    except ValueError:
        raise JobError(
            f"{shorten(quoted)} is not a date", hint="Write '2024-01-31' or '2024-01-31 08:30:00'."
        ) from None
    if (own := when.utcoffset()) is not None:
        offset_min = own // timedelta(minutes=1)
    if offset_min is None and len(quoted) == len("2024-01-31"):
        return constant(when.date(), DATE)
    return constant(when.replace(tzinfo=None), DATETIME._replace(offset_min=offset_min))
