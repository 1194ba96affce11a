"""How to carry on a CSV file that already has content: in its column order and its dialect, or not at all."""

from __future__ import annotations

import codecs
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING

from brewery.connectors.csv.boundaries import whole_records
from brewery.connectors.csv.encoder import BOM, CsvEncoder, FileStart
from brewery.connectors.csv.head import FileHead
from brewery.connectors.csv.layout import MAX_HEADER_BYTES, Layout, NeedMore, ReadOptions, detect_layout
from brewery.connectors.csv.new_columns import with_columns
from brewery.connectors.csv.tail import Body, between, find_tail
from brewery.connectors.evolution import EVOLVE_HINT, Change
from brewery.errors import DataError, JobError, Place, shorten
from brewery.native import Cells, Damage, Style
from brewery.schema import Column, Schema, title
from brewery.schema.notations import marks_of
from brewery.storage.existing import Existing

if TYPE_CHECKING:
    from brewery.connectors.csv.destination import WriteOptions

_END_BYTES = 64 << 10
_TELLING_VALUES = 100
_OR_REPLACE = "Or use `mode: replace`, or another file."


def carry_on(
    existing: Existing, schema: Schema, options: WriteOptions, encoder: CsvEncoder, *, evolve: bool
) -> FileStart:
    """Fit `encoder`, which is right for a new file, to the old content."""
    encoding, head = _decode(existing, options.encoding, encoder.encoding)
    encoder = replace(encoder, encoding=encoding)
    ends_line = existing.tail(4).endswith(("\n".encode(encoding), "\r".encode(encoding)))
    if head.final and not head.data.strip():
        return FileStart(encoder, encoder.style.line_end if head.data and not ends_line else "", options.header)

    layout = _layout(head, schema, options, encoder.style)
    style = _follow_dialect(head, layout, options, encoder.style)
    names: Sequence[str | None]
    if options.header:
        names = _align(layout.names, schema, head.label, evolve=evolve)
    else:
        names = _count(layout.names, schema, head.label)
    kept, added = names[: len(layout.names)], [name for name in names[len(layout.names) :] if name is not None]
    body = _read_through(existing, encoding, layout)
    if not options.after_footer:
        _refuse_footer(body, layout, existing.label)
    rows = head.scan(layout.dialect, layout.begin)
    style = style._replace(decimal=_follow_decimal(rows, kept, schema, options, style.delimiter, head.label))

    followed = [
        f"{what} {new!r}"
        for what, new, default in [
            ("delimiter", style.delimiter, encoder.style.delimiter),
            ("line end", style.line_end, encoder.style.line_end),
            ("decimal mark", style.decimal, encoder.style.decimal),
        ]
        if new != default
    ]
    if [name for name in names if name is not None] != list(schema):
        followed.append("column order")
    notes = [f"{head.label}: appended with the file's own {', '.join(followed)}"] if followed else []
    notes += [Change(title(name)).note(head.label) for name in added]
    encoder = replace(
        encoder, style=style, names=(*names, *[None] * (layout.unused + layout.dialect.trailing_delimiter))
    )
    header = [name or old for name, old in zip(kept, layout.names, strict=True)] + added
    rewritten = partial(with_columns, existing, encoding, layout, style, added) if added else None
    return FileStart(encoder, "" if ends_line else style.line_end, False, notes, header, added, rewritten)


def is_header_alone(existing: Existing, options: WriteOptions) -> bool:
    """Whether the file has no more than one line, and that names columns."""
    with existing.open() as content:
        data = content.read(_END_BYTES)
    text = _text_of(data, options.encoding, len(data) < _END_BYTES)
    if text is None or len(data) == _END_BYTES or len(text.strip().splitlines()) > 1:
        return False
    if not text.strip(f"{BOM} \r\n"):
        return True
    reading = ReadOptions(options.delimiter, options.quotechar, options.escapechar)
    try:
        layout = detect_layout(text.strip().encode(), True, reading, existing.label)
    except DataError:
        return False
    return options.header and bool(layout.dialect.headers)


def _decode(existing: Existing, declared: str, encoding: str) -> tuple[str, FileHead]:
    """Return the codec for new text, which must have the file's byte order, and the file's start in UTF-8."""
    size = MAX_HEADER_BYTES
    data = existing.head(size)
    final = len(data) < size
    needs_bom = declared in ("utf-16", "utf-32")
    if needs_bom and data.startswith(BOM.encode(f"{declared}-be")):
        encoding = f"{declared}-be"
    text = _text_of(data, encoding, final)
    if text is None or "\0" in text[:4] or (needs_bom and not text.startswith(BOM)):
        found = f"is not in {declared}"
    elif encoding != "utf-8" and _is_plainly_utf8(data, text, final):
        found = f"is in utf-8, not {declared}"
    else:
        in_utf8 = data if encoding == "utf-8" else text.encode(errors="replace")
        return encoding, FileHead(in_utf8.removeprefix(BOM.encode()), final, existing.label)
    hint = f"Set `connection.encoding` to the file's encoding. {_OR_REPLACE}"
    raise DataError(f"cannot append: the file {found}", Place(existing.label), hint)


