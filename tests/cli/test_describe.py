"""What `describe` and `preview` say of a file."""

import json
import random
from collections import Counter
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from brewery.coordinator.run import describe
from brewery.coordinator.run.preview import preview_until_failure
from brewery.coordinator.run.report import Settings
from brewery.manifest import load_job
from brewery.manifest.addresses import source_job


def described(path, cluster, chunk_bytes=None):
    return describe.describe_job(source_job(str(path)), cluster, Settings(chunk_bytes))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_figures_are_right_however_the_file_is_cut(tmp_path, cluster, monkeypatch, suffix):
    monkeypatch.setattr(describe, "MAX_DISTINCT", 500)
    rng, rows = random.Random(1), 12_000
    frame = pl.DataFrame(
        {
            "id": range(-5, rows - 5),
            "kegs": [rng.choice([None, 1, 2, 2, 30]) for _ in range(rows)],
            "price": pl.Series([Decimal(rng.randrange(-100, 300)) / 100 for _ in range(rows)], dtype=pl.Decimal(18, 2)),
            "gravity": [rng.gauss(0, 1e-3) for _ in range(rows)],
            "day": [date(2031, 1, 1) + timedelta(rng.randrange(400)) for _ in range(rows)],
            "lot": [rng.choice(["none", f"L{row}"]) for row in range(rows)],
        }
    )
    getattr(frame, f"write_{suffix}")(
        path := tmp_path / f"in.{suffix}", **{"row_group_size": 700} if suffix == "parquet" else {}
    )
    description = described(path, cluster)
    assert description == described(path, cluster, 30_000)
    assert description.rows == rows
    for column, values in zip(description.columns, frame, strict=True):
        counts = Counter(map(str, values.drop_nulls()))
        assert (column.missing, str(column.min), str(column.max)) == (
            values.null_count(),
            str(values.min()),
            str(values.max()),
        )
        assert column.is_estimate == (len(counts) > 500)
        assert column.distinct == pytest.approx(len(counts), rel=0.06 * column.is_estimate)
        assert sum(column.histogram) == (0 if column.type == "str" else counts.total())
        assert [count for _, count in column.commonest] == [n for _, n in counts.most_common(5) if n > 1]


def test_every_type_can_be_described(tmp_path, cluster):
    moment = datetime(2031, 7, 1, 9, tzinfo=ZoneInfo("Europe/Berlin"))
    columns = {"at": moment, "time": time(9, 30), "took": timedelta(hours=1), "ok": True, "raw": b"\1", "list": [1]}
    frame = pl.DataFrame({name: [value, None] for name, value in {**columns, "far": float("inf")}.items()})
    frame.write_parquet(tmp_path / "in.parquet")
    found = json.loads(json.dumps(described(tmp_path / "in.parquet", cluster).as_json(), allow_nan=False))["columns"]
    assert [column["max"] for column in found] == [
        "2031-07-01 09:00:00+02:00",
        "09:30:00",
        "PT1H",
        True,
        None,
        None,
        "inf",
    ]
    assert {(column["missing"], column["distinct"]) for column in found} == {(1, 1)}


def test_spellings_of_a_value_count_once(tmp_path, cluster):
    (path := tmp_path / "in.csv").write_text("a,b,c\n1.5,true,\n1.50,TRUE,\nNA,-,\n")
    assert [(each.distinct, each.missing) for each in described(path, cluster).columns] == [(1, 1), (1, 1), (0, 3)]


def test_a_file_without_rows(tmp_path, cluster):
    (path := tmp_path / "in.csv").write_text("a,b\n")
    assert str(described(path, cluster)).startswith(f"{path}: 0 rows, 2 columns")


@pytest.mark.parametrize("chunk_bytes", [None, 40_000])
def test_the_rows_that_keep_a_column_text_are_named(tmp_path, cluster, chunk_bytes):
    lines = [f"{row},2031-01-30,w{row % 9}\n" for row in range(30_000)]
    lines[3], lines[29_000] = "ten,2031-01-30,1\n", "1O,2031-02-30,2\n"
    (path := tmp_path / "in.csv").write_text("n,day,word\n" + "".join(lines))
    columns = described(path, cluster, chunk_bytes).columns
    found = [(each.nearly, [(place.line, value) for place, value in each.odd_rows]) for each in columns]
    assert found == [("a number", [(5, "ten"), (29_002, "1O")]), ("a date", [(29_002, "2031-02-30")]), (None, [])]


@pytest.mark.parametrize("command", ["describe", "preview"])
def test_cells_cannot_control_the_terminal(job, command):
    done = job.write('"\x1b[2Ja",n\n"\x1b]0;x\x07[bold]\u202e\r",1\n').command(command, "in.csv")
    assert done.returncode == 0
    assert not set("\x1b\x07\u202e") & set(done.stdout + done.stderr)
    assert all(text in done.stdout for text in (r"\x1b[2Ja", "[bold]", "int"))


def test_json(job):
    found = json.loads(job.command("describe", "-", "--json", input="n,s\n3,a\n,b\n1,a\n").stdout)
    keys = ("name", "type", "missing", "distinct", "min", "max")
    columns = [[column[key] for key in keys] for column in found["columns"]]
    assert (found["rows"], columns) == (3, [["n", "int", 1, 2, 1, 3], ["s", "str", 0, 2, "a", "b"]])


@pytest.mark.parametrize("failing", ["cast: {mapping: {lot: int}}", "select: {columns: [absent]}"])
def test_a_preview_shows_the_rows_before_a_step_that_fails(job, cluster, failing):
    job.write("lot,kegs\nA,03\n", f"- cast: {{mapping: {{kegs: int}}}}\n- {failing}\n- limit: {{rows: 1}}")
    snapshots, error = preview_until_failure(load_job(job.path), cluster, Settings())
    assert [(each.label, each.rows) for each in snapshots] == [("source", [["A", "03"]]), ("1 (cast)", [["A", "3"]])]
    assert error.place.step.startswith("2 ")


def test_a_preview_of_a_project_shows_every_job(job):
    job.write("lot\nA7\n", "- select: {columns: [absent]}")
    done = job.command("preview", cwd=job.path.parent)
    assert (done.returncode, "job job" in done.stdout, "A7" in done.stdout) == (1, True, True)
    assert "no column 'absent'" in done.stderr
