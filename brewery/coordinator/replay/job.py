"""Sorts the rejects by dialect, has each lot loaded, and leaves in the file those that are not."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import cache, partial
from itertools import groupby
from time import perf_counter
from typing import Any

from brewery.cancellation import cancellable
from brewery.connectors.base import Reader
from brewery.connectors.files.pieces import RecordOrigin
from brewery.connectors.files.records import RecordFormat
from brewery.connectors.files.source import FileSource
from brewery.connectors.incremental import NothingNew
from brewery.coordinator.cluster.executor import Executor
from brewery.coordinator.rejects.dialects import Dialects, RejectedFile
from brewery.coordinator.rejects.entries import HEADER, Reject, read_rejects
from brewery.coordinator.rejects.places import existing_rejects, rejects_output
from brewery.coordinator.rejects.samples import SampledReader
from brewery.coordinator.replay.later_rows import LaterRows
from brewery.coordinator.replay.load import MEND_SOURCE, Mended, Open, ReplayLoad, first_lines
from brewery.coordinator.run.job import run_dry, run_increment
from brewery.coordinator.run.report import Report, Settings, Watcher, Written
from brewery.coordinator.state.increments import obstacle_to_state
from brewery.coordinator.state.replays import Position, RecordKey, Replays
from brewery.declarations.secrets import mask, masking_errors
from brewery.errors import DataError, JobError, Place
from brewery.plan.job import Job
from brewery.schema import Type
from brewery.storage.existing import Existing

_ESCAPED_BYTE = re.compile(r"\\x[89a-f][0-9a-f]")
"""How the rejects show a byte that is not UTF-8."""
_LOAD_NUMBER = re.compile(r" \(\d+\)$")
"""How the rejects tell apart the loads of one file."""
_UNKNOWN = "are from a second source, another job or an earlier release, or their `file` or `line` was changed"
_UNCOMMITTED = "are from a run that did not finish, so run the job first"
_SUPERSEDED = (
    "are from a file that has been reloaded since, or whose load was undone. "
    "Delete those that another load covers, and pass --overwrite for the rest"
)
_UNCHECKED = "replaced a stored row. Their run's files cannot be read again, so a later line may have had their key"
_COMPUTED = "hold what a step made of a record, so they cannot be read again"
_NOT_ONE = "do not hold exactly one record. Give each a row, with a `line` of its own"
_MEND_ROWS = "Mend those rows in the source, and give each a later cursor value. The next run then loads them."
_UNDECODED = "still have a byte that is not text, such as \\xe9"


def replay_job(
    job: Job, executor: Executor, settings: Settings, watcher: Watcher | None = None, *, overwrite: bool = False
) -> Report:
    """`rows_rejected` counts the records that stay in the rejects file.

    `overwrite` loads a record although a later row with its key, or a later version of its file, may have replaced it.
    """
    started = perf_counter()
    with cancellable(), masking_errors(job.secrets):
        report = _Replay(_appending(job), executor, settings, watcher, overwrite=overwrite).run()
    report.brewers, report.seconds = executor.brewers, perf_counter() - started
    return report


def _appending(job: Job) -> Job:
    """The same job, made to keep the destination's rows. Raises if it cannot be replayed."""
    destination, source = job.destination, job.source
    if not (job.rejects and destination):
        raise JobError("this job has no rejects to replay", hint="Name a file for them in `pipeline.rejects`.")
    if not (isinstance(source, FileSource) and source.rereads_records):
        message = f"only records of CSV and JSON files can be replayed, and this source is {source.type}"
        has_cursor = source.incremental and source.incremental != "files"
        raise JobError(message, Place(source.describe()), _MEND_ROWS if has_cursor else MEND_SOURCE)
    if place := next((place for step, place in job.steps if step.infers_types), None):
        hint = "Name the types in the `cast` step; `brewery describe` prints them."
        raise JobError("this job cannot be replayed, since it infers its types from all rows", place, hint)
    mode = "append" if destination.load.mode.startswith("replace") else destination.load.mode
    load = destination.load.model_copy(update={"mode": mode, "atomic": True})
    job = replace(job, destination=destination.model_copy(update={"load": load}))
    if obstacle := obstacle_to_state(job):
        raise JobError(f"this job cannot be replayed: {obstacle[0]}", Place(destination.describe()), MEND_SOURCE)
    return job


