"""Expression text, rewritten as source that Python's parser reads as we mean it.

Strings, back-quoted names and pasted values never reach that parser. Each is set aside behind a stand-in name,
so nothing that it holds can change the shape of the expression.
"""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from brewery.declarations.secrets import MASK
from brewery.declarations.template import Pasted, parts_of
from brewery.errors import JobError, shorten

MAX_LENGTH = 50_000
_HOLE = "\0"
_TOKEN = r"""(?sx)
    (?P<string> [rR]? (?: '(?:[^'\\]|\\.)*' | "(?:[^"\\]|\\.)*" ) )
  | (?P<quoted> `[^`]*` )
  | (?P<number> \d [\w.]* )
  | (?P<name> (?: \w | [^\x00-\x7f\s‘’“”] )+ )
  | && | \|\| | <> | .
"""
_LOOSE = {"&": " and ", "|": " or "}
_REFUSED = {
    "&&": "Write `and`.",
    "||": "Write `or`, or + to join text.",
    "<>": "Write !=.",
    "#": "Put comments in the YAML, and a column name with this sign between back-quotes.",
    **dict.fromkeys("'\"`", "This quote is never closed."),
    **dict.fromkeys("‘’“”", "Use straight quotes."),
}


class Name(NamedTuple):
    name: str


class Constant(NamedTuple):
    value: Any


def rewrite(text: str) -> tuple[str, dict[str, Name | Constant]]:
    """Return Python source, and what each stand-in name in it stands for."""
    parts = parts_of(text)
    source = "".join(part if isinstance(part, str) else _HOLE for part in parts)
    pasted = [part for part in parts if isinstance(part, Pasted)]
    if len(source) > MAX_LENGTH:
        raise JobError(f"the expression is longer than {MAX_LENGTH:,} characters", hint="Split it into steps.")
    if source.count(_HOLE) != len(pasted):
        raise JobError("the expression holds a NUL character")

    values = iter(pasted)
    aside: dict[str, Name | Constant] = {}

    def set_aside(meaning: Name | Constant) -> str:
        aside[name := f"_{len(aside)}"] = meaning
        return f" {name} "

    def replace(match: re.Match[str]) -> str:
        token = match[0]
        if match["string"]:
            return set_aside(Constant(_fill(_string_pieces(token, text), values)))
        if match["quoted"]:
            return set_aside(Name(_fill(token[1:-1].split(_HOLE), values)))
        # Python would normalise a name such as `µg`, and one with a leading underscore could pass for a stand-in.
        if match["name"] and (token.startswith("_") or not token.isascii()):
            return set_aside(Name(token))
        if token == _HOLE:
            return set_aside(Constant(_typed(next(values))))
        if token in _REFUSED:
            raise JobError(f"unexpected {token} in {shorten(without_keys(text))}", hint=_REFUSED[token])
        return " " if token.isspace() else _LOOSE.get(token, token)

    return re.sub(_TOKEN, replace, source).strip(), aside


def without_keys(text: str) -> str:
    """An expression as a message may show it. It ends where a key could follow, since it may not even parse."""
    return re.sub(r"(?is)(hmac\w*\s*\().*", rf"\1{MASK})", text)


def parse_python(source: str) -> ast.expr:
    with warnings.catch_warnings(action="ignore"):  # Python frowns on the '\d' that patterns are full of.
        return ast.parse(source, mode="eval").body


def _string_pieces(token: str, expression: str) -> list[str]:
    """The text of a quoted literal before, between and after its pasted values."""
    quote = token[-1]
    prefix, _, body = token[:-1].partition(quote)
    pieces = body.split(_HOLE)
    if prefix:
        return pieces
    try:
        return [ast.literal_eval(parse_python(quote + piece.replace("\n", r"\n") + quote)) for piece in pieces]
    except (SyntaxError, ValueError):
        raise JobError(f"bad escape in {shorten(without_keys(expression))}", hint=r"Write a backslash as \\.") from None


def _fill(pieces: list[str], values: Iterator[Pasted]) -> str:
    return pieces[0] + "".join(next(values).text + piece for piece in pieces[1:])


def _typed(pasted: Pasted) -> Any:
    """The literal that a value stands for outside quotes."""
    if pasted.value is None or isinstance(pasted.value, int | float | Decimal | list | tuple | dict):
        return pasted.value
    if re.fullmatch(r"\s*[-+]?\d{1,400}\s*", pasted.text, re.ASCII):
        return int(pasted.text)
    if re.fullmatch(r"\s*[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?\s*", pasted.text, re.ASCII):
        return Decimal(pasted.text)
    return pasted.text
