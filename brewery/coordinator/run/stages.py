"""Runs the stages that a plan asks for, and enters their results in the ledger."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice

from brewery.coordinator.cluster.dispatcher import DEPTH
from brewery.coordinator.cluster.executor import Executor
from brewery.coordinator.run.delivery import Delivery
from brewery.coordinator.run.grants import Grants
from brewery.coordinator.run.ledger import Ledger
from brewery.coordinator.run.ordering import as_done, in_order
from brewery.coordinator.run.report import Progress, Settings, Watcher
from brewery.coordinator.state.checkpoints import Checkpoints
from brewery.piece import BATCH_BYTES, Piece, ScanResult, batch_scale, total_size
from brewery.plan.engine import Leg
from brewery.wire.messages import Instruction, Program, Result, SharedOutput, Task

_MIN_CHUNK_BYTES = 256 << 10
_MIN_TASKS = 16
_BYTES_PER_CREDIT = 4 * BATCH_BYTES
MIN_SHARED_BYTES = 16 << 20
"""From a smaller input, the coordinator writes all the output itself."""


class Stages:
    def __init__(self, executor: Executor, settings: Settings, ledger: Ledger, watcher: Watcher | None) -> None:
        self._executor = executor
        self._settings = settings
        self._ledger = ledger
        self._watcher = watcher
        self._serials = count()
        self._label = "read"
        self._done_bytes = 0
        self._total_bytes: int | None = None

    def chunk_bytes(self, total_bytes: int | None, scale: float = 1) -> int:
        """Never a function of the number of brewers: the layout of some outputs follows it."""
        if self._settings.chunk_bytes:
            return max(int(self._settings.chunk_bytes * min(scale, 1)), 1)
        largest = int(BATCH_BYTES * scale)
        if total_bytes is None:
            return max(min(largest, BATCH_BYTES), 1)
        tasks = _MIN_TASKS if scale <= 1 else _MIN_TASKS // 2  # What asks for large tasks has a high cost for each.
        return max(min(max(total_bytes // tasks, _MIN_CHUNK_BYTES), largest), 1)

    def run(self, legs: Sequence[Leg], label: str, counts: bool, checkpoints: Checkpoints | None = None) -> None:
        if checkpoints:
            self._settings = self._settings._replace(chunk_bytes=checkpoints.chunk_bytes)
        self._label, self._done_bytes = label, 0
        self._total_bytes = total_size(leg.feed.size_bytes for leg in legs)
        positions = count()
        for leg in legs:
            shared_output, grants = self._share(leg) or (None, None)
            instructions = [Instruction(op, step) for op, step, _ in leg.ops]
            program = Program(instructions, self._ledger.rejects is not None, shared_output)
            scale = leg.chunk_scale or batch_scale(len(leg.ops))
            pieces = leg.feed.pieces(self.chunk_bytes(leg.feed.size_bytes, scale))
            tasks = self._tasks(pieces, positions)
            after = self._replay(program, tasks, checkpoints) if checkpoints else None
            for task, result in self._results(program, tasks, after, grants, leg.as_done):
                if counts:
                    self._accept(leg, program, task, result)
                for output in result.outputs:
                    receiver = leg.ops[output.channel].receiver
                    assert receiver
                    receiver(output)
                if checkpoints:
                    checkpoints.record(result)
                self._done_bytes += task.piece.size_bytes
                self._show()
                del result
        self._ledger.raise_bad_row()
        self._ledger.raise_objection()

    def infer_schema(self, pieces: Iterable[Piece]) -> Iterator[ScanResult]:
        for _, result in self._results(Program(()), (Task(piece) for piece in pieces)):
            if result.error:
                raise result.error
            yield result.scan

    def _tasks(self, pieces: Iterator[Piece | Task], positions: Iterator[int]) -> Iterator[Task]:
        before = self._done_bytes
        for piece in pieces:
            task = piece if isinstance(piece, Task) else Task(piece, serial=next(self._serials))
            yield task._replace(position=next(positions), fraction=before / (self._total_bytes or before + 1))
            before += task.piece.size_bytes

    def _replay(self, program: Program, tasks: Iterator[Task], checkpoints: Checkpoints) -> ScanResult | None:
        """Account for the tasks that an interrupted run did, and return the reach of the last."""
        scan = None
        for task in islice(tasks, checkpoints.restored):
            result = checkpoints.replay()
            self._ledger.enter(task, result)
            self._ledger.add_tallies(result, program)
            self._done_bytes += task.piece.size_bytes
            self._show()
            scan = result.scan
        return scan

    def _share(self, leg: Leg) -> tuple[SharedOutput, Grants] | None:
        """Open a destination to brewers, if a task that must be done again is sure to fill the same place."""
        is_small = leg.feed.size_bytes is not None and leg.feed.size_bytes < MIN_SHARED_BYTES
        if is_small or not self._executor.takes_grants or any(planned.op.runs_user_code for planned in leg.ops):
            return None
        for channel, (_, _, receiver) in enumerate(leg.ops):
            if isinstance(receiver, Delivery) and (shared_output := receiver.shared_output(channel)):
                return shared_output, Grants(channel, receiver.written)
        return None

    def _results(
        self,
        program: Program,
        tasks: Iterator[Task],
        after: ScanResult | None = None,
        grants: Grants | None = None,
        any_order: bool = False,
    ) -> Iterator[tuple[Task, Result]]:
        def credits() -> int:
            affordable = self._settings.memory_bytes // 2 // _BYTES_PER_CREDIT
            return max(min(DEPTH * self._executor.brewers + 1, affordable), 2)

        with self._executor.stage(program) as submit:
            if any_order:
                yield from as_done(tasks, submit, credits, self._show)
            else:
                yield from (grants.in_order if grants else in_order)(tasks, submit, credits, self._show, after)

    def _accept(self, leg: Leg, program: Program, task: Task, result: Result) -> None:
        self._ledger.enter(task, result, leg.source)
        self._ledger.add_tallies(result, program)
        if leg.in_order or result.error:
            self._ledger.raise_bad_row()
        if result.error:
            raise result.error
        if leg.log is not None:
            leg.log.append(task)

    def _show(self) -> None:
        if self._watcher:
            counts = self._ledger.counts
            sizes = self._done_bytes, self._total_bytes
            self._watcher(Progress(self._label, *sizes, counts["read"], counts["written"], self._executor.waiting_for))
