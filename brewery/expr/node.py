"""Typed nodes, the batch that they run on, and the table of operations that build them.

A node runs whole-column Polars kernels on its operands' results, one node at a time. Each result is thus computed
once however often a check reads it, and no optimiser rewrites the arithmetic. A constant yields a single row.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple, TypeVar

from brewery.errors import JobError
from brewery.lazy import pl
from brewery.schema import BOOL, FLOAT, INT, STR, Column, Type

INT_MIN, INT_MAX = -(2**63), 2**63 - 1
NONE, LIST = Type("other", foreign="None"), Type("other", foreign="a list")
"""The types of two literals that no column has."""
_LITERAL_TYPES = {bool: BOOL, int: INT, float: FLOAT, str: STR, type(None): NONE}


class Trouble(NamedTuple):
    """Rows for which an expression has no value."""

    rows: pl.Series
    reason: str
    columns: list[str]


class Batch:
    """The rows under evaluation, and the troubles met so far."""

    def __init__(self, values: Mapping[str, pl.Series], height: int) -> None:
        self.values = values
        self.height = height
        self.troubles: list[Trouble] = []
        self.shared: dict[object, pl.Series] = {}

    def full(self, values: pl.Series) -> pl.Series:
        return values if len(values) == self.height else values.new_from_index(0, self.height)

    def reject(self, values: pl.Series, bad: pl.Series, reason: str, *operands: Node) -> pl.Series:
        """Record the rows where `bad` is true, and return `values` with null there."""
        if not bad.any():
            return values
        rows = self.full(bad.fill_null(False))
        self.troubles.append(Trouble(rows, reason, list(columns_of(*operands))))
        return self.full(values).set(rows, None)

    def branch(self, node: Node, taken: Callable[[], pl.Series]) -> pl.Series:
        """Run `node`, keeping only the troubles of rows that take this branch."""
        start = len(self.troubles)
        values = node.run(self)
        if met := self.troubles[start:]:
            rows = taken().fill_null(False)
            narrowed = (trouble._replace(rows=trouble.rows & rows) for trouble in met)
            self.troubles[start:] = [trouble for trouble in narrowed if trouble.rows.any()]
        return values


class Node(NamedTuple):
    type: Type
    run: Callable[[Batch], pl.Series]
    columns: tuple[str, ...] = ()
    column: Column | None = None
    """Set if the node is just a column."""
    is_literal: bool = False
    value: Any = None
    """A literal's value; for a list, its items as nodes."""

    def __str__(self) -> str:
        if self.column:
            return f"column {self.columns[0]!r} ({self.type})"
        return str(self.type.foreign) if self.type in (NONE, LIST) else f"a value of type {self.type}"


class Spanning(NamedTuple):
    """What an operation returns if it needs other rows, which the planner supplies as a column."""

    func: str
    argument: Node | None
    type: Type
    offset: int = 0
    then: Callable[[Node], Node] | None = None
    """What is left to do, row by row, with that column."""


Rule = Callable[..., Node | Spanning]
_R = TypeVar("_R", bound=Rule)

OPERATIONS: dict[str, Rule] = {}
"""By name: `+`, `abs()`, `.str.upper()`, `.dt.year`. A rule's parameters are those that the user may pass."""


def operation(*names: str) -> Callable[[_R], _R]:
    def declare(rule: _R) -> _R:
        OPERATIONS.update(dict.fromkeys(names, rule))
        return rule

    return declare


def columns_of(*nodes: Node) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for node in nodes for name in node.columns))


def apply(result: Type, kernel: Callable[..., pl.Series], *operands: Node) -> Node:
    """A node that passes its operands' values to `kernel`."""
    return Node(result, lambda batch: kernel(*[operand.run(batch) for operand in operands]), columns_of(*operands))


def spread(node: Node) -> Node:
    """The node with a value for every row, for kernels that do not broadcast."""
    return Node(node.type, lambda batch: batch.full(node.run(batch)), node.columns)


def shared(node: Node) -> Node:
    """The node, run once a batch however often it is used. Its first use must cover the rows of the later ones."""
    key = object()

    def run(batch: Batch) -> pl.Series:
        if key not in batch.shared:
            batch.shared[key] = node.run(batch)
        return batch.shared[key]

    return node._replace(run=run)


def constant(value: Any, of: Type) -> Node:
    series = cache(lambda: pl.Series([value], dtype=of.dtype))  # Checking types must not load Polars.
    return Node(of, lambda _: series(), is_literal=True, value=value)


def literal(value: Any, *, in_list: bool = False) -> Node:
    if isinstance(value, list | tuple) and not in_list:
        return constant([literal(item, in_list=True) for item in value], LIST)
    of = next((of for python, of in _LITERAL_TYPES.items() if isinstance(value, python)), None)
    if of is None:
        raise JobError(f"a {type(value).__name__} cannot be used here", hint="Use a number, text, True, False or None.")
    if of == INT and not INT_MIN <= value <= INT_MAX:
        raise JobError("an integer in the expression does not fit in 64 bits", hint="Write it as a float or as text.")
    if of == STR and any("\ud800" <= char <= "\udfff" for char in value):
        raise JobError("text in the expression is not valid Unicode")
    return constant(value if value == value else None, of)


NULL, TRUE = literal(None), literal(True)
