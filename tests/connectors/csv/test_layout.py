import csv
import io
import random

import pytest

from brewery import native
from brewery.connectors.csv.layout import MAX_HEADER_BYTES, NeedMore, ReadOptions, detect_layout
from brewery.errors import DataError
from brewery.schema import MAX_COLUMNS, title

CLEAN = [["a", "b"], ["1", "x"], ["2", "y"]]


def detect(text, final=True, **options):
    data = text.encode() if isinstance(text, str) else text
    return detect_layout(data, final, ReadOptions(**options), "in.csv")


def read(text, **options):
    """The header and rows that a layout gives, with the line of each damaged record in place of a row at the end."""
    data, layout = text.encode(), detect(text, **options)
    cells = native.Cells(native.padded([data]), layout.dialect.native(), layout.begin, len(data), len(data), True)
    rows = zip(*(cells.strings(column) for column in range(len(layout.names))), strict=True)
    damaged = [layout.first_line + bad.line for bad in cells.bad_records]
    return [list(map(title, layout.names)), *map(list, rows), *damaged]


ORDINARY = [
    ("a,b\n1,x\n2,y\n", 2, []),
    ("a,b\r\n1,x\n2,y", 2, []),
    ("a,b\r1,x\r2,y\r", 2, []),
    ("a,b\r\r\n1,x\r\r\n2,y\r\r\n", 2, []),
    ('\ufeff"a","b"\n1,x\n2,y\n', 2, []),
    (" a ,b \n1,x\n2,y\n", 2, []),
    ("a,b\n\n1,x\n2,y\n", 2, []),
    ("a;b\n1;x\n2;y\n", 2, ["semicolons"]),
    ("a\tb\n1\tx\n2\ty\n", 2, ["tabs"]),
    ("a|b\n1|x\n2|y\n", 2, ["bars"]),
    ("sep=;\r\na;b\r\n1;x\r\n2;y\r\n", 3, ["sep=", "semicolons"]),
    ('\ufeff"sep=,"\na,b\n1,x\n2,y\n', 3, ["sep="]),
    ("SEP=:\na:b\n1:x\n2:y\n", 3, ["sep=", "':'"]),
    ('a, "b"\n1, "x"\n2, y\n', 2, ["spaces"]),
    ("a, b\n\n1, x\n2, y\n", 2, ["spaces"]),
    ("\n \n,,\na,b\n1,x\n2,y\n", 5, ["3 empty lines"]),
    ("a,b\n1,x,\n2,y,\n", 2, ["trailing"]),
    ("a,b,\n1,x,\n2,y,\n", 2, ["trailing"]),
    ("a,b,\n1,x\n2,y\n", 2, ["trailing"]),
    ("a; b; \n1; x; \n2; y; \n", 2, ["semicolons", "spaces", "trailing"]),
    ("a, b,\n1, x,\n2, y,\n", 2, ["spaces", "trailing"]),
    ("Stock\n\na,b\n1,x\n2,y\n", 4, ["title on line 1"]),
    ("Stock,\r\n,\r\na,b\r\n1,x\r\n2,y\r\n", 4, ["title"]),
    ('"Stock",""\n"",""\n"a","b"\n1,x\n2,y\n', 4, ["title"]),
    ('"Stock,\nMarch"\n\n\na,b\n1,x\n2,y\n', 6, ["title"]),
    ("Stock\na,b\n1,x\n2,y\n", 3, ["title on line 1"]),
    ("Stock, March\na;b\n1;x\n2;y\n", 3, ["title", "semicolons"]),
    ("Stock;;\nMarch;;\n;;\na;b;\n1;x;\n2;y;\n", 5, ["title on lines 1 to 2", "semicolons", "trailing"]),
    ("Stock, March;\n;\na;b\n1;x\n2;y\n", 4, ["title", "semicolons"]),
    ("sep=;\n\nStock\n\na;b\n1;x;\n2;y;\n", 6, ["sep=", "empty line", "title on line 3", "semicolons", "trailing"]),
]


