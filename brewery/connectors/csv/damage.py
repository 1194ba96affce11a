"""Turns the codec's verdict on a bad record into a message and a hint, from that record's bytes alone."""

from __future__ import annotations

from brewery.errors import shorten
from brewery.native import MAX_RECORD_BYTES, BadRecord, Damage, Dialect

_NO_QUOTING = "If quotes are plain text in this file, set `connection.quotechar` to null."
_BACKSLASH = "If a backslash escapes quotes in this file, set `connection.escapechar` to '\\'."
_ENCODING = "Set `connection.encoding` to the file's encoding; cp1252 is usual for files from Excel on Windows."
_SHORT = "To read the absent cells as missing, set `connection.pad_short_rows` to true."
_LONG = (
    "Put quotes around cells that hold {delimiter!r}, or set `connection.delimiter`. "
    "If a title stands above the header, set `connection.skip_rows`."
)
_TRAILING = "It may have lost a cell. To read such rows as they are, set `connection.pad_short_rows` to true."


def explain(bad: BadRecord, data: memoryview, dialect: Dialect) -> tuple[str, str | None]:
    """Return what is wrong with a record, and a hint that names the key to set. The offsets in `bad` index `data`."""
    if bad.damage == Damage.too_long:
        reason = f"the record is longer than {MAX_RECORD_BYTES >> 20} MB"
        return (f"{reason}; a quote may never be closed", _NO_QUOTING) if dialect.quote else (reason, None)
    if bad.damage == Damage.encoding:
        return f"byte 0x{data[bad.at]:02X} is not valid in the UTF-8 encoding", _ENCODING

    record = bytes(data[bad.begin : bad.end])
    escapes_quotes = dialect.quote and not dialect.escape and f"\\{dialect.quote}".encode() in record
    if bad.damage == Damage.cell_count:
        reason, hint = _explain_count(bad.cells, record, dialect)
        return reason, _BACKSLASH if escapes_quotes else hint

    hint = _BACKSLASH if escapes_quotes else f"Double each quote inside a quoted cell. {_NO_QUOTING}"
    excerpt = _excerpt(record, bad.at - bad.begin)
    if bad.damage == Damage.text_after_quote:
        return f"text follows a closing quote: {excerpt}", hint
    opens_quote = dialect.quote and record[bad.at - bad.begin :].lstrip(b" ").startswith(dialect.quote.encode())
    if not opens_quote:
        return "the file ends in an escape character", "Check `connection.escapechar`."
    return f"a quote is never closed: {excerpt}", hint


def _explain_count(cells: int, record: bytes, dialect: Dialect) -> tuple[str, str]:
    if dialect.trailing_delimiter:
        if record.rstrip(b" ").endswith(dialect.delimiter.encode()):
            cells -= 1
        elif cells == dialect.width:
            return "the row lacks the trailing delimiter of the first rows", _TRAILING
    reason = f"the row has {cells} {'cell' if cells == 1 else 'cells'}, but the file has {_columns(dialect.width)}"
    return reason, _SHORT if cells < dialect.width else _LONG.format(delimiter=dialect.delimiter)


def _columns(count: int) -> str:
    return "1 column" if count == 1 else f"{count} columns"


def _excerpt(record: bytes, at: int) -> str:
    """Quote the start of what lies between `at` and the end of its line."""
    return shorten(b"".join(record[at : at + 200].splitlines()[:1]).decode(errors="replace"), 40)
