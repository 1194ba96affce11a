"""Ends a program with all that it has started, even if the process that started the program is killed.

A watchdog is this file, run as a process of its own. It reads a pipe from its parent: first the program's id, and then
the end of the pipe, which comes only if the parent dies. A parent that sees the program end kills the watchdog first.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from psutil import Process

_POLL_S = 0.02


class Watchdog:
    """Create it before the program, so that it is there for as long as the program is."""

    def __init__(self) -> None:
        # It has its own session, so that a signal to the parent's whole group spares it.
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    def guard(self, leader: int) -> None:
        assert self._process.stdin
        self._process.stdin.write(b"%d" % leader)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._process:
            self._process.kill()


def end_program(leader: int, grace_s: float) -> None:
    """End the session that a program leads, and its descendants elsewhere. SIGKILL follows SIGTERM after `grace_s`."""
    deadline = time.monotonic() + grace_s
    left = _members(leader, set())
    if grace_s:
        _signal(left, signal.SIGTERM)
    while left and time.monotonic() < deadline:
        time.sleep(_POLL_S)
        left = _members(leader, left)
    # They are stopped first, so that none starts another, or goes on to its next command when its child dies.
    stopped: set[Process] = set()
    while new := _members(leader, left | stopped) - stopped:
        _signal(new, signal.SIGSTOP)
        stopped |= new
    _signal(stopped, signal.SIGKILL)


def _members(session: int, known: set[Process]) -> set[Process]:
    """The live processes that are in the session, are known, or descend from any of these."""
    import psutil

    members: list[Process] = []
    children: dict[int, list[Process]] = {}
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if (process := psutil.Process(pid)).status() == psutil.STATUS_ZOMBIE:
                continue
            if process in known or os.getsid(pid) == session:
                members.append(process)
            else:
                children.setdefault(process.ppid(), []).append(process)
    for member in members:
        members += children.pop(member.pid, [])
    return set(members)


def _signal(processes: set[Process], number: int) -> None:
    import psutil

    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)


if __name__ == "__main__" and (told := sys.stdin.read()):
    end_program(int(told), 0)
