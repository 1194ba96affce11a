"""The syntax of placeholders: which text is one, which is a mistaken one, and which only has braces in it.

A mistaken placeholder that passed as text would silently give a wrong result, so `{{`, a name and `}}` is an
error. The exceptions are the places where other languages write the same.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from brewery.errors import JobError, shorten
from brewery.manifest.document import YamlNode
from brewery.manifest.problems import Problems
from brewery.manifest.validation import REPORTED

CREDENTIAL_KEY = (
    r"(?i)password|api_?key|(access_)?token|authorization|access_key_id|secret_access_key|client_secret"
    r"|[\w-]+-(key|token|secret|auth|password)|(?-i:Cookie)"  # The names of headers.
)
"""A key whose whole name is like this holds a credential."""
SECRET_NAME = r"(?i)(password|passwd|secret|token|api_?key|access_key(_id)?)$"
"""A parameter whose name ends like this holds a secret."""

_TOKEN = re.compile(
    r"""
      \{\{ \s* (?P<kind>param|env|step|project|run) \s*:\s* (?P<name>[\w.-]+) \s* \}\}
    | \$\{ (?P<dollar_kind>ENV|SECRET) : (?P<dollar_name>[\w.-]+) \}
    | \{\{ \s* (?P<quote>['"]) (?P<literal>(?:\{\{|\}\}|\$\{) [^'"]*) (?P=quote) \s* \}\}
    | (?P<malformed>(?i: \{\{ \s* (?:params?|env|secret|steps?|project|run) \s*: | \$\{ (?:env|secret|param) : ))
    | \{\{ -?\s* (?P<unknown>[^\W\d] (?:[^{}]|\{\})*) \}\}
    """,
    re.VERBOSE,
)
_FORMS = (
    "The forms are {{ param:NAME }}, {{ env:NAME }}, {{ run:NAME }}, ${ENV:NAME} and ${SECRET:NAME}, with no defaults."
)
_ESCAPE = "For the braces themselves, write {{ '{{' }}."
_SPELLINGS = {kind: f"{{{{ {kind}:%s }}}}" for kind in ("param", "env", "step", "run")} | {"secret": "${SECRET:%s}"}

_ARRAY_ROW = re.compile(r"[\w\s.-]+,")
_GO_ACTION = re.compile(r"\{\{-?\s*(?:\w+\s[^{}]*?(?<![^\s(]))?[.$][^{}]*\}\}")
"""Such as `{{.Names}}` or `{{range .Mounts}}`, as in `docker --format`."""
_GO_WORDS = {"end", "else", "break", "continue", "println", "printf", "print"}
_PYTHON_KEYS = {"script", "code"}
_PYTHON_STRING = re.compile(
    r"""\#.* | (?P<prefix>\b[a-zA-Z]{1,2})? (?P<quote>"{3}|'{3}|"|') (?s:\\.|[^\\])*? (?P=quote)
    (?P<call>\.format(?:_map)?\()?""",
    re.VERBOSE,
)


class Placeholder(NamedTuple):
    kind: str
    """The word before its colon."""
    name: str


def split(text: str, key: str = "") -> list[str | Placeholder]:
    """Cut the value of `key` into plain text and placeholders. Raises `JobError` at a mistaken placeholder."""
    parts: list[str | Placeholder] = []
    plain, end = "", 0
    for token in _TOKEN.finditer(text):
        if token["malformed"]:
            raise JobError("a placeholder is malformed", hint=f"{_FORMS} {_ESCAPE}")
        if token["unknown"]:
            if not _is_other_syntax(token, key):
                raise _unknown(token, key)
            continue
        plain += text[end : token.start()] + (token["literal"] or "")
        end = token.end()
        if not token["literal"]:
            kind = "step" if token["kind"] == "project" else token["kind"]  # Hydra's word for a sub-project's results.
            parts += plain, Placeholder(kind or token["dollar_kind"], token["name"] or token["dollar_name"])
            plain = ""
    return [part for part in (*parts, plain + text[end:]) if part != ""]


def plain_text(text: str, where: str, key: str = "") -> str:
    """Read text in which no placeholder is filled in. Quoted braces are unquoted, and any placeholder is an error."""
    hint = f"Placeholders do not work in {where}. {_ESCAPE}"
    try:
        parts = split(text, key)
    except JobError as error:
        raise JobError(error.message, hint=hint) from None
    if any(isinstance(part, Placeholder) for part in parts):
        raise JobError("this placeholder would not be filled in", hint=hint)
    return "".join(map(str, parts))


def map_strings(node: YamlNode, read: Callable[[YamlNode, str], YamlNode], problems: Problems, key: str) -> YamlNode:
    """Replace each string that may hold a placeholder by `read(string, its key)`. Keys are read as plain text."""
    if isinstance(node.value, dict):
        entries = _plain_keys(node, problems).items()
        return node._replace(value={name: map_strings(child, read, problems, name) for name, child in entries})
    if isinstance(node.value, list):
        return node._replace(value=[map_strings(child, read, problems, key) for child in node.value])
    if not isinstance(node.value, str) or "{" not in node.value:
        return node
    with problems.caught(node.place):
        return read(node, key)
    return YamlNode(REPORTED, node.place)


def _plain_keys(node: YamlNode, problems: Problems) -> dict[str, YamlNode]:
    entries: dict[str, YamlNode] = {}
    for key, child in node.value.items():
        with problems.caught(child.place):
            key = plain_text(key, "keys")
        if key in entries:
            problems.add(f"duplicate key {shorten(key)}", child.place)
        entries[key] = child
    return entries


def _is_other_syntax(token: re.Match[str], key: str) -> bool:
    """Whether the braces belong to a PostgreSQL array, a Go template, or a format string in Python code."""
    body, text = token["unknown"], token.string
    if _ARRAY_ROW.match(body) or _GO_ACTION.fullmatch(token[0]):
        return True
    if body.split()[0] in _GO_WORDS and _GO_ACTION.search(text):
        return True
    in_format_string = key in _PYTHON_KEYS and any(token.start() in span for span in _format_strings(text))
    return in_format_string and not _guess(body)[0]


def _format_strings(code: str) -> Iterator[range]:
    for string in _PYTHON_STRING.finditer(code):
        if "f" in (string["prefix"] or "").lower() or string["call"]:
            yield range(*string.span())


def _guess(body: str) -> tuple[str | None, str]:
    """The kind of placeholder that the text comes close to naming, if any, and the name that it asks for."""
    from difflib import get_close_matches

    first, *rest = re.findall(r"\w[\w-]*", re.split(r"[|(]", body)[0])
    close = get_close_matches(first.lower(), [*_SPELLINGS, "parameters", "environ"], n=1, cutoff=0.75)
    if close and rest:
        return next(kind for kind in _SPELLINGS if close[0].startswith(kind)), ".".join(rest)
    return None, re.split(r"[^\w.-]", body)[0]


def _unknown(token: re.Match[str], key: str) -> JobError:
    # The text may be part of a real password, so it is not shown.
    if re.fullmatch(CREDENTIAL_KEY, key) or re.search(SECRET_NAME, key):
        return JobError(f"{key} holds an unknown placeholder", hint=f"{_FORMS} {_ESCAPE}")
    kind, name = _guess(token["unknown"])
    hint = f"Did you mean {_SPELLINGS[kind or 'param'] % name}? {_ESCAPE}"
    return JobError(f"unknown placeholder {shorten(token[0])}", hint=hint)
