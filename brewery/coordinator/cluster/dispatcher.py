"""Decides which brewer does which task. It takes events and returns instructions, and has no sockets or clock.

A task is queued, leased to one or more brewers, or settled. The queued task with the lowest id goes to the brewer that
holds the fewest. A brewer does its tasks in order, so it is always working on the oldest one that it holds. The first
answer settles a task, and later answers are ignored.

When a brewer is lost or overdue, its tasks are queued again. A death is blamed on the task that the brewer was working
on, and a task fails after `MAX_DEATHS` of them. For example, with the brewers A and B:

    submitted(1)          Send(1, A)
    submitted(2)          Send(2, B)
    left(A, "was killed") Send(1, B)    task 1 is blamed for one death
    answered(B, 2)        Deliver(2)
    answered(B, 1)        Deliver(1)
"""

from __future__ import annotations

import heapq
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

Brewer = Hashable

DEPTH = 2
"""The tasks that a brewer holds: one to work on, and one so that it never waits for the next."""
FETCH_DEPTH = 4
"""The same, for tasks whose bytes are fetched while they wait. A request can take much longer than a task."""
MAX_DEATHS = 3
MIN_LEASE_S = 30.0
UNWANTED_S = 2.0
"""How long a brewer may go on with a task whose result nobody wants. Most such tasks end sooner."""
PATIENCE_S = 300.0
"""How long tasks wait while there is no brewer at all."""


class Send(NamedTuple):
    task: int
    brewer: Brewer


class Deliver(NamedTuple):
    """The answer just received is the task's result."""

    task: int


class Fail(NamedTuple):
    """Brewers keep dying on the task."""

    task: int
    death: str


class GiveUp(NamedTuple):
    """There has been no brewer for too long, so the task fails."""

    task: int


Instruction = Send | Deliver | Fail | GiveUp


@dataclass(slots=True)
class _TaskState:
    depth: int = DEPTH
    queued: bool = True
    deaths: int = 0
    last_death: float = float("-inf")
    expiries: int = 0


@dataclass(slots=True)
class _BrewerLoad:
    heard: float
    """When the brewer last joined or answered."""
    tasks: list[int] = field(default_factory=list)
    since: float = 0.0
    """When it started on its oldest task."""
    overdue: bool = False
    """Whether its lease ran out. Its tasks were then queued again, and it gets no more until it answers."""


