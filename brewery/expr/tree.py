"""The typed tree of an expression. It is plain data, which the planner can inspect.

Nodes are compared by identity. One that has two parents is evaluated once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import field
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, cast

from brewery.errors import JobError
from brewery.graphs import postorder
from brewery.lazy import pl
from brewery.record import keyword_record, record
from brewery.schema import BOOL, FLOAT, INT, STR, Column, Kind, Type
from brewery.schema.types import MAX_DIGITS, decimal

if TYPE_CHECKING:
    from brewery.schema.notations import Reading

INT_MIN, INT_MAX = -(2**63), 2**63 - 1
NONE, LIST, MAPPING, MONTHS = (Type(cast(Kind, name)) for name in ("None", "a list", "a mapping", "months or years"))
"""The types of what only an expression has, and no column."""
_EPOCH = datetime(1970, 1, 1)
_LITERAL_TYPES = {bool: BOOL, int: INT, float: FLOAT, str: STR, type(None): NONE}


class Checked(NamedTuple):
    """The result of a kernel that can fail."""

    values: pl.Series
    failures: Sequence[tuple[pl.Series, str]] = ()
    """Which rows have no value, and why."""


Kernel = Callable[..., "pl.Series | Checked"]
"""Takes a Series for each operand, and then options as keywords. A constant operand has a single row.

It must be a function at the top of a module, so that it can be pickled by its name.
"""


@record
class Node:
    column: Column
    """The type of the result and, for text, what is known of its origin."""

    @property
    def type(self) -> Type:
        return self.column.type

    @property
    def operands(self) -> Sequence[Node]:
        return ()

    def __str__(self) -> str:
        return self.type.kind if self.type in (NONE, LIST, MAPPING, MONTHS) else f"a value of type {self.type}"


@record
class ColumnRef(Node):
    name: str

    def __str__(self) -> str:
        return f"column {self.name!r} ({self.type})"


@record
class Value(Node):
    value: Any
    """For a `LIST`, its items as nodes, and for a `MAPPING`, pairs of them.

    For any other type, a tuple is a set of values to look among. A time that Python cannot hold is its count of ticks.
    """


class TextUse(NamedTuple):
    """Text that a call orders or adds. It must not turn out to be numbers or dates; see `ops.guards`."""

    use: Literal["order", "add"]
    operands: Sequence[Node]


@keyword_record
class KernelCall(Node):
    kernel: Kernel
    args: Sequence[Node]
    options: Mapping[str, Any] = field(default_factory=dict)
    can_fail: bool = False
    """The kernel returns `Checked`."""
    reached: Callable[..., Sequence[pl.Series | None]] | None = None
    """Given the operands' values, the rows in which each is needed. A failure in any other row does not count."""
    guard: TextUse | None = None
    keeps_text: bool = False
    """Each result is the text of an operand, but for white space."""

    @property
    def operands(self) -> Sequence[Node]:
        return self.args


@record
class Planned(Node):
    """A value that no kernel can work out from its own row, so that the planner must supply it as a column."""

    func: str
    """An aggregate or window function, or `parse`."""
    argument: Node | None = None
    offset: int = 0
    """How many rows `shift` moves the values."""
    readings: Mapping[object, list[Reading]] | None = None
    """How `parse` reads the text of each origin."""


def walk(root: Node) -> Iterator[Node]:
    """Each node once, after its operands."""
    return postorder(root, lambda node: node.operands)


def value_of(node: Node) -> Any:
    """A literal's value, and None for any other node."""
    return node.value if isinstance(node, Value) else None


def constant(value: Any, of: Type) -> Value:
    """A time may be given as its count of ticks."""
    if isinstance(value, int) and of.is_time and of.unit == "us":
        with suppress(OverflowError):
            value = _EPOCH.date() + timedelta(value) if of.kind == "date" else _EPOCH + timedelta(microseconds=value)
    return Value(Column(of), value)


def ticks_of(value: int | date) -> int:
    """The count that Polars holds for a time: days for a date, and otherwise parts of a second."""
    if isinstance(value, datetime):
        return (value - _EPOCH) // timedelta(microseconds=1)
    return (value - _EPOCH.date()).days if isinstance(value, date) else value


def literal(value: Any, *, exact: bool = False, is_inner: bool = False) -> Value:
    """A number with a point is a float, unless it is to be `exact`."""
    inner = partial(literal, exact=exact, is_inner=True)
    if isinstance(value, list | tuple) and not is_inner:
        return constant(list(map(inner, value)), LIST)
    if isinstance(value, dict) and not is_inner:
        return constant([(inner(key), inner(item)) for key, item in value.items()], MAPPING)
    if isinstance(value, Decimal | float):
        if exact and (digits := Decimal(str(value))).is_finite():
            return decimal_literal(digits)
        value = float(value)
    of = next((of for python, of in _LITERAL_TYPES.items() if isinstance(value, python)), None)
    if of is None:
        raise JobError(f"a {type(value).__name__} cannot be used here", hint="Use a number, text, True, False or None.")
    if of == INT and not INT_MIN <= value <= INT_MAX:
        return decimal_literal(Decimal(value))
    if of == STR and any("\ud800" <= char <= "\udfff" for char in value):
        raise JobError("text in the expression is not valid Unicode")
    return constant(value if value == value else None, of)


def decimal_literal(value: Decimal) -> Value:
    """Make a literal that keeps its written digits, so that 1.10 has scale 2."""
    _, digits, exponent = value.as_tuple()
    assert isinstance(exponent, int)
    scale = max(-exponent, 0)
    if (precision := max(len(digits) + exponent, 0) + scale) > MAX_DIGITS:
        raise JobError(
            f"a number in the expression has more than {MAX_DIGITS} digits", hint="Write it as a float or as text."
        )
    return constant(Decimal(f"{value:f}"), decimal(precision, scale))


NULL, TRUE, FALSE = literal(None), literal(True), literal(False)
