"""Starts and stops the fork server. This module imports very little, so that the fork server starts early."""

from __future__ import annotations

import os
import signal
import sys
from contextlib import suppress

from brewery.errors import OutsideError, describe_exit
from brewery.system import system

_BREWER_ENVIRONMENT = {
    "POLARS_MAX_THREADS": "1",
    "TOKIO_WORKER_THREADS": "2",  # For obstore, which would start one for each core.
    "OPENBLAS_NUM_THREADS": "1",
    # Every batch allocates the same few large buffers. Returning them to the kernel would fault them in anew.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    "_RJEM_MALLOC_CONF": "oversize_threshold:33554432,dirty_decay_ms:3000",  # The same, for Polars' own allocator.
    "PYTHONUNBUFFERED": "1",
}


class Pool:
    """Creating a pool starts the fork server, which then imports Polars while the caller reads its job."""

    def __init__(self) -> None:
        orders, self._orders = os.pipe()
        self.reports_fd, reports = os.pipe()
        self.arena_fd = system.memory_file("brewery-results")
        # Before glibc 2.29, a descriptor that is copied onto its own number is still closed by exec.
        spare = max(reports, self.arena_fd) + 1
        command = [sys.executable, "-P", "-m", "brewery.brewer.fork_server", str(spare), str(spare + 1)]
        environment = {**os.environ, **_BREWER_ENVIRONMENT, "PYTHONPATH": os.pathsep.join(sys.path)}
        # Standard output may carry the job's data, so whatever a user's function prints goes to standard error.
        copies = ((orders, 0), (2, 1), (reports, spare), (self.arena_fd, spare + 1))
        actions = [(os.POSIX_SPAWN_DUP2, *copy) for copy in copies]
        # The fork server gets its own session, so that Ctrl-C reaches only this process, which ends the run cleanly.
        try:
            self._pid = os.posix_spawn(sys.executable, command, environment, file_actions=actions, setsid=True)
        except NotImplementedError:  # Pythons built for old systems lack setsid. A process group does as well.
            self._pid = os.posix_spawn(sys.executable, command, environment, file_actions=actions, setpgroup=0)
        os.close(orders)
        os.close(reports)
        self._ordered = self._closed = False
        self._exit_code = 0

    def start(self, order: bytes) -> None:
        self._ordered = True
        with suppress(BrokenPipeError):  # The fork server has died. The caller finds out when its reports end.
            os.write(self._orders, order)

    def failure(self) -> OutsideError:
        """The error to raise when the fork server has ended by itself."""
        self.close()
        hint = "Anything that it printed is on standard error. Check that `python -c 'import polars'` works."
        return OutsideError(f"the process that starts brewers {describe_exit(self._exit_code)}", hint=hint)

    def close(self) -> None:
        """End every brewer, and wait for that."""
        if self._closed:
            return
        self._closed = True
        os.kill(self._pid, signal.SIGCONT if self._ordered else signal.SIGKILL)
        os.close(self._orders)
        # If the fork server was killed, it could not end its brewers.
        self._exit_code = os.waitstatus_to_exitcode(system.end_process_group(self._pid))
        os.close(self.reports_fd)
        os.close(self.arena_fd)
