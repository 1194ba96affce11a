"""PostgreSQL gets the same values from COPY's binary format as from CSV."""

import csv
import io
from random import Random

import pytest

from brewery.connectors.postgresql import writer
from brewery.connectors.postgresql.encoder import CopyBinary, CopyCsv
from brewery.errors import OutsideError

pytestmark = pytest.mark.parametrize("table", ["postgresql"], indirect=True)

VALUES = {
    "smallint": ["-32768", "32767", "0"],
    "integer": ["-2147483648", "2147483647", "7"],
    "bigint": ["-9223372036854775808", "9223372036854775807", "-1"],
    "real": ["0.1", "-3.4028235e38", "1e-45", "inf"],
    "double precision": ["0.30000000000000004", "-0.0", "5e-324", "-inf"],
    "boolean": ["true", "false"],
    "date": ["0001-01-01", "1999-12-31", "9999-12-31"],
    "timestamp": ["0001-01-01 00:00:00", "1969-12-31 23:59:59.999999", "9999-12-31 23:59:59.000001"],
    "timestamp(3)": ["2000-01-01 00:00:00.001"],
    "timestamptz": ["2024-03-31 02:30:00+01:00", "1900-01-01 00:00:00.5Z"],
    "text": ["\\.", "\\N", 'a,"b"\r\n', "é😀", "x" * 70_000],
    "varchar(3)": ["ééé", " "],
    "char(3)": ["a", "ab "],
}


@pytest.fixture
def encoders(monkeypatch):
    """The class of each encoder that a load has chosen."""
    chosen = []

    def choose(*arguments, real=writer.copy_encoder):
        chosen.append(type(encoder := real(*arguments)))
        return encoder

    monkeypatch.setattr(writer, "copy_encoder", choose)
    return chosen


@pytest.mark.parametrize("missing", [0, 0.3, 1])
def test_both_formats_store_the_same_values(table, encoders, missing):
    random, text, names = Random(1), io.StringIO(), [f"c{at}" for at in range(len(VALUES))]
    rows = ([random.choice(each) * (random.random() >= missing) for each in VALUES.values()] for _ in range(60))
    csv.writer(text).writerows([["id", *names], *([id, *row] for id, row in enumerate(rows))])
    columns, stored = ", ".join(f"{name} {type}" for name, type in zip(names, VALUES, strict=True)), []
    for id_type in ("integer", "numeric"):
        table.create(f"id {id_type}, {columns}")
        table.load(text.getvalue())
        stored.append(table.rows(f"id, ROW({', '.join(names)})::text"))
        table.sql("DROP TABLE $t")
    assert encoders == [CopyBinary, CopyCsv]
    assert len(stored[0]) == 60
    assert stored[0] == stored[1]


def test_a_column_that_changes_just_before_the_copy_takes_nothing(table, monkeypatch):
    def start(self, real=writer.PostgresqlWriter._start):
        table.sql("ALTER TABLE $t ALTER a TYPE double precision")
        real(self)

    table.create("a bigint")
    monkeypatch.setattr(writer.PostgresqlWriter, "_start", start)
    with pytest.raises(OutsideError, match="changed during the run"):
        table.load("a\n1\n")
    assert table.rows() == []
