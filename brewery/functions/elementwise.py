"""Recognises vectorized code that gives each row the same answer, whichever rows share its batch.

Such code can run on all brewers at once. Not looking across rows is not enough for that: a batch of ints is a nullable
Series only if one of them is missing, and pandas compares and divides those differently. So the code may use only the
operations for which that cannot show.
"""

from __future__ import annotations

import ast
from collections.abc import Mapping
from enum import Enum, auto
from typing import Any

from brewery.functions.script_code import Compiled
from brewery.schema import BOOL, FLOAT, INT, STR, Type


class _ValueKind(Enum):
    INT_CONSTANT = auto()
    FLOAT_CONSTANT = auto()
    INTS = auto()
    FLOATS = auto()
    MIXED = auto()
    """Floats made from ints. A missing one is NaN in some batches and NA in others, so they must not be compared."""
    BOOLS = auto()
    TEXT = auto()
    """A string, or an array of them."""


_CONSTANTS = {_ValueKind.INT_CONSTANT, _ValueKind.FLOAT_CONSTANT}
_INTS = {_ValueKind.INT_CONSTANT, _ValueKind.INTS}
_NUMBERS = {*_CONSTANTS, _ValueKind.INTS, _ValueKind.FLOATS, _ValueKind.MIXED}
_INPUTS = {INT: _ValueKind.INTS, FLOAT: _ValueKind.FLOATS}
_OUTPUTS = {INT: _INTS, FLOAT: _NUMBERS, BOOL: {_ValueKind.BOOLS}, STR: {_ValueKind.TEXT}}
"""What always fits each type."""
_ON_FLOATS = ("abs", "round", "np.abs", "np.round", "np.floor", "np.ceil", "np.sqrt")
_COMPARISONS = ast.Eq | ast.NotEq | ast.Lt | ast.LtE | ast.Gt | ast.GtE


def is_elementwise(
    script: Compiled, inputs: Mapping[str, Type], outputs: Mapping[str, Type | None], params: Mapping[str, Any]
) -> bool:
    known = {name: _constant(value) for name, value in script.pasted.items()}
    known |= {f"params[{name!r}]": _constant(value) for name, value in params.items()}
    known |= {name: _INPUTS.get(type) for name, type in inputs.items() if name.isidentifier()}
    try:
        for statement in script.statements:
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)], value=value) if holds := _holds(value, known):
                    known[name] = holds
                case _:
                    return False
    except RecursionError:
        return False
    if known.keys() & {"np", "params", *_ON_FLOATS}:
        return False
    return all(type and known.get(name) in _OUTPUTS.get(type, ()) for name, type in outputs.items())


def _holds(node: ast.expr, known: Mapping[str, _ValueKind | None]) -> _ValueKind | None:
    """What an expression gives, or None if it is not known to be safe."""

    def of(*operands: ast.expr) -> set[_ValueKind | None]:
        return {_holds(operand, known) for operand in operands}

    match node:
        case ast.Constant(value):
            return _constant(value)
        case ast.Name() | ast.Subscript():
            return known.get(ast.unparse(node))
        case ast.UnaryOp(ast.USub(), operand) if (holds := _holds(operand, known)) in _NUMBERS:
            return holds
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div() as op, right):
            found = of(left, right)
            if not found <= _NUMBERS or found <= _CONSTANTS:
                return None
            if found <= _INTS and not isinstance(op, ast.Div):
                return _ValueKind.INTS
            return _ValueKind.FLOATS if found - _CONSTANTS == {_ValueKind.FLOATS} else _ValueKind.MIXED
        case ast.Compare(left, [op], [right]) if isinstance(op, _COMPARISONS):
            return (
                _ValueKind.BOOLS if of(left, right) - _CONSTANTS in ({_ValueKind.INTS}, {_ValueKind.FLOATS}) else None
            )
        case ast.BinOp(left, ast.BitAnd() | ast.BitOr(), right) if of(left, right) == {_ValueKind.BOOLS}:
            return _ValueKind.BOOLS
        case ast.UnaryOp(ast.Invert(), operand) if of(operand) == {_ValueKind.BOOLS}:
            return _ValueKind.BOOLS
        case ast.Call(function, [test, yes, no], []) if ast.unparse(function) == "np.where":
            found = of(yes, no)
            if of(test) != {_ValueKind.BOOLS}:
                return None
            if found in ({_ValueKind.TEXT}, {_ValueKind.INT_CONSTANT}):
                return _ValueKind.TEXT if _ValueKind.TEXT in found else _ValueKind.INTS
            return _ValueKind.MIXED if found <= _NUMBERS and not found <= _INTS else None
        case ast.Call(function, [operand, *digits], []) if ast.unparse(function) in _ON_FLOATS:
            return _floats(_holds(operand, known)) if of(*digits) <= {_ValueKind.INT_CONSTANT} else None
        case ast.Call(ast.Attribute(operand, "abs" | "round"), digits, []):
            return _floats(_holds(operand, known)) if of(*digits) <= {_ValueKind.INT_CONSTANT} else None
    return None


def _floats(holds: _ValueKind | None) -> _ValueKind | None:
    return holds if holds in (_ValueKind.FLOATS, _ValueKind.MIXED) else None


def _constant(value: Any) -> _ValueKind | None:
    if type(value) is int:
        return _ValueKind.INT_CONSTANT if abs(value) <= 2**53 else None
    if type(value) is float:
        return _ValueKind.FLOAT_CONSTANT
    return _ValueKind.TEXT if type(value) is str else None
