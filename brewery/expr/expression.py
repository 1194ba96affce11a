"""An expression bound to a schema: its names resolved, its types checked, ready to run on batches."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from brewery.errors import JobError, did_you_mean
from brewery.expr import arithmetic, columns, dates, logic, strings  # noqa: F401 - they fill OPERATIONS
from brewery.expr.node import LIST, NONE, OPERATIONS, Batch, Node, Spanning, Trouble, literal
from brewery.expr.operands import blank_as_null, nullable
from brewery.expr.syntax import Call, Tree, parse
from brewery.expr.tokens import Constant, Name
from brewery.lazy import pl
from brewery.schema import HIDDEN_MARK, INT, STR, Column, Schema, Type, find_column, require_column
from brewery.template import Template


class Across(NamedTuple):
    """A column that depends on other rows, which the planner must add under `name` before evaluation."""

    name: str
    func: str
    argument: Expression | None
    offset: int
    type: Type


class Expression:
    """A type-checked expression. Building or pickling one does not load Polars."""

    def __init__(self, text: str, schema: Schema) -> None:
        binder = _Binder(text, schema)
        self._adopt(binder, binder.bind(_checked_tree(text)), None)
        self.across = binder.across

    def _adopt(self, binder: _Binder, node: Node, position: int | None) -> None:
        if node.type == LIST:
            raise JobError("a list cannot be the result of an expression", hint="A list can only follow `in`.")
        self._node = nullable(node) if node.type == NONE else node
        self._recipe = (binder.text, binder.used, position)
        self.text = binder.text
        self.type = self._node.type
        self.columns = list(node.columns)
        self.bare_column = node.columns[0] if node.column else None
        self.across = []

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, self._recipe

    def __repr__(self) -> str:
        return f"Expression({self.text!r})"

    def evaluate(self, values: Mapping[str, pl.Series], height: int) -> tuple[pl.Series, list[Trouble]]:
        """Return a value for each row, and the rows that have none, with why. A bad row never raises."""
        if height == 0:
            return pl.Series(dtype=self.type.dtype), []
        batch = Batch(values, height)
        result = self._node.run(batch)
        return batch.full(blank_as_null(result) if self.type == STR else result), batch.troubles


def _rebuild(text: str, schema: Schema, position: int | None) -> Expression | None:
    """Unpickle an expression, or the argument of its operation across rows at `position`."""
    whole = Expression(text, schema)
    return whole if position is None else whole.across[position].argument


class _Binder:
    """Turns a tree into typed nodes, noting the columns that it reads and the ones that it needs made."""

    def __init__(self, text: str, schema: Schema) -> None:
        self.text = text
        self.schema = schema
        self.used: dict[str, Column] = {}
        self.across: list[Across] = []
        self._made: dict[str, Node] = {}

    def bind(self, tree: Tree) -> Node:
        if isinstance(tree, Constant):
            return literal(tree.value)
        if isinstance(tree, Name):
            if tree.name == "index" and find_column("index", self.schema) is None:
                return self._span(tree, Spanning("index", None, INT))
            name = require_column(tree.name, self.schema)
            column = self.schema[name]
            self.used[name] = Column(column.type)
            return _reader(name, column.type)._replace(column=column)
        args = [self.bind(arg) for arg in tree.args]
        result = OPERATIONS[tree.name](*args, **{key: self.bind(value) for key, value in tree.keywords})
        return self._span(tree, result) if isinstance(result, Spanning) else result

    def _span(self, tree: Tree, span: Spanning) -> Node:
        key = repr(tree)  # Unlike the trees themselves, this tells 1 from 1.0.
        if key not in self._made:
            position, argument = len(self.across), None
            if span.argument:
                argument = Expression.__new__(Expression)
                argument._adopt(self, span.argument, position)
            name = f"{HIDDEN_MARK}{span.func}{position}"
            self.across.append(Across(name, span.func, argument, span.offset, span.type))
            self._made[key] = _reader(name, span.type)
        return span.then(self._made[key]) if span.then else self._made[key]


def _reader(name: str, of: Type) -> Node:
    return Node(of, lambda batch: batch.values[name], (name,))


def check_syntax(text: str) -> None:
    """Raise JobError for any fault that shows without knowing the columns."""
    if not columns_in(text):
        Expression(text, {})


def columns_in(text: str) -> list[str]:
    """The names that an expression reads, as spelled."""
    return list(dict.fromkeys(tree.name for tree in _walk(_checked_tree(text)) if isinstance(tree, Name)))


def _walk(tree: Tree) -> Iterator[Tree]:
    yield tree
    if isinstance(tree, Call):
        for branch in (*tree.args, *(value for _, value in tree.keywords)):
            yield from _walk(branch)


def _checked_tree(text: str) -> Tree:
    """A run asks for each several times. A template is read anew, since it equals any text that looks like it."""
    return (_read.__wrapped__ if isinstance(text, Template) else _read)(text)


@lru_cache(1024)
def _read(text: str) -> Tree:
    root = parse(text)
    for tree in _walk(root):
        if isinstance(tree, Constant):
            literal(tree.value)
        elif isinstance(tree, Call):
            _check_call(tree)
    return root


def _check_call(call: Call) -> None:
    if call.name not in OPERATIONS:
        written = [name for name in OPERATIONS if name.endswith(")") or name.startswith(".")]
        raise JobError(f"there is no {call.name} in expressions", hint=did_you_mean(call.name, written))
    if "(" not in call.name:  # The grammar fixes the operands of an operator or a property.
        return
    from inspect import signature

    parameters = signature(OPERATIONS[call.name])
    try:
        parameters.bind(*call.args, **dict(call.keywords))
        if len(dict(call.keywords)) < len(call.keywords):
            raise TypeError("an argument is repeated")
    except TypeError as error:
        names = list(parameters.parameters)[call.name.startswith(".") :]
        raise JobError(f"{call.name}: {error}", hint=f"It takes: {', '.join(names) or 'no arguments'}.") from None
