"""How a cancel, a time limit or Ctrl-C reaches code that is waiting.

Ctrl-C raises `KeyboardInterrupt` in the main thread. A cancel raises the same in any thread that runs a `cancellable`
block, so one path cleans up after both. It is raised by the functions here, and every long wait must use one of them:

    check()                  between two short pieces of work
    sleep(seconds)           for a pause
    result_of(future)        for work that another thread does
    detached(call)           for a call that changes nothing and cannot be stopped, such as connecting
    interruptible(stop)      around a call that `stop` can end from another thread, such as a query

Some calls should still complete after a cancel: those that clean up while an exception is being handled, and those that
follow `finish`. Each of them gets `GRACE_S` first, and then fails as if its server had gone.
"""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from brewery.errors import OutsideError

if TYPE_CHECKING:
    from socket import socket

T = TypeVar("T")

GRACE_S = 5.0
STOP_S = 3.0
"""The longest that a `stop` function may wait for a server."""
_POLL_S = 0.1


class _Call:
    """A call that is under way, and the means to end it."""

    def __init__(self, stop: Callable[[], object]) -> None:
        self.has_grace = _is_finishing.get() or sys.exception() is not None
        self.was_stopped = False
        self._stop = stop
        self._stop_at: float | None = None
        self._lock = threading.Lock()
        self._has_ended = False

    def stop_when_due(self) -> None:
        self._stop_at = self._stop_at or time.monotonic() + GRACE_S * self.has_grace
        if time.monotonic() >= self._stop_at:
            self.stop()

    def stop(self) -> None:
        with self._lock, suppress(Exception):  # The server may be gone, which is no reason to stop cancelling.
            if not self._has_ended:
                self.was_stopped = True
                self._stop()

    def end(self) -> None:
        """Wait for a stop that has begun, so that it cannot hit the next call."""
        with self._lock:
            self._has_ended = True


class _Scope:
    def __init__(self, is_requested: Callable[[], bool], outer: _Scope | None) -> None:
        self.calls: set[_Call] = set()
        self.was_interrupted = False
        self.has_ended = threading.Event()
        self._is_requested = is_requested
        self._outer = outer

    def is_cancelled(self) -> bool:
        return self.was_interrupted or self._is_requested() or bool(self._outer and self._outer.is_cancelled())

    def watch(self) -> None:
        """A call is stopped again and again, since a stop may reach the server before the request that it is for."""
        while not self.has_ended.wait(_POLL_S):
            if self.is_cancelled():
                for call in self.calls.copy():
                    call.stop_when_due()


_scope: ContextVar[_Scope | None] = ContextVar("scope", default=None)
_is_finishing = ContextVar("is_finishing", default=False)


@contextmanager
def cancellable(is_requested: Callable[[], bool] = lambda: False) -> Iterator[None]:
    """Cancel the block once `is_requested` is true, or a block around it is cancelled. Any thread may ask that."""
    scope, before = _Scope(is_requested, _scope.get()), sys.exception()
    tokens = _scope.set(scope), _is_finishing.set(_is_finishing.get())
    try:
        threading.Thread(target=scope.watch, name="brewery-cancellation", daemon=True).start()
        yield
    except BaseException as error:
        interrupts = [each for each in _history(error, before) if isinstance(each, KeyboardInterrupt)]
        scope.was_interrupted |= bool(interrupts)
        # Cleaning up may have failed too, but it is the interrupt whose notes say what was left behind.
        if interrupts and (noted := max(interrupts, key=lambda each: hasattr(each, "__notes__"))) is not error:
            raise noted from None
        raise
    finally:
        scope.has_ended.set()
        _scope.reset(tokens[0])
        _is_finishing.reset(tokens[1])


@contextmanager
def time_limit(seconds: float, error: Exception) -> Iterator[None]:
    """Cancel the block after so long, and raise this error."""
    deadline = time.monotonic() + seconds
    try:
        with cancellable(lambda: time.monotonic() > deadline):
            yield
        return
    except KeyboardInterrupt:
        if time.monotonic() <= deadline or is_cancelled():
            raise
    try:
        raise error
    finally:
        error.__context__ = None  # A `cancellable` block around this one must not take the interrupt for its own.


def is_cancelled() -> bool:
    scope = _scope.get()
    return bool(scope and scope.is_cancelled())


def check() -> None:
    if is_cancelled():
        raise KeyboardInterrupt


def finish() -> None:
    """Take the last chance to cancel. The rest of the `cancellable` block commits, and is not cut short at once."""
    if not _is_finishing.get():
        check()
    _is_finishing.set(True)


def sleep(seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while (left_s := deadline - time.monotonic()) > 0:
        check()
        time.sleep(min(left_s, _POLL_S))


@contextmanager
def interruptible(stop: Callable[[], object]) -> Iterator[None]:
    """On a cancel, another thread calls `stop`, which must make the block end. On Ctrl-C, this thread calls it."""
    call, scope = _Call(stop), _scope.get()
    if scope and isinstance(sys.exception(), KeyboardInterrupt):
        scope.was_interrupted = True
    if not call.has_grace:
        check()
    calls = scope.calls if scope else set()
    try:
        calls.add(call)
        yield
    except KeyboardInterrupt:
        if not call.was_stopped:
            call.stop()
        raise
    except Exception:
        if call.has_grace or not call.was_stopped:
            raise
    finally:
        calls.discard(call)
        call.end()
    if call.was_stopped and not call.has_grace:  # Even a call that returned may have been cut short.
        raise KeyboardInterrupt


def result_of(future: Future[T]) -> T:
    wait_for(future)
    return future.result()


def wait_for(future: Future[T], meanwhile: Callable[[], object] = lambda: None) -> None:
    """On a cancel, the work itself is left to end in its own time."""
    given_up = threading.Event()
    if not future.done():
        with interruptible(given_up.set):
            while not wait([future], _POLL_S).done:
                meanwhile()
                if given_up.is_set():
                    message = f"no answer came in the {GRACE_S:g} s after the run was cancelled"
                    raise OutsideError(message, hint="The request may still take effect.")


def detached(call: Callable[[], T], discard: Callable[[T], object] = lambda _: None) -> T:
    """Make a call in a thread of its own. If nobody waits for it any more, its result goes to `discard`."""
    future = Future[T]()

    def work() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, name="brewery-detached", daemon=True).start()
    try:
        return result_of(future)
    except BaseException:
        future.add_done_callback(lambda _: future.exception() or discard(future.result()))
        raise


def for_thread(function: Callable[[], T]) -> Callable[[], T]:
    """Let a cancel of this thread reach a function that another will run. Its calls get `GRACE_S` to complete."""
    context = copy_context()
    context.run(_is_finishing.set, True)
    return partial(context.run, function)


def hang_up(connection: socket | None) -> None:
    """End a connection, which wakes any thread that waits on it. Closing the socket would not."""
    import socket

    if connection:
        with suppress(OSError):
            socket.socket.shutdown(connection, socket.SHUT_RDWR)  # A TLS socket's own method is not safe in threads.


def _history(error: BaseException | None, before: BaseException | None) -> Iterator[BaseException]:
    """An exception, and those that were being handled when it was raised, as far back as `before`."""
    while error and error is not before:
        yield error
        error = error.__context__