@pytest.mark.parametrize(("text", "first_line", "notes"), ORDINARY)
def test_ordinary_files_read_as_the_clean_one(text, first_line, notes):
    layout = detect(text)
    assert read(text) == CLEAN
    assert layout.first_line == first_line
    assert all(word in note for word, note in zip(notes, layout.notes, strict=True))


@pytest.mark.parametrize("text", [case[0] for case in ORDINARY])
def test_a_prefix_asks_for_more_or_gives_the_same_layout(text):
    data, whole = text.encode(), detect(text)
    for size in range(len(data) + 1):
        with pytest.raises(NeedMore):
            detect(data[:size], final=False)
    data += b"\n" + (data[whole.begin :] + b"\n") * 2000
    for size in range(10_000, 10_020):
        assert detect(data[:size], final=False) == whole


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ('a,"b;c"\n1,x;y\n', {}, [["a", "b;c"], ["1", "x;y"]]),
        ('"a,\n""b""";c\n1,5;x\n', {}, [['a,\n"b"', "c"], ["1,5", "x"]]),
        ('5" pipe,b\n1,2\n', {}, [['5" pipe', "b"], ["1", "2"]]),
        ("a;b, EUR\nx;1,25\ny;10\nz;2,5\n", {}, [["a", "b, EUR"], ["x", "1,25"], ["y", "10"], ["z", "2,5"]]),
        ("a|b,c\n1,2\n3\n4,5\n", {}, [["a|b", "c"], ["1", "2"], ["4", "5"], 3]),
        ("a,b\n\n1;x,2\n3;y,4\n", {}, [["a", "b"], ["1;x", "2"], ["3;y", "4"]]),
        ("a, b,c\n1, 2,3\n", {}, [["a", "b", "c"], ["1", " 2", "3"]]),
        ("a,b", {}, [["a", "b"]]),
        ("a,a\n1,2\n", {}, [["a", "a"], ["1", "2"]]),
        ("PAR1,PAR2\n1,2\n", {}, [["PAR1", "PAR2"], ["1", "2"]]),
        # Unnamed columns.
        (",v\n0,5\n", {}, [["", "v"], ["0", "5"]]),
        (",v\n\nx,y\n", {}, [["", "v"], ["x", "y"]]),
        ("a,b,\n1,x,\n2,y,note\n3,z,\n", {}, [["a", "b", ""], ["1", "x", ""], ["2", "y", "note"], ["3", "z", ""]]),
        ("a,b,,\n1,x,,\n", {}, [["a", "b"], ["1", "x"]]),
        # One damaged row turns nothing.
        ("a,b\n1,x\n2,y,\n3,z\n", {}, [["a", "b"], ["1", "x"], ["3", "z"], 3]),
        ("a,b\n1,x\n2,y,\n3,z,\n", {}, [["a", "b"], ["2", "y"], ["3", "z"], 2]),
        ("a,b\n1,x,9\n2,y,9\n3,z\n", {}, [["a", "b"], ["3", "z"], 2, 3]),
        ("a,b\n1;x\n2,y\n3,z\n", {}, [["a", "b"], ["2", "y"], ["3", "z"], 2]),
        ("Stock\n\na,b\n1\n2,y\n", {}, [["a", "b"], ["2", "y"], 4]),
        # One column.
        ("n\n1\n\n2\n", {}, [["n"], ["1"], ["2"]]),
        ("n\n\n1\n2\n", {}, [["n"], ["1"], ["2"]]),
        ("n\nx,\ny,\n", {}, [["n"], ["x"], ["y"]]),
        ("price\n1,25\n10,5\n", {}, [["price"], ["1,25"], ["10,5"]]),
        ('n\n"x, y"\n"z, w"\n', {}, [["n"], ["x, y"], ["z, w"]]),
        ("n\nx, y\nz\nv; w\np|q\tr\n", {}, [["n"], ["x, y"], ["z"], ["v; w"], ["p|q\tr"]]),
        ('n\n"\nx,y\nz,w\np,q"\n', {}, [["n"], ["\nx,y\nz,w\np,q"]]),
        # Options.
        ("n\nx, y\nz, w\n", {"skip_rows": 0}, [["n"], ["x, y"], ["z, w"]]),
        ("n,\nx,y\n", {"skip_rows": 0}, [["n", ""], ["x", "y"]]),
        ('one "\r\ntwo\r\n\r\na,b\n1,x\n2,y\n', {"skip_rows": 2}, CLEAN),
        ("sep=;\nStock\na;b\n1;x\n2;y\n", {"skip_rows": 2}, CLEAN),
        ("a;b,c\n1;2,3\n", {"delimiter": ";"}, [["a", "b,c"], ["1", "2,3"]]),
        ("a b\n1 x\n2 y\n", {"delimiter": " "}, CLEAN),
        ("Stock\n\na^b\n1^x\n2^y\n", {"delimiter": "^"}, CLEAN),
        ('"a,b"\n"1,2\n', {"quote": None}, [['"a', 'b"'], ['"1', "2"]]),
        ("|a;b|,c\n1,2\n", {"quote": "|"}, [["a;b", "c"], ["1", "2"]]),
        ('"a\\";",b\\;\n1,2\n', {"escape": "\\"}, [['a";', "b;"], ["1", "2"]]),
        ("1;\n2;y\n", {"header": False}, [["column_1", "column_2"], ["1", ""], ["2", "y"]]),
        ("Stock\n\na,b\n1\n2\n", {"pad_short_rows": True}, [["a", "b"], ["1", ""], ["2", ""]]),
        ("NA,b\nNA,x\n", {"null_values": ("NA",)}, [["NA", "b"], ["", "x"]]),
    ],
)
def test_other_files(text, options, expected):
    assert read(text, **options) == expected


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("", None, ["empty"]),
        ("\ufeff\n,,\n ", None, ["empty"]),
        ("item;price, EUR\nrye;1,25\n", 1, ["commas or semicolons", "connection.delimiter"]),
        ("\na;b,c\n", 2, ["connection.delimiter"]),
        ("Stock\na,b\nx,y\n", 1, ["line 2", "skip_rows"]),
        ("Stock,,\na,b,c\nx,y,z\n", 1, ["skip_rows"]),
        ("Stock, March\n\na,b\nx,y\n", 1, ["skip_rows"]),
        ("Stock, March\n\na,b\n1,x\n", 1, ["skip_rows"]),
        ("Stock\n\n2023,2024\n1,2\n", 1, ["skip_rows"]),
        ('"Best" sellers\na,b\n', 1, ["quote", "skip_rows"]),
        ('\na,"b\n1,2\n', 2, ["quote is never closed", "quotechar"]),
        (b'"a\nb",caf\xe9\n1,2\n', 2, ["0xE9", "connection.encoding"]),
        ("a,b\n".encode("utf-16"), 1, ["utf-16", "connection.encoding"]),
        ("a,b\n".encode("utf-32"), 1, ["utf-32"]),
        ("a,b\n".encode("utf-16-le"), 1, ["connection.encoding"]),
        ('"a","b"\n'.encode("utf-16-be"), 1, ["connection.encoding"]),
        (b"\x1f\x8b\x08\0", None, ["gzip"]),
        (b"PK\x03\x04\x14\0", None, ["zip", "xlsx"]),
        (b"PAR1\x15\x04", None, ["Parquet"]),
        pytest.param("a," * MAX_COLUMNS + "a\n", 1, ["limit"], id="columns"),
    ],
)
def test_refusals(text, line, words):
    with pytest.raises(DataError) as caught:
        detect(text)
    assert caught.value.place[:2] == ("in.csv", line)
    assert [word for word in words if word not in str(caught.value)] == []


