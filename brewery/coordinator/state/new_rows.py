"""`incremental: {cursor, lag}`: tells which of a source's rows have not been loaded.

The state has a floor, which is the latest cursor value less the lag, and the marks of the rows loaded from there on.
The source is asked for the rows from the floor on, and brewers drop those whose marks are known. So a row that shares
the latest value, or commits late, is loaded once, and the state grows with the lag and not with the table.
"""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import compress
from typing import Any

from brewery.connectors.base import Reader
from brewery.connectors.incremental import Cursor, Since, seconds_in
from brewery.coordinator.state.feeds import Feed
from brewery.errors import JobError, Place
from brewery.ops.rows.unseen import FIRST, NOWHERE, BatchCursors, KeepUnseen, pack_marks, unpack_marks
from brewery.ops.work import Emitted
from brewery.piece import read_message
from brewery.plan.job import Job, PlacedStep
from brewery.plan.table import Table
from brewery.schema import STR, Schema, Type, find_column, require_column, title
from brewery.steps.base import InternalStep

_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_SERIAL_LAG = 1000
"""A sequence gives out its numbers before their rows commit."""
_TIME_LAGS = {"instant": "10m", "datetime": "70m", "text": "70m", "date": "1d"}
"""Times without a zone may be local, and then repeat an hour when the clocks go back."""


