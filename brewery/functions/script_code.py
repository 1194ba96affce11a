"""Checks and compiles the code of a `script` step.

The checks catch mistakes early; they are not a sandbox. A value pasted from a placeholder never reaches Python's
parser. A stand-in name takes its place in the source, and the value is put into the parsed tree.
"""

from __future__ import annotations

import ast
import builtins
import keyword
import re
import symtable
import unicodedata
import warnings
from collections.abc import Collection, Iterable, Iterator
from types import CodeType
from typing import Any, NamedTuple

from brewery.declarations.template import Pasted, Template, parts_of
from brewery.errors import JobError, did_you_mean
from brewery.expr.tokens import rewrite

FILE = "<script>"
MODULES = {"pd": "pandas", "np": "numpy", "math": "math", "re": "re"}
BUILT_INS = (
    *("abs", "all", "any", "bin", "bool", "chr", "dict", "divmod", "enumerate", "filter", "float", "format", "hex"),
    *("int", "isinstance", "len", "list", "map", "max", "min", "ord", "pow", "print", "range", "repr", "reversed"),
    *("round", "set", "sorted", "str", "sum", "tuple", "zip"),
    *(name for name in dir(builtins) if name.endswith(("Error", "Exception"))),
)
FUNCTION, UNASSIGNED, NAN_AS_NONE = "__run", "__unassigned", "__nan_as_none"
_GIVEN = (*MODULES, "params", *BUILT_INS)
_STAND_IN = "PaStEd{}VaLuE"
_ANY_STAND_IN = re.compile(_STAND_IN.format(r"(\d+)"))


class Compiled(NamedTuple):
    code: CodeType
    """Defines `FUNCTION`, which maps the inputs to a tuple of outputs. It calls `UNASSIGNED` if one was not set."""
    reads: frozenset[str]
    """The global names that it reads."""
    pasted: dict[str, Any]
    """The pasted values, by their stand-in names."""
    statements: list[ast.stmt]


def compile_script(text: str, inputs: Collection[str], outputs: Collection[str], *, for_nan: bool = False) -> Compiled:
    """With `for_nan`, whatever is compared with None goes through `NAN_AS_NONE` first."""
    pasted: list[Pasted] = []
    source = ""
    for part in parts_of(text):
        if isinstance(part, Pasted):
            pasted.append(part)
        source += part if isinstance(part, str) else _STAND_IN.format(len(pasted) - 1)
    try:
        with warnings.catch_warnings(action="ignore"):  # Python warns of the '\d' that is common in patterns.
            tree = ast.parse(source, FILE)
            for node in ast.walk(tree):
                _refuse(node)
                if pasted:
                    _paste(node, pasted)
            compile(tree, FILE, "exec", dont_inherit=True)  # Outside a function, `return` and `yield` are refused.
            symbols = list(_globals(symtable.symtable(source, FILE, "exec")))
            assigned = {symbol.get_name() for symbol in symbols if symbol.is_assigned()}
            reads = frozenset(symbol.get_name() for symbol in symbols if symbol.is_referenced())
            shadowed = [name for name in _GIVEN if name in assigned and name in reads and name not in inputs]
            tree = ast.fix_missing_locations(_NanIsNone().visit(tree)) if for_nan else tree
            code = compile(_as_function(tree, inputs, outputs, shadowed), FILE, "exec", dont_inherit=True)
    except SyntaxError as error:
        raise _wrong(error.msg, error.lineno) from None
    except (RecursionError, MemoryError):
        raise JobError("the code is nested too deeply") from None

    values = {_STAND_IN.format(index): rewrite(Template([part]))[1]["_0"][0] for index, part in enumerate(pasted)}
    known = [*inputs, *assigned, *_GIVEN]
    unknown = reads - {*known, *values}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id in unknown:
            if hasattr(builtins, node.id):
                raise _wrong(f"{node.id!r} is not available in a script", node.lineno)
            hint = f"If it is a column, list it in `inputs`. {did_you_mean(node.id, known)}"
            raise _wrong(f"unknown name {node.id!r}", node.lineno, hint.partition(" Choose")[0])
    for name in outputs:
        if name not in assigned and name not in inputs:
            raise JobError(f"the code never assigns the output {name!r}")
    return Compiled(code, reads, values, tree.body)


