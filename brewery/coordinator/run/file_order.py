"""The order of an upsert's files, which decides the row that wins.

Files are taken by name, with numbers by their value. Names can mislead, as `thursday` and `wednesday` do, and so can
times, after a bulk copy. So an incremental load stops if the two disagree about files that share a key.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING

from brewery.connectors.base import Reader
from brewery.errors import DataError, Place
from brewery.plan.job import Job

if TYPE_CHECKING:
    from brewery.coordinator.run.keys import DryRun
    from brewery.storage.inputs import Input

_TOGETHER_S = 600
"""Files that were written within this time count as one delivery, whose times say nothing of its order."""


def open_in_order(job: Job) -> Reader:
    """Open the job's own source."""
    if any(each.load.mode in ("upsert", "scd2") for each in job.destinations):
        from brewery.connectors.files.paths import in_load_order
        from brewery.connectors.files.source import FileSource

        if isinstance(job.source, FileSource):
            return job.source.open(job.folders, in_load_order)
    return job.source.open(job.folders)


def open_some(job: Job, reader: Reader, labels: Collection[str]) -> Reader:
    """Open some of a reader's files again, with its columns."""
    from brewery.connectors.files.paths import in_load_order
    from brewery.connectors.files.source import FileSource

    def choose(found: Sequence[Input]) -> Sequence[Input]:
        return in_load_order([each for each in found if _path(each) in chosen])

    assert isinstance(job.source, FileSource)
    chosen = {_path(each) for each in reader.inputs or () if each.label in labels}
    return job.source.open(job.folders, choose, {name: column.type for name, column in reader.schema.items()})


def refuse_unsure_order(job: Job, reader: Reader, dry_run: DryRun) -> None:
    load = job.destinations[-1].load
    if job.source.incremental != "files" or load.mode not in ("upsert", "scd2") or getattr(load, "newer_by", None):
        return
    times = {each.label: each.modified_s for each in reader.inputs or () if each.modified_s}
    is_in_order = all(
        latest - time <= _TOGETHER_S
        for latest, time in zip(accumulate(times.values(), max), times.values(), strict=True)
    )
    if is_in_order or any(step.op == "sort" for step, _ in job.steps):
        return
    from brewery.coordinator.run.keys import KeySurvey

    newest: dict[tuple[str, ...], str] = {}
    winners: dict[tuple[str, ...], str] = {}
    for key, place in KeySurvey(job, dry_run).loaded(partial(open_some, job, reader, times)).repeated().placed():
        if place.file in times:
            winners[key] = place.file
            newest[key] = max(newest.get(key, place.file), place.file, key=times.__getitem__)
    for key, winner in winners.items():
        if times[newest[key]] - times[winner] > _TOGETHER_S:
            message = f"this file shares a key with {newest[key]}, and is later by its name, but earlier by its time"
            hint = "Set `load.newer_by` to a column that tells the newer row, or name the files in their order."
            raise DataError(message, Place(winner), hint)


def _path(input: Input) -> str:
    """A member of an archive can only be chosen along with the others."""
    return input.container.path if input.container else input.label
