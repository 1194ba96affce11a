"""`extract.origin` gives each row the file and line that an error would name."""

import gzip

import pytest

from brewery.errors import JobError
from tests.connectors.files.test_changing_columns import put
from tests.incremental.test_replay import CAST, REJECTS, mend, replay

__all__ = ["replay"]
TEXT = 'id,note\n1,"two\nlines"\n\n2,"a\n9,b\n"\nbad\n3,c\n'
SELECT = "- select: {columns: [id, _file, _line]}"


def with_origin(job, table, steps=SELECT, type="csv", **extract):
    source = {"type": type, "extract": {"table": table, "origin": True, **extract}}
    return job.write(None, steps, source=source, destination={"load": {"table": "o.csv", "mode": "append"}}, **REJECTS)


def rows(job):
    return (job.path / "o.csv").read_text().split()[1:]


@pytest.mark.parametrize("chunk_bytes", [3, 11, None])
def test_lines_count_all_that_lies_between_the_records(job, chunk_bytes):
    (job.path / "in-1.csv").write_text(TEXT)
    (job.path / "in-2.csv.gz").write_bytes(gzip.compress(TEXT.encode()))
    (job.path / "in-3.csv").write_text("id,note\n4,d\n")
    with_origin(job, "in-*").run(chunk_bytes=chunk_bytes)
    both = [f"{id},{name},{line}" for name in ("in-1.csv", "in-2.csv.gz") for id, line in ((1, 2), (2, 5), (3, 9))]
    assert rows(job) == [*both, "4,in-3.csv,2"]


@pytest.mark.parametrize(
    ("type", "suffix", "first"), [("json", "ndjson", 1), ("parquet", "parquet", 1), ("excel", "xlsx", 2)]
)
def test_other_formats(job, type, suffix, first):
    for name in "ab":
        put(job, f"in/{name}.{suffix}", {"id": ["x", "y"]})
    with_origin(job, "in/*", f"- filter: {{expr: id == 'y'}}\n{SELECT}", type).run()
    assert rows(job) == [f"y,in/{name}.{suffix},{first + 1}" for name in "ab"]


def test_the_file_alone(job):
    (job.path / "in-1.csv").write_text(TEXT)
    with_origin(job, "in-*", "- aggregate: {by: _file, agg: {n: {func: count, col: _file}}}").run(chunk_bytes=5)
    assert rows(job) == ["in-1.csv,3"]


def test_a_replayed_record_keeps_its_origin(job, replay):
    steps = [*CAST, {"select": {"columns": ["id", "_file", "_line"]}}]
    with_origin(job, "in-*", steps, incremental="files", union_columns=True)
    (job.path / "in-1.csv").write_text('id,note\n1,a\ntwo,"b\nc"\nthree,d\n')
    job.run()
    (job.path / "in-2.csv").write_text("id\n4\nfive\n")
    job.run()
    mend(job, two="2", three="3", five="5")
    replay()
    assert sorted(rows(job)) == ["1,in-1.csv,2", "2,in-1.csv,3", "3,in-1.csv,5", "4,in-2.csv,2", "5,in-2.csv,3"]


def test_a_column_of_the_same_name_is_refused(job):
    (job.path / "in-1.csv").write_text("id,_line\n1,7\n")
    with pytest.raises(JobError, match="has a column '_line' already"):
        with_origin(job, "in-*").run()
