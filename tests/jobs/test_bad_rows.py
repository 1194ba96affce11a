"""Which bad row stops a run, what a check says, and how rejects account for the rest."""

import csv

import pytest

from brewery.errors import DataError, JobError, Place
from brewery.piece import BATCH_BYTES

CUTS = [{"chunk_bytes": 1}, {"chunk_bytes": 17}, {"chunk_bytes": 17, "memory_bytes": 1}, {}]
CAST = {"cast": {"mapping": {"n": "int"}}}
REJECTS = {"table": "rejects.csv"}
BEFORE = {
    "nothing": [],
    "sort": [{"sort": {"by": "k", "ascending": False}}],
    "deduplicate": [{"deduplicate": {"keep": "last"}}],
    "join": [{"join": {"right": "other", "key": "k", "how": "left"}}],
    "outer join": [{"join": {"right": "other", "key": "k", "how": "outer"}}],
    "cross join": [{"join": {"right": "other", "how": "cross"}}],
    "union": [{"union": {"right": "other"}}],
    "merge": [{"merge": {"right": "other", "key": "k"}}],
    "window": [{"window": {"order_by": "k", "columns": {"place": {"func": "rank"}}}}],
    "unpivot": [{"unpivot": {"id_vars": ["k", "n"]}}],
    "across": [{"calculate": {"column": "last", "expr": "k.shift(1) + k.max()"}}],
}
MIXED = 'k,n,d\n"a\nA",1,1\nb,x,1\n\nc,3\nd,4,0\ne,-5,1\n"f"!,6,1\ng,700,1\n"h,H",y,1\r\ni,9,3\n'
MIXED_STEPS = """
- cast: {mapping: {n: int, d: int}}
- calculate: {column: q, expr: n // d}
- filter: {expr: n > 0}
- check: {max: {n: 100}}
"""


def rejected(job):
    with open(job.path / "rejects.csv", newline="") as file:
        return list(csv.DictReader(file))


def failure(job, **settings):
    with pytest.raises(DataError) as raised:
        job.run(**settings)
    return raised.value


@pytest.mark.parametrize("before", BEFORE)
def test_the_earliest_fault_is_reported(job, before):
    job.write('k,n,v\n"a\nA",1,v\nb,first,v\nc,3,v\nd,second,v\ne,third,v\n', [*BEFORE[before], CAST], other="k\nz\n")
    for settings in CUTS:
        error = failure(job, **settings)
        assert error.place[:3] == ("in.csv", 4, "n")
        assert "'first'" in error.message


@pytest.mark.parametrize(
    ("rows", "line"),
    [("1,0\nx,1\n1\n", 2), ("1,1\nx,1\n1,0\n", 3), ("1,1\n1,1\n1\nx,1\n", 4), ('1,1\n1,0\n"open,1\n', 3)],
)
def test_an_earlier_row_beats_an_earlier_step(job, rows, line):
    job.write("n,d\n" + rows, MIXED_STEPS)
    assert {failure(job, **settings).place.line for settings in CUTS} == {line}


def test_a_fault_in_the_second_source_names_that_file(job):
    job.write("n\n1\n", [CAST, {"join": {"right": "other", "key": "n"}}], other="n,v\n1,a\ntwo,b\n")
    assert failure(job).place == Place("other.csv", 3, "n", "2 (join)")


def test_a_fault_after_an_aggregate_names_the_row_of_its_result(job):
    job.write("k,n\nb,x\na,1\n", [{"aggregate": {"by": "k", "agg": {"n": "first"}}}, CAST])
    for settings in CUTS:
        assert str(failure(job, **settings).place).startswith("the result of step 1 (aggregate), row 2,")


@pytest.mark.parametrize(
    "step", [{"pivot": {"index": "k", "column": "c", "values": "v"}}, {"transpose": {"index_col": "c"}}]
)
def test_a_fault_after_a_reshape_names_the_row_of_its_result(job, step):
    job.write("k,c,v\n1,m,1\n2,n,x\n", [step, CAST])
    assert {failure(job, **settings).place.line for settings in CUTS} == {2}


