"""Turns the codec's verdict on a bad record into a message and a hint, from that record's bytes alone."""

from __future__ import annotations

from brewery.connectors.margins.bottom import is_prose
from brewery.connectors.margins.rows import is_value, kind_of
from brewery.errors import shorten
from brewery.native import MAX_RECORD_BYTES, BadRecord, Damage, Dialect

_NO_QUOTING = "If quotes are plain text in this file, set `connection.quotechar` to null."
_BACKSLASH = "If a backslash escapes quotes in this file, set `connection.escapechar` to '\\'."
_ENCODING = "Set `connection.encoding` to the file's encoding; cp1252 is usual for files from Excel on Windows."
_SHORT = "To read the absent cells as missing, set `connection.pad_short_rows` to true."
_NOT_DATA = (
    "If this line is not data, set `connection.skip_rows` for a title, `connection.skip_footer` for a footer, "
    "or `connection.comment` for comments."
)
_LONG = (
    "Put quotes around cells that hold {delimiter!r}, or set `connection.delimiter`. "
    "If lines stand above or below the table, set `connection.skip_rows` or `connection.skip_footer`."
)
_UNNAMED = "If the header ends with a column that has no name, set `connection.header_rows` to 1 to keep it."
_TRAILING = "It may have lost a cell. To read such rows as they are, set `connection.pad_short_rows` to true."

MERGED_ROWS = (
    "a quote here joins several lines that each look like a row",
    f"{_NO_QUOTING} If they do enclose cells, set it to the quote.",
)
UNNAMED_VALUE = (
    "a column that has no name, and is empty in the first rows, has a value here",
    "To keep such columns, set `connection.header_rows` to 1.",
)


def explain(
    bad: BadRecord, data: memoryview, dialect: Dialect, starts_with_digit: bool = False
) -> tuple[str, str | None]:
    """Return what is wrong with a record, and a hint that names the key to set.

    The offsets in `bad` index `data`. `starts_with_digit` tells how the file's first row of data starts.
    """
    if bad.damage == Damage.too_long:
        reason = f"the record is longer than {MAX_RECORD_BYTES >> 20} MB"
        return (f"{reason}; a quote may never be closed", _NO_QUOTING) if dialect.quote else (reason, None)
    if bad.damage == Damage.encoding:
        return f"byte 0x{data[bad.at]:02X} is not valid in the UTF-8 encoding", _ENCODING

    record = bytes(data[bad.begin : bad.end])
    escapes_quotes = dialect.quote and not dialect.escape and f"\\{dialect.quote}".encode() in record
    if bad.damage == Damage.cell_count:
        reason, hint = _explain_count(bad.cells, record, dialect, starts_with_digit)
        return reason, _BACKSLASH if escapes_quotes else hint

    hint = _BACKSLASH if escapes_quotes else f"Double each quote inside a quoted cell. {_NO_QUOTING}"
    excerpt = _excerpt(record, bad.at - bad.begin)
    if bad.damage == Damage.text_after_quote:
        return f"text follows a closing quote: {excerpt}", hint
    opens_quote = dialect.quote and record[bad.at - bad.begin :].lstrip(b" ").startswith(dialect.quote.encode())
    if not opens_quote:
        return "the file ends in an escape character", "Check `connection.escapechar`."
    return f"a quote is never closed: {excerpt}", hint


def _explain_count(cells: int, record: bytes, dialect: Dialect, starts_with_digit: bool) -> tuple[str, str]:
    if dialect.trailing_delimiter:
        if record.rstrip(b" ").endswith(dialect.delimiter.encode()):
            cells -= 1
        elif cells == dialect.width:
            return "the row lacks the trailing delimiter of the first rows", _TRAILING
    reason = f"the row has {cells} {'cell' if cells == 1 else 'cells'}, but the file has {_columns(dialect.width)}"
    lines = record.splitlines()
    if len(lines) > 1 and all(line.count(dialect.delimiter.encode()) + 1 == dialect.width for line in lines):
        return reason, _NO_QUOTING
    if cells > dialect.width:
        unnamed = f" {_UNNAMED}" if dialect.trailing_delimiter and cells == dialect.width + 1 else ""
        return reason, _LONG.format(delimiter=dialect.delimiter) + unnamed
    # Padding would load a note as a row, so it is advised only for what has the look of data.
    first = record.decode(errors="replace").split(dialect.delimiter)[0].strip('" ')
    is_note = is_prose(first) or (
        kind_of(first) == "text" and (starts_with_digit or cells == 1 or not first[0].isalnum())
    )
    is_note = is_note and not is_value(kind_of(first))
    return reason, _NOT_DATA if is_note else f"{_SHORT} {_NOT_DATA}"


def _columns(count: int) -> str:
    return "1 column" if count == 1 else f"{count} columns"


def _excerpt(record: bytes, at: int) -> str:
    """Quote the start of what lies between `at` and the end of its line."""
    return shorten(b"".join(record[at : at + 200].splitlines()[:1]).decode(errors="replace"), 40)
