"""An incremental load: finds a job's feed in its destination's state, and commits that with the new rows."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from brewery.connectors.base import Reader, Writer
from brewery.connectors.incremental import Feeds, NothingNew, StateStore, UnknownState
from brewery.coordinator.state.feeds import Feed
from brewery.coordinator.state.replays import replays_feed
from brewery.declarations.secrets import mask
from brewery.errors import JobError, Place
from brewery.plan.job import Job


def require_support(job: Job) -> None:
    """Refuse a job that could not load each row exactly once."""
    if obstacle := obstacle_to_state(job):
        reason, hint = obstacle
        raise JobError(f"`extract.incremental` cannot be used: {reason}", Place(job.destinations[-1].describe()), hint)
    is_upsert = job.destinations[-1].load.mode == "upsert"
    for step, place in job.steps:
        if step.op == "limit":
            reason = "no later run would read the rows that `limit` leaves out"
            hint = "Remove that step. To try the job on a few rows, use `brewery preview`."
            raise JobError(f"`extract.incremental` cannot be used: {reason}", place, hint)
        # An upsert may take a union's rows again, since they do not depend on the main ones.
        if step.adds_rows and not (is_upsert and step.op == "union"):
            reason = f"every run would load the rows that `{step.op}` adds from its second source"
            hint = "Load that source in a job of its own. To look up values in it, use a left or inner join."
            raise JobError(f"`extract.incremental` cannot be used: {reason}", place, hint)


def obstacle_to_state(job: Job) -> tuple[str, str] | None:
    """Why a state cannot commit with the job's rows, and what to do about it."""
    destination = job.destinations[-1]
    if destination.load.mode.startswith("replace"):
        return f"mode {destination.load.mode} would drop the rows of earlier runs", "Use append or upsert."
    if not destination.load.atomic:
        return "`load.atomic` is false, so a failed run could leave rows behind", "Remove that key."
    if len(job.destinations) > 1:
        return "the job has several outputs, which cannot commit as one", "Give each a job of its own."
    if not destination.keeps_state(job.folders):
        hint = "Load a database other than CrateDB, a Delta table, a partitioned folder, or a file that can grow."
        return f"this {destination.type} destination cannot record what it has been given", hint
    return None


@contextmanager
def incremental_load(job: Job) -> Iterator[IncrementalLoad]:
    with _state_of(job) as store, closing(_feed_of(job)) as feed:
        store.take_turn()
        yield IncrementalLoad(job, store, feed)


@contextmanager
def next_load(job: Job, *, reads_state: bool) -> Iterator[IncrementalLoad | Feed]:
    """Opens what the next run would read, or what the first would. It waits for no run, and changes nothing."""
    with closing(_feed_of(job)) as feed:
        if reads_state and job.destination:
            with _state_of(job) as store:
                yield IncrementalLoad(job, store, feed)
        else:
            feed.start({})
            yield feed


def describe_state(job: Job) -> dict[str, Any]:
    """What the job has loaded. This does not wait for a run, and changes nothing."""
    with _state_of(job) as store:
        return IncrementalLoad(job, store, _feed_of(job)).describe()


def reset_state(job: Job) -> None:
    """Forget what the job has loaded, or all that the destination knows if that cannot be read. The rows stay."""
    with _state_of(job) as store:
        store.take_turn()
        try:
            IncrementalLoad(job, store, _feed_of(job), is_checked=False).forget()
        except UnknownState:
            store.write({})