@pytest.mark.parametrize("skip_rows", [2, 10**30])
def test_skipping_the_whole_file(skip_rows):
    with pytest.raises(DataError, match="skip_rows"):
        detect("a\nb\n", skip_rows=skip_rows)
    with pytest.raises(NeedMore):
        detect("a\nb\n", final=False, skip_rows=skip_rows)


@pytest.mark.parametrize("filler", [b"a", b"\n", b'x"'])
def test_a_header_without_end_stops_at_the_limit(filler):
    head = (filler * MAX_HEADER_BYTES)[:MAX_HEADER_BYTES]
    with pytest.raises(NeedMore):
        detect(head[:-1], final=False)
    with pytest.raises(DataError, match="does not end"):
        detect(head, final=False)


def test_an_unclosed_quote_in_the_first_row_is_left_for_the_reader():
    assert detect('a,b\n1,"x\n' + "2,y\n" * 16_000, final=False).names == ["a", "b"]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_line_end_is_the_headers(end):
    assert detect(f'"a\r\nb",c{end}1,2\n').line_end == end


def test_tables_from_pythons_writer_read_back():
    rng = random.Random(4)
    for _ in range(500):
        width = rng.randint(1, 4)
        table = [
            ["v" + "".join(rng.choices('a1é ,;|\t"\n', k=rng.randint(0, 3))) + "v" for _ in range(width)]
            for _ in range(rng.randint(1, 5))
        ]
        table[0][0] += "h"  # A row that equals the header would be skipped.
        out = io.StringIO()
        end = rng.choice(["\n", "\r\n", "\r"])
        csv.writer(out, delimiter=rng.choice(",;\t|"), quoting=csv.QUOTE_ALL, lineterminator=end).writerows(table)
        assert read(out.getvalue()) == table


