"""Cuts SQL text into statements, and turns its `:name` parameters and pasted values into bound values.

It knows only enough SQL to tell code from text, names and comments.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from brewery.declarations.template import Pasted, parts_of
from brewery.errors import JobError, did_you_mean

POSTGRESQL_STRINGS = r"[Ee]'(?:[^'\\]|\\.|'')*+'|(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?P=tag)"
"""`E'…'` and `$tag$…$tag$`."""
_HOLE = "\0"
"""Stands for a pasted value while the text is scanned. No database takes it in a statement."""
_ROUTINES = {"TRIGGER", "PROCEDURE", "FUNCTION", "EVENT"}
_CODE = (("BY", ""), (r"IN\s*\(", ","), ("WHERE|HAVING|AND|OR", r"[<>=]|(?i: (IN|IS|LIKE) )"))
"""Pairs of a keyword and of pasted text that, after that keyword, must have been meant as SQL."""
_ESCAPES = {"0": "\0", "b": "\b", "n": "\n", "r": "\r", "t": "\t", "Z": "\x1a", "%": "\\%", "_": "\\_"}


class Lexicon(NamedTuple):
    """How a database's SQL marks what is not code, as regular expressions."""

    text: str = r"'(?:[^']|'')*+'"
    name: str = r'"(?:[^"]|"")*+"'
    comment: str = r"--[^\n\r]*|/\*.*?\*/"
    opaque: str = "(?!)"
    """Quoted forms that can hold no pasted value, such as the body of a function."""
    backslashes: bool = False
    """Whether a backslash escapes the next character in `text`, as in MySQL."""


class Statement(NamedTuple):
    fragments: Sequence[str]
    """The SQL before, between and after the values."""
    values: Sequence[Any] = ()

    def text(self, marker: str) -> str:
        """The SQL with a marker for each value. Drivers that take `%s` also want every other `%` doubled."""
        doubles = marker == "%s" and self.values
        return marker.join(fragment.replace("%", "%%") if doubles else fragment for fragment in self.fragments)

    def within(self, before: str, after: str = "") -> Statement:
        fragments = [before + self.fragments[0], *self.fragments[1:]]
        return Statement([*fragments[:-1], fragments[-1] + after], self.values)


def parse(sql: str, parameters: Mapping[str, Any], lexicon: Lexicon) -> list[Statement]:
    """The statements of a script, without those that hold only comments."""
    parts = parts_of(sql)
    if any(_HOLE in part for part in parts if isinstance(part, str)):
        raise JobError("the SQL holds a NUL character")
    pasted = (part for part in parts if isinstance(part, Pasted))
    script = "".join(part if isinstance(part, str) else _HOLE for part in parts)
    statements = [_bind(tokens, pasted, parameters, lexicon) for tokens in _split(script, lexicon)]
    return [statement for statement in statements if statement.fragments != [""]]


def _split(script: str, lexicon: Lexicon) -> Iterator[list[re.Match[str]]]:
    pattern = (
        rf"(?P<comment>{lexicon.comment})|(?P<opaque>{lexicon.opaque})|(?P<text>{lexicon.text})"
        rf"|(?P<name>{lexicon.name})|(?P<unclosed>['\"])|::|(?<![\w\])]):(?P<parameter>[^\W\d]\w*)"
        r"|(?P<word>(?i:END\s+(?:IF|LOOP|WHILE|REPEAT|CASE)\b)|[\w\0][\w$\0]*)|(?P<space>\s+)|."
    )
    tokens: list[re.Match[str]] = []
    first_word, in_routine, depth = "", False, 0
    for token in re.finditer(pattern, script, re.DOTALL):
        if token.lastgroup == "unclosed":
            line = script.count("\n", 0, token.start()) + 1
            raise JobError(f"the quote {token[0]} on line {line} of the SQL is never closed")
        if token[0] == ";" and depth <= 0:
            yield tokens
            tokens, first_word, in_routine, depth = [], "", False, 0
            continue
        tokens.append(token)
        if token.lastgroup == "word":
            # The body of a trigger or procedure has semicolons of its own.
            word = " ".join(token[0].upper().split())
            first_word = first_word or word
            in_routine = in_routine or (first_word == "CREATE" and word in _ROUTINES)
            depth += in_routine * ((word in ("BEGIN", "CASE")) - (word in ("END", "END CASE")))
    yield tokens


