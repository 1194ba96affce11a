"""Pieces that misbehave in a brewer. Brewers import this module."""

import ctypes
import os
import signal
import time

from brewery.coordinator.run.ordering import in_order
from brewery.ops.shuffle.flow import Renumber
from brewery.piece import Piece, Segment
from brewery.record import keyword_record
from brewery.wire.messages import Instruction, Program, Task

PROGRAM = Program([Instruction(Renumber(), None)])


@keyword_record
class Act(Piece):
    """Does `deed`, every time or only until the file `once` exists, and then gives its number and the brewer's pid."""

    number: int
    deed: str | None = None
    once: str | None = None

    def batches(self, work):
        if self.deed and self._is_due():
            DEEDS[self.deed]()
        work.emit(b"%d" % self.number, 1, [os.getpid()])
        return iter(())

    def _is_due(self):
        try:
            if self.once:
                os.mkdir(self.once)
        except FileExistsError:
            return False
        return True


def _kill_fork_server():
    os.kill(os.getppid(), signal.SIGKILL)
    time.sleep(60)


DEEDS = {
    "die": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "exit": lambda: os._exit(7),
    "freeze": lambda: os.kill(os.getpid(), signal.SIGSTOP),
    "hang": lambda: time.sleep(60),
    "kill the fork server": _kill_fork_server,
    "hold the lock": lambda: ctypes.PyDLL(None).sleep(3),
}


def perform(executor, deed=None, once=None, count=20):
    """Run `count` acts, of which the eighth does the deed. Checks their results, and returns the pids."""
    pieces = [
        Act(number=n, deed=deed if n == 7 else None, once=once and str(once), segments=[Segment(f"act {n}", 1)])
        for n in range(count)
    ]
    pids = []
    with executor.stage(PROGRAM) as submit:
        for task, result in in_order(map(Task, pieces), submit, lambda: 5, lambda: None):
            if result.error:
                raise result.error
            assert int(result.outputs[0].data) == task.piece.number == len(pids)
            pids.append(result.outputs[0].offsets[0])
    assert len(pids) == count
    return pids
