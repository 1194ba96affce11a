"""The function that a Dask worker runs for each task.

Dask only marks a running task as cancelled. So a second thread watches for that, and raises an exception in the task.
"""

from __future__ import annotations

import ctypes
import sys
import threading
import traceback
from collections.abc import Callable

from distributed import Reschedule, get_worker

from brewery.brewer.programs import Programs
from brewery.errors import OutsideError
from brewery.wire.messages import Result, pack_header, pack_result
from brewery.wire.versions import mismatch, versions

_POLL_S = 0.5


class _Stopped(BaseException):
    """It is no `Exception`, so that users' code does not catch it."""


class _Watch:
    """Stops the calling thread's task once Dask has cancelled it. A call into C is not cut short."""

    def __init__(self) -> None:
        self._worker, self._thread = get_worker(), threading.get_ident()
        self._key = self._worker.get_current_task()
        self._lock, self._has_ended = threading.Lock(), threading.Event()
        self.has_stopped = False

    def run(self, call: Callable[[], Result | None]) -> Result | None:
        threading.Thread(target=self._watch, name="brewery-watch", daemon=True).start()
        try:
            try:
                return call()
            finally:
                self._end()
        except _Stopped:
            self._end()  # The exception may have cut the first call short.
            return None

    def _end(self) -> None:
        with self._lock:
            self._has_ended.set()
            self._raise(None)  # This takes back an exception that is on its way, so that it cannot hit Dask's code.

    def _watch(self) -> None:
        while not self._has_ended.wait(_POLL_S):
            task = self._worker.state.tasks.get(self._key)
            with self._lock:
                if task and task.state == "cancelled" and not (self._has_ended.is_set() or self._is_importing()):
                    self.has_stopped = True
                    self._raise(ctypes.py_object(_Stopped))

    def _is_importing(self) -> bool:
        """A module that is half imported could break the worker's later tasks."""
        frames = traceback.walk_stack(sys._current_frames()[self._thread])
        return any(frame.f_code.co_filename == "<frozen importlib._bootstrap>" for frame, _ in frames)

    def _raise(self, exception: object) -> None:
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self._thread), exception)


class _Thread(threading.local):
    """Ops are not thread-safe, so each thread of a worker has its own copy of the latest program."""

    def __init__(self) -> None:
        self.programs = Programs(is_remote=True)
        self.latest: str | None = None


_thread = _Thread()


def brew_task(
    wanted: dict[str, str], stage: str, program: bytes, task: bytes, proof: dict[str, bytes] | None
) -> list[bytes] | None:
    """Return the packed result and then its outputs, or None if the files in `proof` are not the coordinator's."""
    if _thread.latest != stage:
        _thread.programs.forget(_thread.latest)
        _thread.programs.add(stage, program)
        _thread.latest = stage
    if differences := mismatch(versions(), wanted):
        result: Result | None = Result(error=OutsideError(f"a Dask worker cannot serve as a brewer: {differences}"))
    else:
        watch = _Watch()
        result = watch.run(lambda: _thread.programs.brew(stage, task, proof))
        if watch.has_stopped:  # Dask may want the task after all, and its ops may be in any state.
            _thread.programs.forget(stage)
            _thread.latest = None
            raise Reschedule
    if result is None:
        return None
    return [pack_header(pack_result(result)), *(bytes(output.data) for output in result.outputs)]