class _Replay:
    def __init__(
        self, job: Job, executor: Executor, settings: Settings, watcher: Watcher | None, *, overwrite: bool
    ) -> None:
        assert isinstance(job.source, FileSource)
        self._overwrite = overwrite
        self._job, self._source, self._engine = job, job.source, (executor, settings, watcher)
        self._target = mask(job.destinations[-1].describe(), job.secrets)
        self._report = Report(job.name, outputs=[Written(self._target, 0, job.destination_name)])
        self._rejects = existing_rejects(job)
        self._staying: Counter[str] = Counter()
        self._loaded: set[RecordKey] = set()
        self._loaded_before = self._loaded_by_runs = self._unchecked = 0
        self._still_bad: dict[Reject, Reject] = {}

    def run(self) -> Report:
        with closing(rejects_output(self._job, append=False)) as output:
            rejects = self._read(output.existing)
            if not all(file.id for file in self._dialects.files.values()):
                self._dialects.choose_ids()
        self._require_one_each(rejects)
        try:
            # Neighbours only, so that the rows keep their order, on which an upsert depends.
            for key, lot in groupby(self._readable(rejects), lambda each: each[0].dialect):
                self._load(self._dialects.dialect(key), list(lot))
        except BaseException as error:
            if rows := self._report.rows_written:
                error.add_note(f"{rows:,} mended row(s) were loaded before this. They will not be loaded again.")
            raise
        report = self._report
        report.rows_rejected = self._tidy() if self._loaded or self._still_bad else len(rejects)
        report.notes += [f"{count:,} reject(s) {why}" for why, count in self._staying.items()]
        if self._loaded_before:
            report.notes.append(f"{self._loaded_before:,} record(s) were loaded by an earlier replay")
        if self._loaded_by_runs:
            report.notes.append(f"{self._loaded_by_runs:,} record(s) were loaded when a run read their file again")
        if self._unchecked:
            report.notes.append(f"{self._unchecked:,} record(s) {_UNCHECKED}")
        if not rejects:
            report.notes.append(f"there are no rejects in {self._rejects.label}")
        report.notes = list(dict.fromkeys(report.notes))
        return report

    def _read(self, file: Existing) -> list[Reject]:
        """Call it with the file open for writing, so that no run is between the rejects and their dialects."""
        file.refresh()
        self._dialects = Dialects(file)
        self._dialects.load()
        return read_rejects(file)

    def _require_one_each(self, rejects: Sequence[Reject]) -> None:
        """A record is listed twice if two of its rows were bad."""
        records: dict[RecordKey, str] = {}
        for reject in rejects:
            if (key := self._key(reject)) and records.setdefault(key, reject.record) != reject.record:
                message = f"line {reject.line} of {reject.file} is listed twice, with different records"
                raise DataError(message, Place(self._rejects.label), "Keep one of them.")

    def _readable(self, rejects: Sequence[Reject]) -> Iterator[tuple[RejectedFile, Reject]]:
        computed = cache(lambda name: set(self._dialects.files[name].computed_lines))
        for reject in {self._key(each) or each: each for each in rejects}.values():
            if not self._key(reject):
                self._staying[_UNKNOWN] += 1
            elif int(reject.line) in computed(reject.file):
                self._staying[_COMPUTED] += 1
            elif "UTF-8" in reject.reason and _ESCAPED_BYTE.search(reject.record):
                self._staying[_UNDECODED] += 1
            else:
                yield self._dialects.files[reject.file], reject

    def _key(self, reject: Reject) -> RecordKey | None:
        file = self._dialects.files.get(reject.file)
        is_own = file and file.destination == self._target and re.fullmatch("[1-9][0-9]{0,17}", reject.line)
        return (file.id, int(reject.line)) if file and is_own else None

    def _load(self, dialect: dict[str, Any], lot: Sequence[tuple[RejectedFile, Reject]]) -> None:
        if dialect["type"] != self._source.type:
            self._staying[_UNKNOWN] += len(lot)
            return
        format = self._source.record_format(dialect["form"])
        with closing(self._job.destinations[-1].open_state(self._job.folders)) as store:
            state = Replays(self._job, store, {file.id for file in self._dialects.files.values()})
            if not (records := list(self._unloaded(lot, format, state))):
                return
            open = partial(self._open, format, dialect)
            records, positions = self._newest(state, records, open)
            if not records:
                return
            with closing(ReplayLoad(self._job, state, records, open)) as load:
                load.positions = positions
                self._report.rows_read += len(records)
                with suppress(NothingNew):
                    self._count(run_increment(load.job, *self._engine, load, load.rejects))
        for each in records:
            if bad := load.still_bad.get(each):
                column, reason = (mask(text or "", self._job.secrets) for text in (bad.column, bad.reason))
                self._still_bad[each.reject] = each.reject._replace(column=column, reason=reason)
            else:
                self._loaded.add(each.key)

    def _newest(self, state: Replays, records: list[Mended], open: Open) -> tuple[list[Mended], dict[str, Position]]:
        """Leave out the records that might overwrite a newer row. With `newer_by`, the destination sees to that."""
        declared = self._job.destinations[-1].load
        if declared.mode == "append" or getattr(declared, "newer_by", None):
            return records, {}
        with closing(ReplayLoad(self._job, state, records, open)) as load:
            later = LaterRows(self._job, partial(run_dry, *self._engine[:2]), state, self._dialects.files, load)
        held = {} if self._overwrite else later.held()
        self._staying.update(held.values())
        self._unchecked += len(later.unchecked - held.keys())
        return [each for each in records if each not in held], later.positions(held)

    def _unloaded(
        self, lot: Sequence[tuple[RejectedFile, Reject]], format: RecordFormat, state: Replays
    ) -> Iterator[Mended]:
        passed = cache(lambda name: set(self._dialects.files[name].passed_lines))
        for file, reject in lot:
            key, text = (file.id, int(reject.line)), reject.record.rstrip("\r\n").encode() + b"\n"
            if key in state.records:
                self._loaded.add(key)
                self._loaded_before += 1
            elif not (file.is_loaded or file.digest in state.loaded_digests):
                self._staying[_UNCOMMITTED] += 1
            elif key[1] in passed(reject.file):
                self._loaded.add(key)
                self._loaded_by_runs += 1
            elif file.digest and file.digest not in state.loaded_digests and not self._overwrite:
                self._staying[_SUPERSEDED] += 1
            elif lines := format.lines_in(text):
                yield Mended(key, reject, text, lines)
            else:
                self._staying[_NOT_ONE] += 1

    def _open(
        self, format: RecordFormat, dialect: dict[str, Any], records: Sequence[Mended], label: str, cleanup: ExitStack
    ) -> Reader:
        reader = format.reader([each.text for each in records], label, cleanup)
        earlier = {name: Type.from_message(type) for name, type in dialect["columns"].items()}
        origins = [
            RecordOrigin(first_line, _LOAD_NUMBER.sub("", each.reject.file), each.key[1])
            for first_line, each in zip(first_lines(records), records, strict=False)
        ]
        return SampledReader(self._source.with_columns(reader, earlier, cleanup, origins), dialect["samples"])

    def _count(self, part: Report) -> None:
        report = self._report
        report.rows_written += part.rows_written
        report.rows_filtered += part.rows_filtered
        report.bytes_written += part.bytes_written
        report.outputs[0].rows = report.rows_written
        report.notes += part.notes

    def _tidy(self) -> int:
        """Return how many rejects stay. The file is read afresh, since a run or an edit may have changed it."""
        with closing(rejects_output(self._job, append=False)) as output:
            output.existing.is_extended = True
            listed = self._read(output.existing)
            staying = [self._still_bad.get(each, each) for each in listed if self._key(each) not in self._loaded]
            if staying != listed:
                data = "".join([HEADER, *(each.text() for each in staying)]).encode()
                output.write(output.compress(data) if output.compress else data)
                output.commit()
            if finished := {each.file for each in listed} - {each.file for each in staying}:
                self._dialects.forget(finished)
        return len(staying)
