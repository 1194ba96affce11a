"""One task, from its piece to its result. It knows nothing of where the task came from."""

from __future__ import annotations

import traceback
from collections import defaultdict
from time import perf_counter

from brewery.errors import BreweryError, OutsideError
from brewery.ops.batch import Batch
from brewery.ops.work import Work
from brewery.piece import batch_scale
from brewery.wire.messages import BrewerBug, Program, Result, Task

READING = "read"
"""The name under which the time spent on the piece itself is reported."""


def brew(program: Program, task: Task) -> Result:
    work = Work(task.position, task.serial, task.fraction, program.keeps_rejects)
    work.batch_bytes *= batch_scale(len(program.instructions))
    seconds: dict[str, float] = defaultdict(float)
    since = perf_counter()

    def turn_to(channel: int, step: str | None) -> None:
        nonlocal since
        now = perf_counter()
        seconds[work.step or READING] += now - since
        since, work.channel, work.step = now, channel, step

    def push(batch: Batch | None, first: int) -> None:
        for channel in range(first, len(program.instructions)):
            if batch is None:
                break
            op, step = program.instructions[channel]
            turn_to(channel, step)
            batch = op.apply(batch, work)
        turn_to(0, None)

    error: Exception | None = None
    try:
        for batch in task.piece.batches(work):
            push(batch, 0)
        for channel, (op, step) in enumerate(program.instructions):
            turn_to(channel, step)
            if (held := op.flush(work)) is not None:
                push(held, channel + 1)
    except BreweryError as raised:
        raised.place = raised.place._replace(step=raised.place.step or work.step)
        error = raised
    except MemoryError:
        error = OutsideError(f"a brewer ran out of memory on {task.piece.describe()}")
    except BaseException:  # A panic in Polars is no Exception.
        error = BrewerBug(traceback.format_exc())
    return Result(work.scan, work.counts, seconds, work.bad_rows, work.violations, work.outputs, error, 0, work.tallies)
