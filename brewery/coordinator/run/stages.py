"""Runs the stages that lowering asks for, and enters their results in the ledger."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from itertools import count, takewhile
from math import log2

from brewery.cancellation import check
from brewery.coordinator.cluster.dispatcher import DEPTH
from brewery.coordinator.cluster.executor import Executor, depth_for
from brewery.coordinator.run.delivery import Delivery
from brewery.coordinator.run.grants import Grants
from brewery.coordinator.run.ledger import Ledger
from brewery.coordinator.run.ordering import as_done, in_order
from brewery.coordinator.run.pipelines import Meter, Pipeline, PipelineOp, Stream
from brewery.coordinator.run.report import Progress, Settings, Watcher
from brewery.coordinator.run.shuffle_store import Shelves
from brewery.coordinator.state.checkpoints import Checkpoints
from brewery.ops.base import Op
from brewery.ops.rows.guards import GuardText
from brewery.ops.sides import FILTERED_ASIDE
from brewery.ops.work import Emitted
from brewery.piece import BATCH_BYTES, Piece, ScanResult, batch_scale
from brewery.plan.table import WRITING
from brewery.wire.messages import Instruction, Program, Result, SharedOutput, Task

_MIN_CHUNK_BYTES = 1 << 20
_MIN_BYTES_PER_OP = 4 << 10
"""Each op has a fixed cost for each task, which must not outweigh the work on its rows."""
_MIN_TASKS = 16
_BYTES_PER_CREDIT = 4 * BATCH_BYTES
MIN_SHARED_BYTES = 16 << 20
"""From a smaller input, the coordinator writes all the output itself."""
_RELAYED = "note: blocks that a brewer could not write to the scratch space, and sent to the coordinator"

Sift = Callable[[Result, int], bool]
"""Gets each result before it counts, and the last op's channel. It may change it, and says if the stage is done."""


