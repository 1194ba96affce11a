"""The benchmarks' own logic. No time is judged."""

from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks import report
from benchmarks.case import Job
from benchmarks.cases import groups, named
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
