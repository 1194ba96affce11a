"""What `preview`, `schema`, `explain` and `describe` return. Each shows as text, and as HTML in a notebook.

Names and values come from the data, so all that goes into HTML is escaped.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from html import escape
from typing import Any

from brewery.coordinator.run import description
from brewery.coordinator.run.preview import Snapshot
from brewery.declarations.secrets import mask
from brewery.errors import escaped
from brewery.plan.explain import Explanation, lines_of

_CELL_WIDTH = 40
_NUMBERS = ("int", "float", "decimal")
_VERBATIM = "tex2jax_ignore mathjax_ignore"
"""The classes that keep a notebook from typesetting `$1 to $2` as mathematics."""


class _Shown:
    def __repr__(self) -> str:
        return str(self)

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        """IPython would otherwise show a list or a dict in its own way."""
        printer.text(str(self))


class Preview(_Shown, list[Snapshot]):
    """The first rows of the source, and after each step. Each item has a `label`, `columns`, and `rows` as text."""

    def __init__(self, snapshots: Iterable[Snapshot], secrets: Collection[str]) -> None:
        super().__init__(
            replace(
                each,
                columns=[(mask(name, secrets), type) for name, type in each.columns],
                rows=[[value and mask(value, secrets) for value in row] for row in each.rows],
            )
            for each in snapshots
        )

    def __str__(self) -> str:
        return "\n\n".join(
            "\n".join([_title(each), *description.aligned(_cells(each, _CELL_WIDTH), _number_columns(each))])
            for each in self
        )

    def _repr_html_(self) -> str:
        return "".join(_table(_cells(each), _title(each), _number_columns(each), headings=2) for each in self)


class Columns(_Shown, dict[str, str]):
    """The type of each column, by its name."""

    def __str__(self) -> str:
        return "\n".join(description.aligned(self._cells()))

    def _repr_html_(self) -> str:
        return _table(self._cells())

    def _cells(self) -> list[list[str]]:
        return [["column", "type"], *([escaped(name), escaped(type)] for name, type in self.items())]


class Plan(_Shown, Explanation):
    """The stages, strategies, columns and rewrites that `brewery explain` shows."""

    def __str__(self) -> str:
        return "\n".join(map(escaped, lines_of(self)))

    def _repr_html_(self) -> str:
        return _preformatted(str(self))


class Description(_Shown, description.SourceDescription):
    """What `brewery describe` shows. `casts` is the `mapping` for a `cast` step."""

    def _repr_html_(self) -> str:
        title, _, *notes = str(self).split("\n\n")
        return _table(self.table(), title, (2, 3)) + "".join(map(_preformatted, notes))


def _title(snapshot: Snapshot) -> str:
    return escaped(snapshot.label if snapshot.label == "source" else f"after step {snapshot.label}")


def _number_columns(snapshot: Snapshot) -> tuple[int, ...]:
    return tuple(index for index, (_, type) in enumerate(snapshot.columns) if type.startswith(_NUMBERS))


def _cells(snapshot: Snapshot, width: int | None = None) -> list[list[str]]:
    """The names, the types, and then the rows."""

    def cell(text: str | None) -> str:
        return escaped(f"{text[: width - 1]}…" if text and width and len(text) > width else text or "")

    return [list(map(cell, row)) for row in (*zip(*snapshot.columns, strict=True), *snapshot.rows)]


def _table(rows: Sequence[Sequence[str]], title: str = "", to_right: Collection[int] = (), *, headings: int = 1) -> str:
    def lines(rows: Iterable[Sequence[str]], tag: str) -> str:
        return "".join(f"<tr>{''.join(cell(tag, *each) for each in enumerate(row))}</tr>" for row in rows)

    def cell(tag: str, index: int, text: str) -> str:
        side = "right" if index in to_right else "left"
        return f'<{tag} style="text-align: {side}; white-space: pre">{escape(text)}</{tag}>'

    caption = title and f"<p><b>{escape(title)}</b></p>"
    table = f"<table><thead>{lines(rows[:headings], 'th')}</thead><tbody>{lines(rows[headings:], 'td')}</tbody></table>"
    return f'<div class="{_VERBATIM}" style="overflow-x: auto">{caption}{table}</div>'


def _preformatted(text: str) -> str:
    return f"<pre>{escape(text)}</pre>"
