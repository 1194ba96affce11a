"""The types that `describe`, `copy` and `cast: {auto: true}` infer: the same for all three, wherever a value lies."""

import csv
import io
import random
from decimal import Decimal
from itertools import permutations

import polars as pl
import pytest

from brewery import native
from brewery.coordinator.run.describe import describe_job
from brewery.coordinator.run.job import check_job, run_job
from brewery.coordinator.run.report import Settings
from brewery.errors import DataError
from brewery.manifest import load_job
from brewery.manifest.addresses import source_job
from brewery.manifest.copies import CopyRequest
from brewery.ops.batch import Batch, LazyColumn
from brewery.ops.rows.infer import try_candidate, weigh
from brewery.schema import STR
from brewery.schema.evidence import MISSING_MARKERS, Evidence

AUTO = "- cast: {auto: true}\n"
ZONED = "datetime with offset"
COLUMNS = [
    # The early value, a late one, the type, and how the two are then written.
    ("12", "-3", "int", "12", "-3"),
    ("12", "NA", "int", "12", ""),
    ("N/A", "7", "int", "", "7"),
    ("#N/A", "7", "int", "", "7"),
    ("2031-01-30", "n/a", "date", "2031-01-30", ""),
    ("", "7", "int", "", "7"),
    ("NA", "NULL", "str", "NA", "NULL"),
    ("NA", "DE", "str", "NA", "DE"),
    ("12", "007", "str", "12", "007"),
    ("12", "+44", "str", "12", "+44"),
    ("12", " 3", "str", "12", " 3"),
    ("12", "9223372036854775807", "int", "12", "9223372036854775807"),
    ("12", "100000000000000000000", "str", "12", "100000000000000000000"),
    ("12", "2.5", "float", "12.0", "2.5"),
    ("12", "1e-05", "float", "12.0", "1e-05"),
    ("12", "2310009E13", "str", "12", "2310009E13"),
    ("9007199254740993", "0.5", "str", "9007199254740993", "0.5"),
    ("4.50", "-0.05", "decimal(18,2)", "4.50", "-0.05"),
    ("4.50", "12345678901234567890.12", "decimal(38,2)", "4.50", "12345678901234567890.12"),
    ("4.50", "4.505", "float", "4.5", "4.505"),
    ("4.50", "4", "float", "4.5", "4.0"),
    ("4.50", "1,250.75", "decimal(18,2)", "4.50", "1250.75"),
    ("4.50", "$4.50", "str", "4.50", "$4.50"),
    ("4.5", "(4.5)", "str", "4.5", "(4.5)"),
    ("4.5", "04.5", "str", "4.5", "04.5"),
    ("4.5", "0.30000000000000004", "float", "4.5", "0.30000000000000004"),
    ("4.5", "0.30000000000000001", "str", "4.5", "0.30000000000000001"),
    ("4.5", "NaN", "str", "4.5", "NaN"),
    ("12", "1,250", "str", "12", "1,250"),
    ("1,250", "1,250,000", "int", "1250", "1250000"),
    ("1.9", "1.10", "str", "1.9", "1.10"),
    ("1.20", "1.9", "str", "1.20", "1.9"),
    ("2031.1", "2031.10", "str", "2031.1", "2031.10"),
    ("4", "4.10", "float", "4.0", "4.1"),
    ("3.10", "3.11", "decimal(18,2)", "3.10", "3.11"),
    ("1.5", "1.50", "float", "1.5", "1.5"),
    ("1.5", "1.25", "float", "1.5", "1.25"),
    ("1.5", "120.10", "float", "1.5", "120.1"),
    ("101,102", "103,104,105", "str", "101,102", "103,104,105"),
    ("103,104,105", "7", "str", "103,104,105", "7"),
    ("103,104,105", "12,500", "int", "103104105", "12500"),
    ("1,2", "3,4", "str", "1,2", "3,4"),
    ("192.168.100.200", "192.168.100.201", "str", "192.168.100.200", "192.168.100.201"),
    ("true", "FALSE", "bool", "True", "False"),
    ("true", "yes", "str", "true", "yes"),
    ("2031-01-30", "\\N", "date", "2031-01-30", ""),
    ("2031-01-30", "2031-02-30", "str", "2031-01-30", "2031-02-30"),
    ("2031-01-30", "2031-01-30T09:30", "datetime", "2031-01-30 00:00:00", "2031-01-30 09:30:00"),
    ("01/02/2031", "03/04/2031", "str", "01/02/2031", "03/04/2031"),
    ("01/02/2031", "13/04/2031", "date", "2031-02-01", "2031-04-13"),
    ("01/02/2031", "04/13/2031", "date", "2031-01-02", "2031-04-13"),
    ("13/04/2031", "04/13/2031", "str", "13/04/2031", "04/13/2031"),
    ("13/04/31", "14/04/31", "str", "13/04/31", "14/04/31"),
    ("2031-01-30 09:00+01:00", "-", ZONED, "2031-01-30 09:00:00+01:00", ""),
    (
        "2031-01-30 09:00+01:00",
        "2031-06-30 09:00+02:00",
        ZONED,
        "2031-01-30 08:00:00+00:00",
        "2031-06-30 07:00:00+00:00",
    ),
    ("2031-01-30 09:00Z", "2031-01-30 09:00", "str", "2031-01-30 09:00Z", "2031-01-30 09:00"),
]
EARLY, LATE, TYPES, *WRITTEN = map(list, zip(*COLUMNS, strict=True))
NAMES = [f"c{number}" for number in range(len(COLUMNS))]
ROWS = 1500
"""More than the sample holds."""