class NewRows(Feed):
    is_bound_to_source = True

    def __init__(self, job: Job) -> None:
        assert isinstance(job.source.incremental, Cursor) and job.destination
        self._job, self._declared, self._load = job, job.source.incremental, job.destination.load
        self.place, selection = job.source.origin(job.folders)
        self.source = hashlib.sha256(selection.encode(errors="replace")).hexdigest()[:32]
        self.steps = [PlacedStep(InternalStep(planner=self._plan), Place(step="incremental"))]
        self._batches: list[BatchCursors] = []

    def start(self, loaded: dict[str, Any]) -> None:
        if loaded and loaded.get("cursor", "").lower() != self._declared.cursor.lower():
            raise self._changed(f"the cursor {loaded['cursor']!r}" if "cursor" in loaded else "`incremental: files`")
        self._old = loaded
        self._latest: int | None = loaded.get("latest")
        self._floor: int | None = loaded.get("floor")
        self._seen = base64.b64decode(loaded["seen"]) if loaded else pack_marks([], [])

    def open(self) -> Reader:
        source, folders = self._job.source, self._job.folders
        self._primary_key = source.primary_key(folders)
        self._added_key: Sequence[str] = ()
        if not (self._primary_key or self._load.key):
            source = source.with_key()
            self._primary_key = self._added_key = source.primary_key(folders)
        if self._floor is None:
            return source.open(folders)
        return source.since(Since(self._old["cursor"], self._value(self._floor), self._old["form"])).open(folders)

    def loaded(self) -> dict[str, Any]:
        floor = self._new_floor()
        keys, positions = unpack_marks(self._seen)
        is_placed = list(map(NOWHERE.__ne__, positions))  # Rows with no value have been seen again, if they remain.
        keys, positions = list(compress(keys, is_placed)), list(compress(positions, is_placed))
        for cursors in self._batches:
            keys += cursors.keys
            positions += cursors.positions
        is_kept = list(map((FIRST if floor is None else floor).__le__, positions))
        seen = pack_marks(list(compress(keys, is_kept)), list(compress(positions, is_kept)))
        facts = {"cursor": self._cursor, "form": self._form, "key": self._key, "latest": self._latest, "floor": floor}
        return facts | {"seen": base64.b64encode(seen).decode()}

    def notes(self) -> list[str]:
        if self._floor is None:
            return []
        return [f"rows were looked for from {self._old['cursor']} {self._value(self._floor)} on"]

    def describe(self) -> dict[str, Any]:
        latest = None if self._latest is None else self._value(self._latest)
        if isinstance(latest, datetime) and self._old["form"] == "instant":
            latest = latest.replace(tzinfo=UTC)
        return {"cursor": self._declared.cursor, "last": latest.isoformat() if isinstance(latest, datetime) else latest}

    def _plan(self, table: Table) -> Table:
        self._batches.clear()  # A job that infers types may be planned, and run, again.
        cursor = require_column(self._declared.cursor, table.schema)
        key = self._key_in(table.schema)
        self._cursor, self._key = title(cursor), sorted(map(title, key))
        self._form = self._form_of(table.schema[cursor].type)
        if self._old and self._key != self._old["key"]:
            raise self._changed(f"the key {', '.join(self._old['key'])}")
        self._lag = self._lag_of(is_serial=key == [cursor])
        is_time = self._form != "int"
        # A time in the future is a mistake, or is in a zone ahead. To follow it would pass over the rows before it.
        now = (datetime.now(UTC).replace(tzinfo=None) - _EPOCH) // _MICROSECOND if is_time else NOWHERE - 1
        op = KeepUnseen(cursor, sorted(key), is_time, self._floor, self._seen, self._lag, now)
        return table.then(op, receiver=self._receive).without(self._added_key)

    def _key_in(self, schema: Schema) -> list[str]:
        for names in (self._primary_key, self._load.key):
            found = list(filter(None, (find_column(name, schema) for name in names)))
            if found and len(found) == len(names):
                return found
        hint = "Set `load.key` to columns of the source that identify a row."
        raise JobError("a cursor needs a key, to tell apart the rows that share a value", hint=hint)

    def _form_of(self, type: Type) -> str:
        """Where the values settle a column's type, one without values is text."""
        old = self._old["form"] if self._floor is not None else None
        if type == STR:
            return old if old == "int" else "text"
        if type.kind == "int" or (type.kind == "decimal" and not type.scale):
            form = "int"
        elif type.kind in ("date", "datetime"):
            form = "instant" if type.zone or type.offset_min is not None else type.kind
        else:
            message = f"a cursor must hold times or whole numbers, but this one has the type {type}"
            raise JobError(message, Place(column=self._cursor), "Choose another column, or convert it in a query.")
        if old and (old == "int") != (form == "int"):
            raise self._changed("a cursor of another type")
        return form

    def _lag_of(self, *, is_serial: bool) -> int:
        lag = self._declared.lag
        if self._form != "int":
            return int(seconds_in(str(lag or _TIME_LAGS[self._form])) * 10**6)
        if lag and not str(lag).isdigit():
            raise JobError(f"the cursor holds whole numbers, so `lag` must be one, and not {lag}")
        return int(lag) if lag else _SERIAL_LAG * is_serial

    def _receive(self, output: Emitted) -> None:
        cursors = read_message(BatchCursors, output.data)
        self.has_news |= cursors.new_rows > 0
        self._batches.append(cursors)
        if cursors.latest is not None and (self._latest is None or cursors.latest > self._latest):
            self._latest = cursors.latest
            floor = self._latest - self._lag
            self._batches = [each for each in self._batches if _reaches(each.positions, floor)]

    def _new_floor(self) -> int | None:
        """It never falls, even if the lag grows, since the rows before it are no longer known."""
        floors = [self._floor, None if self._latest is None else max(self._latest - self._lag, FIRST)]
        return max((floor for floor in floors if floor is not None), default=None)

    def _value(self, position: int) -> int | datetime:
        if self._old["form"] == "int":
            return position
        return _EPOCH + max(position * _MICROSECOND, datetime(1, 1, 3) - _EPOCH)

    def _changed(self, former: str) -> JobError:
        hint = "Change it back. Or remove the rows, run `brewery state --reset`, and load everything again."
        return JobError(f"the rows so far were loaded by {former}", Place(self._job.source.describe()), hint)


def _reaches(positions: Sequence[int], floor: int) -> bool:
    return any(position >= floor for position in reversed(positions))