def compared_with_empty(statements: Iterable[ast.stmt]) -> set[str]:
    """The names in comparisons such as `name == ''` and `name in ('', 'n/a')`."""
    names = set()
    for node in (node for each in statements for node in ast.walk(each) if isinstance(node, ast.Compare)):
        if any(isinstance(each, ast.Constant) and each.value == "" for each in ast.walk(node)):
            names |= {side.id for side in (node.left, *node.comparators) if isinstance(side, ast.Name)}
    return names


def _as_function(tree: ast.Module, inputs: Iterable[str], outputs: Iterable[str], shadowed: list[str]) -> ast.Module:
    """Wrap the code in a function, because a call for each row is several times as fast as an `exec`.

    `shadowed` lists the given names that the code both reads and assigns, as in `max = max(a, b)`.
    """

    def variable(name: str) -> str:
        is_usable = name.isidentifier() and not keyword.iskeyword(name) and not name.startswith("__")
        is_usable &= unicodedata.is_normalized("NFKC", name)  # Python reads `nº` as `no`.
        return name if is_usable else f"__{name.encode().hex()}"

    parameters = [*map(variable, dict.fromkeys(inputs)), *(f"{name}={name}" for name in shadowed)]
    lines = [f"def {FUNCTION}({', '.join(parameters)}):"]
    for name in outputs:
        if name in shadowed:
            lines.append(f" if {name} is __builtins__[{name!r}]: {UNASSIGNED}({name!r})")
        lines += [f" try: {variable(name)}", f" except: {UNASSIGNED}({name!r})"]
    lines.append(f" return ({''.join(f'{variable(name)},' for name in outputs)})")
    module = ast.parse("\n".join(lines))
    (function,) = module.body
    assert isinstance(function, ast.FunctionDef)
    function.body[:0] = tree.body
    return module


class _NanIsNone(ast.NodeTransformer):
    def visit_Compare(self, node: ast.Compare) -> ast.Compare:
        self.generic_visit(node)
        sides = [node.left, *node.comparators]
        if any(isinstance(side, ast.Constant) and side.value is None for side in sides):
            calls: list[ast.expr] = [ast.Call(ast.Name(NAN_AS_NONE, ast.Load()), [side], []) for side in sides]
            node.left, *node.comparators = calls
        return node


def _refuse(node: ast.AST) -> None:
    if isinstance(node, ast.Global):
        raise _wrong("a script cannot use `global`", node.lineno, "Pass the value in, and return the new one.")
    if isinstance(node, ast.Import | ast.ImportFrom):
        hint = "pd, np, math and re are there already. For more, use the `call` step."
        raise _wrong("a script cannot import", node.lineno, hint)
    if isinstance(node, ast.Attribute | ast.Name):
        name = node.attr if isinstance(node, ast.Attribute) else node.id
        if name.startswith("__"):
            raise _wrong(f"{name!r} is not available in a script", node.lineno)


def _paste(node: ast.AST, pasted: list[Pasted]) -> None:
    """Put pasted values into a string literal. A stand-in that is read as a name stays; any other is refused."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        node.value = _ANY_STAND_IN.sub(lambda match: pasted[int(match[1])].text, node.value)
    elif not (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and _ANY_STAND_IN.fullmatch(node.id)):
        for _, field in ast.iter_fields(node):
            if isinstance(field, str | bytes) and _ANY_STAND_IN.search(str(field)):
                message = "a placeholder must stand for a whole value, or be inside quotes"
                raise _wrong(message, getattr(node, "lineno", None))


def _globals(table: symtable.SymbolTable) -> Iterator[symtable.Symbol]:
    yield from (symbol for symbol in table.get_symbols() if symbol.is_global())
    for child in table.get_children():
        yield from _globals(child)


def _wrong(message: str, line: int | None, hint: str | None = None) -> JobError:
    return JobError(f"{message}, in line {line} of the code" if line else message, hint=hint)