def as_csv(rows):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


DATA = as_csv([NAMES, *[EARLY] * ROWS, LATE])
EXPECTED = as_csv([NAMES, *[WRITTEN[0]] * ROWS, WRITTEN[1]])


def same_rows(text, expected):
    """Compares the first and last rows by themselves, for a readable failure."""
    assert text.splitlines()[1].split(",") == expected.splitlines()[1].split(",")
    assert text.splitlines()[-1].split(",") == expected.splitlines()[-1].split(",")
    return text == expected


@pytest.mark.parametrize("chunk_bytes", [None, 100_000])
def test_a_late_row_widens_its_column(job, cluster, chunk_bytes):
    assert same_rows(job.write(DATA, AUTO).result(chunk_bytes=chunk_bytes), EXPECTED)
    description = describe_job(source_job(str(job.path / "in.csv")), cluster, Settings(chunk_bytes))
    assert [column.type for column in description.columns] == TYPES


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (["$1,200.50"], "cast it to `decimal`"),
        (["1.200,00-"], "cast it to `decimal`"),
        (["1 200,50"], "cast it to `decimal`"),
        (["02.01.31"], "cast it with a `format`"),
        (["1.200", "12"], "unclear in '1.200'"),
        (["(030) 1234"], None),
        (["Owl"], None),
    ],
)
def test_the_summary_says_why_a_column_stays_text(job, values, words):
    notes = job.write("a;b\n" + "".join(f"{value};5\n" for value in values), AUTO).run().notes
    assert [words in note for note in notes if "column 'a'" in note] == [True] * bool(words)


def test_a_column_that_is_named_as_versions_is_no_float(job):
    job.write("app_version,conversion,code\n1.4,1.4,7\n1.40,1.40,8\n2,2,9\n", AUTO)
    assert job.result() == "app_version,conversion,code\n1.4,1.4,7\n1.40,1.4,8\n2,2.0,9\n"


@pytest.mark.parametrize("values", list(permutations(["1", "1.1", "1.10"])))
def test_numbered_sections_stay_text_in_any_order(job, values):
    data = "n,pad\n" + "".join(f"{value},{'x' * 1000}\n" for value in [*values[:2] * 200, values[2]])
    assert job.write(data, AUTO).result() == data
    assert job.result(chunk_bytes=1000) == data


def test_the_order_of_the_rows_does_not_matter(job, cluster):
    job.write(as_csv([NAMES, LATE, EARLY]), AUTO)
    assert [str(column.type) for column in check_job(load_job(job.path), cluster).values()] == TYPES


def test_the_step_that_describe_prints_gives_the_same_rows(job, cluster):
    job.write(DATA)
    text = str(describe_job(source_job(str(job.path / "in.csv")), cluster, Settings()))
    assert same_rows(job.write(None, text[text.index("- cast:") :]).result(), EXPECTED)


def test_one_restart_settles_every_column(job, cluster):
    rows = [[2.5 if row == 30_000 + 3000 * column else 1 for column in range(8)] for row in range(60_000)]
    job.write(as_csv([list("abcdefgh"), *rows]), AUTO)
    stages = []
    report = run_job(load_job(job.path), cluster, Settings(50_000), lambda progress: stages.append(progress.stage))
    assert [stage for at, stage in enumerate(stages) if stages[at - 1 : at] != [stage]] == [
        "write",
        "1 (cast)",
        "write",
    ]
    assert (report.rows_read, report.rows_written) == (60_000, 60_000)
    assert "column 'h' looked like int in the first rows, but all rows make it float" in report.notes


def test_a_pipe_is_read_again_and_standard_output_is_written_once(job):
    done = job.command("copy", "-", "-", "--chunk-size", "100KB", input=DATA)
    assert same_rows(done.stdout, EXPECTED)
    assert job.command("copy", "-", "out.csv", "--chunk-size", "100KB", input=DATA).returncode == 0
    assert same_rows((job.path / "out.csv").read_text(), EXPECTED)


PADDED = "n,pad\n" + f"1,{'x' * 1000}\n" * 300
BLANK = PADDED.replace("1,", ",")


