"""Brewers on other hosts get a piece's bytes in place of its files."""

import pickle
from contextlib import closing

import polars as pl
import pytest

from brewery.connectors import SOURCES
from brewery.connectors.base import Folders
from brewery.connectors.parquet import file as parquet_file
from brewery.coordinator.run.ledger import Ledger
from brewery.coordinator.run.report import Settings
from brewery.coordinator.run.stages import Stages
from brewery.ops.work import Work

FRAME = pl.DataFrame({"a": [f"row {n}" for n in range(500)]})


@pytest.mark.parametrize(
    ("type", "write", "connection"),
    [
        ("json", FRAME.write_ndjson, {"lines": True}),
        ("json", FRAME.write_json, {}),
        ("parquet", lambda path: FRAME.write_parquet(path, data_page_size=100), {}),
        ("log", lambda path: FRAME.write_csv(path, include_header=False), {"pattern": "(?P<a>.*)"}),
    ],
)
def test_a_shipped_piece_needs_no_file(tmp_path, cluster, monkeypatch, type, write, connection):
    monkeypatch.setattr(parquet_file, "SLICE_BYTES", 700)
    write(tmp_path / "in")
    source = SOURCES[type](type=type, connection=connection, extract={"table": "in"})
    with closing(source.open(Folders(tmp_path))) as reader:
        reader.infer_schema(Stages(cluster, Settings(), Ledger(), None, lambda _: None).scan)
        sent = [pickle.dumps(piece.shipped()) for piece in reader.pieces(700)]
    (tmp_path / "in").unlink()
    batches = [batch for piece in map(pickle.loads, sent) for batch in piece.batches(Work())]
    assert len(sent) > 3 and pl.concat(batch.to_polars() for batch in batches).equals(FRAME)
