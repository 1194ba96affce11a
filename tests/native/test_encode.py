"""The encoder, against one that writes a cell at a time."""

import itertools
import random
from datetime import date, datetime

import polars as pl
import pytest

from brewery.native import Cells, Dialect, Style, encode, encode_groups, encode_records, padded

STYLES = {
    "usual": Style(),
    "crlf": Style(line_end="\r\n"),
    "european": Style(delimiter=";", decimal=","),
    "comma twice": Style(decimal=","),
    "other quote": Style(quote="'"),
    "escapes": Style(escape="\\"),
    "quoted text": Style(quote_text=True),
    "bare empty rows": Style(mark_empty_rows=False),
    "delimiter in values": Style(delimiter=" "),
    "quote in values": Style(quote="-"),
    "escape in values": Style(escape=":"),
}
# How the input was written, and read. Between them, cells are copied in runs, copied singly and cleaned.
SOURCES = {
    "tidy": (Style(), Dialect(4)),
    "needless quotes": (Style(quote_text=True), Dialect(4)),
    "semicolons": (Style(delimiter=";", line_end="\r\n"), Dialect(4, delimiter=";")),
    "escapes": (Style(escape="\\"), Dialect(4, escape="\\")),
    "null markers": (Style(), Dialect(4, null_values=("a",))),
}
VALUES = [
    (pl.Int64, [0, -7, 123456789, -(2**63)]),
    (pl.Float64, [1.0, -0.25, 1e-7, 1.5e300, float("inf")]),
    (pl.Boolean, [True, False]),
    (pl.Date, [date(2024, 2, 29), date(1, 1, 1)]),
    (pl.Datetime("us"), [datetime(2024, 1, 2), datetime(1969, 12, 31, 23, 59, 59, 120000)]),
]
USUAL = Style().native()


def plain_field(value, style):
    if value is None:
        return ""
    text = str(value).replace(".", style.decimal) if isinstance(value, float) else str(value)
    escape = style.escape or style.quote
    if set(text) & {style.delimiter, style.quote, escape, "\r", "\n"} or (style.quote_text and isinstance(value, str)):
        return style.quote + "".join(escape + c if c in (style.quote, escape) else c for c in text) + style.quote
    return text


def plain_encode(rows, style):
    records = []
    for row in rows:
        fields = [plain_field(value, style) for value in row]
        if style.mark_empty_rows and not any(fields):
            fields[0] = style.quote * 2
        records.append(style.delimiter.join(fields) + style.line_end)
    return "".join(records).encode()


def make_text(rng):
    text = list(rng.choices("aaé1", k=rng.choice([0, 0, 1, rng.randrange(20), rng.randrange(80)])))
    if rng.random() < 0.3:
        text.insert(rng.randrange(len(text) + 1), rng.choice(",;\"'\\ -:\r\n"))
    return "".join(text) or None


def scan(data, dialect):
    return Cells(padded([data]), dialect.native(), 0, len(data), len(data), True)


def indices(values):
    return pl.Series(values, dtype=pl.UInt32)


def make_case(rng, source):
    """Return the arguments of `encode` up to its style, and the rows that they stand for."""
    written, dialect = SOURCES[source]
    table = [[make_text(rng) for _ in range(4)] for _ in range(rng.choice([1, 3, 40]))]
    cells = scan(plain_encode(table, written), dialect)
    picked = rng.choice([None, rng.choices(range(len(table)), k=rng.randrange(50))])
    table = table if picked is None else [table[row] for row in picked]
    columns, expected = [], []
    for _ in range(rng.randint(1, 4)):
        if rng.random() < 0.5:
            for column in range(rng.randrange(4), 4)[: rng.randint(1, 4)]:
                columns.append(column)
                expected.append([None if row[column] in dialect.null_values else row[column] for row in table])
        else:
            dtype, options = rng.choice([rng.choice(VALUES), (pl.String, ["", *(make_text(rng) for _ in table)])])
            values = rng.choices([*options, None], k=len(table) + 3)
            columns.append((pl.Series(values, dtype=dtype)[3:], None))  # A slice starts within its buffers.
            expected.append(values[3:])
    return (cells, None if picked is None else indices(picked), len(table), columns), list(zip(*expected, strict=True))


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("style", STYLES.values(), ids=STYLES)
def test_writes_as_the_plain_encoder_does(style, source):
    rng = random.Random(1)
    for _ in range(30):
        arguments, rows = make_case(rng, source)
        assert bytes(encode(*arguments, style.native())) == plain_encode(rows, style)
        records = pl.Series(encode_records(*arguments, style.native()))
        assert [(text + style.line_end).encode() for text in records.fill_null("")] == [
            plain_encode([row], style) for row in rows
        ]


