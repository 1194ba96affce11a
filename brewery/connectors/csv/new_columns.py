"""Gives the old content of a CSV file more columns. All its bytes stay, and each row gains empty cells at its end."""

from __future__ import annotations

import codecs
from collections.abc import Iterator, Sequence
from itertools import chain

from brewery.connectors.csv.boundaries import whole_records
from brewery.connectors.csv.encoder import BOM, header_line
from brewery.connectors.csv.layout import MAX_HEADER_BYTES, Layout
from brewery.errors import DataError, Place
from brewery.lazy import pl
from brewery.native import Cells, Style
from brewery.storage.existing import Existing

_HINT = "Add them to the file by hand, or load another file."


def with_columns(old: Existing, encoding: str, layout: Layout, style: Style, names: Sequence[str]) -> Iterator[bytes]:
    """Yields UTF-8. Raises for a file in which it is not plain where each row ends."""
    if layout.unused or layout.dialect.trailing_delimiter or layout.first_line - layout.skipped_lines > 2:
        raise DataError("cannot add columns: the header is not one plain row of names", Place(old.label), _HINT)
    blocks = _in_utf8(old, encoding)
    start = next(blocks)
    mark = BOM.encode() * start.startswith(BOM.encode())
    top, rest = start[len(mark) :][: layout.begin], start[len(mark) + layout.begin :]
    header, delimiter = top.rstrip(b"\r\n"), style.delimiter.encode()
    yield (
        mark + header + delimiter + header_line(names, style).removesuffix(style.line_end.encode()) + top[len(header) :]
    )
    line = layout.first_line
    for records, cells in whole_records(chain([rest], blocks), layout.dialect, 0):
        if cells.bad_records or cells.comments or cells.repeated_headers:
            place = Place(old.label, line + cells.bad_records[0].line if cells.bad_records else None)
            raise DataError("cannot add columns: the file has a line that is not a row of its table", place, _HINT)
        yield b"".join(_padded(bytes(records), cells, delimiter * len(names)))
        line += cells.line_breaks


def _padded(data: bytes, cells: Cells, padding: bytes) -> Iterator[bytes]:
    """Only line breaks and blank lines lie between two records."""
    end = 0
    for record in pl.Series(cells.records()).cast(pl.Binary).fill_null(b""):
        start, end = end, data.index(record, end) + len(record)
        yield data[start:end] + padding
    yield data[end:]


def _in_utf8(old: Existing, encoding: str) -> Iterator[bytes]:
    with old.open() as content:
        blocks = iter(lambda: content.read(4 * MAX_HEADER_BYTES), b"")  # The first holds the header, in any encoding.
        try:
            yield from (text.encode() for text in codecs.iterdecode(blocks, encoding))
        except UnicodeError:
            raise DataError(
                f"cannot add columns: not all of the file is in {encoding}", Place(old.label), _HINT
            ) from None