def _read_through(existing: Existing, encoding: str, layout: Layout) -> Body:
    """A quote left open anywhere in the file would make the new rows part of its cell, so all of the file is read."""

    def runs() -> Iterator[tuple[memoryview, Cells]]:
        with existing.open() as content:
            blocks: Iterator[bytes] = iter(lambda: content.read(1 << 20), b"")
            if encoding != "utf-8":
                blocks = (text.encode(errors="replace") for text in codecs.iterdecode(blocks, encoding, "replace"))
            blocks = chain([next(blocks, b"").removeprefix(BOM.encode())], blocks)
            yield from whole_records(blocks, layout.dialect, layout.begin)

    size, line_breaks, last = 0, 0, b""
    for records, cells in runs():
        for bad in cells.bad_records:
            if bad.damage in (Damage.unclosed_quote, Damage.too_long):
                closed = "is never closed" if bad.damage == Damage.unclosed_quote else "seems never to be closed"
                message = f"cannot append: a quote here {closed}, and would swallow the new rows"
                place = Place(existing.label, layout.first_line + line_breaks + bad.fault_line)
                raise DataError(message, place, f"Mend the file. {_OR_REPLACE}")
        size, line_breaks = size + len(records), line_breaks + cells.line_breaks
        last = (last + bytes(records[-_END_BYTES:]))[-_END_BYTES:]

    def again(but: int) -> Iterator[bytes]:
        return between((bytes(records) for records, _ in runs()), 0, size - but)

    return Body(lambda count: last[-count:], again, lambda: line_breaks)


def _refuse_footer(body: Body, layout: Layout, label: str) -> None:
    """Rows after a footer would turn it into data. What only may be a footer is no reason to stop."""
    try:
        tail = find_tail(body, layout, ReadOptions(), label)
    except DataError:
        return
    if tail.size:
        is_line_open = tail.lines > 0 and body.last(1) not in b"\r\n"
        place = Place(label, layout.first_line + body.line_breaks() + is_line_open - tail.lines)
        message = "cannot append: the table ends here, above totals, notes or padding that would then be read as rows"
        raise DataError(message, place, f"Remove those, or set `connection.after_footer` to true. {_OR_REPLACE}")


def _text_of(data: bytes, encoding: str, final: bool) -> str | None:
    try:
        return codecs.getincrementaldecoder(encoding)().decode(data, final)
    except UnicodeError:
        return None


def _is_plainly_utf8(data: bytes, text: str, final: bool) -> bool:
    """Most codecs take any bytes, but what they write beyond ASCII is hardly ever valid UTF-8."""
    as_utf8 = _text_of(data, "utf-8", final)
    return as_utf8 is not None and as_utf8 != text and "\0" not in as_utf8 and not as_utf8.isascii()


def _layout(head: FileHead, schema: Schema, options: WriteOptions, style: Style) -> Layout:
    """Read the file as this job would have written it, and if that does not give our columns, as a source would."""
    detected = ReadOptions(quote=style.quote, escape=style.escape, header=options.header)
    readings = [
        detected._replace(delimiter=style.delimiter, skip_rows=0, header_rows=1 if options.header else None),
        detected,
    ]
    if _names_delimiter(head) or not (options.header or options.delimiter):
        del readings[0]  # The file names its delimiter, or has no header that could confirm the default one.
    wanted = set(map(_loosely, schema))
    layouts, fault = [], None
    for reading in readings:
        try:
            layout = detect_layout(head.data, head.final, reading, head.label)
        except NeedMore:
            fault = DataError("its header is too long", Place(head.label))
        except DataError as error:
            fault = error
        else:
            if len(layout.names) == len(schema) and (not options.header or set(map(_loosely, layout.names)) == wanted):
                return layout
            layouts.append(layout)
            fault = None
    if fault:
        hint = f"Check `connection.delimiter` and `connection.quotechar`. {_OR_REPLACE}"
        raise DataError(f"cannot append: {fault.message}", fault.place, hint)
    return max(layouts, key=lambda layout: (len(wanted.intersection(map(_loosely, layout.names))), len(layout.names)))


def _names_delimiter(head: FileHead) -> bool:
    return head.data[:5].lower().lstrip(b'"').startswith(b"sep=")


def _follow_dialect(head: FileHead, layout: Layout, options: WriteOptions, style: Style) -> Style:
    if layout.dialect.width > 1 or layout.dialect.trailing_delimiter or _names_delimiter(head):
        style = style._replace(delimiter=_agree("delimiter", options.delimiter, layout.dialect.delimiter, head.label))
    if b"\n" in head.data or b"\r" in head.data:
        style = style._replace(line_end=_agree("lineterminator", options.lineterminator, layout.line_end, head.label))
    return style