def test_the_earliest_row_on_which_code_raises_is_reported_after_a_sort(job):
    script = {"mode": "row", "inputs": ["n"], "outputs": {"n": "int"}, "code": "n = int(n)"}
    job.write("k,n\na,1\nb,x\nc,y\nd,z\n", [*BEFORE["sort"], {"script": script}])
    assert {failure(job, **settings).place.line for settings in CUTS} == {3}


@pytest.mark.parametrize("settings", CUTS)
def test_a_failed_check_counts_all_rows_and_publishes_nothing(job, settings):
    rows = "".join(f"k{n % 8},{n}\n" for n in range(10))
    job.write(f"k,n\n{rows},3\n", [CAST, {"check": {"not_null": "k", "unique": "k", "max": {"n": 2}}}])
    assert failure(job, **settings).message.splitlines()[1:] == [
        "  8 rows break the rule max: n 2, in step 2 (check); first at in.csv, lines 5, 6, 7, 8, 9",
        "  2 rows break the rule unique: k, in step 2 (check); at in.csv, lines 10, 11",
        "  1 row breaks the rule not_null: k, in step 2 (check); at in.csv, line 12",
    ]
    assert not job.output.parent.exists()


@pytest.mark.parametrize("settings", CUTS)
def test_rejects_account_for_every_row(job, settings):
    report = job.write(MIXED, MIXED_STEPS, rejects=REJECTS).run(**settings)
    assert job.output.read_text() == 'k,n,d,q\n"a\nA",1,1,1\ni,9,3,3\n'
    assert [(row["file"], row["line"], row["column"], row["record"]) for row in rejected(job)] == [
        ("in.csv", "4", "n", "b,x,1"),
        ("in.csv", "6", "", "c,3"),
        ("in.csv", "7", "n", "d,4,0"),
        ("in.csv", "9", "", '"f"!,6,1'),
        ("in.csv", "10", "n", "g,700,1"),
        ("in.csv", "11", "n", '"h,H",y,1'),
    ]
    causes = ["'x'", "2 cells", "zero", "closing quote", "max: n 100", "'y'"]
    assert all(cause in row["reason"] for cause, row in zip(causes, rejected(job), strict=True))
    parts = report.rows_written, report.rows_filtered, report.rows_rejected, report.rows_skipped
    assert (report.rows_read, parts) == (10, (2, 1, 6, 1))


@pytest.mark.parametrize("before", BEFORE)
def test_rejects_of_all_stages_come_in_input_order(job, before):
    job.write("k,n,v\na,x,v\nb\nc,3,v\nd,y,v\ne\n", [*BEFORE[before], CAST], other="k\nz\n", rejects=REJECTS)
    for settings in CUTS[1:]:
        assert job.run(**settings).rows_rejected == 4
        assert [(row["line"], row["record"][0]) for row in rejected(job)] == list(zip("2356", "abde", strict=True))


