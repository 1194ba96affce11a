"""Cron triggers, with the time given by the test."""

import os
import subprocess
import sys
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from itertools import takewhile

import pytest

from brewery.coordinator.run.report import Settings
from brewery.server.launcher import Launcher
from brewery.server.schedule import Scheduler
from brewery.server.workspace import Workspace
from brewery.workflow.history.reader import History
from brewery.workflow.model import Trigger
from brewery.workflow.times import due_times

HOURLY = {"type": "schedule", "cron": "0 * * * *"}


def at(time, day="2030-01-01"):
    return datetime.fromisoformat(f"{day}T{time}Z").timestamp()


@pytest.fixture
def scheduler(project, cluster):
    """Makes the scheduler of a server that starts at a given time."""
    with ExitStack() as cleanup:

        def make(time):
            workspace = Workspace(project.root)
            launcher = cleanup.enter_context(closing(Launcher(workspace, cluster, Settings())))
            return Scheduler(workspace, launcher, at(time))

        yield make


def states(project):
    history = History(project.root)
    project.until(lambda: not history.runs(state="running"))
    return [run.state for run in history.runs()]


@pytest.mark.parametrize(
    ("cron", "zone", "day", "expected"),
    [
        ("0 9 * * *", "Asia/Kolkata", "2030-01-01", ["03:30"]),
        ("30 2 * * *", "America/New_York", "2030-03-09", ["07:30"]),
        ("30 2 * * *", "America/New_York", "2030-03-10", ["07:00"]),  # There is no 2:30, so at 3:00.
        ("0,30 2,3 * * *", "America/New_York", "2030-03-10", ["07:00", "07:30"]),
        ("30 2 * * *", "America/New_York", "2030-03-11", ["06:30"]),
        ("30 1 * * *", "America/New_York", "2030-11-03", ["05:30"]),  # 1:30 comes twice.
        ("30 1 * * *", "America/New_York", "2030-11-04", ["06:30"]),
        *(
            ("30 * * * *", "America/New_York", day, [f"{hour:02}:30" for hour in range(24)])
            for day in ("2030-03-10", "2030-11-03")
        ),
    ],
)
def test_daylight_saving(cron, zone, day, expected):
    """Asked afresh in each minute of a day in UTC, as the scheduler does."""
    trigger = Trigger(type="schedule", cron=cron, timezone=zone)
    ticks = [at("00:00", day) + 60 * minute + 0.2 for minute in range(24 * 60)]
    fired = [now for now in ticks if next(due_times(trigger, now - 60)) <= now]
    assert [f"{datetime.fromtimestamp(now, UTC):%H:%M}" for now in fired] == expected


@pytest.mark.parametrize(
    ("cron", "days"),
    [
        ("0 12 * * 0", [6, 13, 20, 27]),
        ("0 12 * * 7", [6, 13, 20, 27]),
        ("0 12 1 * sun", [1, 6, 13, 20, 27]),
        ("0 12 */2 * sun", [13, 27]),
        ("0 12 L * *", [31]),
    ],
)
def test_days_are_counted_as_cron_does(cron, days):
    """January 2030 starts on a Tuesday."""
    times = due_times(Trigger(type="schedule", cron=cron), at("00:00"))
    january = takewhile(lambda time: time < at("00:00", "2030-02-01"), times)
    assert [datetime.fromtimestamp(time, UTC).day for time in january] == days


def test_time_zones_need_no_database_on_the_system():
    script = "from brewery.workflow.model import Trigger; Trigger(timezone='Europe/Paris')"
    subprocess.run([sys.executable, "-c", script], env={**os.environ, "PYTHONTZPATH": ""}, check=True)


