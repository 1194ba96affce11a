"""The times of runs: when a schedule is due, and which time a run takes for its own."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo

from brewery.manifest.options import RunStamp
from brewery.workflow.model import Trigger, Workflow


def zone_of(trigger: Trigger | None) -> tzinfo:
    from zoneinfo import ZoneInfo

    return ZoneInfo(trigger.timezone) if trigger else UTC


def due_times(trigger: Trigger | None, after: float) -> Iterator[float]:
    if trigger and trigger.type == "schedule" and trigger.cron:
        from cronsim import CronSim

        for due in CronSim(trigger.cron, datetime.fromtimestamp(after, zone_of(trigger))):
            if due.timestamp() > after:  # In an hour that is repeated, CronSim also offers times of its first pass.
                yield due.timestamp()


def new_stamp(workflow: Workflow) -> RunStamp:
    """The time that the caller gave, or else the present, in the zone of the workflow's trigger."""
    time = workflow.options.run.time if workflow.options.run else datetime.now(UTC)
    return RunStamp(time.astimezone(zone_of(workflow.trigger)))
