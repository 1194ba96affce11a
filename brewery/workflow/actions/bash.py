"""The `bash` action, and how pasted values reach a POSIX shell.

A value is never written into the command. It travels in a variable, which the shell expands without parsing it.
Quotes are tracked only to choose how to write that expansion, so a mistake there could garble a value but not run it.
"""

from __future__ import annotations

import re

from brewery.declarations.model import Code
from brewery.declarations.template import Pasted, parts_of
from brewery.errors import JobError, shorten
from brewery.workflow.actions.base import Context, Result
from brewery.workflow.actions.process import ExternalProgram

HOLE = "\0"
_TOKEN = r"""(?sx) \\[^\0] | (?<!\S)\# | \$\(\( | \(\( | \$\( | \$' | <<< | .
"""
_HERE = r"""<<-?[ \t]*(?P<quote>['"\\]?)(?P<word>[\w.-]+)['"]?"""
_CLOSERS = {"'": "'", "$'": "'", '"': '"', "#": "\n", "(": ")", "$(": ")", "((": ")", "$((": ")", "`": "`"}
_OPENERS = {'"': ("$(", "$((", "`"), "'": (), "$'": (), "#": ()}
"""The contexts that can open inside each of these. Inside any other, all of them can."""
_COMPARISON = r"-(?:eq|ne|lt|le|gt|ge)"


class Bash(ExternalProgram):
    command: Code

    def run(self, context: Context) -> Result:
        command, values = bind_values(self.command)
        return self.execute(["bash", "-c", command], context, values)


def split_values(command: str) -> tuple[str, list[Pasted]]:
    """The command with a `HOLE` in place of each value."""
    if HOLE in command:
        raise JobError("a command cannot hold a NUL character")
    parts = parts_of(command)
    source = "".join(part if isinstance(part, str) else HOLE for part in parts)
    return source, [part for part in parts if isinstance(part, Pasted)]


def bind_values(command: str) -> tuple[str, dict[str, str]]:
    """Return the command to run, and the variables that it needs."""
    source, values = split_values(command)
    if not values:
        return source, {}
    pieces = source.split(HOLE)
    bound, variables = pieces[0], {}
    for number, (value, context, after) in enumerate(zip(values, _contexts(source), pieces[1:], strict=True), 1):
        name = f"BREWERY_VALUE_{number}"
        variables[name] = value.text
        # Arithmetic is the one place where a shell does evaluate what a variable holds.
        is_compared = re.search(rf"\s{_COMPARISON}\s+\"?$", bound[-80:]) or re.match(rf"\"?\s+{_COMPARISON}\s", after)
        if (context == "((" or is_compared) and "[" in value.text:
            raise JobError(f"{shorten(value.text)} is pasted into arithmetic, and is not a number")
        if context == "((" and not re.fullmatch(r"\s*[-+]?[0-9]+\s*", value.text):
            raise JobError(f"{shorten(value.text)} is pasted into arithmetic, and is not a whole number")
        if context == "<<'":
            hint = "Leave the quotes off its delimiter."
            raise JobError("a placeholder is in a quoted here-document, where the shell expands nothing", hint=hint)
        if (len(bound) - len(bound.rstrip("\\"))) % 2 and context != "'":
            bound += "\\"  # Otherwise the trailing backslash would escape the expansion.
        plain, quoted = f"${{{name}}}", f'"${{{name}}}"'
        bound += {'"': plain, "<<": plain, "((": plain, "'": f"'{quoted}'", "$'": f"'{quoted}$'"}.get(context, quoted)
        bound += after
    return bound, variables


def _contexts(source: str) -> list[str]:
    """For each hole, the quote or bracket that it lies in."""
    token_at, here_at = re.compile(_TOKEN).match, re.compile(_HERE).match
    contexts: list[str] = []
    stack = [""]
    documents: list[re.Match[str]] = []
    at = 0
    while match := token_at(source, at):
        inside = stack[-1]
        token = source[at] if inside in ("'", "#") else match[0]
        if inside not in (*_OPENERS, "((") and (here := here_at(source, at)):
            documents.append(here)
            token = here[0]
        at += len(token)
        if token == HOLE:
            contexts.append("((" if "((" in stack and inside in ("((", '"') else inside)
        elif token == _CLOSERS.get(inside):
            stack.pop()
        elif token in _OPENERS.get(inside, _CLOSERS):
            is_arithmetic = token in ("((", "$((") or (token == "(" and inside == "((")
            stack += ["(("] * token.count("(") if is_arithmetic else [token]
        while token == "\n" and documents and stack[-1] not in _OPENERS:
            here = documents.pop(0)
            last = re.compile(rf"(?m)^\t*{re.escape(here['word'])}$").search(source, at)
            end = last.end() if last else len(source)
            contexts += ["<<'" if here["quote"] else "<<"] * source.count(HOLE, at, end)
            at = end
    return contexts
