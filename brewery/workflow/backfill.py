"""Finds the times of a schedule that no run has served, for `backfill` and for a schedule that catches up."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date, datetime, time
from functools import partial
from itertools import takewhile
from pathlib import Path

from brewery.errors import NOWHERE, JobError, Place
from brewery.manifest.document import YamlNode, node_of
from brewery.manifest.options import RunStamp
from brewery.manifest.problems import Problems
from brewery.manifest.project import shown_name
from brewery.manifest.scope import Scope, substitute
from brewery.manifest.sections import read_sections
from brewery.workflow.history.reader import History
from brewery.workflow.history.records import MAX_ID, RunRecord, history_root
from brewery.workflow.model import Workflow, all_steps
from brewery.workflow.times import due_times, zone_of


def missed_times(workflow: Workflow, first: date, last: date, *, again: bool = False) -> dict[datetime, int | None]:
    """The past times on these days whose last run did not succeed, in order, each with that run's number if it had one.

    With `again`, all the times.
    """
    history = History(history_root(workflow.file.parent))
    runs = {} if again else newest_by_time(history, workflow.file, workflow.scope.env, workflow.options.params)
    found = {due: runs.get(due.timestamp()) for due in _times_between(workflow, first, last)}
    return {due: run.id if run else None for due, run in found.items() if not run or run.state != "succeeded"}


def refuse_overwriting(workflow: Workflow, times: Sequence[datetime], confirmed: Collection[int]) -> None:
    """Raise if runs for these times would overwrite what a run for a later time has loaded, unless confirmed."""
    overwritten_at = _Overwritten(workflow).at
    first_due: dict[str, datetime] = {}
    for due in times:
        for target in overwritten_at(RunStamp(due)):
            first_due.setdefault(target, due)
    history, repeated = History(history_root(workflow.file.parent)), set(times)
    for run in history.runs(workflow.file, limit=MAX_ID) if first_due else ():
        stamp = run.stamp
        if not run.id or run.env != workflow.scope.env or stamp.time <= times[0] or stamp.time in repeated:
            continue
        is_newer = any(first_due.get(target, stamp.time) < stamp.time for target in overwritten_at(stamp))
        if is_newer and (run.state == "running" or history.has_loaded(run.id)):
            if run.id in confirmed:
                return
            message = f"run {run.id} has loaded a later time, so this backfill may write older data over newer"
            hint = (
                f"Nothing was run. To go ahead, pass --overtaken-by {run.id}, and afterwards run the later times again."
            )
            raise JobError(message, hint=hint)


class _Overwritten:
    """Tells apart the places where a workflow's jobs replace or update rows. A place may be named after the run."""

    def __init__(self, workflow: Workflow) -> None:
        self._destinations = [
            (folder, scope, node)
            for folder, scope in filter(None, workflow.jobs)
            for _, node in YamlNode(read_sections(folder, workflow.options, Problems()), NOWHERE).entries()
            if (load := node.get("load")) and (mode := load.get("mode")) and mode.text != "append"
        ]
        # Nothing is known of a called project, or of a job that only the run can name.
        self._has_unknown = None in workflow.jobs or any(step.kind == "project" for step in all_steps(workflow))

    def at(self, stamp: RunStamp) -> Iterator[str]:
        yield from ["unknown"] * self._has_unknown
        for folder, scope, node in self._destinations:
            yield f"{folder} {substitute(node, partial(self._look_up, scope.during(stamp)), Problems()).plain()}"

    @staticmethod
    def _look_up(scope: Scope, kind: str, name: str) -> YamlNode:
        return scope.look_up(kind, name) if kind == "run" else node_of(f"{kind}:{name}", NOWHERE)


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
