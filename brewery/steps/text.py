"""Steps that tidy and split text."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Literal

from pydantic import Field

from brewery.declarations.model import SomeNames
from brewery.expr import check_pattern
from brewery.lazy import pl
from brewery.ops.rows.text import Split, TrimText
from brewery.plan.table import Table
from brewery.schema import INT, STR, Column, Sample
from brewery.steps.base import Example, Step
from brewery.steps.columns import require_distinct

_MAX_OPS = 32
"""Beyond this many columns, several share an op. A column with its own op can be pruned if nothing needs it."""


class Trim(Step):
    """Strip white space from both ends of text. A cell with nothing else in it becomes missing."""

    op = "trim"
    example = Example("beer,note\n Night Owl , keep \n", "- trim: {columns: beer}", "beer,note\nNight Owl, keep \n")
    can_reject = False

    columns: SomeNames | None = Field(None, description="By default, all text columns. A listed one becomes text.")

    def plan(self, table: Table) -> Table:
        table = table.reading(self.columns or ())
        for name in self.columns or ():
            table = table if table.schema[name].type == STR else table.convert(name, STR)
        return _tidy(table, self.columns)


class Clean(Step):
    """Trim text, squeeze each run of white space to one space, and then set the letter case."""

    op = "clean"
    example = Example("beer\n night   owl \n", "- clean: {case: upper}", "beer\nNIGHT OWL\n")
    can_reject = False

    columns: SomeNames | None = Field(None, description="By default, all text columns. Others pass unchanged.")
    case: Literal["none", "lower", "upper"] = Field("none", description="The letter case to set.")

    def plan(self, table: Table) -> Table:
        return _tidy(table.reading(self.columns or ()), self.columns, squeeze=True, case=self.case)


class TextToRows(Step):
    """Split a cell, and make a row for each piece. A cell with no piece leaves one row, with a missing value."""

    op = "text_to_rows"
    example = Example(
        "beer,hops\nOwl,Saaz; Citra\nFox,\n",
        "- text_to_rows: {column: hops, sep: ;, index_column: place}",
        "beer,hops,place\nOwl,Saaz,1\nOwl,Citra,2\nFox,,\n",
    )
    can_reject = False

    column: str = Field(description="The column to split.")
    sep: str = Field(",", min_length=1, description="What stands between the pieces.")
    regex: bool = Field(False, description="Whether `sep` is a regular expression.")
    trim: bool = Field(True, description="Strip white space from each piece.")
    keep_empty: bool = Field(False, description="Make rows for empty pieces too.")
    index_column: str | None = Field(None, description="A new column that numbers each cell's pieces, from 1.")

    def plan(self, table: Table) -> Table:
        table = table.reading([self.column])
        if table.schema[self.column].type != STR:
            table = table.convert(self.column, STR)
        if self.regex:
            check_pattern(self.sep)
        split = Split(self.column, self.sep, self.regex, self.trim, self.keep_empty, self.index_column)

        def pieces(texts: Sequence[str]) -> Sequence[str]:
            return split.lists(pl.Series(texts, dtype=pl.String)).explode().drop_nulls().to_list()

        columns = {self.column: _resampled(table.schema[self.column], pieces)}
        if self.index_column is not None:
            require_distinct([self.column, self.index_column], hint="Choose another `index_column`.")
            columns[self.index_column] = Column(INT)
        return table.adding(split, columns)


def _tidy(table: Table, names: list[str] | None, *, squeeze: bool = False, case: str = "none") -> Table:
    names = [name for name in dict.fromkeys(names or table.schema) if table.schema[name].type == STR]
    step = len(names) // _MAX_OPS + 1
    for group in (names[start : start + step] for start in range(0, len(names), step)):
        table = table.adding(
            TrimText(group, squeeze, case), {name: _resampled(table.schema[name], list) for name in group}
        )
    return table


def _resampled(column: Column, split: Callable[[Sequence[str]], Sequence[str]]) -> Column:
    """The column with its sample split and trimmed too, for a later cast to learn from."""
    if not (sample := column.sample):
        return Column(STR, from_cells=True)

    def resample(part: Sample) -> Sample:
        values = cache(lambda: [piece.strip() for piece in split(part.values()) if piece.strip()])
        return part._replace(values=values) if split is list else part.as_text(values)

    return column._replace(sample=sample.changed(resample), from_cells=True)
