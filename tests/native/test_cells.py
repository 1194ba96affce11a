"""The scanner, against Python's `csv` module."""

import csv
import itertools
import random
from typing import NamedTuple

import polars as pl
import pytest

from brewery.native import MAX_RECORD_BYTES, Cells, Damage, Dialect, Dictionary, Notation, padded

pytestmark = pytest.mark.usefixtures("instruction_set")

TEXT = Notation("str").native()
DIALECTS = {
    "usual": Dialect(3),
    "one column": Dialect(1),
    "wide": Dialect(40),
    "other marks": Dialect(2, delimiter=";", quote="'"),
    "no quotes": Dialect(2, delimiter="\t", quote=None),
    "escapes": Dialect(2, escape="\\"),
    "spaces": Dialect(2, skip_spaces=True),
    "trailing": Dialect(2, trailing_delimiter=True),
    "padding": Dialect(4, pad_short_rows=True),
    "null markers": Dialect(2, null_values=("a", "12")),
    "everything": Dialect(3, escape="\\", skip_spaces=True, trailing_delimiter=True, pad_short_rows=True),
}
WORDS = ["a", "12", "a longer run of words", "é", "€", "😀", "\0"]
MARKS = [",", ";", "\t", '"', '"', "'", "\\", " ", "\n", "\r", "\r\n"]
NOT_UTF8 = [b"\xff", b"\x80", b"\xc3", b"\xc0\xaf", b"\xe0\x80\x80", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xf0\x9f"]
each_dialect = pytest.mark.parametrize("dialect", DIALECTS.values(), ids=DIALECTS)


class Record(NamedTuple):
    begin: int
    end: int
    line: int
    content: list[str] | Damage | None
    """None for a blank record."""
    fault_line: int | None


def read_row(lines, dialect, strict):
    """Return the first row or its damage, and the lines that `csv` took to find out."""
    reader = csv.reader(
        (line.decode(errors="surrogateescape") for line in lines),
        delimiter=dialect.delimiter,
        quotechar=dialect.quote,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        escapechar=dialect.escape,
        skipinitialspace=dialect.skip_spaces,
        strict=strict,
    )
    try:
        return next(reader), reader.line_num
    except csv.Error as error:
        return Damage.unclosed_quote if "end of data" in str(error) else Damage.text_after_quote, reader.line_num


def shape(row, raw, dialect):
    """Brewery's own rules for blank, short and long rows."""
    spaces_are_blank = dialect.skip_spaces or (len(row) == 1 and dialect.width > 1)
    if not raw.decode().strip(dialect.delimiter + "\r\n" + " " * spaces_are_blank):
        return None
    last_written = raw.decode().rstrip("\r\n").rstrip(" " * dialect.skip_spaces)[-1]
    if dialect.trailing_delimiter and row[dialect.width :] == [""] and last_written == dialect.delimiter:
        row = row[:-1]
    elif len(row) > dialect.width or (
        len(row) < dialect.width + dialect.trailing_delimiter and not dialect.pad_short_rows
    ):
        return Damage.cell_count
    return ["" if cell in dialect.null_values else cell for cell in row] + [""] * (dialect.width - len(row))


def expected_records(data, dialect):
    lines = data.splitlines(keepends=True)
    starts = [0, *itertools.accumulate(map(len, lines))]
    # After an escaped line break, `csv` wants one more before the input ends.
    fed = [*lines, b"\n"] if data.endswith((b"\r", b"\n")) else [*lines[:-1], b"".join(lines[-1:]) + b"\n"]
    records, line = [], 0
    while line < len(lines):
        content, taken = read_row(fed[line:], dialect, strict=True)
        fault_line = line + taken - 1 if content is Damage.text_after_quote else None
        if content is Damage.text_after_quote:
            _, taken = read_row(fed[line:], dialect, strict=False)
            if read_row([*fed[line:], b"\n"], dialect, strict=False)[1] > len(fed) - line:
                content, fault_line = Damage.unclosed_quote, None
        begin, end = starts[line], starts[min(line + taken, len(lines))]
        try:
            data[begin:end].decode()
            content = content if isinstance(content, Damage) else shape(content, data[begin:end], dialect)
        except UnicodeDecodeError as error:
            if content is not Damage.unclosed_quote:
                content, fault_line = Damage.encoding, line + len(data[begin : begin + error.end].splitlines()) - 1
        records.append(Record(begin, end, line, content, fault_line))
        line += taken
    return records


def scan(data, dialect):
    return Cells(padded([data]), dialect.native(), 0, len(data), len(data), True)


def rows_of(cells, width):
    return [list(row) for row in zip(*map(cells.strings, range(width)), strict=True)]


def check(cells, records, dialect):
    first_line = records[0].line if records else 0
    good = [record for record in records if isinstance(record.content, list)]
    assert rows_of(cells, dialect.width) == [record.content for record in good]
    assert pl.Series(cells.lines()).to_list() == [record.line - first_line for record in good]
    assert cells.skipped == sum(record.content is None for record in records)
    placed = (Damage.encoding, Damage.text_after_quote)
    assert [
        (bad.damage, bad.begin, first_line + bad.line, first_line + bad.fault_line if bad.damage in placed else None)
        for bad in cells.bad_records
    ] == [(r.content, r.begin, r.line, r.fault_line) for r in records if isinstance(r.content, Damage)]


def make_cell(rng, dialect):
    quoted = dialect.quote and rng.random() < 0.3
    text = "".join(rng.choices(WORDS + MARKS if quoted else WORDS, k=rng.randrange(4)))
    if not quoted:
        return text
    if dialect.escape:
        text = text.replace(dialect.escape, dialect.escape * 2)
    prefix = rng.choice([dialect.quote, dialect.escape or dialect.quote])
    return (
        " " * dialect.skip_spaces + dialect.quote + text.replace(dialect.quote, prefix + dialect.quote) + dialect.quote
    )


def make_csv(rng, dialect, size, edits):
    data = bytearray()
    while len(data) < size:
        cells = [make_cell(rng, dialect) for _ in range(dialect.width)] + [""] * dialect.trailing_delimiter
        data += (dialect.delimiter.join(cells) + rng.choice(["\n", "\r\n", "\r"])).encode()
    del data[len(data) - rng.randrange(2) :]
    for _ in range(edits):
        at = rng.randrange(len(data) + 1)
        data[at : at + rng.randrange(2)] = rng.choice(NOT_UTF8) if rng.random() < 0.1 else rng.choice(MARKS).encode()
    return bytes(data)


@each_dialect
@pytest.mark.parametrize(("size", "repeats"), [(10, 150), (200, 60), (20_000, 3)])
def test_reads_as_the_csv_module_does(dialect, size, repeats):
    rng = random.Random(size)
    for repeat in range(repeats):
        data = make_csv(rng, dialect, size, edits=[0, 2, 8 + size // 200][repeat % 3])
        cells = scan(data, dialect)
        check(cells, expected_records(data, dialect), dialect)
        assert (cells.end, cells.complete) == (len(data), True)
        assert cells.line_breaks == len((data + b".").splitlines()) - 1
        assert pl.Series(cells.read(0, None, TEXT).values).to_list() == [cell or None for cell in cells.strings(0)]


@pytest.mark.parametrize("name", ["usual", "one column", "escapes", "everything"])
def test_every_cut(name):
    dialect = DIALECTS[name]
    data = make_csv(random.Random(5), dialect, 70, edits=3)
    buffer, native, records = padded([data]), dialect.native(), expected_records(data, dialect)
    for begin in [record.begin for record in records]:
        for stop, limit in itertools.combinations_with_replacement(range(begin, len(data) + 1), 2):
            final = limit == len(data)
            wanted = [record for record in records if begin <= record.begin < stop]
            # A record that ends in CR at the limit may yet get its LF.
            whole = [r for r in wanted if final or r.end + (data[r.end - 1] != ord("\n")) <= limit]
            cells = Cells(buffer, native, begin, stop, limit, final)
            assert (cells.end, cells.complete) == (whole[-1].end if whole else begin, whole == wanted)
            check(cells, whole, dialect)


@pytest.mark.parametrize("edge", [64, 8192])
@pytest.mark.parametrize("name", ["usual", "escapes", "spaces"])
def test_hard_bytes_across_a_block_or_strip(name, edge):
    dialect = DIALECTS[name]._replace(width=2)
    hard = [b'"a""b"', b'""', b'"\r\n"', b'5" pipe', b'"a"b', b'  "a,"', b"\\,", b'"\\""', b'"', "😀€".encode()]
    for cell, before in itertools.product(hard + NOT_UTF8, range(1, 11)):
        data = b"x" * (edge - before) + b"," + cell + b"\r\ny,z\r\n"
        check(scan(data, dialect), expected_records(data, dialect), dialect)


@pytest.mark.parametrize(
    ("data", "damage", "raw", "at", "line", "fault_line"),
    [
        (b"a,b\n\n1,2,3\r\n", Damage.cell_count, b"1,2,3", 5, 2, 2),
        (b'a,b\n"1\n2"x,3\n', Damage.text_after_quote, b'"1\n2"x,3', 9, 1, 2),
        (b'a,b\r"1\r",\xe9\r', Damage.encoding, b'"1\r",\xe9', 9, 1, 2),
        (b'a,b\n"1\n","2\n3', Damage.unclosed_quote, b'"1\n","2\n3', 9, 1, 2),
    ],
)
def test_places_damage(data, damage, raw, at, line, fault_line):
    (bad,) = scan(data, Dialect(2)).bad_records
    assert (bad.damage, data[bad.begin : bad.end], bad.at) == (damage, raw, at)
    assert (bad.line, bad.fault_line) == (line, fault_line)


def test_keeps_the_raw_record_and_counts_the_cells_of_a_bad_one():
    cells = scan(b'"a", b\r\n1,2,3\n', Dialect(2))
    assert (cells.record(0), cells.bad_records[0].cells) == ('"a", b', 3)


def test_a_quote_may_be_named_as_its_own_escape():
    assert rows_of(scan(b'"a""b",5" pipe\n', Dialect(2, escape='"')), 2) == [['a"b', '5" pipe']]


@pytest.mark.parametrize(("excess", "damage"), [(0, []), (1, [Damage.too_long]), (20_000, [Damage.too_long])])
def test_limits_the_length_of_a_record(excess, damage):
    cells = scan(b"x" * (MAX_RECORD_BYTES + excess) + b"\r\n", Dialect(1))
    assert ([bad.damage for bad in cells.bad_records], cells.height) == (damage, not damage)


@pytest.mark.parametrize(
    "call",
    [
        lambda cells: cells.record(1),
        lambda cells: cells.strings(2),
        lambda cells: cells.read(2, None, TEXT),
        lambda cells: cells.read(0, pl.Series([1], dtype=pl.UInt32), TEXT),
        lambda _: Cells(padded([b"a"]), Dialect(1).native(), 0, 2, 2, True),
        lambda _: Cells(padded([b"a"]), Dialect(1).native(), 2, 1, 1, True),
    ],
)
def test_refuses_places_out_of_range(call):
    with pytest.raises(IndexError):
        call(scan(b"a,b\n", Dialect(2)))


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("odd", [b"a|b,c|", b"a,b|c|", b"a|b|c|", b"||a|", b"a,b|c,d,e,f|", b"a\r\nb\n", b",,|"])
def test_odd_lines_whose_marks_add_up_to_whole_records(odd, end):
    """The hasty reading looks only at each record's last mark, and these put a line end there."""
    regular = b"x" * 60 + b",y,z" + end
    for before in (1, 60, 8192 // len(regular), 200):
        for shift in range(len(regular) if before * len(regular) in range(8100, 8193) else 1):
            data = b"x" * shift + regular * (before - 1) + odd.replace(b"|", end) + regular * 5
            check(scan(data, Dialect(3)), expected_records(data, Dialect(3)), Dialect(3))


@pytest.mark.parametrize(("by_row", "expected"), [(False, [None, 'a"b', "3", "1"]), (True, [None, "3", 'a"b', "1"])])
def test_stacks_columns(by_row, expected):
    cells = scan(b'1,x,"a""b"\n2,y,c\n3,z,\n', Dialect(3))
    assert pl.Series(cells.stacked([2, 0], pl.Series([2, 0], dtype=pl.UInt32), by_row)).to_list() == expected
    with pytest.raises(IndexError):
        cells.stacked([3], None, by_row)


@pytest.mark.parametrize("count", [1, 40, 3000])
@pytest.mark.parametrize("shape", ["{}", "{}\0", "1234567{}", "the same long start {}", '"{},""a"""'])
def test_reads_texts_as_codes(shape, count):
    texts = ["", *map(shape.format, range(count - 1))]
    rows = [*texts, *random.Random(count).choices(texts, k=2000)]
    cells = scan("".join(f"x,{text}\n" for text in rows).encode(), Dialect(2))
    dictionary = Dictionary()
    codes = pl.Series(dictionary.read(cells, 1, None, count))
    assert len(dictionary) == count - 1
    assert pl.Series(dictionary.decode(codes)).to_list() == [text or None for text in cells.strings(1)]


def test_a_dictionary_grows_only_as_far_as_it_is_allowed():
    dictionary = Dictionary()
    assert pl.Series(dictionary.encode(pl.Series(["b", "", None, "b"]), 2)).to_list() == [0, 1, None, 0]
    assert pl.Series(dictionary.encode(pl.Series(["c", ""]), 0)).to_list() == [None, 1]
    assert dictionary.encode(pl.Series(["c", "d"]), 3) is None
    with pytest.raises(IndexError):
        dictionary.decode(pl.Series([9]))


def test_a_dictionary_takes_ints():
    dictionary, values = Dictionary(), [0, -(2**63), None, 2**63 - 1, 0, *range(5000)]
    codes = pl.Series(dictionary.encode(pl.Series(values), 10_000))
    assert len(dictionary) == 5002
    assert pl.Series(dictionary.ints()).gather(codes).to_list() == values
