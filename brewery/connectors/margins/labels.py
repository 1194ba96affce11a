"""Tells the rows that a report puts among its records: page numbers, sums carried forward and subtotals.

A label proves nothing, since a firm may be named Total. The row must also lack what the first rows all have.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from brewery.connectors.margins.rows import TextRow

READ_ALL = (
    "To read all rows, set `connection.skip_footer` to 0, or to the number of lines below the table. "
    "A `filter` step can then drop such rows."
)
NO_RECORD = (
    "this seems to be no record: it is labelled as a page or a sum, and lacks values that others have",
    READ_ALL,
)
LABEL_STARTS = (
    "page",
    "seite",
    "carried",
    "brought",
    "balance",
    "total",
    "subtotal",
    "sub-",
    "sub ",
    "sous",
    "zwischen",
)
"""Every label starts with one of these, so the codec passes over all other rows."""
_LABEL = (
    r"(?i)\W*(?:(?:page|seite) \d+ ?(?:of|von|sur|/) ?\d+|(?:balance |total )?(?:carried|brought) (?:forward|over)"
    r"|(?:sub[- ]?total|sous-total|zwischensumme)\b.*|(?P<doubtful>total(?: for .*)?|page \d+))\W*"
)


def without_labels(rows: Sequence[TextRow]) -> list[TextRow]:
    return [row for row in rows if not _label_of(row)]


def full_columns(first_rows: Sequence[TextRow], width: int) -> list[int]:
    return [column for column in range(width) if all(row.cell(column) for row in first_rows)]


def is_no_record(row: TextRow, value_columns: Sequence[int], full: Sequence[int]) -> bool:
    """`full` are the `full_columns`. The first of the `value_columns` is taken for the key."""
    if not (label := _label_of(row)):
        return False
    key = value_columns[0]
    is_hollow = not all(map(row.cell, full))
    lacks_key = key in full and row.cell(key) in ("", row.first)
    return (is_hollow and lacks_key) if label["doubtful"] else (is_hollow or lacks_key)


def _label_of(row: TextRow) -> re.Match[str] | None:
    return re.fullmatch(_LABEL, row.first) if row.first.lower().lstrip("-*([ ").startswith(LABEL_STARTS) else None
