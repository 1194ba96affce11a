"""One task, from its piece to its result. It knows nothing of where the task came from.

Each batch of the piece is pushed through the program's ops in turn. An op that multiplies rows yields several batches,
and each of those goes through the remaining ops before the next is made. Between two of them the task may pause and
hand over what it has emitted so far, so that memory stays bounded however much it makes.
"""

from __future__ import annotations

import traceback
from collections import Counter
from collections.abc import Iterator
from time import perf_counter

from brewery.errors import BreweryError, OutsideError
from brewery.ops.batch import Batch
from brewery.ops.rows.columns import columns_used_by
from brewery.ops.sides import FILTERED_ASIDE, find_sides
from brewery.ops.work import Work
from brewery.piece import batch_scale
from brewery.wire.messages import BrewerBug, Program, Result, Task

_PIECE = -1
"""Stands for the piece, where a channel is expected."""
_BYTES_PER_BAD_ROW = 256


def brew(program: Program, task: Task) -> Iterator[Result]:
    """Yield the parts of the result. Nearly every task has just one."""
    run = _TaskRun(program, task)
    error: Exception | None = None
    try:
        for _ in run.pauses():
            if run.is_full():
                yield run.result(has_more=True)
    except BreweryError as raised:
        raised.place = raised.place._replace(step=raised.place.step or run.step)
        error = raised
    except MemoryError:
        error = OutsideError(f"a brewer ran out of memory on {task.piece.describe()}")
    except GeneratorExit:
        raise
    except BaseException:  # A panic in Polars is no Exception.
        error = BrewerBug(traceback.format_exc())
    yield run.result(error=error)


class _TaskRun:
    def __init__(self, program: Program, task: Task) -> None:
        self._program = program
        self._piece = task.piece
        self._work = Work(task.position, task.serial, task.fraction, program.keeps_rejects)
        self._reading = self._work if program.replayed is None else Work(task.position, task.serial)
        """For the piece and the replayed ops. In a replay, nobody hears what it reports."""
        self._reading.batch_bytes *= batch_scale(len(program.instructions))
        self._reading.used_columns = columns_used_by([op for op, _ in program.instructions])
        self._sides = find_sides(op for op, _ in program.instructions)
        self._side_channels = {channel for fork, rejoin in self._sides.items() for channel in range(fork, rejoin)}
        self._counts, self._side_counts = self._work.counts, Counter[str]()
        self._channel, self._since = _PIECE, perf_counter()
        self._reset_meters()

    @property
    def step(self) -> str | None:
        return None if self._channel == _PIECE else self._program.instructions[self._channel].step

    def pauses(self) -> Iterator[None]:
        """Do the task, and yield wherever it can pause."""
        for batch in self._piece.batches(self._reading):
            self._work.side_input, self._work.side_batches = self._reading.side_input, self._reading.side_batches
            yield from self._push(batch, _PIECE)
            self._turn_to(_PIECE)
        for channel, (op, _) in enumerate(self._program.instructions):
            if (held := op.flush(self._turn_to(channel))) is not None:
                yield from self._push(held, channel)

    def is_full(self) -> bool:
        work, limit = self._work, self._program.part_bytes
        if work.bad_rows and not work.keeps_rejects:
            work.outputs.clear()  # The run will stop. The task goes on only to find the earliest bad row.
            return False
        size = sum(output.size_bytes for output in work.outputs) + _BYTES_PER_BAD_ROW * len(work.bad_rows)
        return limit is not None and size > limit

    def result(self, *, error: Exception | None = None, has_more: bool = False) -> Result:
        """Take all that has been reported since the last part."""
        self._turn_to(self._channel)
        work = self._work
        self._counts.update({FILTERED_ASIDE if key == "filtered" else key: n for key, n in self._side_counts.items()})
        result = Result(
            self._reading.scan,
            dict(self._counts),
            self._seconds,
            self._rows,
            work.bad_rows,
            work.violations,
            work.outputs,
            error,
            tallies=work.tallies,
            has_more=has_more,
        )
        self._counts.clear()
        self._side_counts.clear()
        work.bad_rows, work.violations, work.outputs, work.tallies = [], [], [], []
        self._reset_meters()
        return result

    def _push(self, batch: Batch, source: int) -> Iterator[None]:
        """Take a batch that the op at `source` gave through all later ops."""
        self._rows[source + 1] += batch.height
        for channel in range(source + 1, len(self._program.instructions)):
            if channel in self._sides:
                yield from self._push(batch, channel)
                yield from self._push(batch, self._sides[channel])
                return
            result = self._program.instructions[channel].op.apply(batch, self._turn_to(channel))
            if not isinstance(result, Batch):
                for number, part in enumerate(result or ()):
                    if number:
                        yield
                        self._since = perf_counter()
                    yield from self._push(part, channel)
                    self._turn_to(channel)
                return
            batch = result
            self._rows[channel + 1] += batch.height

    def _turn_to(self, channel: int) -> Work:
        """Charge the time since the last turn, and return the `Work` for the op at `channel`."""
        now = perf_counter()
        self._seconds[self._channel + 1] += now - self._since
        self._channel, self._since = channel, now
        work = self._reading if channel < (self._program.replayed or 0) else self._work
        work.channel, work.step = channel, self.step
        self._work.counts = self._side_counts if channel in self._side_channels else self._counts
        return work

    def _reset_meters(self) -> None:
        self._seconds = [0.0] * (len(self._program.instructions) + 1)
        self._rows = [0] * len(self._seconds)
