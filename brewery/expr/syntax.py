"""Expression text as a tree of names, constants and calls. It knows no types and no columns.

Every operator, function, method and property becomes a call, named as in `signatures.SIGNATURES`.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from brewery.errors import JobError, shorten
from brewery.expr.hints import hint_for
from brewery.expr.signatures import SIGNATURES
from brewery.expr.tokens import Constant, Name, parse_python, rewrite, without_keys

MAX_DEPTH = 100

_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**",
    ast.USub: "unary -", ast.UAdd: "unary +", ast.Not: "not", ast.Invert: "not", ast.And: "and", ast.Or: "or",
    ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=",
    ast.In: "in", ast.NotIn: "not in", ast.Is: "is", ast.IsNot: "is not",
}  # fmt: skip
_WORDS = {"true": True, "false": False}
_HINTS = (
    (r"(?i)\bi?like\b", "Instead of LIKE, write name.str.contains('pattern') or name.str.startswith('text')."),
    (r"(?i)\bis\s+(not\s+)?null\b", "Write `x is null` or `x is not null`, in lower case."),
    (r"(?i)\bcase\s+when\b", "Write `x if condition else y`."),
    (r"(?i)\sbetween\s", "Write `low <= x <= high`."),
    (r"\b(AND|OR|NOT|IN|And|Or|Not|In)\b", "Write `and`, `or`, `not` and `in` in lower case."),
    (r"(?<![=!<>])=(?!=)", "Compare with ==, not a single =."),
    (r"!(?!=)", "Write `not`."),
    (r"\^", "Write ** for a power."),
    (r"(?i)\bcast\s*\(|::", "Write x.astype('int'), or add a cast step."),
    (r"(?i)\binterval\b", "Write x + days(30) or x - months(1)."),
    (r"(?i)\bif\s*\(.*,", "Write `x if condition else y`."),
    (r"->", "Write x['key']."),
    (r"\blambda\b", "A `script` or `call` step runs Python."),
    (r"", "Put text between quotes, and a column name with spaces or signs between back-quotes."),
)


class Application(NamedTuple):
    name: str
    args: tuple[Tree, ...]
    keywords: tuple[tuple[str, Tree], ...] = ()

    @property
    def branches(self) -> tuple[Tree, ...]:
        return (*self.args, *(value for _, value in self.keywords))


Tree = Name | Constant | Application


def parse(text: str) -> Tree:
    source, aside = rewrite(text)
    if not source:
        raise JobError("the expression is empty")
    try:
        return _AstReader(source, aside).read(parse_python(source), 0)
    except (SyntaxError, ValueError) as error:
        if "too many nested" in str(error):
            raise _too_deep() from None
        hint = next(hint for pattern, hint in _HINTS if re.search(pattern, source))
        raise JobError(f"cannot read the expression {shorten(without_keys(text))}", hint=hint) from None
    except (RecursionError, MemoryError):  # How Python's parser reports its own limit on nesting.
        raise _too_deep() from None


def _too_deep() -> JobError:
    return JobError(f"the expression nests more than {MAX_DEPTH} operations deep", hint="Split it into steps.")


class _AstReader(NamedTuple):
    source: str
    aside: dict[str, Name | Constant]

    def read(self, node: ast.expr | None, depth: int) -> Tree:
        if depth > MAX_DEPTH:
            raise _too_deep()

        def call(name: str, *args: ast.expr | None) -> Application:
            return Application(name, tuple([self.read(arg, depth + 1) for arg in args]))

        match node:
            case None:
                return Constant(None)
            case ast.Constant(float()):  # Beside a decimal, the digits count as they are written.
                return Constant(Decimal(self.source[node.col_offset : node.end_col_offset]))
            case ast.Constant(value):
                return Constant(value)
            case ast.Name(name):
                return Constant(_WORDS[name]) if name in _WORDS else self.aside.get(name, Name(name))
            case ast.List(items) | ast.Tuple(items):
                return Constant(self._literals(items, depth, "a list"))
            case ast.Dict(keys, values) if None not in keys:
                pairs = zip(*(self._literals(side, depth, "a mapping") for side in (keys, values)), strict=True)
                if len(
                    mapping := {tuple(key) if isinstance(key, list | dict) else key: item for key, item in pairs}
                ) < len(keys):
                    raise JobError("the mapping has a key twice")
                return Constant(mapping)
            case ast.UnaryOp(op, operand):
                match unary := call(_OPERATORS[type(op)], operand):
                    case Application("unary -", (Constant(int() | float() as number),)):
                        return Constant(-number)
                    case Application("unary -", (Constant(Decimal() as digits),)):
                        return Constant(digits.copy_negate())
                return unary
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return call(_OPERATORS[type(op)], left, right)
            case ast.BoolOp(op, operands):
                return call(_OPERATORS[type(op)], *operands)
            case ast.Compare(left, [ast.Is() | ast.IsNot() as op], [ast.Name("null" | "NULL")]):
                return self.read(ast.Compare(left, [op], [ast.Constant(None)]), depth)
            case ast.Compare(left, ops, others):
                signs = Constant([_OPERATORS[type(op)] for op in ops])
                return Application("a comparison", (signs, *call("", left, *others).args))
            case ast.IfExp(test, body, orelse):
                return call(".where()", body, test, orelse)
            case ast.Subscript(ast.Attribute(text, "str"), ast.Slice(start, stop, None)):
                return call(".str.slice()", text, start, stop)
            case ast.Subscript(ast.Attribute(text, "str"), at):
                return call(".str.get()", text, at)
            case ast.Subscript(whole, ast.Slice(start, stop, None)):
                return call("[:]", whole, start, stop)
            case ast.Subscript(whole, at):
                return call("[]", whole, at)
            case ast.Attribute():
                return call(*self._member(node))
            case ast.Call(ast.Name() | ast.Attribute() as callee, args, keywords):
                name, *owner = (
                    self._member(callee) if isinstance(callee, ast.Attribute) else (self._spelled(callee.id),)
                )
                named = tuple((self._spelled(key.arg or "**"), self.read(key.value, depth + 1)) for key in keywords)
                return call(f"{name}()", *owner, *args)._replace(keywords=named)
        raise SyntaxError

    def _literals(self, nodes: Sequence[ast.expr | None], depth: int, holder: str) -> list[Any]:
        values = [self.read(node, depth + 1) for node in nodes]
        if not all(isinstance(value, Constant) for value in values):
            raise JobError(f"{holder} may hold only literal values", hint="Put text between quotes.")
        return [value[0] for value in values]

    def _member(self, node: ast.Attribute) -> tuple[str, ast.expr]:
        """The name of a method or property, and what it is taken from."""
        name = self._spelled(node.attr)
        match node.value:
            case ast.Name("np" | "numpy" | "pd" | "math" as module):
                raise JobError(f"{module}.{name} is not available", hint=hint_for(f"{name}()", SIGNATURES))
            case ast.Attribute(owner, "str" | "dt" as family):
                return f".{family}.{name}", owner
        return f".{name}", node.value

    def _spelled(self, name: str) -> str:
        meaning = self.aside.get(name, Name(name))
        if isinstance(meaning, Constant):
            raise SyntaxError
        return meaning.name