def _agree(key: str, declared: str | None, found: str, label: str) -> str:
    if declared not in (None, found):
        message = f"cannot append: `connection.{key}` is {declared!r}, but the file has {found!r}"
        raise JobError(message, Place(label), f"Remove that key to follow the file. {_OR_REPLACE}")
    return found


# Columns.


def _loosely(name: str) -> str:
    return title(name).strip().casefold()


def _align(header: Sequence[str], schema: Schema, label: str, *, evolve: bool) -> list[str | None]:
    """Return our columns in the header's order, and then any new ones. Names that are repeated pair up in order."""
    paired: dict[str, str] = {}
    spare = list(schema)
    for key in (title, lambda name: title(name).strip(), _loosely):
        ours: dict[str, list[str]] = {}
        for name in reversed(spare):
            ours.setdefault(key(name), []).append(name)
        for old in header:
            if old not in paired and (candidates := ours.get(key(old))):
                paired[old] = candidates.pop()
        taken = set(paired.values())
        spare = [name for name in spare if name not in taken]
    lacking = [old for old in header if old not in paired]
    faults = [
        f"{who} {_listed(names)}"
        for who, names in [("the new rows lack", lacking), ("the file's header lacks", spare)]
        if names
    ]
    if faults and not (evolve and paired):  # Without one column in common, the header has most likely been misread.
        hint = f"Make the columns agree with `select`, `rename` or `calculate`. {_OR_REPLACE}"
        raise JobError(
            f"cannot append: {', and '.join(faults)}", Place(label), f"{EVOLVE_HINT} {hint}" if paired else hint
        )
    return [*map(paired.get, header), *spare]


def _count(columns: Sequence[str], schema: Schema, label: str) -> list[str]:
    if len(columns) != len(schema):
        message = f"cannot append: the file's rows have {len(columns)} cells, but the new ones have {len(schema)}"
        raise JobError(message, Place(label), f"Make the columns agree with `select`. {_OR_REPLACE}")
    return list(schema)


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(shorten(title(name)) for name in names[:20])
    return shown if len(names) <= 20 else f"{shown} and {len(names) - 20:,} more"


# Decimal marks.


def _follow_decimal(
    rows: Cells, names: Sequence[str | None], schema: Schema, options: WriteOptions, delimiter: str, label: str
) -> str:
    """Return the mark of the columns that get fractions, or if those show none, of the file's other numbers."""
    old = [rows.strings(index) for index in range(len(names))]
    filled = {name: values for name, values in zip(names, old, strict=True) if name is not None}
    for name, values in filled.items():
        _refuse_mixed_text(name, schema[name], values, label)
    to_get_floats = [filled.get(name, []) for name, column in schema.items() if _has_fractions(column)]
    if not to_get_floats:
        return options.decimal or "."
    marks = set[str]().union(*map(_sure_marks, to_get_floats))
    unsure = set[str]().union(*map(_unsure_marks, to_get_floats))
    if not marks and not options.decimal:
        if delimiter != ",":  # Between commas, a lone "1,2" is more likely a list.
            marks = set[str]().union(*map(_sure_marks, old))
        if unsure == {"."} and marks != {","}:
            return "."
    if len(marks) == 1:
        return _agree("decimal", options.decimal, marks.pop(), label)
    if (marks or unsure) and not options.decimal:
        message = "cannot append: the file's numbers do not show whether its decimal mark is a point or a comma"
        raise DataError(message, Place(label), "Set `connection.decimal`.")
    return options.decimal or "."


def _refuse_mixed_text(name: str, column: Column, old: Sequence[str], label: str) -> None:
    """Uncast text is written as it was read, so no setting of the output can change its mark."""
    if column.sample and column.is_uncast and len(theirs := _sure_marks(old)) == 1:
        ours = _sure_marks(column.sample.values())
        if ours and ours.isdisjoint(theirs):
            message = f"cannot append: the file's decimal mark is {theirs.pop()!r}, but the new rows' is {ours.pop()!r}"
            hint = "Cast the column to float to follow the file, or to str to keep it as it is."
            raise JobError(message, Place(label, column=title(name)), hint)


def _has_fractions(column: Column) -> bool:
    return column.type.kind in ("float", "decimal")


def _sure_marks(values: Iterable[str]) -> set[str]:
    """The decimal marks in a column, leaving out values such as `1,250`, whose mark may be for thousands."""
    marks = (marks_of(value) for value in values if "." in value or "," in value)
    return set(islice((decimal for decimal, thousands in marks if decimal not in ("", thousands)), _TELLING_VALUES))


def _unsure_marks(values: Iterable[str]) -> set[str]:
    """The points and commas in values such as `1,250` and `1,250,000`, which show no decimal mark for certain."""
    return {thousands for decimal, thousands in map(marks_of, values) if decimal in ("", thousands)} & {".", ","}
