"""Work on the columns that a join brings over is done on the joined table, once, and not on every row that matches.

Six million order lines that are joined to 25 nations have only 25 names. So `nation.str.upper()` is worked out for
those, and each line looks up its result. That is a shortcut with the same outcome, and it is not taken if any of the
table's rows would be bad: such a row may match nothing, and must then do no harm.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from brewery.lazy import pl
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.series import pick
from brewery.schema import HIDDEN_MARK, INT

Derivation = Callable[[Batch], LazyColumn | None]
"""Makes a column of others, or gives None if that fails for any row. It is also the key of its result."""


class LookupTable:
    """The right side of a join, in one brewer, with the columns that have been derived from it."""

    def __init__(self, rows: Batch) -> None:
        self.rows = rows
        self._derived: dict[Derivation, str | None] = {}
        self._rows_asked = Counter[Derivation]()

    def columns(self, names: Collection[str], rows: pl.Series) -> dict[str, LazyColumn]:
        """These columns, from the given rows. A null there gives missing values."""
        return {name: Lookup(self, name, LazyColumn(INT, rows)).column() for name in names}

    def derive(self, derivation: Derivation, sources: Mapping[str, str]) -> str | None:
        """The name of the derived column, or None. `sources` gives the table's name for each column that is read."""
        if derivation not in self._derived:
            columns = self.rows.columns
            column = derivation(self.rows.with_columns({name: columns[source] for name, source in sources.items()}))
            self._derived[derivation] = name = f"{HIDDEN_MARK}derived {len(columns)}" if column else None
            if name and column:
                self.rows = self.rows.with_columns({**columns, name: column})
        return self._derived[derivation]

    def is_worthwhile(self, derivation: Derivation, height: int) -> bool:
        """Whether the rows that have asked for it, with these, come to a fair share of the table's own."""
        self._rows_asked[derivation] += height
        return derivation in self._derived or 4 * self._rows_asked[derivation] >= self.rows.height


class Lookup(NamedTuple):
    table: LookupTable
    name: str
    rows: LazyColumn
    """For each row of the batch, its row in the table."""

    def column(self) -> LazyColumn:
        table = self.table.rows
        column = LazyColumn(table.columns[self.name].type, lambda: pick(table[self.name], self.rows.values()))
        column.lookup = self
        return column


def derived(batch: Batch, names: Collection[str], derivation: Derivation, *, keeps_missing: bool) -> LazyColumn | None:
    """The derived column for a batch, if the named columns all come from one table, and the shortcut can be taken.

    `keeps_missing` says that missing values give a missing result, so that rows without a match need no care.
    """
    lookups = {name: lookup for name in names if (lookup := batch.columns[name].lookup)}
    if len(lookups) < len(names) or len({lookup.table for lookup in lookups.values()}) != 1:
        return None
    first = next(iter(lookups.values()))
    if not first.table.is_worthwhile(derivation, batch.height):
        return None
    if not keeps_missing and first.rows.values().has_nulls():
        return None
    name = first.table.derive(derivation, {name: lookup.name for name, lookup in lookups.items()})
    return first._replace(name=name).column() if name else None
