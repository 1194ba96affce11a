"""`limit` keeps the same rows, and reports the same bad ones, wherever the input is cut."""

import pytest

from brewery.errors import DataError

CHUNKS = [None, 7, 40]
CAST = "- cast: {mapping: {n: int}}\n"


def numbers(*values):
    return "n\n" + "".join(f"{value}\n" for value in values)


@pytest.mark.parametrize("chunk_bytes", CHUNKS)
@pytest.mark.parametrize(
    ("steps", "kept"),
    [
        ("- limit: {rows: 0}", []),
        ("- limit: {rows: 13}", range(13)),
        ("- limit: {rows: 500}", range(60)),
        ("- filter: {expr: n % 7 == 3}\n- limit: {rows: 4}", [3, 10, 17, 24]),
        ("- limit: {rows: 20}\n- filter: {expr: n > 15}\n- limit: {rows: 3}", [16, 17, 18]),
        ("- sort: {by: n, ascending: false}\n- limit: {rows: 3}", [59, 58, 57]),
        ("- calculate: {column: n, expr: n % 5}\n- deduplicate: {}\n- limit: {rows: 2}", [0, 1]),
    ],
)
def test_the_first_rows_are_kept_and_all_that_were_read_are_counted(job, steps, kept, chunk_bytes):
    report = job.write(numbers(*range(60)), CAST + steps).run(chunk_bytes=chunk_bytes)
    assert job.output.read_text() == numbers(*kept)
    assert report.rows_read == report.rows_written + report.rows_filtered


def test_reading_stops_early(job):
    assert job.write(numbers(*range(5000)), "- limit: {rows: 3}").run(chunk_bytes=100).rows_read < 100


@pytest.mark.parametrize("chunk_bytes", CHUNKS)
def test_only_bad_rows_before_the_last_kept_one_matter(job, chunk_bytes):
    data = numbers(1, "early", 2, 3, "late", "1,2", "later", 4)
    job.write(data, CAST + "- limit: {rows: 3}", rejects={"table": "rejects.csv"})
    report = job.run(chunk_bytes=chunk_bytes)
    assert (job.output.read_text(), report.rows_rejected) == (numbers(1, 2, 3), 1)
    assert job.write(data, CAST + "- limit: {rows: 1}").result(chunk_bytes=chunk_bytes) == numbers(1)
    with pytest.raises(DataError, match="line 3"):
        job.write(data, CAST + "- limit: {rows: 2}").run(chunk_bytes=chunk_bytes)


@pytest.mark.parametrize("before", ["- sort: {by: n}", "- join: {right: other, key: n, how: left}"])
def test_a_step_that_needs_all_rows_finds_all_bad_ones(job, before):
    job.write(numbers(*range(99), "bad"), f"{CAST}{before}\n- limit: {{rows: 1}}", other="n\n1\n")
    with pytest.raises(DataError, match="line 101"):
        job.run(chunk_bytes=20)


def test_each_task_sends_only_its_leaders_to_a_sort_before_a_limit(job):
    job.write(numbers(*(n * 7 % 100 for n in range(100))), CAST + "- sort: {by: n}\n- limit: {rows: 2}")
    report = job.run(profile=True)
    assert "find_first_rows_early" in report.plan.rewrites
    assert (job.output.read_text(), report.rows_filtered) == (numbers(0, 1), 98)
