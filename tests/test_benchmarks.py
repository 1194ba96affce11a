"""The benchmarks' own logic. No time is judged."""

from contextlib import nullcontext
from dataclasses import replace
from importlib.metadata import distributions
from pathlib import Path

import pytest

from benchmarks import report
from benchmarks.case import Job
from benchmarks.cases import groups, h2o, named
from benchmarks.compare import MismatchError, compare
from benchmarks.contenders import Program
from benchmarks.growth import Growth, Measure
from benchmarks.interfaces import through
from benchmarks.race import Result, race
from brewery.connectors import DESTINATIONS, SOURCES
from brewery.steps import STEPS

CASES = [case for members in groups().values() for case in members]


def test_every_step_and_connector_has_a_case():
    steps = {name for case in CASES for step in case.steps for name in step}
    sources = {SOURCES[each.source(Path())["type"]] for case in CASES for each in case.inputs.values()}
    destinations = {DESTINATIONS[case.output.destination(Path("out"))["type"]] for case in CASES}
    assert (steps, sources, destinations) == (set(STEPS), set(SOURCES.values()), set(DESTINATIONS.values()))


def test_interfaces_race_the_same_peer(tmp_path):
    case = through(*named(["join"]), ["job", "workflow", "api"])
    result = race(Job.create(case, tmp_path, 1e-5), 1, ["brewery", "workflow", "api", "polars"])
    assert (result.error, list(result.ratios)) == (None, ["job", "workflow", "api"])


@pytest.mark.parametrize(
    ("name", "text", "error"),
    [("peer", '"a"\n1\n', None), ("api", '"a"\n1\n', "different bytes"), ("peer", "a\n2\n", "'1' against '2'")],
)
def test_a_peer_needs_the_same_values_and_an_interface_the_same_bytes(tmp_path, name, text, error):
    writers = {"brewery": "a\n1\n", name: text}
    contenders = {
        name: Program(f"print({text!r}, end='', file=open('$output', 'w'))") for name, text in writers.items()
    }
    result = race(Job.create(replace(*named(["orders"]), contenders=contenders), tmp_path, 1e-7), 1)
    assert error in result.error if error else result.agreement == {name: "values"}


@pytest.mark.parametrize("name", ["tpch-q6-parquet", "tpch-q13-csv", "h2o-group-6-parquet", "h2o-join-3-csv"])
def test_published_jobs_agree_with_a_peer(tmp_path, name):
    if name.startswith("tpch") and not any(distributions(name="tpchgen-cli")):
        pytest.skip("The extra `bench` is not installed.")
    result = race(Job.create(*named([name]), tmp_path, 1e-4), 1, ["brewery", "duckdb"])
    assert (result.error, list(result.agreement)) == (None, ["duckdb"])


@pytest.mark.parametrize(("name", "key", "count"), [("1", "id1", 10), ("4", "id5", 10_000), ("5", "id3", 20_000)])
def test_nine_h2o_keys_in_ten_have_a_match(name, key, count):
    (case,) = named([f"h2o-join-{name}-csv"])
    left, right = (next(each.batches(0, each.row_count(20_000 / h2o.ROWS)))[key] for each in case.inputs.values())
    assert (left.n_unique(), right.n_unique(), len(right)) == (count, count, count)
    assert len(set(left) & set(right)) == 0.9 * count