class IncrementalLoad:
    def __init__(self, job: Job, store: StateStore, feed: Feed, *, is_checked: bool = True) -> None:
        self._job, self._store, self._feed = job, store, feed
        self._notes: list[str] = []
        self._feeds = dict(store.read())
        if store.is_void(self._feeds):
            self._notes.append("the destination has been dropped or emptied, so everything is loaded again")
            self._feeds = {}
        self._marks = {"source": feed.source, "place": feed.place, "part": _part(job), "recipe": _recipe(job)}
        self._name = mask(job.feed, job.secrets)
        self._record: dict[str, Any] = self._feeds.pop(self._name, {})
        if not job.source.own_feed:
            self._record = self._record or self._renamed()
            if is_checked and self._record and feed.is_bound_to_source and not self._has_source(self._record):
                hint = f"If these are the same rows, set `extract.feed` to {self._name!r}; otherwise, to a new name."
                message = f"{self._name!r} was loaded from another database, query or filter until now"
                raise JobError(message, Place(store.label), hint)
        if is_checked:
            feed.start(self._record.get("loaded", {}))

    @property
    def job(self) -> Job:
        return replace(self._job, steps=[*self._feed.steps, *self._job.steps])

    @property
    def notes(self) -> list[str]:
        return [*self._notes, *self._feed.notes()]

    def open(self) -> Reader:
        """Open the job's source for what is new. Raises `NothingNew` if that is known already."""
        reader = self._feed.open()
        try:
            if not (self._record or self._job.source.own_feed):
                self._refuse_repeat()
        except BaseException:
            reader.close()
            raise
        return reader

    def require_news(self) -> None:
        """Once all rows have been read."""
        if not self._feed.has_news:
            raise NothingNew

    def announce(self, writer: Writer) -> None:
        self._store.announce(writer)

    def stage(self, writer: Writer, rows: int) -> None:
        self._feed.approve(rows)
        now = datetime.now(UTC).isoformat(timespec="seconds")
        self._record = {"rows": self._record.get("rows", 0) + rows, "time": now, "loaded": self._feed.loaded()}
        self._store.stage(self._with_record(), writer)

    def digest_of(self, label: str) -> str | None:
        return self._feed.digest_of(label)

    def confirm(self) -> None:
        self._store.confirm(self._with_record())

    def keep_up(self) -> None:
        """When nothing is new: record what would otherwise have to be worked out again."""
        if self._record and self._feed.has_learnt:
            self._record["loaded"] = self._feed.loaded()
        elif not self._record or self._record["recipe"] == self._marks["recipe"]:
            return
        self._store.write(self._with_record())

    def forget(self) -> None:
        if self._feeds.pop(replays_feed(self._job), None) or self._record:
            self._store.write(self._feeds)

    def describe(self) -> dict[str, Any]:
        facts = {"feed": self._name, "rows": self._record.get("rows", 0), "time": self._record.get("time")}
        return facts | self._feed.describe()

    def _with_record(self) -> Feeds:
        return {**self._feeds, self._name: self._record | self._marks}

    def _others(self) -> Feeds:
        return {name: record for name, record in self._feeds.items() if "loaded" in record}

    def _renamed(self) -> dict[str, Any]:
        """A feed with the same source and the same steps is this one, under the job's former name."""
        for name, record in self._others().items():
            if record["recipe"] == self._marks["recipe"] and self._has_source(record):
                self._notes.append(f"this job carries on from {name!r}, which had the same source and steps")
                return dict(self._feeds.pop(name))
        return {}

    def _refuse_repeat(self) -> None:
        """A new feed that reads what another has loaded may be that one, renamed and edited. Only the user knows."""
        job = self._job
        is_upsert = job.destinations[-1].load.mode == "upsert"
        for name, record in self._others().items():
            is_same_part = record.get("part") in (None, _part(job))
            if not (is_same_part and self._feed.repeats(record["loaded"], has_source=self._has_source(record))):
                continue
            if not is_upsert:
                message = f"{name!r} has loaded these rows already, and this job would load them again"
                hint = f"To carry on from there, set `extract.feed` to {name!r}. If it is another load, to a new name."
                raise JobError(message, Place(self._store.label), hint)
            self._notes.append(f"{self._name!r} is a new feed, though {name!r} has loaded from the same source")

    def _has_source(self, record: dict[str, Any]) -> bool:
        """A local source is also the same if it has moved along with the job."""
        if record["source"] != self._feed.source:
            return False
        return record["place"] == self._feed.place or self._feed.has_moved_from(record["place"], record["loaded"])


def _recipe(job: Job) -> str:
    """A digest of the source and the steps. A function prints as its address, and so is like no other job's."""
    declared = repr([job.source, [step for step, _ in job.steps]])
    return hashlib.sha256(declared.encode(errors="replace")).hexdigest()[:32]


def _part(job: Job) -> str | None:
    """The sheet, member or table that the job reads, if that shows in its feed's name."""
    return None if job.source.own_feed else job.source.feed("")


def _state_of(job: Job) -> closing[StateStore]:
    if not (job.source.incremental and job.destination):
        raise JobError("this job keeps no state", hint="Only one with `extract.incremental` does.")
    require_support(job)
    return closing(job.destination.open_state(job.folders))


def _feed_of(job: Job) -> Feed:
    if job.source.incremental == "files":
        from brewery.coordinator.state.new_files import NewFiles

        return NewFiles(job)
    from brewery.coordinator.state.new_rows import NewRows

    return NewRows(job)
