"""Folders as sources. The tests with `s3` use a real MinIO."""

import io

import polars as pl
import pytest

from brewery.connectors.partitions.values import typed
from brewery.errors import BreweryError

WRITERS = {"csv": pl.DataFrame.write_csv, "jsonl": pl.DataFrame.write_ndjson, "parquet": pl.DataFrame.write_parquet}
LAKE = {
    "year=2030/code=007/a": [1, 2],
    "year=2030/code=a%2Fb/a": [3],
    "year=2031/code=__HIVE_DEFAULT_PARTITION__/a": [4],
    "year=2031/code=x/a": [5, 6],
}
ROWS = "n,year,code\n1,2030,007\n2,2030,007\n3,2030,a/b\n4,2031,\n5,2031,x\n6,2031,x\n"


def files(suffix, lake=LAKE):
    for name, values in lake.items():
        WRITERS[suffix](pl.DataFrame({"n": values}), out := io.BytesIO())
        yield f"{name}.{suffix}", out.getvalue().removesuffix(b"\n")


def reading(job, found, table="lake", type="parquet", steps=(), **extract):
    for name, data in found:
        (job.path / "lake" / name).parent.mkdir(parents=True, exist_ok=True)
        (job.path / "lake" / name).write_bytes(data)
    return job.write(None, steps, source={"type": type.removesuffix("l"), "extract": {"table": table, **extract}})


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("chunk_bytes", [None, 3])
def test_folders_become_columns(job, suffix, chunk_bytes):
    litter = [("_SUCCESS", b""), (f"_temporary/0/a.{suffix}", b"?"), (f".a.{suffix}.crc", b"?"), ("README.md", b"?")]
    report = reading(job, [*files(suffix), *litter], type=suffix).run(chunk_bytes=chunk_bytes)
    assert job.output.read_text() == ROWS
    assert "lake/README.md: not read" in report.notes[0]


@pytest.mark.parametrize(
    ("table", "extract", "first"),
    [
        ("lake/", {}, "1,2030,007"),
        ("./lake/**/*.parquet", {}, "1,2030,007"),
        ("lake/year=2031", {}, "4,2031,"),
        ("lake/year=2031/code=x/*", {}, "5,2031,x"),
        ("lake/year=2031/code=x/a.parquet", {}, "5"),
        ("lake", {"partitions": False}, "1"),
    ],
)
def test_which_folders_count(job, table, extract, first):
    assert reading(job, files("parquet"), table, **extract).result().split()[1] == first


@pytest.mark.parametrize(
    ("texts", "type"),
    [
        ("1|-20|0", "int"),
        ("1|007", "str"),
        ("-0", "str"),
        ("+1", "str"),
        ("9223372036854775808", "str"),
        ("1.5|2.25", "float"),
        ("1.50|2.25", "decimal(38,2)"),
        ("0.15|19.99", "decimal(38,2)"),
        ("1.5|2.0", "float"),
        ("1.10|1.9", "str"),
        ("1|1.5", "str"),
        ("true|false", "bool"),
        ("2031-01-29", "date"),
        ("2031-02-30", "str"),
        ("2031-01-29 08:30:00", "datetime"),
        ("1|", "str"),
    ],
)
def test_a_type_loses_nothing(texts, type):
    assert str(typed(texts.split("|"))[0].type) == type


@pytest.mark.parametrize(
    ("condition", "decoded"),
    [
        ("year == 2031", 3),
        ("year < 2031 and n != 2", 3),
        ("2030 >= year", 3),
        ("year != 2030", 3),
        ("year in [2029, 2030]", 3),
        ("year > 2031", 0),
        ("code == '007'", 2),
        ("code in ['x', 'a/b']", 3),
        ("code == ''", 6),
        ("code in ['x', None]", 6),
        ("code != 'x'", 6),
        ("code.str.upper() == 'X'", 6),
        ("year == 2030 or n == 6", 6),
    ],
)
def test_a_filter_skips_files_with_the_same_counts(job, condition, decoded):
    def outcome(report):
        return job.output.read_text(), report.rows_read, report.rows_filtered, report.rows_written

    report = reading(job, files("parquet"), steps=[{"filter": {"expr": condition}}]).run(profile=True)
    assert report.plan.operators[-1].rows == decoded
    assert outcome(report) == outcome(job.run(rewrites=False))


def test_only_partition_columns_are_used(job):
    steps = "- aggregate: {by: year, agg: {code: count}}"
    assert reading(job, files("parquet"), steps=steps).result().split()[1:] == ["2030,3", "2031,2"]


def test_a_column_of_the_files_is_not_repeated(job):
    assert reading(job, files("parquet", {"n=1/a": [1]})).result() == "n\n1\n"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("stray", "partitioned by 'year', 'code', but lake/stray.parquet by nothing"),
        ("_delta_log/0", "a Delta table"),
        ("old/_delta_log/0", "'old' within this one"),
    ],
)
def test_a_folder_that_is_no_dataset_is_refused(job, name, message):
    with pytest.raises(BreweryError, match=message):
        reading(job, files("parquet", {**LAKE, name: [0]})).run()


def test_commands_find_the_format_of_a_folder(job):
    reading(job, files("parquet"))
    assert job.command("copy", "lake", "-").stdout == ROWS
    assert "a/b" in job.command("preview", "lake").stdout


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_folder_in_a_bucket(job, s3, suffix):
    for name, data in [*files(suffix), ("_SUCCESS", b"")]:
        s3.put(f"lake/{name}", data)
    assert job.write(source=s3.source("lake", suffix)).result() == ROWS


def test_an_empty_folder(job):
    (job.path / "lake").mkdir()
    with pytest.raises(BreweryError, match=r"lake.*: this folder has no files"):
        reading(job, []).run()


@pytest.mark.parametrize("suffix", WRITERS)
def test_steps_that_read_the_rows_again(job, suffix):
    steps = "- deduplicate: {columns: [year, code]}\n- sort: {by: year, ascending: false}"
    result = reading(job, files(suffix), type=suffix, steps=steps).result()
    assert result.split()[1:] == ["4,2031,", "5,2031,x", "1,2030,007", "3,2030,a/b"]


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("condition", ["true", "int(year) == 2031"])
def test_a_folder_gives_the_column_that_its_file_lacks(job, suffix, condition):
    WRITERS[suffix](pl.DataFrame({"n": [1], "year": [2030]}), out := io.BytesIO())
    found = [(f"year=2030/a.{suffix}", out.getvalue()), *files(suffix, {"year=2031/a": [2]})]
    condition = "year == 2031" if "year" in condition and suffix != "csv" else condition
    steps = [{"filter": {"expr": condition}}]
    rows = reading(job, found, type=suffix, steps=steps, union_columns=suffix != "jsonl").result().split()
    assert rows[1:] == ["1,2030", "2,2031"]["year" in condition :]
