"""Text with values pasted into it, which remembers where they are.

A pasted value must stay a value. Whatever reads such text as code (an expression, a query, a shell command)
works from `parts` and binds each value in its own way; everything else sees a plain string.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any, NamedTuple


class Pasted(NamedTuple):
    value: Any
    text: str
    """The value as it reads inside a longer string."""


class Template(str):
    parts: tuple[str | Pasted, ...]

    def __new__(cls, parts: Iterable[str | Pasted]) -> Template:
        parts = tuple(parts)
        self = super().__new__(cls, "".join(part if isinstance(part, str) else part.text for part in parts))
        self.parts = parts
        return self

    def __getnewargs__(self) -> tuple[Any, ...]:
        return (self.parts,)


def parts_of(text: str) -> tuple[str | Pasted, ...]:
    return text.parts if isinstance(text, Template) else (text,)


def without_placeholders(text: str) -> str:
    """Text as a manifest must spell it, so that no part is taken for a placeholder."""
    return re.sub(r"\{\{|\$\{", lambda found: f"{{{{ '{found[0]}' }}}}", text)