def test_tasks_of_several_batches_lose_no_fault_on_a_second_pass(job):
    rows = "".join(f"{'x' if at == 1 else at},{'.' * 1000}\n" for at in range(BATCH_BYTES // 700))
    steps = [{"deduplicate": {}}, CAST, {"filter": {"expr": "n != 2"}}]
    assert failure(job.write(f"n,v\n{rows}", steps), chunk_bytes=2 * BATCH_BYTES).place.line == 3
    report = job.write(steps=steps, rejects=REJECTS).run(chunk_bytes=2 * BATCH_BYTES)
    assert (report.rows_read - report.rows_written, report.rows_rejected, report.rows_filtered) == (2, 1, 1)


@pytest.mark.parametrize(("limit", "passes"), [(2, True), (1, False), (0, False), ("50%", True), ("49.9%", False)])
def test_past_max_nothing_is_published(job, limit, passes):
    job.write("n\n1\nx\n2\ny\n", [CAST], rejects={**REJECTS, "max": limit})
    if passes:
        assert job.result() == "n\n1\n2\n"
    else:
        assert "in.csv, line 3" in str(failure(job))
    assert job.output.exists() == (job.path / "rejects.csv").exists() == passes


def test_a_clean_run_empties_the_rejects_of_the_last(job):
    job.write("n\nx\n", [CAST], rejects=REJECTS).run()
    job.write("n\n1\n", [CAST], rejects=REJECTS).run()
    assert rejected(job) == []


def test_bytes_that_do_not_decode_are_kept_as_escapes(job):
    assert job.write(b"k,n\na,1\nb\xe9,2\n", rejects=REJECTS).result() == "k,n\na,1\n"
    assert rejected(job)[0]["record"] == "b\\xe9,2"


@pytest.mark.parametrize(
    ("data", "steps", "words"),
    [
        ('k,n\na,1\n"b,2\nc,3\n', [], "never closed"),
        (f"n\n{2**62}\n{2**62}\n", [CAST, {"calculate": {"column": "m", "expr": "n - n.sum()"}}], "overflow"),
    ],
)
def test_faults_that_no_one_row_can_be_blamed_for_stop_the_run(job, data, steps, words):
    assert words in str(failure(job.write(data, steps, rejects=REJECTS)))


@pytest.mark.parametrize("table", ["in.csv", "./other.csv", "link.csv", "out/result.csv"])
def test_rejects_may_not_replace_another_file_of_the_job(job, table):
    (job.path / "link.csv").symlink_to("in.csv")
    steps = [{"transpose": {}}, {"union": {"right": "other"}}]  # The second source is opened late.
    job.write("n\n1\n", steps, other="n\n2\n", rejects={"table": table})
    with pytest.raises(JobError, match=r"rejects|two"):
        job.run()
    assert [(job.path / name).read_text() for name in ("in.csv", "other.csv")] == ["n\n1\n", "n\n2\n"]
    assert not job.output.exists()


@pytest.mark.parametrize("chunk_bytes", [None, 100])
def test_a_value_that_the_destination_cannot_hold_is_a_bad_row(job, chunk_bytes):
    data = "k,v\n" + "".join(f"{n},{'€' if n in (70, 71, 299) else 'e'}\n" for n in range(300))
    latin = {"connection": {"encoding": "latin-1"}}
    with pytest.raises(DataError, match=r"in\.csv, line 72"):
        job.write(data, destination=latin).run(chunk_bytes=chunk_bytes)

    report = job.write(data, destination=latin, rejects={"table": "rejects.csv"}).run(chunk_bytes=chunk_bytes)
    lines = [line.split(",")[1] for line in (job.path / "rejects.csv").read_text().splitlines()[1:]]
    assert (lines, report.rows_written) == (["72", "73", "301"], 297)


@pytest.mark.parametrize("barrier", ["sort: {by: k}", "deduplicate: {}"])
def test_a_reject_keeps_its_raw_record_through_steps_that_need_all_rows(job, barrier):
    steps = f"- drop: {{columns: note}}\n- {barrier}\n- sort: {{by: k}}\n- cast: {{mapping: {{n: int}}}}"
    job.write('k;n;note\nb;x;"say ""hi"""\na;1;ok\n', steps, rejects={"table": "rejects.csv"}).run()
    (reject,) = csv.DictReader((job.path / "rejects.csv").read_text().splitlines())
    assert (reject["line"], reject["record"]) == ("2", 'b;x;"say ""hi"""')


@pytest.mark.parametrize("mode", ["append", "replace"])
def test_the_rejects_of_earlier_runs_are_not_lost(job, mode):
    destination = {"load": {"table": "out.csv", "mode": mode}}
    for bad in ("one", "one", "two", "one", "3"):
        steps = "- cast: {mapping: {id: int}}"
        job.write(f"id\n1\n{bad}\n", steps, destination=destination, rejects={"table": "bad.csv"}).run()
    earlier = job.path / "bad.csv.earlier"
    records = [line.rpartition(",")[2] for line in earlier.read_text().splitlines()] if earlier.exists() else []
    assert records == (["record", "one", "two"] if mode == "append" else [])
    assert (job.path / "bad.csv").read_text() == "file,line,column,reason,record\n"