@pytest.mark.parametrize(
    ("servers", "runs"),
    [
        pytest.param([("09:30", ["09:59:59"])], 0, id="not yet"),
        pytest.param([("09:30", ["10:00", "10:01", "11:00"])], 2, id="each time"),
        pytest.param([("09:30", ["10:00"]), ("10:00:20", ["10:00:20"])], 1, id="restart after firing"),
        pytest.param([("09:30", ["09:59"]), ("10:00:20", ["10:00:20"])], 1, id="restart across the time"),
        pytest.param([("10:05", ["10:05"])], 0, id="missed while down"),
        pytest.param([("09:30", ["10:00"]), ("09:30", ["10:00", "11:00"])], 2, id="two servers"),
        pytest.param([("09:30", ["15:10"])], 1, id="machine slept"),
        pytest.param([("09:30", ["10:00", "09:58", "10:00"])], 1, id="clock set back"),
    ],
)
def test_each_time_fires_once(project, scheduler, servers, runs):
    project.workflow("a", "true", trigger=HOURLY)
    for start, ticks in servers:
        server = scheduler(start)
        for tick in ticks:
            server.tick(at(tick))
            seen = states(project)
    assert seen == ["succeeded"] * runs


def test_a_time_is_skipped_while_a_run_goes_on(project, scheduler):
    project.workflow("a", "until [ -e go ]; do sleep 0.02; done", trigger=HOURLY)
    first, second = scheduler("09:30"), scheduler("09:30")
    first.tick(at("10:00"))
    first.tick(at("11:00"))
    second.tick(at("12:00"))
    project.write("go", "")
    assert states(project) == ["succeeded"]
    first.tick(at("13:00"))
    assert states(project) == ["succeeded"] * 2


def test_a_broken_workflow_records_why_and_the_others_fire(project, scheduler):
    project.write("workflows/a.yaml", "workflow: [")
    project.workflow("b", {"name": "job", "type": "job", "job": "nowhere"}, trigger=HOURLY)
    project.workflow("c", "true", trigger=HOURLY)
    scheduler("09:30").tick(at("10:00"))
    assert states(project) == ["succeeded", "invalid"]


def test_the_server_follows_its_clock_and_an_edited_trigger(project):
    project.workflow("a", "true")
    assert project.serve().get("workflows")[0]["next_run_at"] is None
    project.workflow("a", "true", trigger=HOURLY)
    assert project.get("workflows")[0]["next_run_at"] == at("01:00")
    project.now = at("01:00")
    (run,) = project.until(lambda: project.get("runs"))
    assert (run["trigger"], project.ended(run["id"])["state"]) == ("schedule", "succeeded")


def test_a_scheduled_run_has_the_time_that_was_due(project, scheduler):
    trigger = {"type": "schedule", "cron": "0 5 * * *", "timezone": "Pacific/Auckland"}
    project.workflow("a", "echo {{ run:date }} {{ run:time }} >seen", trigger=trigger)
    scheduler("15:00").tick(at("16:07"))
    assert states(project) == ["succeeded"]
    assert (project.root / "seen").read_text() == "2030-01-02 2030-01-02T05:00:00+13:00\n"


def test_a_schedule_catches_up_in_order_after_the_server_was_down(project, scheduler):
    project.workflow("a", "echo {{ run:time }} >>seen", trigger={**HOURLY, "catch_up": True})
    scheduler("09:30").tick(at("09:30"))
    assert states(project) == []
    project.now = at("12:10")
    project.serve().until(lambda: len(project.get("runs", state="succeeded")) == 3)
    assert (project.root / "seen").read_text().split() == [f"2030-01-01T{hour}:00:00+00:00" for hour in (10, 11, 12)]


def test_catching_up_waits_for_a_broken_workflow_to_be_mended(project, scheduler):
    trigger, server = {**HOURLY, "catch_up": True}, scheduler("09:30")
    project.workflow("a", {"name": "job", "type": "job", "job": "nowhere"}, trigger=trigger)
    server.tick(at("10:00"))
    project.workflow("a", "true", trigger=trigger)
    server.tick(at("11:30"))
    assert states(project) == ["succeeded"] and History(project.root).run(1).stamp.time.hour == 10
