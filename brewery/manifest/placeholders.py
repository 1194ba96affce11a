"""The syntax of placeholders: which text is one, which is a mistaken one, and which only has braces in it.

A mistaken placeholder that passed as text would give a wrong result without a word, so `{{`, a name and `}}` is an
error. The exceptions are the places where other languages write the same.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import NamedTuple

from brewery.errors import JobError, shorten

CREDENTIAL_KEYS = {"password", "api_key", "token", "authorization"}

_TOKEN = re.compile(
    r"""
      \{\{ \s* (?P<kind>param|env|step) \s*:\s* (?P<name>[\w.-]+) \s* \}\}
    | \$\{ (?P<dollar_kind>ENV|SECRET) : (?P<dollar_name>[\w.-]+) \}
    | \{\{ \s* (?P<quote>['"]) (?P<literal>(?:\{\{|\}\}|\$\{) [^'"]*) (?P=quote) \s* \}\}
    | (?P<malformed>(?i: \{\{ \s* (?:params?|env|secret|steps?) \s*: | \$\{ (?:env|secret|param) : ))
    | \{\{ -?\s* (?P<unknown>[^\W\d] (?:[^{}]|\{\})*) \}\}
    """,
    re.VERBOSE,
)
_FORMS = "The forms are {{ param:NAME }}, {{ env:NAME }}, ${ENV:NAME} and ${SECRET:NAME}, with no defaults."
_ESCAPE = "For the braces themselves, write {{ '{{' }}."
_SPELLINGS = {"param": "{{ param:%s }}", "env": "{{ env:%s }}", "step": "{{ step:%s }}", "secret": "${SECRET:%s}"}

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
            parts += plain, Placeholder(token["kind"] or token["dollar_kind"], token["name"] or token["dollar_name"])
            plain = ""
    return [part for part in (*parts, plain + text[end:]) if part != ""]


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
    first, *rest = re.findall(r"\w[\w-]*", re.split(r"[|(]", body)[0])
    close = get_close_matches(first.lower(), [*_SPELLINGS, "parameters", "environ"], n=1, cutoff=0.75)
    if close and rest:
        return next(kind for kind in _SPELLINGS if close[0].startswith(kind)), ".".join(rest)
    return None, re.split(r"[^\w.-]", body)[0]


def _unknown(token: re.Match[str], key: str) -> JobError:
    if key.lower() in (*CREDENTIAL_KEYS, "secret"):  # The text may be part of a real password, so it is not shown.
        return JobError(f"{key} holds an unknown placeholder", hint=f"{_FORMS} {_ESCAPE}")
    kind, name = _guess(token["unknown"])
    hint = f"Did you mean {_SPELLINGS[kind or 'param'] % name}? {_ESCAPE}"
    return JobError(f"unknown placeholder {shorten(token[0])}", hint=hint)