@pytest.mark.parametrize(
    ("ordered_by", "rows", "agrees"),
    [
        (None, "a,1.0,1e-05 b,1.0000000000001,2.0 c,3.0,2.0", True),
        (None, "b,1.0,2.0 a,1.0,1e-05 c,3.0,2.0", False),
        (["sum"], "b,1.0000000000001,2.0 a,1.0,1e-05 c,3.0,2.0", True),
        (["sum"], "c,3.0,2.0 a,1.0,1e-05 b,1.0,2.0", False),
        (["sum"], "a,1.0,1e-05 c,1.0,2.0 b,3.0,2.0", False),
        ([], "c,3.0,2.0 a,1.0,1e-05 b,1.0,2.0", True),
        ([], "c,3.1,2.0 a,1.0,1e-05 b,1.0,2.0", False),
        ([], "c,3.0,2.0000000000001 a,1.0,1e-05 b,1.0,2.0", False),
        ([], "c,3.0,1e-05 a,1.0,2.0 b,1.0,2.0", False),
        ([], "c,3.0,2.0 a,1.0,1e-05 b,1.0,2.0 b,1.0,2.0", False),
    ],
)
def test_rows_may_move_only_where_the_order_is_free(tmp_path, ordered_by, rows, agrees):
    case = replace(*named(["orders"]), ordered_by=ordered_by, float_sums=["sum"])
    (first := tmp_path / "first.csv").write_text("key,sum,price\na,1.0,0.00001\nb,1.0,2.0\nc,3.0,2.0\n")
    (second := tmp_path / "second.csv").write_text("\n".join(["key,sum,price", *rows.split(), ""]))
    with nullcontext() if agrees else pytest.raises(MismatchError):
        assert compare(case, first, second) == "values"


def test_each_group_has_a_geometric_mean():
    results = [
        Result("tpch-q1-csv", None, 5, {"brewery": [1], "polars": [8]}),
        Result("tpch-q1-parquet", None, 5, {"brewery": [2], "polars": [1]}),
        Result("tpch-q2-csv", None, 5, error="it failed"),
    ]
    assert [[cell.strip() for cell in line.split("|")[1:-1]] for line in report.as_means(results).splitlines()[2:]] == [
        ["`tpch`", "job", "2 of 44", "2.00x", "0.50x, `tpch-q1-parquet`"],
        ["`tpch-csv`", "job", "1 of 22", "8.00x", "8.00x, `tpch-q1-csv`"],
        ["`tpch-parquet`", "job", "1 of 22", "0.50x", "0.50x, `tpch-q1-parquet`"],
    ]


def test_saved_results_make_one_table(tmp_path):
    results = [
        Result("raced", 2, 1000, {"brewery": [1, 2, 9], "api": [4], "polars": [6], "duckdb": [8]}),
        Result("alone", None, 5, {"api": [1.5]}),
        Result("broken", None, 5, error="it failed"),
    ]
    (saved := tmp_path / "saved.json").write_text(report.as_json(results, 1))
    lines = report.as_summary(list(report.load([saved]).values())).splitlines()
    assert [[cell.strip() for cell in line.split("|")[3:-1]] for line in lines[2:]] == [
        ["polars, 6.00 s", "3.00x", "1.50x"],
        ["-", "-", "1.50 s"],
        ["-", "FAILED", "FAILED"],
    ]
    assert "2x MISSED by api" in report.as_markdown(results)


@pytest.mark.parametrize(
    ("name", "seconds", "peak", "verdicts", "fails"),
    [
        ("orders", (1.1, 2.0), 110, ("linear or better", "flat"), False),
        ("orders", (1.1, 3.0), 110, ("STEEPER", "flat"), True),
        ("orders", (0.99, 1.2), 110, ("too short to tell", "flat"), False),
        ("orders", (0.99, 3.0), 110, ("STEEPER", "flat"), True),
        ("orders", (1.1, 2.0), 170, ("linear or better", "up by under 100 MB"), False),
        ("orders", (1.1, 2.0), 300, ("linear or better", "GROWING"), True),
        ("sort", (1.1, 2.0), 300, ("linear or better", "within the limit"), False),
        ("sort", (1.1, 2.0), 600, ("linear or better", "OVER THE LIMIT"), True),
    ],
)
def test_verdicts_on_growth(name, seconds, peak, verdicts, fails):
    measures = Measure(1, 1.0, 90e6), Measure(100, seconds[0], 100e6), Measure(1000, seconds[1], peak * 1e6)
    growth = Growth(*named([name]), *measures, limit_bytes=500e6)
    assert ((growth.time_verdict, growth.memory_verdict), growth.fails) == (verdicts, fails)
