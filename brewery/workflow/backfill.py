"""Finds the times of a schedule that no run has served, for `backfill` and for a schedule that catches up."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from datetime import date, datetime, time
from itertools import takewhile
from pathlib import Path

from brewery.errors import JobError, Place
from brewery.manifest.project import shown_name
from brewery.workflow.history.reader import History
from brewery.workflow.history.records import MAX_ID, RunRecord, history_root
from brewery.workflow.model import Workflow
from brewery.workflow.times import due_times, zone_of


def missed_times(workflow: Workflow, first: date, last: date, *, again: bool = False) -> dict[datetime, int | None]:
    """The past times on these days whose last run did not succeed, in order, each with that run's number if it had one.

    With `again`, all the times.
    """
    history = History(history_root(workflow.file.parent))
    runs = {} if again else newest_by_time(history, workflow.file, workflow.scope.env, workflow.options.params)
    found = {due: runs.get(due.timestamp()) for due in _times_between(workflow, first, last)}
    return {due: run.id if run else None for due, run in found.items() if not run or run.state != "succeeded"}


def _times_between(workflow: Workflow, first: date, last: date) -> Iterator[datetime]:
    """Days are those of the schedule's zone. A time has a fixed offset, so that those of a repeated hour differ."""
    trigger = workflow.trigger
    if not (trigger and trigger.type == "schedule"):
        hint = 'Give it one, such as trigger: {type: schedule, cron: "0 0 * * *"}.'
        raise JobError(
            "the workflow has no schedule, so it has no times to fill", Place(shown_name(workflow.file)), hint
        )
    zone = zone_of(trigger)
    start, end = datetime.combine(first, time.min, zone), datetime.combine(last, time.max, zone)
    until = min(end.timestamp(), datetime.now(zone).timestamp())
    due = takewhile(lambda due: due <= until, due_times(trigger, start.timestamp() - 1))
    return (datetime.fromisoformat(datetime.fromtimestamp(each, zone).isoformat()) for each in due)


def newest_by_time(
    history: History, file: Path, env: str | None, params: Mapping[str, object]
) -> dict[float, RunRecord]:
    """For each time, the newest run of a workflow that had this environment and at least these parameters."""
    runs = reversed(history.runs(file, limit=MAX_ID))
    return {run.stamp.time.timestamp(): run for run in runs if run.state != "invalid" and run.had(env, params)}
