"""An expression bound to a schema: its names resolved, its types checked, ready to run on batches."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from decimal import Context
from functools import lru_cache
from typing import Any, NamedTuple

from brewery.declarations.template import Template
from brewery.errors import JobError, MissingColumn
from brewery.expr import functions, syntax  # noqa: F401 - `functions` fills the table of signatures
from brewery.expr.functions.logic import Comparison, as_comparison
from brewery.expr.hints import hint_for, hint_for_name
from brewery.expr.operands import any_value, nullable
from brewery.expr.program import FailedRows, KernelProgram, columns_of
from brewery.expr.signatures import SIGNATURES
from brewery.expr.tokens import Constant, Name
from brewery.expr.tree import LIST, MAPPING, ColumnRef, KernelCall, Node, Planned, literal, walk
from brewery.lazy import pl
from brewery.schema import FLOAT, HIDDEN_MARK, INT, Column, Schema, find_column, require_column
from brewery.schema.types import MAX_DIGITS

_ROUND = 10**18
"""The reciprocal of an int that divides this has at most 18 digits after the point."""


class Prerequisite(NamedTuple):
    """A column that the planner must add under `name` before the expression can be evaluated."""

    name: str
    node: Planned
    argument: Expression | None


class Expression:
    """A type-checked expression. Building or pickling one does not load Polars. Brewers get only its program."""

    def __init__(self, text: str, schema: Schema, run_time: datetime | None = None) -> None:
        """`run_time` is what `now()` gives."""
        self._adopt(text, _Binder(schema, run_time or datetime.now(UTC)).bind(_checked_tree(text)), {})

    def _adopt(self, text: str, root: Node, names: dict[Planned, str]) -> None:
        any_value(root)
        self.text = text
        self.tree = root
        self.prerequisites: list[Prerequisite] = []
        """Each prerequisite comes after those that it depends on."""
        self._names = names
        for node in walk(root):
            if isinstance(node, Planned) and node not in names:
                argument = self.part(node.argument) if node.argument else None
                names[node] = f"{HIDDEN_MARK}{node.func}{len(names)}"
                self.prerequisites += [
                    *(argument.prerequisites if argument else ()),
                    Prerequisite(names[node], node, argument),
                ]
        result = nullable(root)
        self.type = result.type
        self.columns = columns_of(root, names)
        self.bare_column = root.name if isinstance(root, ColumnRef) else None
        self.can_fail = any(call.can_fail for call in self.calls)
        self._program = KernelProgram.of(result, names)

    def part(self, node: Node) -> Expression:
        """A node of the tree, as an expression of its own."""
        part = Expression.__new__(Expression)
        part._adopt(self.text, node, self._names)
        return part

    @property
    def calls(self) -> list[KernelCall]:
        return [node for node in walk(self.tree) if isinstance(node, KernelCall)]

    @property
    def conjuncts(self) -> list[Node]:
        """The conditions that must all hold: the terms of `a and b and c`, or else the whole tree."""
        terms, pending = [], [self.tree]
        while pending:
            if isinstance(node := pending.pop(), KernelCall) and node.kernel is operator.and_:
                pending += reversed(node.args)
            else:
                terms.append(node)
        return terms

    @property
    def comparisons(self) -> list[Comparison]:
        """Return the conjuncts that compare a column with a literal."""
        return [found for term in self.conjuncts if (found := as_comparison(term))]

    def evaluate(self, values: Mapping[str, pl.Series], height: int) -> tuple[pl.Series, list[FailedRows]]:
        """Return a value for each row, and the rows that have none, with why. A bad row never raises."""
        return self._program.run(values, height) if height else (pl.Series(dtype=self.type.dtype), [])

    def __getstate__(self) -> dict[str, Any]:
        sent = {name: getattr(self, name) for name in ("type", "columns", "bare_column", "can_fail")}
        return sent | {"_program": KernelProgram(self._program.instructions)}


class _Binder:
    """Turns a syntax tree into typed nodes. Parts that are written alike become one node."""

    def __init__(self, schema: Schema, run_time: datetime) -> None:
        self._schema = schema
        self._run_time = run_time
        self._nodes: dict[object, Node] = {}
        self._bound: dict[int, Node] = {}
        self._exact: dict[int, Node] = {}
        self._reciprocals: dict[int, Constant] = {}
        """Kept, since trees are known by their ids."""

    def bind(self, tree: syntax.Tree) -> Node:
        if id(tree) not in self._bound:
            self._bound[id(tree)] = self._bind(tree)
        return self._bound[id(tree)]

    def _bind(self, tree: syntax.Tree) -> Node:
        if name := self._opened(tree):
            tree = Name(name)
        if isinstance(tree, syntax.Application):
            types = [self.bind(branch).type for branch in tree.branches]
            has_decimal = any((type.item or type).kind == "decimal" for type in types)
            return self._apply(tree, self._exactly if has_decimal else self.bind)
        key = repr(tree)  # Unlike the trees themselves, this tells 1 from 1.0.
        if key not in self._nodes:
            self._nodes[key] = literal(tree.value) if isinstance(tree, Constant) else self._column(tree.name)
        return self._nodes[key]

    def _apply(self, tree: syntax.Application, bind: Callable[[syntax.Tree], Node]) -> Node:
        args, keywords = list(map(bind, tree.args)), {name: bind(value) for name, value in tree.keywords}
        key = tree.name, *args, *keywords.items()
        if key not in self._nodes:
            signature = SIGNATURES[tree.name]
            given = {"run_time": self._run_time} if "run_time" in signature.fixed else {}
            self._nodes[key] = signature.build(*args, **keywords, **given)
        return self._nodes[key]

    def _exactly(self, tree: syntax.Tree) -> Node:
        """An operand beside a decimal. If only its literals make it a float, as in `1 + 0.19`, they are decimals."""
        node = self.bind(tree)
        if node.type not in (FLOAT, LIST, MAPPING) or isinstance(node, ColumnRef) or isinstance(tree, Name):
            return node
        if id(tree) not in self._exact:
            try:
                if isinstance(tree, Constant):
                    exact: Node = literal(tree.value, exact=True)
                else:
                    exact = self._apply(self._as_product(tree), self._exactly)
            except JobError:  # It has too many digits for a decimal.
                exact = node
            self._exact[id(tree)] = node if exact.type == FLOAT else exact
        return self._exact[id(tree)]

    def _as_product(self, tree: syntax.Application) -> syntax.Application:
        """`percent / 100` is `percent * 0.01`, which is exact where one int divided by another is not."""
        match tree:
            case syntax.Application("/", (dividend, Constant(int(divisor)))) if divisor and _ROUND % divisor == 0:
                if self._exactly(dividend).type == INT:
                    if divisor not in self._reciprocals:
                        self._reciprocals[divisor] = Constant(Context(MAX_DIGITS).divide(1, divisor))
                    return syntax.Application("*", (dividend, self._reciprocals[divisor]))
        return tree

    def _opened(self, tree: syntax.Tree) -> str | None:
        """A JSON source has made the column `a.b` of what `a['b']` reads."""
        path = _path(tree)
        if len(path) < 2 or any(find_column(".".join(path[:end]), self._schema) for end in range(1, len(path))):
            return None
        return find_column(".".join(path), self._schema)

    def _column(self, name: str) -> Node:
        if name == "index" and find_column(name, self._schema) is None:
            return Planned(Column(INT), "index")
        if find_column(name, self._schema) is None and (hint := hint_for_name(name, self._schema)):
            raise MissingColumn(name, hint)
        name = require_column(name, self._schema)
        return ColumnRef(self._schema[name], name)


def _path(tree: syntax.Tree) -> list[str]:
    """The names in `a['b']['c']`, and none for a tree of any other form."""
    match tree:
        case Name(name):
            return [name]
        case syntax.Application("[]", (whole, Constant(str() as key))) if start := _path(whole):
            return [*start, key]
    return []


def check_syntax(text: str) -> None:
    """Raise JobError for any mistake that shows without knowing the columns."""
    if not columns_in(text):
        Expression(text, {})


def columns_in(text: str) -> list[str]:
    """The names that an expression reads, as spelled."""
    return list(dict.fromkeys(tree.name for tree in _walk(_checked_tree(text)) if isinstance(tree, Name)))


def _walk(tree: syntax.Tree) -> Iterator[syntax.Tree]:
    yield tree
    if isinstance(tree, syntax.Application):
        for branch in tree.branches:
            yield from _walk(branch)


def _checked_tree(text: str) -> syntax.Tree:
    """Parse through a cache. A template bypasses it, since it compares equal to plain text that looks the same."""
    return (_read.__wrapped__ if isinstance(text, Template) else _read)(text)


@lru_cache(1024)
def _read(text: str) -> syntax.Tree:
    root = syntax.parse(text)
    for tree in _walk(root):
        if isinstance(tree, Constant):
            literal(tree.value)
        elif isinstance(tree, syntax.Application):
            _check_call(tree)
    return root


def _check_call(call: syntax.Application) -> None:
    if call.name not in SIGNATURES:
        raise JobError(f"there is no {call.name} in expressions", hint=hint_for(call.name, SIGNATURES))
    if "(" not in call.name:  # The grammar fixes the operands of an operator or a property.
        return
    signature = SIGNATURES[call.name]
    try:
        signature.bind(call.args, dict(call.keywords))
        if len(dict(call.keywords)) < len(call.keywords):
            raise TypeError("an argument is repeated")
    except TypeError as error:
        names = list(signature.parameters().parameters)[call.name.startswith(".") :]
        raise JobError(f"{call.name}: {error}", hint=f"It takes: {', '.join(names) or 'no arguments'}.") from None
