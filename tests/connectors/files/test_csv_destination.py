"""The destination, driven as the engine drives it, with real batches."""

import csv
import gzip
import os
import pickle
import random
import subprocess
import sys
from contextlib import closing

import polars as pl
import pytest
from pydantic import ValidationError

from brewery.connectors.base import Folders
from brewery.connectors.csv.destination import CsvDestination
from brewery.connectors.files.paths import find_inputs
from brewery.errors import BreweryError, DataError, JobError
from brewery.ops.batch import Batch
from brewery.schema import STR, Column, Sample, distinct_names

ROWS = {"beer": ["Märzen", 'a,"b"'], "abv": [5.5, None]}
ONE = {"a": ["x"], "b": [1.5]}


def destination(table="out.csv", mode="append", **connection):
    return CsvDestination.model_validate(
        {"type": "csv", "connection": connection, "load": {"table": table, "mode": mode}}
    )


def write(folder, columns, table="out.csv", mode="append", **connection):
    """Write each row as a batch of its own, and return the file's bytes."""
    batch = Batch.of({name: pl.Series(values) for name, values in columns.items()})
    schema = {name: Column(column.type) for name, column in batch.columns.items()}
    declared = destination(table, mode, **connection)
    declared.probe(schema, Folders(folder))
    with closing(declared.open(schema, Folders(folder))) as writer:
        encoder = pickle.loads(pickle.dumps(writer.encoder))
        for row in range(batch.height):
            writer.write(memoryview(encoder.encode(batch.take(pl.Series([row], dtype=pl.UInt32)))), 1)
        writer.prepare()
        writer.commit()
    return (folder / table).read_bytes()


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({}, 'beer,abv\nMärzen,5.5\n"a,""b""",\n'),
        ({"table": "out.TSV"}, 'beer\tabv\nMärzen\t5.5\n"a,""b"""\t\n'),
        ({"delimiter": "tab", "lineterminator": "\\r\\n"}, 'beer\tabv\r\nMärzen\t5.5\r\n"a,""b"""\t\r\n'),
        ({"delimiter": ";", "decimal": ",", "quotechar": "'"}, 'beer;abv\nMärzen;5,5\na,"b";\n'),
        ({"decimal": ",", "escapechar": "\\"}, 'beer,abv\nMärzen,"5,5"\n"a,\\"b\\"",\n'),
        ({"quote_all": True}, '"beer","abv"\n"Märzen",5.5\n"a,""b""",\n'),
        ({"header": False, "strict_schema": True}, 'Märzen,5.5\n"a,""b""",\n'),
    ],
)
def test_writes_and_appends_to_its_own_file(tmp_path, options, text):
    assert write(tmp_path, ROWS, **options).decode() == text
    rows = "".join(text.splitlines(keepends=True)[-2:])
    assert write(tmp_path, ROWS, **options).decode() == text + rows
    assert write(tmp_path, ROWS, mode="replace", **options).decode() == text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "UTF_16_BE", "utf-32", "cp1252", "cp500", "gb18030"])
@pytest.mark.parametrize("table", ["out.csv", "out.csv.gz", "out.csv.zst"])
def test_encodings_and_compression(tmp_path, encoding, table):
    for _ in range(2):
        write(tmp_path, {"ö": ["ä", "ü"]}, table, encoding=encoding)
    [found] = find_inputs(table, Folders(tmp_path), None)
    assert found.head(999) == "ö\nä\nü\nä\nü\n".encode(encoding)


@pytest.mark.parametrize("columns", [{"a": ["ok", "5 €"]}, {"€": ["ok"]}])
def test_a_character_that_cannot_be_encoded(tmp_path, columns):
    with pytest.raises(DataError, match=r"out\.csv: .* '€' \(U\+20AC\)"):
        write(tmp_path, columns, encoding="latin-1")
    assert os.listdir(tmp_path) == []