class Dispatcher:
    """Task ids must rise in the order in which results are needed."""

    def __init__(self, min_lease_s: float = MIN_LEASE_S, patience_s: float = PATIENCE_S) -> None:
        self.patience_s = patience_s
        self._min_lease_s = min_lease_s
        self._tasks: dict[int, _TaskState] = {}
        self._queue: list[int] = []
        """A heap, which may still hold tasks that have been settled."""
        self._loads: dict[Brewer, _BrewerLoad] = {}
        self._free: list[dict[Brewer, None]] = [{} for _ in range(FETCH_DEPTH)]
        """The brewers that can take a task, by how many they hold."""
        self._typical_s = 0.0
        self._no_brewers_since: float | None = None

    @property
    def brewers(self) -> int:
        return len(self._loads)

    def submitted(self, task: int, now: float, depth: int = DEPTH) -> list[Instruction]:
        """The task goes only to a brewer that holds fewer than `depth`."""
        self._tasks[task] = _TaskState(depth)
        heapq.heappush(self._queue, task)
        return self._assign(now)

    def handed(self, task: int, brewer: Brewer, now: float) -> bool:
        """Lease a new task to this brewer, even if it is full. If it is lost or overdue, return False instead."""
        load = self._loads.get(brewer)
        if not load or load.overdue:
            return False
        self._tasks[task] = _TaskState()
        self._lease(task, brewer, now)
        return True

    def cancelled(self, task: int) -> None:
        self._tasks.pop(task, None)

    def joined(self, brewer: Brewer, now: float) -> list[Instruction]:
        """A brewer that joins again has lost the tasks that it held."""
        instructions = self.left(brewer, None, now)
        self._loads[brewer] = _BrewerLoad(heard=now)
        self._update_free(brewer)
        return instructions + self._assign(now)

    def left(self, brewer: Brewer, death: str | None, now: float) -> list[Instruction]:
        """`death` says how it died, if the task that it was on may be to blame."""
        load = self._loads.pop(brewer, None)
        if load is None:
            return []
        self._update_free(brewer)
        instructions: list[Instruction] = []
        suspect = self._tasks.get(load.tasks[0]) if load.tasks else None
        # When a host goes down, a task may pass through several of its brewers before all are known to be dead. So a
        # death counts only if this brewer has been heard from since the task's previous one.
        if death and suspect and load.heard >= suspect.last_death:
            suspect.deaths += 1
            suspect.last_death = now
            if suspect.deaths == MAX_DEATHS:
                del self._tasks[load.tasks[0]]
                instructions.append(Fail(load.tasks[0], death))
        self._requeue(load.tasks)
        return instructions + self._assign(now)

    def answered(self, brewer: Brewer, task: int, now: float) -> list[Instruction]:
        load = self._loads.get(brewer)
        if load is None or task not in load.tasks:
            return []
        load.tasks.remove(task)
        if not load.overdue:
            self._typical_s += (now - load.since - self._typical_s) / 8
        load.since, load.heard, load.overdue = now, now, False
        self._update_free(brewer)
        instructions: list[Instruction] = [Deliver(task)] if self._tasks.pop(task, None) else []
        return instructions + self._assign(now)

    def ticked(self, now: float) -> list[Instruction]:
        lease_s = max(self._min_lease_s, 10 * self._typical_s)
        for brewer, load in self._loads.items():
            if load.tasks and not load.overdue:
                # A task that was overdue before may simply be long, so each new lease on it is longer.
                current = self._tasks.get(load.tasks[0]) or _TaskState()
                if now - load.since > lease_s * 4**current.expiries:
                    current.expiries += 1
                    load.overdue = True
                    self._update_free(brewer)
                    self._requeue(load.tasks)
        return self._give_up(now) + self._assign(now)

    def stuck(self, now: float) -> list[Brewer]:
        """The brewers that have long been working on a task that was cancelled, or that another has done."""
        return [
            brewer
            for brewer, load in self._loads.items()
            if load.tasks and load.tasks[0] not in self._tasks and now - load.since > UNWANTED_S
        ]

    def _give_up(self, now: float) -> list[Instruction]:
        if self._loads or not self._tasks:
            self._no_brewers_since = None
        elif self._no_brewers_since is None:
            self._no_brewers_since = now
        elif now - self._no_brewers_since >= self.patience_s:
            tasks, self._tasks, self._no_brewers_since = self._tasks, {}, None
            return [GiveUp(task) for task in tasks]
        return []

    def _requeue(self, tasks: list[int]) -> None:
        for task in tasks:
            if (state := self._tasks.get(task)) and not state.queued:
                state.queued = True
                heapq.heappush(self._queue, task)

    def _update_free(self, brewer: Brewer) -> None:
        for level in self._free:
            level.pop(brewer, None)
        load = self._loads.get(brewer)
        if not load or load.overdue or len(load.tasks) >= FETCH_DEPTH:
            return
        # A task that was blamed for a death runs alone. Otherwise the next task could kill the brewer before the answer
        # is sent, and the wrong task would be blamed.
        if not any(state.deaths for state in map(self._tasks.get, load.tasks) if state):
            self._free[len(load.tasks)][brewer] = None

    def _assign(self, now: float) -> list[Instruction]:
        instructions: list[Instruction] = []
        while self._queue:
            state = self._tasks.get(self._queue[0])
            level = next(filter(None, self._free[: state.depth]), None) if state else None
            if state and not level:
                break
            task = heapq.heappop(self._queue)
            if state and level:
                brewer = next(iter(level))
                if task in self._loads[brewer].tasks:  # It was overdue, but has come back and still holds this one.
                    state.queued = False
                else:
                    self._lease(task, brewer, now)
                    instructions.append(Send(task, brewer))
        return instructions

    def _lease(self, task: int, brewer: Brewer, now: float) -> None:
        load = self._loads[brewer]
        self._tasks[task].queued = False
        load.since = load.since if load.tasks else now
        load.tasks.append(task)
        self._update_free(brewer)
