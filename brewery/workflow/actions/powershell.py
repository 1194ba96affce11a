"""The `powershell` action. As in `bash`, a pasted text travels in a variable and is never parsed."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterator

from brewery.declarations.model import Code
from brewery.declarations.template import Pasted
from brewery.errors import OutsideError
from brewery.workflow.actions.base import Context, Result
from brewery.workflow.actions.bash import HOLE, split_values
from brewery.workflow.actions.process import ExternalProgram

_TOKEN = r"""(?sx)
    `[^\0] | <\#.*?\#> | (?<!\S)\#[^\n]* | @"\n.*?\n"@ | "(?:[^"`]|`.|"")*"
  | @'(?P<here>\n.*?\n)'@ | '(?P<verbatim>(?:[^']|'')*)' | \0
"""


class PowerShell(ExternalProgram):
    command: Code

    def run(self, context: Context) -> Result:
        if not (pwsh := shutil.which("pwsh", path=context.variables.get("PATH"))):
            raise OutsideError("PowerShell is not installed", hint="Install it, so that `pwsh` is on the PATH.")
        command, values = _bind_values(self.command)
        arguments = [pwsh, "-NoLogo", "-NoProfile", "-NonInteractive", "-Command", command]
        return self.execute(arguments, context, {"NO_COLOR": "1", "TERM": "dumb", **values})


def _bind_values(command: str) -> tuple[str, dict[str, str]]:
    source, values = split_values(command)
    variables = {f"BREWERY_VALUE_{number}": value.text for number, value in enumerate(values, 1)}
    waiting: Iterator[tuple[str, Pasted]] = zip(variables, values, strict=True)

    def bind(token: re.Match[str]) -> str:
        text = token[0]
        if HOLE not in text:
            return text
        if text == HOLE:
            name, (value, _) = next(waiting)
            if type(value) in (bool, int, float):
                return f"${value}" if isinstance(value, bool) else repr(value)
            return f"${{env:{name}}}"
        # Nothing expands between single quotes, so they become double ones.
        if token["here"] is not None:
            text = f'@"{_escape(token["here"])}"@'
        elif token["verbatim"] is not None:
            text = '"' + _escape(token["verbatim"].replace("''", "'")) + '"'
        return re.sub(HOLE, lambda _: f"${{env:{next(waiting)[0]}}}", text)

    return re.sub(_TOKEN, bind, source), variables


def _escape(text: str) -> str:
    return re.sub('([`$"“”„])', r"`\1", text)
