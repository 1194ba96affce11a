"""What every connector that can be both written and read must do. stores/ has an adapter for each.

Rows go in and come out as Parquet, which Polars writes and reads here.
"""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import polars as pl
import pytest

from brewery.errors import BreweryError, DataError, JobError
from tests.connectors.stores import all_stores

MODES = ("append", "replace", "upsert")
VALUES = {
    "int": [0, -1, 2**53 + 1, 2**63 - 1, -(2**63)],
    "float": [0.1 + 0.2, -1.5, 5.0, 1e300, 1e-300],
    "bool": [True, False, True, True, False],
    "str": ["007", "1.10", "NA", "true", "2024-01-02"],
    "date": [date(2024, 2, 29), date(1969, 12, 31), date(1970, 1, 1), date(1900, 3, 1), date(2200, 1, 1)],
    "datetime": [datetime(year, 3, 31, 2, 30, 59, 123456) for year in (1960, 1970, 2024, 2040, 2200)],
}
TEXTS = [
    *("a,b", 'say "hi"', "it's", "two\nlines", "cr\rand\r\ncrlf", "tab\there", " padded ", " ", "", None),
    *("\\", "\\\\n", "\\N", "\\.", "\n\\.\n", "ends in \\", "NULL", "null", "%s %(x)s 100% ? :a $1 {{x}}"),
    *("'); DROP TABLE t; --", "\\'); --", "=1+1", "é é ß 日本語 🍺", "\u2028\x1a\x7f", "long " * 4000),
]
NAMES = ["select", "Two Words", 'a"b', "it's", "back`tick", "100%", "%s", "a:b", ":c", "?", "a,b", "a.b", "é日本", "*"]


class Bench:
    """Runs jobs into and out of a store."""

    def __init__(self, store, job):
        self.store, self.job = store, job

    def load(self, frame, mode="replace", steps=(), *, allow_empty=False, **settings):
        if mode == "upsert" and not self.store.has_upsert:
            pytest.skip(f"{self.store.type} has no upsert")
        frame.write_parquet(self.job.path / "in.parquet", row_group_size=1000)
        destination = self.store.destination(mode=mode, **({"key": ["id"]} if mode == "upsert" else {}))
        destination["load"]["allow_empty"] = allow_empty
        source = {"type": "parquet", "extract": {"table": "in.parquet"}}
        return self.job.write(None, steps, source=source, destination=destination).run(**settings)

    def read(self, steps=(), **settings):
        destination = {"type": "parquet", "load": {"table": "back.parquet", "mode": "replace"}}
        report = self.job.write(None, steps, source=self.store.source(), destination=destination).run(**settings)
        frame = pl.read_parquet(self.job.path / "back.parquet").drop(self.store.extra_columns, strict=False)
        assert report.rows_read == frame.height
        return frame

    def expect(self, frame, **settings):
        """The store holds these rows, in any order. It may have lost only what its adapter admits."""
        kinds = {pl.Int64: "int", pl.Float64: "float", pl.Boolean: "bool", pl.Date: "date", pl.Datetime: "datetime"}
        casts = {name: kinds.get(dtype.base_type()) for name, dtype in frame.schema.items()}
        casts = {name: kind for name, kind in casts.items() if kind in self.store.as_text}
        found = self.read([{"cast": {"mapping": casts}}] if casts else [], **settings)
        if not self.store.has_empty_text:
            frame = pl.DataFrame([each.replace("", None) if each.dtype == pl.String else each for each in frame])
        if not self.store.has_booleans:
            frame = frame.cast({pl.Boolean: pl.Int8})
        if not self.store.has_dates:
            frame = frame.cast({pl.Date: pl.Datetime("us")})
        if not self.store.has_local_times:
            frame = frame.with_columns(pl.col(pl.Datetime).dt.replace_time_zone("UTC"))
        assert found.schema == frame.schema
        assert sorted(found.rows(), key=repr) == sorted(frame.rows(), key=repr)


@pytest.fixture(params=all_stores(), ids=lambda store: store.__name__.lower())
def bench(request, tmp_path, job):
    store = request.param(tmp_path)
    with store.cleanup:
        yield Bench(store, job)


def numbered(ids, label="old"):
    return pl.DataFrame({"id": ids, "name": [f"{label} {id}" for id in ids]})


def test_each_type_comes_back_with_its_missing_values(bench):
    frame = pl.DataFrame({"id": range(6), **{kind: [*values, None] for kind, values in VALUES.items()}})
    if not bench.store.has_microseconds:
        frame = frame.with_columns(pl.col("datetime").dt.truncate("1ms"))
    assert bench.load(frame).rows_written == 6
    bench.expect(frame)


def test_exact_types_come_back_with_at_most_a_cast(bench):
    values = {
        "decimal(14,2)": pl.Series([Decimal("-123456789012.10"), Decimal("0.05"), None], dtype=pl.Decimal(14, 2)),
        "time": [time(0), time(23, 59, 59, 999000), None],
        "duration": [timedelta(days=1, hours=12), -timedelta(seconds=1.5), None],
        "uuid": ["00000000-0000-4000-8000-00000000000a", "ffffffff-ffff-4fff-bfff-ffffffffffff", None],
    }
    types = {type.partition("(")[0]: type for type in values}
    frame = pl.DataFrame({"id": ["a", "b", "c"], **dict(zip(types, values.values(), strict=True))})
    bench.load(frame, steps=[{"cast": {"mapping": types}}])
    found = bench.read([{"cast": {"mapping": types | {"uuid": "str"}}}])
    assert sorted(found.rows()) == frame.rows()


