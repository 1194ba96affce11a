"""A run's time and id, and `backfill`."""

import json
from datetime import UTC, datetime

import pytest

from brewery.errors import JobErrors

NIGHTLY = {"type": "schedule", "cron": "30 0 * * *", "timezone": "Europe/Paris"}
STAMPING = [{"calculate": {"columns": {"at": "now()", "day": "today()", "same": "today() == {{ run:date }}"}}}]


def backfill(flow, first, last, *flags):
    return flow.command("workflow", "backfill", "--from", first, "--to", last, *flags)


def test_a_resumed_run_keeps_its_time_and_id(flow):
    before = datetime.now(UTC).replace(microsecond=0)
    flow.write({"a": {"bash": "echo {{ run:id }} {{ run:date }} {{ run:time }} >>trace; false"}}).run()
    flow.run(resume=True)
    flow.run(resume=True)
    flow.run()
    first, second, third, fresh = map(str.split, flow.read("trace").splitlines())
    assert first == second == third and (first[0], fresh[0]) == ("1", "4")
    assert before <= datetime.fromisoformat(first[2]) <= datetime.now(UTC) and first[2].startswith(first[1])
    assert len({run.run_time for run in flow.history.runs()}) == 2


def test_a_job_alone_has_them_too(flow, monkeypatch):
    flow.add_job(output="{{ run:id }} {{ run:date }}.csv", steps=STAMPING)
    assert flow.command("run", "copy").returncode == 1
    flow.put("copy/in.csv", "n\n1\n")
    assert flow.command("run", "copy", "--resume").returncode == flow.command("run", "copy").returncode == 0
    fresh, _, failed = json.loads(flow.command("history", "copy", "--json").stdout)
    for run in (fresh, failed):
        at = datetime.fromisoformat(run["run_time"])
        row = flow.read(f"copy/{run['id']} {at.date()}.csv").splitlines()[1].split(",")
        assert [datetime.fromisoformat(row[1]), *row[2:]] == [at, str(at.date()), "True"]
    monkeypatch.setenv("BREWERY_HISTORY", "off")
    assert flow.command("run", "copy").returncode == 0 and len(list(flow.path.glob("copy/x*.csv"))) == 1


def test_a_key_that_is_read_before_the_run_cannot_use_its_time(flow):
    with pytest.raises(JobErrors, match="before there is a run"):
        flow.write({"a": {"log": {}}}, description="{{ run:date }}").load()


def test_backfill_runs_the_missed_times_in_order_and_stops_at_a_failure(flow):
    flow.put("copy/in.csv", "n\n1\n")
    flow.add_job(mode="append", steps=STAMPING)
    flow.put("2024-03-31", "")
    steps = {"note": {"bash": "echo {{ run:time }} >>trace"}}
    steps["gate"] = {"bash": "[ ! -e {{ run:date }} ]", "depends_on": "note"}
    flow.write(steps | {"load": {"job": "copy", "depends_on": "gate"}}, trigger=NIGHTLY)
    days = "2024-03-30", "2024-04-01"
    failed = backfill(flow, *days)
    assert failed.returncode == 1 and "1/3 missed times OK" in failed.stderr
    (flow.path / "2024-03-31").unlink()
    assert backfill(flow, *days, "--resume").returncode == 0
    times = ["2024-03-30T00:30:00+01:00", "2024-03-31T00:30:00+01:00", "2024-04-01T00:30:00+02:00"]
    assert flow.read("trace").split() == times
    assert flow.read("copy/out.csv").splitlines()[1:] == [
        "1,2024-03-29 23:30:00+00:00,2024-03-30,True",
        "1,2024-03-30 23:30:00+00:00,2024-03-31,True",
        "1,2024-03-31 22:30:00+00:00,2024-04-01,True",
    ]
    assert json.loads(backfill(flow, *days, "--dry-run", "--json").stdout)["times"] == []
    assert json.loads(backfill(flow, *days, "--dry-run", "--json", "--again").stdout)["times"] == times


@pytest.mark.parametrize(
    ("first", "last", "count"), [("2024-10-27", "2024-10-27", 25), ("2999-01-01", "9999-12-31", 0)]
)
def test_backfill_takes_a_repeated_hour_twice_and_no_future_time(flow, first, last, count):
    flow.write({"a": {"log": {}}}, trigger={**NIGHTLY, "cron": "30 * * * *"})
    assert len(json.loads(backfill(flow, first, last, "--dry-run", "--json").stdout)["times"]) == count


@pytest.mark.parametrize(
    ("trigger", "last", "message"),
    [(None, "2024-01-02", "has no schedule"), (NIGHTLY, "2024-01-01", "is before --from")],
)
def test_backfill_refuses_what_has_no_times(flow, trigger, last, message):
    refused = backfill(flow.write({"a": {"log": {}}}, trigger=trigger), "2024-01-02", last)
    assert refused.returncode and message in refused.stderr


@pytest.mark.parametrize(
    ("output", "mode", "overwrites"),
    [
        ("{{ param:item }}.csv", "replace", True),
        ("{{ param:item }} {{ run:date }}.csv", "replace", False),
        ("out.csv", "append", False),
    ],
)
def test_a_backfill_overwrites_what_a_later_time_loaded_only_on_request(flow, output, mode, overwrites):
    flow.put("copy/in.csv", "n\n1\n")
    flow.add_job(output=output, mode=mode)
    flow.write({"load": {"job": "copy", "for_each": {"items": ["eu"]}}}, trigger=NIGHTLY).run()
    days = "2024-01-01", "2024-01-02"
    first = backfill(flow, *days)
    assert (first.returncode, "--overtaken-by 1" in first.stderr) == (overwrites, overwrites)
    assert len(flow.history.runs()) == (1 if overwrites else 3)
    assert backfill(flow, *days, "--overtaken-by", 1).returncode == 0 and len(flow.history.runs()) == 3
