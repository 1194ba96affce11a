"""Tells the header of a second table from a row of data.

Such a header has no digit, and names where the rows above have values. But a row may say `Ann,absent,sick`, so it must
also follow a gap, or have words that columns are named with.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from brewery.connectors.margins.rows import MarginOptions, TextRow, kind_of

VALUE_ROWS = 12
"""How many first rows show which columns hold values."""
SECOND_TABLE = (
    "a second table seems to start here, since this row has names where those above have values",
    "Set `connection.skip_footer` to the number of lines from here on to leave them out, or to 0 if they are data.",
)
_USUAL_WORDS = (
    "account age amount balance category city code cost count country credit currency customer date day debit "
    "department dept description employee fee id item month name number payee price product qty quantity rate region "
    "revenue salary sales score status time type unit units value weight year "
    "anzahl betrag datum menge preis wert montant nom prix quantité cantidad fecha importe nombre precio"
)


def value_columns(first_rows: Sequence[TextRow], options: MarginOptions) -> list[int]:
    """The columns whose values all have a digit, up to a row that may itself be a header."""
    if options.skip_footer is not None or options.skip_rows == 0:
        return []
    end = next((at for at, row in enumerate(first_rows) if at and _has_only_names(row.cells)), None)
    columns = zip(*(row.cells for row in first_rows[:end]), strict=False)
    starts = ([cell.lstrip("-+($€£ ")[:1] for cell in cells if kind_of(cell) != "missing"] for cells in columns)
    return [column for column, own in enumerate(starts) if own and all(map(str.isdecimal, own))]


def naming_words(names: Iterable[str]) -> list[str]:
    """The words that a column's name is likely to end with: the usual ones, and those of the first table."""
    return sorted({*_USUAL_WORDS.split(), *map(_last_word, names)} - {""})


def is_second_header(cells: Sequence[str], columns: Sequence[int], words: Sequence[str], *, after_gap: bool) -> bool:
    """`columns` are the `value_columns`, and `words` the `naming_words`."""
    if re.search(r"\d", "".join(cells)):
        return False
    named = len({cells[column] for column in columns if kind_of(cells[column]) == "text"})
    if after_gap and named > 1:
        return True
    usual = sum(_last_word(cell) in words and len(cell.split()) < 3 for cell in cells)
    # In a list of fields, one cell of a row of data is such a word as well.
    return named > 0 and _has_only_names(cells) and usual + after_gap > 1 and 3 * usual >= len(cells) - cells.count("")


def _has_only_names(cells: Sequence[str]) -> bool:
    names = list(filter(None, cells))
    return len(set(names)) == len(names) > 1 and all(
        kind_of(name) == "text" and not re.search(r"\d", name) for name in names
    )


def _last_word(name: str) -> str:
    return "".join(re.findall(r"[^\W\d_]+", name.lower())[-1:])
