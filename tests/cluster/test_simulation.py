"""Real runs, with the real dispatcher, on simulated brewers and time. BREWERY_SCHEDULES sets how many."""

import heapq
import os
from collections import Counter, defaultdict, deque
from concurrent.futures import Future
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import cache, partial
from itertools import count
from random import Random

import pytest

from brewery.brewer import direct_writes
from brewery.brewer.brew import brew
from brewery.brewer.programs import Programs
from brewery.connectors.partitions import assembly
from brewery.coordinator.cluster.dispatcher import MAX_DEATHS, Deliver, Dispatcher, Send
from brewery.coordinator.run import stages
from brewery.coordinator.run.job import run_job
from brewery.coordinator.run.report import Settings
from brewery.manifest import load_job
from brewery.wire.messages import (
    Grant,
    dump,
    dump_for_this_host,
    is_well_formed,
    pack_header,
    pack_result,
    unpack_header,
    unpack_result,
)
from brewery.wire.shared_files import pack_task
from tests.cluster.hosts import ROW_WISE, SHUFFLING, rows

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
            self._work(number, brewer, self._place(number, brewer, Grant(held_id, offset)))
        else:
            self._obey(self._dispatcher.submitted(number, self._now))
        polls = count(self._rng.randint(0, 1) if holder else 1)  # So that several grants are out at once.
        future.done = lambda: next(polls) and self._run_until(lambda: number not in self._tasks)
        return future

    def _place(self, number, brewer, grant):
        # A real brewer takes messages in order, so later tasks cannot make it drop this result first.
        return partial(copy(self._held_results[brewer]).place, grant)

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


class WholeBrewers(Simulation):
    """Each brewer has real `Programs`, and gets pickles. So it stores its own blocks, even after it is given up.

    One in three is a host that sees no input, and so must be sent the bytes.
    """

    def __init__(self, rng, seen):
        super().__init__(rng, None, seen)
        self._inboxes = defaultdict(deque)

    @contextmanager
    def stage(self, program):
        self._program, self._key, self._pickled = program, next(self._ids), dump_for_this_host(program)
        yield self._submit
        for number in self._tasks:
            self._dispatcher.cancelled(number)

    def _submit(self, *arguments):
        future = super()._submit(*arguments)
        future.add_done_callback = lambda callback: future.done() and callback(future)
        return future

    def _place(self, number, brewer, grant):
        self._seen["grant"] += 1
        return self._send(number, brewer, grant)

    def _brew(self, number, brewer):
        return self._send(number, brewer, self._tasks[number][1])

    def _send(self, number, brewer, task):
        programs = self._held_results[brewer] = self._held_results[brewer] or Programs(is_remote=False)
        programs.add(key := self._key, self._pickled)
        program, inbox, answers = self._program, self._inboxes[programs], []
        pickled = dump(task) if brewer % 3 else pack_task(task, None)[0]

        def do():
            made = programs.brew(key, pickled, None, number)
            data = [memoryview(output.data) for output in made.outputs]
            result = unpack_result(unpack_header(pack_header(pack_result(made))), data)
            assert is_well_formed(result, program)
            if result.held_bytes:
                result.claim = partial(self._submit, task._replace(hold_from=None), (brewer, programs), number)
            for block in (output for output in result.outputs if output.channel == program.shelved_channel):
                is_wanted = number in self._tasks and number in self._held.get(brewer, ())
                self._seen["sent block" if not block.shelved else "shelved block" if is_wanted else "lost block"] += 1
            answers.append(result)

        def answer():
            while not answers:  # A brewer takes its messages in order.
                inbox.popleft()()
            return answers[0]

        inbox.append(do)
        return answer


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


def lake(type):
    return {"type": type, "load": {"table": "out/lake", "mode": "replace", "partition_by": ["note"]}}


@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.parametrize(
    ("steps", "destination", "events"),
    [(SHUFFLING, None, ["grant"]), (ROW_WISE, lake("csv"), []), (ROW_WISE, lake("parquet"), [])],
    ids=["shuffles", "csv partitions", "parquet partitions"],
)
def test_every_schedule_with_shelves(job, tmp_path, monkeypatch, steps, destination, events, is_shared):
    def files():
        return {path: path.read_bytes() for path in (job.path / "out").rglob("*") if path.is_file()}

    job.write(rows(200), steps, destination=destination).run(chunk_bytes=400)
    expected, loaded, seen = files(), load_job(job.path), Counter()
    monkeypatch.setattr(stages, "MIN_SHARED_BYTES", 0)
    monkeypatch.setattr(direct_writes, "BLOCK_BYTES", 8)
    monkeypatch.setattr(assembly, "MIN_BYTES", 0)
    monkeypatch.setattr(assembly, "MAX_FILES", 2)
    settings = Settings(chunk_bytes=400, scratch=str(tmp_path / "scratch") if is_shared else None)
    for seed in range(SCHEDULES // 30):
        run_job(loaded, WholeBrewers(Random(seed), seen), settings)
        assert files() == expected, f"seed {seed}"
        assert not list(tmp_path.glob("scratch/*")) and len(os.listdir(job.path / "out")) == 1
    assert all(seen[each] for each in ["kill", "silence", "shelved block", "lost block", "sent block", *events]), seen
