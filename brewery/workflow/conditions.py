"""The small language of `when`: values, lists, comparisons, `in`, `and`, `or` and `not`.

The `when` of a fallback may also ask probes, and its numbers may have units.
"""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from brewery.declarations.template import Pasted, Template, parts_of
from brewery.errors import JobError, did_you_mean, shorten
from brewery.expr.tokens import Constant, parse_python, rewrite

Condition = Callable[[], Any]

_WORDS = {"true": True, "false": False, "null": None, "none": None}
_NUMBER = r"\s*[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,9})?\s*"
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_OPERATORS = {
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.In: "in",
    ast.NotIn: "not in",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}
_GRAMMAR = "It may hold placeholders, numbers, quoted text, lists, comparisons, in, and, or and not."
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_UNITS |= {unit: 1024**power for power, unit in enumerate(("b", "kb", "mb", "gb", "tb"))}
_WITH_UNIT = rf"(?i)\b([0-9]+\.?[0-9]*) ?({'|'.join(_UNITS)})\b"


class Probe(NamedTuple):
    """A question that is asked only if its answer is needed, such as `file_size('a.csv')` or `previous.rows`."""

    ask: Callable[..., Any]
    check: Callable[[str], object] = str
    """Raises if the argument is wrong, when the condition is parsed."""
    arity: int = 1


def holds(text: str, probes: Mapping[str, Probe] | None = None) -> bool:
    return bool(_plain(parse_condition(text, probes)()))


def parse_condition(text: str, probes: Mapping[str, Probe] | None = None) -> Condition:
    # Each pasted value is wrapped in a tuple, or `rewrite` would read the text `007` as the number 7.
    parts = (part._replace(value=(part.value,)) if isinstance(part, Pasted) else part for part in parts_of(text))
    source, aside = rewrite(Template(parts))
    constants = {name: each.value for name, each in aside.items() if isinstance(each, Constant)}
    if probes:
        source = re.sub(_WITH_UNIT, lambda found: str(float(found[1]) * _UNITS[found[2].lower()]), source)
    try:
        return _compile(parse_python(source), constants, probes or {})
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        written = "".join(part if isinstance(part, str) else "{{…}}" for part in parts_of(text))
        raise JobError(f"cannot read the condition {shorten(written)}", hint=_GRAMMAR) from None


def compare(left: Any, op: str, right: Any) -> bool:
    """Text that spells a number or a boolean counts as one. Nothing is less or more than a missing value."""
    if op in ("in", "not in"):
        if isinstance(right, list | dict):
            found = any(compare(left, "==", each) for each in right)
        else:
            found = left is not None and right is not None and str(left) in str(right)
        return found == (op == "in")
    first, second = _plain(left), _plain(right)
    if op not in _ORDERINGS:
        return bool(first == second) == (op == "==")
    if first in (None, "") or second in (None, ""):
        return False
    if type(first) is not type(second) or not isinstance(first, Decimal | str):
        raise JobError(f"{op} needs two numbers or two texts, not {shorten(str(left))} and {shorten(str(right))}")
    return bool(_ORDERINGS[op](first, second))


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if re.fullmatch(_NUMBER, text := str(value)):
        return Decimal(text.strip())
    return {"true": True, "false": False}.get(text.lower(), text) if isinstance(value, str) else value


def _compile(node: ast.expr, constants: Mapping[str, Any], probes: Mapping[str, Probe]) -> Condition:
    def each(nodes: list[ast.expr]) -> list[Condition]:
        return [_compile(child, constants, probes) for child in nodes]

    match node:
        case ast.Name(name) if name in constants:
            return lambda: constants[name][0] if isinstance(constants[name], tuple) else constants[name]
        case ast.Name(name) if name.lower() in _WORDS:
            return lambda: _WORDS[name.lower()]
        case ast.Name(name) if not name.startswith("_"):
            hint = f"Write '{name}' for text, or {{{{ param:{name} }}}} for a parameter."
            raise JobError(f"unknown word {name!r} in a condition", hint=hint)
        case ast.Call(function, arguments, []) if probes:
            return _probe(ast.unparse(function), [str(argument()) for argument in each(arguments)], probes)
        case ast.Attribute() if probes:
            return _probe(ast.unparse(node), [], probes)
        case ast.Constant(int() | float() | None as value):
            return lambda: value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return lambda: -number
        case ast.List(items) | ast.Tuple(items):
            members = each(items)
            return lambda: [member() for member in members]
        case ast.UnaryOp(ast.Not(), operand):
            (denied,) = each([operand])
            return lambda: not _plain(denied())
        case ast.BoolOp(op, values):
            terms, combine = each(values), all if isinstance(op, ast.And) else any
            return lambda: combine(_plain(term()) for term in terms)
        case ast.Compare(left, ops, rights) if all(type(op) in _OPERATORS for op in ops):
            sides = each([left, *rights])
            links = list(zip(sides, (_OPERATORS[type(op)] for op in ops), sides[1:], strict=False))
            return lambda: all(compare(first(), op, second()) for first, op, second in links)
    raise SyntaxError


def _probe(name: str, arguments: list[str], probes: Mapping[str, Probe]) -> Condition:
    if (probe := probes.get(name)) is None:
        raise JobError(f"unknown probe {shorten(name)}", hint=did_you_mean(name, probes))
    if len(arguments) != probe.arity:
        raise JobError(f"{name} takes {'one quoted' if probe.arity else 'no'} argument")
    for argument in arguments:
        probe.check(argument)
    return lambda: probe.ask(*arguments)