def test_any_bytes_give_a_layout_or_an_error():
    rng = random.Random(4)
    pieces = [b"a", b"1", b",", b",", b";", b"\t", b'"', b" ", b"\n", b"\n", b"\r", b"\\", b"\xe9", b"sep=;\n"]
    choices = [{}, {}, {"header": False}, {"escape": "\\"}, {"quote": None}, {"delimiter": " "}, {"skip_rows": 1}]
    for _ in range(5000):
        data, final = b"".join(rng.choices(pieces, k=rng.randint(0, 20))), rng.random() < 0.7
        try:
            layout = detect(data, final, **rng.choice(choices))
        except NeedMore:
            assert not final
        except DataError as error:
            assert error.place.file == "in.csv"
        else:
            assert len(set(layout.names)) + layout.unused == layout.dialect.width
            assert 0 <= layout.begin <= len(data)


@pytest.mark.parametrize(
    "text",
    [
        '{"a": 1}\n{"a": 2}\n',
        '\n{"a":"x"}',
        '{}\n{"a": [1,2]}\n',
        '{"a": 1, "b": 2}\n',
        '[{"a": 1}]',
        '[\n  {\n    "a": 1\n  }\n]\n',
    ],
)
def test_json_is_not_taken_for_csv(text):
    with pytest.raises(DataError, match=r"it is JSON\n.*`type` to json"):
        detect_layout(text.encode(), True, ReadOptions(), "in.csv")


@pytest.mark.parametrize(
    ("text", "options", "names"),
    [
        ("{a},[b]\n1,2\n", {}, ["{a}", "[b]"]),
        ('doc\n{"a": 1}\n', {}, ["doc"]),
        ('{"a": 1}\nb,c\n1,2\n', {"skip_rows": 1}, ["b", "c"]),
        ('{"a": 1}\n', {"header": False}, ["column_1"]),
    ],
)
def test_csv_with_braces_is_read(text, options, names):
    assert detect_layout(text.encode(), True, ReadOptions(**options), "in.csv").names == names
