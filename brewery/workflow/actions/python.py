"""The `python` action. A pasted value goes into the script's syntax tree as a constant, so it is never parsed."""

from __future__ import annotations

import ast
import marshal
import re
import sys
import tempfile
import warnings
from types import CodeType
from typing import Any, Self

from pydantic import model_validator

from brewery.declarations.model import Code
from brewery.declarations.template import Pasted, parts_of
from brewery.errors import JobError
from brewery.workflow.actions.base import Context, Result
from brewery.workflow.actions.process import ExternalProgram

_STAND_IN = r"_brewery_value_(\d+)_"
_RUN_STDIN = "exec(__import__('marshal').load(__import__('sys').stdin.buffer))"
_SETTINGS = {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8:surrogateescape"}


class Python(ExternalProgram):
    script: Code | None = None
    file_path: str | None = None

    @model_validator(mode="after")
    def _has_code(self) -> Self:
        if not (self.script or self.file_path):
            raise ValueError("give `script` or `file_path`")
        return self

    def check(self) -> None:
        if self.script and not self.file_path:
            compile_script(self.script)

    def run(self, context: Context) -> Result:
        if self.file_path:
            return self.execute([sys.executable, str(context.find(self.file_path))], context, _SETTINGS)
        with tempfile.TemporaryFile() as code:
            marshal.dump(compile_script(self.script or ""), code)
            code.seek(0)
            return self.execute([sys.executable, "-c", _RUN_STDIN], context, _SETTINGS, code)


def compile_script(script: str) -> CodeType:
    parts = parts_of(script)
    source = "".join(part if isinstance(part, str) else f"_brewery_value_{at}_" for at, part in enumerate(parts))
    values = {str(at): part for at, part in enumerate(parts) if isinstance(part, Pasted)}
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, "<script>")
            if values:
                ast.fix_missing_locations(_Paster(values).visit(tree))
            return compile(tree, "<script>", "exec", dont_inherit=True)
    except SyntaxError as error:
        raise JobError(f"line {error.lineno or 1} of the script is not valid Python: {error.msg}") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise JobError(f"the script is not valid Python: {error}") from None


class _Paster(ast.NodeTransformer):
    def __init__(self, values: dict[str, Pasted]) -> None:
        self._values = values

    def visit(self, node: ast.AST) -> ast.AST:
        match node:
            case ast.Name(name, ast.Load()) if found := re.fullmatch(_STAND_IN, name):
                return _literal(self._values[found[1]].value)
            case ast.Constant(str(text)):
                return ast.Constant(re.sub(_STAND_IN, lambda found: self._values[found[1]].text, text))
        # A placeholder alone on its line was meant as code, so it is refused too.
        fields = [value for _, value in ast.iter_fields(node.value if isinstance(node, ast.Expr) else node)]
        is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if not is_text and any(isinstance(each, str | bytes) and re.search(_STAND_IN, str(each)) for each in fields):
            line = getattr(node, "lineno", 1)
            hint = "It can stand for a value, or inside quotes."
            raise JobError(f"a placeholder stands for code, on line {line} of the script", hint=hint)
        return self.generic_visit(node)


def _literal(value: Any) -> ast.expr:
    if isinstance(value, dict):
        return ast.Dict([_literal(key) for key in value], [_literal(each) for each in value.values()])
    if isinstance(value, list):
        return ast.List([_literal(each) for each in value], ast.Load())
    if value is None or type(value) in (bool, int):
        return ast.Constant(value)
    return ast.Constant(float(value) if isinstance(value, float) else "".join(str(value)))