def test_no_rows(tmp_path):
    nothing = {"a": pl.Series(dtype=pl.String)}
    assert write(tmp_path, nothing) == write(tmp_path, nothing) == b"a\n"
    assert gzip.decompress(write(tmp_path, nothing, "out.gz", header=False)) == b""
    assert gzip.decompress(write(tmp_path, nothing, "out.gz")) == b"a\n"


@pytest.mark.parametrize(
    ("old", "options", "added"),
    [
        (b"", {}, b"a,b\nx,1.5\n"),
        (b"\n", {}, b"a,b\nx,1.5\n"),
        (b"\xef\xbb\xbf", {"encoding": "utf-8-sig"}, b"a,b\nx,1.5\n"),
        (b"b,a\n1,y\n", {}, b"1.5,x\n"),
        (b'\xef\xbb\xbf" B ",A\r\n1,y\r\n', {}, b"1.5,x\r\n"),
        (b"a,b\r\ny,1", {}, b"\r\nx,1.5\r\n"),
        (b"a,b\ry,1\r", {}, b"x,1.5\r"),
        (b"a,b", {"lineterminator": "\r\n"}, b"\r\nx,1.5\r\n"),
        (b"a\tb\n", {}, b"x\t1.5\n"),
        (b"a:b\n", {"delimiter": ":"}, b"x:1.5\n"),
        (b"a,b,\ny,1,\n", {}, b"x,1.5,\n"),
        (b"sep=;\nReport\n\nb;a\n1;y\n", {}, b"1.5;x\n"),
        (b"a;b\ny;2,5\n", {}, b"x;1,5\n"),
        (b"a;b\n1.2;1.234,5\n", {}, b"x;1,5\n"),
        (b"a;b\n2,5;1.250\n", {}, b"x;1,5\n"),
        (b"a;b\n1,2;2.5\n", {}, b"x;1.5\n"),
        (b"a;b\n01.02.2024;1.125\n", {}, b"x;1.5\n"),
        (b"a;b\ny;1,250\n", {"decimal": ","}, b"x;1,5\n"),
        (b'a,b\n"1,2",3\n', {}, b"x,1.5\n"),
        (b'a,b\ny,"2,5"\n', {}, b'x,"1,5"\n'),
        (b"y|2\n", {"header": False}, b"x|1.5\n"),
        ("\ufeffa,b".encode("utf-16-be"), {"encoding": "utf-16"}, "\nx,1.5\n".encode("utf-16-be")),
        pytest.param(b"a,b\r\n" + "éé,1\r\n".encode() * 600_000 + b"y,2", {}, b"\r\nx,1.5\r\n", id="long"),
    ],
)
def test_appending_follows_the_file(tmp_path, old, options, added):
    (tmp_path / "out.csv").write_bytes(old)
    assert write(tmp_path, ONE, **options) == old + added


@pytest.mark.parametrize(
    ("old", "options", "words"),
    [
        (b"a,b,c\n", {}, "the new rows lack 'c'\n"),
        (b"a;c\n", {}, "the new rows lack 'c', and the file's header lacks 'b'"),
        (b"a,b,a\n", {}, "the new rows lack 'a'"),
        (b"1,2,3\n", {"header": False}, "have 3 cells, but the new ones have 2"),
        (b"a;b\n", {"delimiter": ","}, "`connection.delimiter` is ',', but the file has ';'"),
        (b"a,b\r\n", {"lineterminator": "\n"}, "`connection.lineterminator`"),
        (b"a;b\ny;2,5\n", {"decimal": "."}, "`connection.decimal` is '.'"),
        (b"a;b\ny;1,250\n", {}, "Set `connection.decimal`"),
        (b"a;b\ny;2,5\nz;2.5\n", {}, "Set `connection.decimal`"),
        (b'a,b\ny,1\n"z,2\n', {}, "line 3: cannot append: a quote here is never closed"),
        (b"a,b\n\xe4,1\n", {}, "is not in utf-8"),
        ("a,b\n".encode("utf-16"), {}, "is not in utf-8"),
        ("a,b\n".encode("utf-16-le"), {}, "is not in utf-8"),
        ("a,b\nä,1\n".encode(), {"encoding": "cp1252"}, "is in utf-8, not cp1252"),
        (b"a,b\n", {"encoding": "utf-16"}, "is not in utf-16"),
        (b"a,b\ny,1\nz,2\n", {"table": "out.csv.gz"}, "gzip file is damaged"),
        (b"1,5;2\n", {"header": False}, "could be separated by"),
    ],
)
def test_appending_refuses_to_mix(tmp_path, old, options, words):
    path = tmp_path / options.get("table", "out.csv")
    path.write_bytes(old)
    with pytest.raises(BreweryError, match=words):
        write(tmp_path, ONE, **options)
    assert path.read_bytes() == old


