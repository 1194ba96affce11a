from datetime import UTC, date, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from brewery.errors import DataError

ROWS = range(100)
TABLE = pa.table(
    {
        "n": [None if row % 7 == 0 else row - 50 for row in ROWS],
        "x": [float("nan") if row == 10 else row / 4 for row in ROWS],
        "unsigned": pa.array([2**32 - 1 if row % 10 == 5 else row for row in ROWS], pa.uint32()),
        "day": [date(1969, 12, 1) + timedelta(row) for row in ROWS],
        "at": pa.array(
            [datetime(2031, 1, 1, tzinfo=UTC) + timedelta(hours=row) for row in ROWS], pa.timestamp("ms", "CET")
        ),
        "text": [str(row) for row in ROWS],
    }
)


def scanning(job, steps, table=TABLE):
    pq.write_table(table, job.path / "in.parquet", row_group_size=10)
    return job.write(None, steps, source={"type": "parquet", "extract": {"table": "in.parquet"}})


@pytest.mark.parametrize(
    ("steps", "decoded"),
    [
        ("- filter: {expr: n < -40}", 10),
        ("- filter: {expr: n <= -40}", 20),
        ("- filter: {expr: 38 < n}", 20),
        ("- filter: {expr: n == 0}", 1),
        ("- filter: {expr: n > 50}", 0),
        ("- filter: {expr: text == '55'}", 1),
        ("- filter: {expr: n != 0}", 100),
        ("- filter: {expr: n < -40 or n > 40}", 100),
        ("- filter: {expr: 2.5 <= x < 5 and text != '3'}", 10),
        ("- filter: {expr: unsigned > 1000}", 100),
        ("- filter: {expr: day >= '1970-03-01'}", 10),
        ("- filter: {expr: at < '2031-01-01 10:00:00Z'}", 10),
        ("- filter: {expr: at < '2031-01-01 10:00:00-02:00'}", 20),
        ("- rename: {mapping: {n: x, x: n}}\n- filter: {expr: x < -40}", 10),
        ("- calculate: {column: x, expr: 25 - x}\n- filter: {expr: x < 1}", 100),
        ("- cast: {mapping: {text: int}}\n- filter: {expr: n < -40}", 100),
    ],
)
def test_skips_row_groups_and_changes_nothing(job, steps, decoded):
    scanning(job, steps)

    def outcome(report):
        return job.output.read_text(), report.rows_read, report.rows_filtered, report.rows_written

    report = job.run(profile=True)
    assert report.plan.operators[-1].rows == decoded
    assert outcome(report) == outcome(job.run(rewrites=False))


def test_an_infinite_date_is_found_among_rows_that_are_filtered_out(job):
    table = pa.table({"day": pa.array([0] * 10 + [2**31 - 1], pa.int32()).cast(pa.date32()), "n": range(11)})
    with pytest.raises(DataError, match="infinite"):
        scanning(job, "- filter: {expr: n < 5 and day > '1960-01-01'}", table).run()