def _bind(
    tokens: list[re.Match[str]], pasted: Iterator[Pasted], parameters: Mapping[str, Any], lexicon: Lexicon
) -> Statement:
    fragments: list[list[str]] = [[]]
    values: list[Any] = []

    def bind(value: Any) -> None:
        """A list becomes its items, for `IN (...)`."""
        for index, item in enumerate(value if isinstance(value, list | tuple) else [value]):
            fragments[-1].append(", " if index else "")
            fragments.append([])
            values.append(json.dumps(item, default=str) if isinstance(item, dict | list) else item)

    for token in tokens:
        kind, source = token.lastgroup, token[0]
        inside = [next(pasted) for _ in range(source.count(_HOLE))]
        if kind in ("comment", "space"):
            is_hint = source.startswith(("/*!", "/*+", "/*M!"))
            if is_hint and inside:
                raise JobError("a placeholder cannot stand in an SQL hint")
            if is_hint or values or fragments[0]:
                fragments[-1].append(source if is_hint or kind == "space" else " ")
        elif kind == "parameter":
            if (name := token["parameter"]) not in parameters:
                hint = did_you_mean(name, parameters) if parameters else None
                raise JobError(f"the SQL names the parameter :{name}, which has no value", hint=hint)
            bind(parameters[name])
        elif not inside:
            fragments[-1].append(source)
        elif source == _HOLE:
            _refuse_code(inside[0].value, "?" * bool(values) + "".join(fragments[-1]))
            bind(inside[0].value)
        elif kind == "text":
            bind(_fill([_unescape(run, source[0], lexicon) for run in source[1:-1].split(_HOLE)], inside))
        else:
            fragments[-1].append(_name(kind, source, inside))
    return Statement(["".join(fragment) for fragment in fragments], values)


def _refuse_code(value: Any, before: str) -> None:
    """Refuse pasted text that was meant as SQL. As a bound value it would be valid, but select or order nothing."""
    if not before:
        raise JobError("a placeholder stands for a value, so it cannot supply a statement")
    for place, code in _CODE if isinstance(value, str) else ():
        if re.search(rf"(?i)\b({place})\s*$", before[-200:]) and re.search(code, value):
            hint = "For IN (…), give a list. For a name, put the placeholder between the quotes of a name."
            raise JobError("a placeholder stands for one value, but here its text is meant as SQL", hint=hint)


def _name(kind: str | None, source: str, inside: list[Pasted]) -> str:
    """A name cannot be bound, so a value may be pasted into one only if the result is still a single name."""
    if kind == "name" and source[0] != "[" and not any(_HOLE in each.text for each in inside):
        quote = source[0]
        return _fill(source.split(_HOLE), [each._replace(text=each.text.replace(quote, quote * 2)) for each in inside])
    if kind == "word" and "_" in source and all(re.fullmatch(r"\w*", each.text) for each in inside):
        return _fill(source.split(_HOLE), inside)
    raise JobError(
        f"a placeholder cannot be kept a value in {source.replace(_HOLE, '{{…}}')[:60]!r}",
        hint="Let it stand alone, in plain 'text', or in a quoted name.",
    )


def _fill(runs: list[str], inside: list[Pasted]) -> str:
    return runs[0] + "".join(value.text + run for value, run in zip(inside, runs[1:], strict=True))


def _unescape(run: str, quote: str, lexicon: Lexicon) -> str:
    if not lexicon.backslashes:
        return run.replace(quote * 2, quote)
    return re.sub(rf"(?s)\\(.)|{quote * 2}", lambda found: _ESCAPES.get(found[1], found[1]) or quote, run)