@pytest.mark.parametrize(("table", "encoding"), [("a.csv", "utf-8-sig"), ("a.csv.gz", "utf-8"), ("a.csv", "utf-16")])
def test_appending_finds_an_open_quote_far_into_the_file(tmp_path, table, encoding):
    rows = "a,b\n" + f'"{"x" * 500}\n{"é" * 250}",1\n' * 6000
    store = gzip.compress if table.endswith(".gz") else bytes
    (tmp_path / table).write_bytes(old := store((rows + '"z,2\ny,3\n').encode(encoding)))
    with pytest.raises(DataError, match=r"line 12,?002: cannot append: a quote here is never closed"):
        write(tmp_path, ONE, table, encoding=encoding)
    assert (tmp_path / table).read_bytes() == old

    (tmp_path / table).write_bytes(old := store(rows.encode(encoding)))
    write(tmp_path, ONE, table, encoding=encoding)
    assert (tmp_path / table).stat().st_size > len(old)


def test_appending_uncast_numbers_with_another_mark(tmp_path):
    (tmp_path / "out.csv").write_text("a;b\ny;2,5\n")
    schema = {"a": Column(STR), "b": Column(STR, Sample(lambda: ["1.5"]))}
    with pytest.raises(JobError, match=r"column 'b': .* decimal mark"):
        destination().open(schema, Folders(tmp_path))
    assert os.listdir(tmp_path) == ["out.csv"]


def test_repeated_names_and_names_that_differ_in_case(tmp_path):
    columns = dict(zip(distinct_names(["n", "x", "X", "n"]), ["1", "2", "3", "4"], strict=True))
    columns = {name: [value] for name, value in columns.items()}
    assert write(tmp_path, columns) == b"n,x,X,n\n1,2,3,4\n"
    (tmp_path / "out.csv").write_text("X,n,n,x\n")
    assert write(tmp_path, columns) == b"X,n,n,x\n3,1,4,2\n"


def test_any_table_can_be_appended_to_itself(tmp_path):
    chance = random.Random(4)

    def text():
        return "".join(chance.choices('ab1,;|\t"\n\r é.', k=chance.randrange(4)))

    for number in range(300):
        names = [f"{text()}{index}" for index in range(chance.randint(1, 3))]
        rows = [[text() for _ in names] for _ in range(chance.randint(1, 4))]
        delimiter = chance.choice([None, ";", ":"])
        for _ in range(2):
            write(tmp_path, dict(zip(names, zip(*rows, strict=True), strict=True)), f"{number}", delimiter=delimiter)
        with open(tmp_path / f"{number}", newline="", encoding="utf-8") as file:
            assert list(csv.reader(file, delimiter=delimiter or ",", strict=True)) == [names, *rows, *rows]


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "upsert"},
        {"delimiter": "||"},
        {"delimiter": "§"},
        {"delimiter": '"'},
        {"quotechar": ","},
        {"lineterminator": ";"},
        {"encoding": "zip"},
        {"encoding": "idna"},
        {"encoding": "utf-9"},
        {"decimal": "'"},
    ],
)
def test_invalid_options(options):
    with pytest.raises(ValidationError):
        destination(**options)


@pytest.mark.parametrize(("module", "unwanted"), [("encoder", "pydantic"), ("destination", "polars")])
def test_imports_stay_light(module, unwanted):
    script = f"import sys, brewery.connectors.csv.{module}; sys.exit({unwanted!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
