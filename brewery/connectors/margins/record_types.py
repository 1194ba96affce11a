"""Recognises files in which each line starts with the type of its record: a header, details, and a trailer.

    H,20310314,ACME
    D,1001,Ann,10.50
    D,1002,Bob,20.00
    T,2

Only the details are rows. The header record describes the file, and need not name the columns.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from brewery.connectors.margins.rows import TextRow, column_kinds, is_value, kind_of

HEADER_TYPES = frozenset(("H", "HD", "HDR", "HEAD", "HEADER", "FH", "FHDR"))
_DETAIL_TYPES = frozenset(("D", "DT", "DTL", "DET", "DETAIL", "DATA", "REC", "ROW"))
_TRAILER_WORDS = frozenset(("TRL", "TLR", "TRLR", "TRAILER", "FTR", "FOOTER", "EOF"))
TRAILER_TYPES = _TRAILER_WORDS | {"T", "TR", "F", "FT", "Z", "9", "99", "999"}


def are_details(rows: Sequence[TextRow]) -> bool:
    """Whether the rows start with a detail record, and all have a type."""
    types = [row.cell(0).upper() for row in rows]
    known = _DETAIL_TYPES | HEADER_TYPES | TRAILER_TYPES
    return bool(types) and types[0] in _DETAIL_TYPES and known.issuperset(types)


def is_header_record(row: TextRow, below: Sequence[TextRow]) -> bool:
    return row.cell(0).upper() in HEADER_TYPES and are_details(below)


def may_be_trailer(row: TextRow, above: Sequence[TextRow]) -> bool:
    """Whether a last row has the type of a trailer, where the first column is otherwise a type, or not text at all."""
    code, types = row.cell(0).upper(), [each.cell(0).upper() for each in above]
    if code not in TRAILER_TYPES or not above or code in types[-1:]:
        return False
    if code.isdecimal():  # The types are then such as 1, 5 and 9, and the first may be that of a header record.
        return len(types) > 2 and len(set(types[1:])) == 1 and types[-1].isdecimal() and len(types[-1]) <= len(code)
    return code in _TRAILER_WORDS or types[-1] in _DETAIL_TYPES or is_value(column_kinds(above, 1)[0])


def has_other_codes(row: TextRow, above: Sequence[TextRow]) -> bool:
    """Whether a row's letter may be one of the data's own codes, as T for a transfer is among D and W."""
    codes = {each.cell(0).upper() for each in above if each.cell(0).isalpha()}
    return len(row.cells[0]) == 1 and bool(codes - _DETAIL_TYPES - HEADER_TYPES - TRAILER_TYPES)


def is_like_details(row: TextRow, above: Sequence[TextRow]) -> bool:
    """Whether a row has the shape of the one above, and either goes on with its numbering or is among other codes."""
    if len(row.cells[0]) > 1 or list(map(kind_of, row.cells)) != list(map(kind_of, above[-1].cells)):
        return False
    numbers = [each.cell(1) for each in (*above[-2:], row)]
    if len(numbers) == 3 and all(cell.isdecimal() and len(cell) < 20 for cell in numbers):
        steps = {int(after) - int(before) for before, after in pairwise(numbers)}
        return steps == {1} or has_other_codes(row, above)
    return has_other_codes(row, above)


def is_surely_typed(row: TextRow, above: Sequence[TextRow]) -> bool:
    """Whether its type marks a trailer even without a count. `F` after `D` may be a grade, and `TRL` a currency."""
    code, types = row.cell(0).upper(), [each.cell(0).upper() for each in above]
    if any(own == code and after in HEADER_TYPES for own, after in pairwise(types)):
        return True  # Several such files have been joined.
    return code == "TRAILER" or (
        code not in ("F", "Z") and not code.isdecimal() and len(above) > 1 and are_details(above[-2:])
    )