class Stages:
    def __init__(
        self,
        executor: Executor,
        settings: Settings,
        ledger: Ledger,
        watcher: Watcher | None,
        checkpoints_for: Callable[[Stream], Checkpoints | None],
    ) -> None:
        self.meters: dict[Meter, None] = {}
        """The meters of everything that has run, in order."""
        self.latest_tasks: list[Sequence[Task]] = []
        """For each pipeline of the latest stage whose input will be read again, its tasks."""
        self._checkpoints_for = checkpoints_for
        self._executor = executor
        self._settings = settings
        self._ledger = ledger
        self._watcher = watcher
        self._serials = count()
        self._label = "read"
        self._is_done = False
        self._done_bytes = 0
        self._total_bytes: int | None = None

    def chunk_bytes(self, total_bytes: int | None, scale: float = 1, op_count: int = 0) -> int:
        """The size of a task's input. It must not depend on the number of brewers, since it shapes some outputs."""
        if self._settings.chunk_bytes:
            return max(int(self._settings.chunk_bytes * min(scale, 1)), 1)
        largest = int(BATCH_BYTES * scale)
        if total_bytes is None:
            return max(min(largest, BATCH_BYTES), 1)
        if scale <= 1:
            return max(min(max(total_bytes // _MIN_TASKS, _MIN_CHUNK_BYTES, op_count * _MIN_BYTES_PER_OP), largest), 1)
        # Ops that want large tasks pay a lot for each, so there are few, and one left over would keep all other
        # brewers waiting. A power of two of equal tasks shares out evenly among the usual numbers of cores.
        tasks = max(1 << round(log2(max(total_bytes / largest, 1))), _MIN_TASKS // 2)
        return max(-(-total_bytes // tasks), 2 * BATCH_BYTES, min(op_count * _MIN_BYTES_PER_OP, largest))

    def run(
        self,
        rows: Stream,
        *,
        is_sample: bool = False,
        stops_at_error: bool = False,
        sift: Sift | None = None,
        shelves: Shelves | None = None,
    ) -> None:
        """Run one stage. The rows of a sample are not counted, and nor are their errors unless `stops_at_error`.

        With `shelves`, brewers store the blocks that the last op makes, and otherwise those of an output.
        """
        if checkpoints := self._checkpoints_for(rows):
            self._settings = self._settings._replace(chunk_bytes=checkpoints.chunk_bytes)
        self._label, self._done_bytes, self._total_bytes = rows.node.step or WRITING, 0, rows.size_bytes
        self._ledger.origins.start_stage()
        positions, self.latest_tasks, self._is_done = count(), [], False
        for pipeline in takewhile(lambda _: not self._is_done, rows.pipelines):
            accepted = []
            for task, result in self._run_pipeline(pipeline, positions, is_sample, checkpoints, sift, shelves):
                if stops_at_error and result.error:
                    raise result.error
                if pipeline.input.keeps_tasks and not result.has_more:
                    accepted.append(task._replace(part=0, hold_from=None))
                del result
            self.latest_tasks.append(accepted)
            if pipeline.input.keeps_tasks:
                pipeline.input.tasks = accepted
        self._ledger.raise_bad_row()
        self._ledger.raise_objection()

    @contextmanager
    def on_the_side(self) -> Iterator[None]:
        """The stages within are those of a side output, so what they filter is counted apart."""
        counts = self._ledger.counts
        filtered = counts["filtered"]
        yield
        counts[FILTERED_ASIDE] += counts["filtered"] - filtered
        counts["filtered"] = filtered

    def _run_pipeline(
        self,
        pipeline: Pipeline,
        positions: Iterator[int],
        is_sample: bool,
        checkpoints: Checkpoints | None,
        sift: Sift | None,
        shelves: Shelves | None,
    ) -> Iterator[tuple[Task, Result]]:
        input, is_replay = pipeline.input, pipeline.input.tasks is not None
        # A guard only looks at the rows, and once is enough.
        ops = [each for each in pipeline.ops if not (isinstance(each.op, GuardText) and (each.has_run or is_sample))]
        replayed = sum(each.has_run for each in ops) if is_replay else None
        shared_output, grants = self._share(pipeline, ops) or (None, None)
        # A result in parts may be finished by another brewer, which must then make the very same rows.
        part_bytes = None if any(each.op.runs_user_code for each in ops) else self._settings.memory_bytes // 32
        instructions = [Instruction(each.op, each.meter.step) for each in ops]
        shelved_channel, shelves = (len(ops) - 1, shelves) if shelves else _output_shelves(ops)
        keeps_rejects = self._ledger.rejects is not None
        program = Program(instructions, keeps_rejects, shared_output, replayed, part_bytes, shelved_channel)
        if not is_sample:
            judges = zip(instructions, ops, strict=True)
            self._ledger.expect(new for new, each in judges if each.op.needs_all_rows and not each.has_run)
        meters = [pipeline.meter, *(each.meter for each in ops)]
        self.meters.update(dict.fromkeys(meters))

        pieces = input.pieces(
            self.chunk_bytes(input.size_bytes, pipeline.chunk_scale or batch_scale(len(ops)), len(ops))
        )
        tasks = self._tasks(pieces, positions)
        after = self._restore(program, tasks, checkpoints) if checkpoints else None
        for task, result in self._results(program, tasks, after, grants, pipeline.any_order, shelves):
            for index, (meter, seconds, rows) in enumerate(zip(meters, result.seconds, result.rows, strict=False)):
                meter.seconds += seconds
                meter.rows += 0 if is_sample or (replayed is not None and index <= replayed) else rows
            self._is_done = bool(sift and sift(result, len(ops) - 1))
            if not is_sample:
                self._accept(pipeline, program, task, result)
            for output in result.outputs:
                receiver = ops[output.channel].receiver
                assert receiver
                receiver(output)
                if shelves and shelves.are_shared and output.channel == shelved_channel and not output.shelved:
                    self._ledger.counts[_RELAYED] += 1
            if checkpoints:
                checkpoints.record(result)
            self._done_bytes += 0 if result.has_more else task.piece.size_bytes
            self._show()
            yield task, result
            del result
            if self._is_done:
                break
        for each in () if is_sample else pipeline.ops:
            each.has_run = True

    def scan(self, pieces: Iterable[Piece]) -> Iterator[ScanResult]:
        """Run pieces only for their findings, such as a file's types or how many files a brewer wrote."""
        for _, result in self._results(Program(()), (Task(piece) for piece in pieces)):
            if result.error:
                raise result.error
            yield result.scan

    def copy_blocks(self, pieces: Iterable[Piece], op: Op, shelves: Shelves) -> Iterator[Emitted]:
        """Run pieces that each emit one block, on the channel of `op`. That is no stage, since no row is looked at."""
        program = Program([Instruction(op, None)], shelved_channel=0)
        for _, result in self._results(program, map(Task, pieces), shelves=shelves):
            if result.error:
                raise result.error
            yield from result.outputs

    def _tasks(self, pieces: Iterator[Piece | Task], positions: Iterator[int]) -> Iterator[Task]:
        before = self._done_bytes
        for piece in pieces:
            task = piece if isinstance(piece, Task) else Task(piece, serial=next(self._serials))
            yield task._replace(position=next(positions), fraction=before / (self._total_bytes or before + 1))
            before += task.piece.size_bytes

    def _restore(self, program: Program, tasks: Iterator[Task], checkpoints: Checkpoints) -> ScanResult | None:
        """Account for the tasks that an interrupted run did, and return where the last one ended."""
        scan, task = None, None
        while checkpoints.restored and (task := task or next(tasks, None)):
            result = checkpoints.replay()
            self._ledger.enter(task, result)
            self._ledger.add_tallies(result, program)
            if not result.has_more:
                self._done_bytes += task.piece.size_bytes
                self._show()
                scan, task = result.scan, None
        return scan

    def _share(self, pipeline: Pipeline, ops: Sequence[PipelineOp]) -> tuple[SharedOutput, Grants] | None:
        """Let brewers write to a destination directly, if a repeated task is sure to produce the same bytes."""
        is_small = pipeline.input.size_bytes is not None and pipeline.input.size_bytes < MIN_SHARED_BYTES
        if is_small or not self._executor.takes_grants or any(each.op.runs_user_code for each in ops):
            return None
        for channel, each in reversed(list(enumerate(ops))):  # The main destination comes last.
            if isinstance(each.receiver, Delivery) and (shared_output := each.receiver.shared_output(channel)):
                return shared_output, Grants(shared_output, each.receiver.written)
        return None

    def _results(
        self,
        program: Program,
        tasks: Iterator[Task],
        after: ScanResult | None = None,
        grants: Grants | None = None,
        any_order: bool = False,
        shelves: Shelves | None = None,
    ) -> Iterator[tuple[Task, Result]]:
        depth, credit_bytes = DEPTH, _BYTES_PER_CREDIT

        def noted(task: Task) -> Task:
            nonlocal depth
            depth = depth_for(task)
            return task

        def credits() -> int:
            affordable = self._settings.memory_bytes // 2 // credit_bytes
            return max(min(depth * self._executor.brewers + 1, affordable), 2)

        tasks = map(noted, tasks)
        with self._executor.stage(program) as submit_bare:

            def submit(task: Task) -> Future[Result]:
                """A task that is mended, or asked for its next part, gets a new shelf."""
                return submit_bare(task._replace(shelf=shelves.lend()) if shelves else task)

            if any_order:
                results = as_done(tasks, submit, credits, self._show)
            else:
                results = (grants.in_order if grants else in_order)(tasks, submit, credits, self._show, after)
            for task, result in results:
                # Results that are sent here wait in memory, so fewer large ones may run ahead.
                credit_bytes = max(credit_bytes, sum(memoryview(output.data).nbytes for output in result.outputs))
                yield task, result
                del result

    def _accept(self, pipeline: Pipeline, program: Program, task: Task, result: Result) -> None:
        self._ledger.enter(task, result, pipeline.input.reader)
        self._ledger.add_tallies(result, program)
        if pipeline.in_order or result.error:
            self._ledger.raise_bad_row()
        if result.error:
            raise result.error

    def _show(self) -> None:
        check()
        if self._watcher:
            counts = self._ledger.counts
            sizes = self._done_bytes, self._total_bytes
            self._watcher(Progress(self._label, *sizes, counts["read"], counts["written"], self._executor.waiting_for))


def _output_shelves(ops: Sequence[PipelineOp]) -> tuple[int | None, Shelves | None]:
    """A task has one shelf. It serves the last output that wants any, which is the main one if that does."""
    for channel, each in reversed(list(enumerate(ops))):
        if isinstance(each.receiver, Delivery) and each.receiver.lends_shelves:
            return channel, each.receiver.shelves
    return None, None