@pytest.mark.parametrize("arrange", [list, sorted])
@pytest.mark.parametrize("count", [1, 3, 200])
def test_groups_keep_their_order(count, arrange):
    rng = random.Random(count)
    for _ in range(60):
        arguments, rows = make_case(rng, "tidy")
        ids = arrange(rng.choices(range(count), k=len(rows)))
        data, offsets = encode_groups(*arguments, USUAL, indices(ids), count)
        groups = [plain_encode(itertools.compress(rows, [i == group for i in ids]), Style()) for group in range(count)]
        assert bytes(data) == b"".join(groups)
        assert offsets == [0, *itertools.accumulate(map(len, groups))]


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize(
    ("cell", "written"),
    [(b'"ab"', b"ab"), (b'""', b""), (b'5" pipe', b'"5"" pipe"'), (b'"a,"', b'"a,"'), (b'""""', b'""""')],
)
@pytest.mark.parametrize("end", [b"", b"\r\n"])
def test_quotes_are_made_minimal_at_every_offset(cell, written, end):
    for length in range(1, 140):
        start = b"x" * length + b","
        assert bytes(encode(scan(start + cell + end, Dialect(2)), None, 1, [0, 1], USUAL)) == start + written + b"\n"


@pytest.mark.parametrize(
    ("data", "dialect", "written"),
    [
        (b"a\nb,c\n", Dialect(2, pad_short_rows=True), b"a,\nb,c\n"),
        (b"a,b,\n", Dialect(2, trailing_delimiter=True), b"a,b\n"),
        (b'a,  "b"\n', Dialect(2, skip_spaces=True), b"a,b\n"),
        (b'"a",b\n', Dialect(2, quote=None), b'"""a""",b\n'),
        (b"", Dialect(2), b""),
    ],
)
def test_leaves_the_input_dialect_behind(data, dialect, written):
    cells = scan(data, dialect)
    assert bytes(encode(cells, None, cells.height, [0, 1], USUAL)) == written


def test_writes_values_without_cells():
    columns = [(pl.Series([datetime(2024, 1, 2)]), -210), (pl.Series(['"' * 100_000]), None)]
    assert bytes(encode(None, None, 1, columns, USUAL)) == b"2024-01-02 00:00:00-03:30," + b'"' * 200_002 + b"\n"


@pytest.mark.parametrize(
    ("columns", "groups", "error", "message"),
    [
        ([0], indices([0, 2]), IndexError, "no such group"),
        ([0], indices([0]), ValueError, "differ in length"),
        ([0], indices([0, None]), ValueError, "without nulls"),
        ([0], pl.Series([0, 1]), ValueError, "UInt32"),
        ([1], indices([0, 1]), IndexError, "no such column"),
        ([], indices([0, 1]), ValueError, "needs a field"),
        ([(pl.Series([1]), None)], indices([0, 1]), ValueError, "differ in length"),
        ([(indices([1, 2]), None)], indices([0, 1]), ValueError, "no type"),
        ([(pl.Series([1]).append(pl.Series([2])), None)], indices([0, 1]), ValueError, "one piece"),
    ],
)
def test_refuses_bad_arguments(columns, groups, error, message):
    with pytest.raises(error, match=message):
        encode_groups(scan(b"a\nb\n", Dialect(1)), None, 2, columns, USUAL, groups, 2)