@pytest.mark.parametrize(
    ("data", "steps", "expected"),
    [
        (BLANK + "7,y\n", AUTO + "- filter: {expr: n > 5}", "7"),
        (PADDED + "x1,y\n", AUTO + "- filter: {expr: n.str.startswith('x')}", "x1"),
        (PADDED + "2.5,y\n", AUTO + "- limit: {rows: 1}", "1.0"),
        (PADDED + "2.5,y\n", AUTO + "- aggregate: {by: pad, agg: {n: sum}}", "300.0 2.5"),
        (PADDED + "2.5,y\n", AUTO + "- sort: {by: n, ascending: false}\n- limit: {rows: 2}", "2.5 1.0"),
        ("n\noops\n2.50\n", "- filter: {expr: n != 'oops'}\n" + AUTO + "- calculate: {column: n, expr: n * 2}", "5.00"),
        ("n,m\n1.50,2\n", "- cast: {auto: true, mapping: {N: str}}\n- calculate: {column: n, expr: n + 'x'}", "1.50x"),
        ("k,c,v\na,n,1.5\nb,n,2\n", "- pivot: {index: k, column: c, values: v, aggfunc: first}\n" + AUTO, "1.5 2.0"),
    ],
    ids=range(8),
)
def test_other_steps_see_the_final_types(job, data, steps, expected):
    job.write(data, steps).run(chunk_bytes=20_000)
    assert (
        pl.read_csv(job.output, infer_schema=False).select(pl.col("^[nN]$")).to_series().to_list() == expected.split()
    )


def test_bad_rows_are_reported_as_without_inference(job):
    job.write(PADDED + "2.5,y\n3,y,z\n", AUTO)
    with pytest.raises(DataError, match="line 303"):
        job.run(chunk_bytes=20_000)
    report = job.write(None, AUTO, rejects={"table": "bad.csv"}).run(chunk_bytes=20_000)
    assert (report.rows_rejected, job.output.read_text()[-6:]) == (1, "2.5,y\n")
    assert len((job.path / "bad.csv").read_text().splitlines()) == 2


@pytest.mark.parametrize(
    ("name", "content", "types"),
    [
        ("in.csv", "a;b;c\n1.250,50;1.250;3,5\n", [pl.Decimal(18, 2), pl.String, pl.Float64]),
        ("in.jsonl", '{"a": "12", "b": "2031-01-30", "c": "true"}\n', [pl.String, pl.Date, pl.String]),
        ("in.parquet", None, [pl.String, pl.String]),
    ],
)
def test_a_copy_infers_only_what_the_format_could_not_say(tmp_path, cluster, name, content, types):
    source, output = tmp_path / name, tmp_path / "out.parquet"
    source.write_text(content) if content else pl.DataFrame({"a": ["12"], "b": ["2031-01-30"]}).write_parquet(source)
    run_job(CopyRequest(str(source), str(output)).copies()[0].job, cluster)
    assert pl.read_parquet(output).dtypes == types


@pytest.mark.parametrize("seed", range(3))
def test_the_fast_paths_agree_with_judging_each_value(seed):
    rng = random.Random(seed)

    def number():
        digits = ["".join(rng.choices("0123456789", k=rng.choice([0, 1, 1, 2, 2, 3, 7, 8, 14, 17]))) for _ in "ab"]
        usual = rng.choice(["", "", "-"]) + rng.choice([".", ".", ",", ""]).join(digits)
        odd = [f"+{usual}", f"{usual}-", f"{usual}e3", f" {usual}", repr(rng.random()), *MISSING_MARKERS[:2]]
        return usual if rng.random() < 0.8 else rng.choice(odd)

    texts = ["1.9", "1.10", "2.20", "101,102,103", *(text for _ in range(400) if (text := number()))]
    data = native.padded(["".join(f"{text}\n" for text in texts).encode()])
    cells = native.Cells(data, native.Dialect(1, "|").native(), 0, len(data), len(data), True)
    for batch in (Batch({"a": LazyColumn(STR, cell=0)}, len(texts), cells=cells), Batch.of({"a": pl.Series(texts)})):
        for candidate in {*Evidence().proposed_by("1.25"), *Evidence().proposed_by("1,25")}:
            expected = {text for text in texts if text.strip() and not candidate.fits(text)} - set(MISSING_MARKERS)
            trial = try_candidate(batch, "a", candidate)
            assert set(trial.misfits) == expected
            for text, value in zip(texts, trial.values, strict=True):
                if candidate.type.is_number and candidate.fits(text):
                    assert Decimal(str(value)) == Decimal(candidate.plain(text))
        for start in range(0, 120, 2):
            pair = texts[start : start + 2]
            one_by_one = Evidence().with_value(pair[1]).with_value(pair[0]).standing
            assert weigh(batch.slice(start, start + 2), "a", Evidence())[0].standing == one_by_one
            assert Evidence().with_values(pair).standing == one_by_one
