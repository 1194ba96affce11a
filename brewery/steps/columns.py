"""Steps that choose and name columns."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from typing import Literal, Self

from pydantic import Field, model_validator

from brewery.declarations.model import ByName, SomeNames
from brewery.errors import JobError
from brewery.plan.table import Table
from brewery.schema import title
from brewery.steps.base import Example, Step

_CLASSES = {"Lu": "A", "L": "a", "N": "0", "M": "~"}
"""A sign for each Unicode category that can be part of a word."""


class Select(Step):
    """Keep these columns, in this order."""

    op = "select"
    example = Example("tank,litres,style\nT1,200,ale\n", "- select: {columns: [style, tank]}", "style,tank\nale,T1\n")
    can_reject = False

    columns: SomeNames = Field(description="The columns to keep. A repeated name counts once.")

    def plan(self, table: Table) -> Table:
        return table.reading(self.columns).select(self.columns)


class Drop(Step):
    """Remove these columns."""

    op = "drop"
    example = Example("tank,litres,style\nT1,200,ale\n", "- drop: {columns: [litres]}", "tank,style\nT1,ale\n")
    can_reject = False

    columns: SomeNames = Field(description="The columns to remove.")

    def plan(self, table: Table) -> Table:
        table = table.reading(self.columns).without(self.columns)
        if not table.schema:
            raise JobError("no column would be left")
        return table


class Rename(Step):
    """Rename columns where they stand. All renames happen together, so two columns can swap names."""

    op = "rename"
    example = Example(
        "Tank No.,fillDate,l\nT1,2031-01-31,200\n",
        "- rename: {mapping: {l: litres}, case: snake}",
        "tank_no,fill_date,litres\nT1,2031-01-31,200\n",
    )
    can_reject = False

    mapping: ByName[str] | None = Field(None, description="Each old name, and the new one.")
    case: Literal["snake", "lower"] | None = Field(
        None, description="How to spell all other names. `snake` keeps letters and digits, and joins words with `_`."
    )

    @model_validator(mode="after")
    def _has_change(self) -> Self:
        if not (self.mapping or self.case):
            raise ValueError("rename needs `mapping` or `case`")
        return self

    def plan(self, table: Table) -> Table:
        mapping = self.mapping or {}
        table = table.reading(mapping)
        names = [mapping[name] if name in mapping else self._spelled(name) for name in table.schema]
        require_distinct(
            names, hint=f"{'Name one in `mapping`' if self.case else 'Rename the other one too'}, or drop it."
        )
        return table.project(dict(zip(names, table.schema, strict=True)))

    def _spelled(self, name: str) -> str:
        if self.case is None:
            return name
        return title(name).lower() if self.case == "lower" else _snake_case(title(name))


def _snake_case(name: str) -> str:
    """`HTTPStatus`, `userIDs` and `Net (€)` become `http_status`, `user_ids` and `net`. One of only signs stays."""
    # Python's patterns know neither accents nor the case of letters beyond ASCII, so words are found by these classes.
    classes = "".join(
        _CLASSES.get(category, _CLASSES.get(category[0], " ")) for category in map(unicodedata.category, name)
    )
    classes = re.sub(r"(?<=AA)a(?!a)", lambda plural: "0" if name[plural.start()] == "s" else "a", classes)
    words = re.finditer(r"(?:A~*)+?(?=A~*a)|[A~]*[a0~]+|[A~]+", classes)
    return (
        name[: len(name) - len(name.lstrip("_"))] + "_".join(name[slice(*word.span())] for word in words).lower()
        or name
    )


def require_distinct(names: list[str], hint: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise JobError(f"two columns would be named {name!r}", hint=hint)