def test_an_instant_stays_the_same_instant(bench):
    instant = datetime(2024, 1, 2, 1, 4, 5, 120000, UTC)
    cast = [{"cast": {"mapping": {"at": "datetime"}}}]
    destination = bench.store.destination(mode="replace")
    bench.job.write("id,at\n1,2024-01-02 03:04:05.12+02:00\n", cast, destination=destination).run()
    (found,) = bench.read(cast if "datetime" in bench.store.as_text else [])["at"]
    assert found.replace(tzinfo=found.tzinfo or UTC) == instant


def test_microseconds_are_kept_or_refused(bench):
    frame = pl.DataFrame({"id": [1], "at": [datetime(2024, 1, 2, 3, 4, 5, 678901)]})
    if bench.store.has_microseconds:
        bench.load(frame)
        bench.expect(frame)
    else:
        with pytest.raises(DataError, match="678901"):
            bench.load(frame)


@pytest.mark.parametrize("columns", [["id", "text"], ["text"]], ids=["beside a number", "alone"])
def test_awkward_text(bench, columns):
    frame = pl.DataFrame({"id": range(len(TEXTS)), "text": TEXTS}).select(columns)
    bench.load(frame)
    bench.expect(frame)


def test_awkward_names(bench):
    names = [name for name in NAMES if not set(name) & set(bench.store.not_in_names)]
    frame = pl.DataFrame({name: [f"under {name}"] for name in names})
    bench.load(frame)
    assert bench.read().to_dicts() == frame.to_dicts()


def test_a_row_of_missing_values_is_a_row(bench):
    frame = pl.DataFrame({"a": ["x", None, "z"], "b": ["y", None, None]})
    bench.load(frame)
    bench.expect(frame)


@pytest.mark.parametrize("mode", MODES)
def test_no_rows_make_an_empty_table(bench, mode):
    assert bench.load(numbered([1]).clear(), mode).rows_written == 0
    if bench.store.keeps_empty_columns:
        found = bench.read()
        assert (found.columns, found.height) == (["id", "name"], 0)
    bench.load(numbered([1]), mode)
    bench.expect(numbered([1]))


@pytest.mark.parametrize("mode", MODES)
def test_no_rows_remove_the_old_ones_only_in_a_replace(bench, mode):
    bench.load(numbered([1, 2]), mode)
    bench.load(numbered([1]).clear(), mode, allow_empty=mode == "replace")
    if mode == "replace" and not bench.store.keeps_empty_columns:
        bench.load(numbered([3]), "append")
        bench.expect(numbered([3]))
    else:
        bench.expect(numbered([1]).clear() if mode == "replace" else numbered([1, 2]))


@pytest.mark.parametrize("mode", MODES)
def test_a_rerun(bench, mode):
    old, new = numbered([1, 2]), numbered([2, 3], "new")
    bench.load(old, mode)
    bench.load(new, mode)
    bench.load(new, mode)
    bench.expect(pl.concat({"append": [old, new, new], "replace": [new], "upsert": [old[:1], new]}[mode]))


def test_the_last_row_of_a_key_wins(bench):
    frame = pl.DataFrame({"id": [row % 700 for row in range(3000)], "name": [f"row {row}" for row in range(3000)]})
    bench.load(frame, "upsert", chunk_bytes=4000)
    bench.expect(frame[-700:])


def test_an_upsert_refuses_a_missing_key(bench):
    bench.load(numbered([1]), "upsert")
    with pytest.raises(DataError, match="id"):
        bench.load(numbered([2, None]), "upsert")
    bench.expect(numbered([1]))


def test_many_rows_in_many_pieces(bench):
    frame = numbered(range(12_000))
    assert bench.load(frame, chunk_bytes=20_000).rows_written == 12_000
    bench.expect(frame, chunk_bytes=20_000)


def fail_midway(bench, mode):
    ids = [*map(str, range(10, 6010)), "six thousand", "6011"]
    with pytest.raises(DataError, match="six thousand"):
        bench.load(numbered(ids, "new"), mode, [{"cast": {"mapping": {"id": "int"}}}], chunk_bytes=10_000)


@pytest.mark.parametrize("mode", MODES)
def test_a_failure_in_mid_load_changes_nothing(bench, mode):
    bench.load(numbered([1, 10]), mode)
    fail_midway(bench, mode)
    bench.expect(numbered([1, 10]))


@pytest.mark.parametrize("mode", MODES)
def test_a_failed_first_load_creates_nothing(bench, mode):
    fail_midway(bench, mode)
    with pytest.raises(BreweryError):
        bench.read()


def test_a_job_may_replace_what_it_reads(bench):
    bench.load(numbered(range(3000)))
    steps = [{"cast": {"mapping": {"id": "int"}}}, {"filter": {"expr": "id < 2000"}}]
    bench.job.write(None, steps, source=bench.store.source(), destination=bench.store.destination(mode="replace"))
    bench.job.run(chunk_bytes=10_000)
    bench.expect(numbered(range(2000)))


def test_numbers_kept_as_text_are_not_sorted_as_text(bench):
    bench.load(pl.DataFrame({"amount": ["9", "10"]}))
    with pytest.raises(JobError, match="cast"):
        bench.read([{"sort": {"by": "amount"}}])
