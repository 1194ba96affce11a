"""Real runs, with the real dispatcher, on simulated brewers and time. BREWERY_SCHEDULES sets how many."""

import heapq
import os
from collections import Counter
from concurrent.futures import Future
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import cache, partial
from itertools import count
from random import Random

from brewery.brewer import direct_writes
from brewery.brewer.brew import brew
from brewery.coordinator.cluster.dispatcher import MAX_DEATHS, Deliver, Dispatcher, Send
from brewery.coordinator.run import stages
from brewery.coordinator.run.job import run_job
from brewery.coordinator.run.report import Settings
from brewery.manifest import load_job
from brewery.wire.messages import Grant
from tests.cluster.hosts import ROW_WISE, rows

SCHEDULES = int(os.environ.get("BREWERY_SCHEDULES", 300))
MISHAPS = ("kill", "stall", "silence", "duplicate", "reorder", "greet again", "wrong guess", "ignored answer")
MISHAPS += ("grant done again", "late write")


class Simulation:
    """An executor whose time passes only while the run waits for a result. Two brewers in three see the output."""

    waiting_for, takes_grants = None, True

    def __init__(self, rng, results, seen):
        self.brewers = rng.randint(1, 6)
        self._rng, self._results, self._seen = rng, results, seen
        self._trouble = rng.choice([0.02, 0.1, 0.3])
        self._dispatcher = Dispatcher()
        self._now, self._events, self._ids = 0.0, [], count()
        self._tasks, self._kills, self._busy_until, self._positions = {}, Counter(), {}, set()
        self._held, self._held_results = {}, {}
        for _ in range(self.brewers):
            self._after(rng.random() * 5, self._join)
        self._after(5, self._tick)

    @contextmanager
    def stage(self, program):
        self._program = program
        yield self._submit

    def _submit(self, task, holder=None, held_id=None, offset=None):
        self._seen["wrong guess"] += holder is None and task.position in self._positions
        self._positions.add(task.position)
        future, number = Future(), next(self._ids)
        self._tasks[number] = future, task
        brewer, store = holder or (None, None)
        if holder and self._held_results[brewer] is store and self._dispatcher.handed(number, brewer, self._now):
            # A real brewer takes messages in order, so later tasks cannot make it drop this result first.
            self._work(number, brewer, partial(copy(store).place, Grant(held_id, offset)))
        else:
            self._obey(self._dispatcher.submitted(number, self._now))
        polls = count(self._rng.randint(0, 1) if holder else 1)  # So that several grants are out at once.
        future.done = lambda: next(polls) and self._run_until(lambda: number not in self._tasks)
        return future

    def _brew(self, number, brewer):
        _, task = self._tasks[number]
        self._seen["grant done again"] += task.hold_from is None
        key = (task.piece.start, task.piece.stop, *task.piece.parts, task.position)
        if key not in self._results:
            (self._results[key],) = brew(self._program, task)
            self._results[key].outputs = [o._replace(data=memoryview(o.data)) for o in self._results[key].outputs]
        if not self._held_results[brewer]:
            shared_output = self._program.shared_output
            self._held_results[brewer] = direct_writes.HeldResults(
                shared_output if brewer % 3 else shared_output._replace(inode=0), is_remote=False
            )
        result = self._held_results[brewer].offer(number, task, self._results[key])
        if result.held_bytes:
            result.claim = partial(
                self._submit, task._replace(hold_from=None), (brewer, self._held_results[brewer]), number
            )
        return lambda: result

    def _run_until(self, condition):
        while not condition():
            self._now, _, event, arguments = heapq.heappop(self._events)
            assert self._now < 1e7, "the run is stuck"
            event(*arguments)
        return True

    def _after(self, seconds, event, *arguments):
        heapq.heappush(self._events, (self._now + seconds, next(self._ids), event, arguments))

    def _happens(self, mishap):
        happens = self._rng.random() < self._trouble / 3
        self._seen[mishap] += happens
        return happens

    def _obey(self, instructions, result=None):
        for instruction in instructions:
            if isinstance(instruction, Send):
                self._work(*instruction, self._brew(*instruction))
            else:
                assert isinstance(instruction, Deliver)
                future, _ = self._tasks.pop(instruction.task)
                future.set_result(result)

    def _work(self, task, brewer, do):
        """A grant is carried out when its answer is due, even by a brewer that has been given up by then."""
        do = cache(do)
        self._held[brewer].append(task)
        took = self._rng.expovariate(1) + (self._rng.uniform(20, 200) if self._happens("stall") else 0)
        self._busy_until[brewer] = max(self._busy_until[brewer], self._now) + took
        wait = self._busy_until[brewer] - self._now
        if self._happens("silence"):  # Its answer is lost, and only much later is it known to be gone.
            self._after(wait + 300, self._kill, brewer)
            return
        if self._happens("kill"):
            self._after(wait * self._rng.random(), self._kill, brewer)
        if self._happens("greet again"):
            self._after(wait * self._rng.random(), self._greet_again, brewer)
        if self._happens("duplicate"):
            self._after(wait + self._rng.random() * 50, self._answer, brewer, task, do)
        self._after(wait + (self._rng.random() * 10 if self._happens("reorder") else 0), self._answer, brewer, task, do)

    def _answer(self, brewer, task, do):
        self._seen["late write"] += isinstance(do.__wrapped__, partial) and task not in self._tasks
        result = do()
        if task in self._held.get(brewer, ()):
            self._held[brewer].remove(task)
        instructions = self._dispatcher.answered(brewer, task, self._now)
        self._seen["ignored answer"] += not any(isinstance(each, Deliver) for each in instructions)
        self._obey(instructions, result)

    def _join(self, brewer=None):
        brewer = next(self._ids) if brewer is None else brewer
        self._held[brewer], self._held_results[brewer], self._busy_until[brewer] = [], None, self._now
        self._obey(self._dispatcher.joined(brewer, self._now))

    def _greet_again(self, brewer):
        if brewer in self._held:
            self._join(brewer)

    def _kill(self, brewer):
        if (held := self._held.pop(brewer, None)) is not None:
            self._kills.update(held)
            # A run rightly fails once too many deaths are put down to one task.
            death = "died" if all(self._kills[task] < MAX_DEATHS for task in held) else None
            self._obey(self._dispatcher.left(brewer, death, self._now))
            self._after(self._rng.random() * 20, self._join)

    def _tick(self):
        self._obey(self._dispatcher.ticked(self._now))
        self._after(5, self._tick)


def test_every_schedule_gives_the_same_output(job, monkeypatch):
    job.write(rows(60, bad_every=17), ROW_WISE, rejects={"table": "rejects.csv"})

    def outcome(report):
        report = replace(report, seconds=0, step_seconds={}, brewers=0)
        return job.output.read_bytes(), (job.path / "rejects.csv").read_bytes(), report

    expected = outcome(job.run())
    assert expected[2].rows_rejected == 4
    monkeypatch.setattr(stages, "MIN_SHARED_BYTES", 0)
    monkeypatch.setattr(direct_writes, "BLOCK_BYTES", 8)
    loaded, results, seen = load_job(job.path), {}, Counter()
    for seed in range(SCHEDULES):
        rng = Random(seed)
        settings = Settings(chunk_bytes=rng.choice([13, 29, 47, 101]))
        assert outcome(run_job(loaded, Simulation(rng, results, seen), settings)) == expected, f"seed {seed}"
    assert all(seen[mishap] > SCHEDULES // 10 for mishap in MISHAPS), seen
