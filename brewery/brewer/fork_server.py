"""The parent of all brewers on a host. It imports Polars once, forks the brewers, and replaces those that die.

Importing Polars is slow, so the owner (a coordinator, or `brewery brewer`) starts this process first, through `Pool`,
and reads its job meanwhile. The fork server never runs a query itself, because a process cannot safely fork once Polars
has started its threads. Outside Linux even the import is unsafe, so there each brewer imports Polars after the fork.

The owner writes one `ForkOrder` to standard input. When standard input closes, however the owner ended, the fork server
kills its brewers and removes the socket. It tells the owner what happens to each brewer, as a msgpack list of a name,
an event and a detail.

For example, an order for two brewers forks `local 1` and `local 2`. If the first is killed, the owner reads a `died`
event for it and gives its tasks to other brewers, and the fork server forks `local 3`.
"""

from __future__ import annotations

import gc
import os
import select
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from itertools import count
from typing import TYPE_CHECKING, NoReturn

import msgpack

from brewery.errors import describe_exit
from brewery.system import system

if TYPE_CHECKING:
    from brewery.wire.headers import ForkOrder

_PRELOADED = (
    "polars",
    "zmq",
    "brewery.brewer.loop",
    "brewery.connectors.csv.encoder",
    "brewery.connectors.csv.pieces",
    "brewery.ops.combine.prefilter",
    "brewery.ops.group.value_counts",
    "brewery.ops.rows.columns",
    "brewery.ops.rows.guards",
    "brewery.ops.rows.text",
    "brewery.ops.shuffle.arrow_blocks",
    "brewery.ops.shuffle.flow",
    "brewery.ops.shuffle.routing",
    "brewery.storage.local.store",
)
"""These and what they import serve most jobs. They are loaded while the coordinator is still reading its job."""
_RESPAWN_PAUSE_S = 0.05


def main(reports_fd: int, arena_fd: int) -> None:
    gc.disable()
    if system.CAN_FORK_WITH_POLARS:
        _preload()
    # Python 3.12 warns if a process with threads forks. The ones that importing Polars starts are idle, and harmless.
    warnings.filterwarnings("ignore", r"This process .* is multi-threaded", DeprecationWarning, __name__)

    order = next(msgpack.Unpacker(os.fdopen(0, "rb", buffering=0, closefd=False)), None)
    if order:
        children: dict[int, bytes] = {}
        try:
            _supervise(children, order, reports_fd, arena_fd)
        finally:
            for pid in children:
                os.kill(pid, signal.SIGKILL)
            if "socket" in order:
                with suppress(OSError):
                    os.unlink(order["socket"])
                with suppress(OSError):
                    os.rmdir(os.path.dirname(order["socket"]))
            for pid in children:
                os.waitpid(pid, 0)


def _preload() -> None:
    for module in _PRELOADED:
        import_module(module)
    gc.freeze()  # Otherwise the garbage collector would touch, and so copy, every inherited page.


def _supervise(children: dict[int, bytes], order: ForkOrder, reports_fd: int, arena_fd: int) -> None:
    lifeline, held_open = os.pipe()
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wake)
    names = (b"local %d" % number for number in count(1))
    while True:
        while len(children) < order["brewers"]:
            name = next(names)
            if not (pid := os.fork()):
                os.close(held_open)
                _run_brewer(name, order, reports_fd, arena_fd, lifeline)
            children[pid] = name
        if 0 in select.select([0, woken], [], [])[0]:
            return
        os.read(woken, 4096)
        while children and (ended := os.waitpid(-1, os.WNOHANG | os.WUNTRACED))[0]:
            pid, status = ended
            if os.WIFSTOPPED(status):  # A frozen brewer would hold its memory and its tasks for ever.
                os.kill(pid, signal.SIGKILL)
                continue
            _report(reports_fd, children.pop(pid), "died", describe_exit(os.waitstatus_to_exitcode(status)))
        time.sleep(_RESPAWN_PAUSE_S)


def _report(reports_fd: int, name: bytes, event: str, detail: str = "") -> None:
    with suppress(BrokenPipeError):
        os.write(reports_fd, msgpack.packb([name, event, detail]))


def _run_brewer(name: bytes, order: ForkOrder, reports_fd: int, arena_fd: int, lifeline: int) -> NoReturn:
    try:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        threading.Thread(target=_end_with_fork_server, args=(lifeline,), daemon=True).start()
        if not system.CAN_FORK_WITH_POLARS:
            _preload()
        gc.set_threshold(100_000)
        gc.enable()
        if "socket" in order:
            os.close(reports_fd)  # The owner learns of the fork server's death when this pipe closes.
            _serve_locally(name, order, arena_fd)
        else:
            _serve_remotely(order, partial(_report, reports_fd, name))
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(1)


def _serve_locally(name: bytes, order: ForkOrder, arena_fd: int) -> None:
    import zmq

    from brewery.brewer.loop import serve
    from brewery.wire.shared_memory import Arena

    socket = zmq.Context().socket(zmq.DEALER)
    socket.routing_id = name
    socket.connect(f"ipc://{order['socket']}")
    socket.send(msgpack.packb({"hello": {}, "pid": os.getpid()}))
    send = partial(socket.send_multipart, copy=False)
    serve(iter(socket.recv_multipart, None), partial(socket.poll, 0), send, Arena(arena_fd, order["slots"]))


def _serve_remotely(order: ForkOrder, report: Callable[..., None]) -> None:
    from brewery.brewer.remote import work_for
    from brewery.wire.keys import KeyPair, Keys
    from brewery.wire.tcp import Address

    keys = Keys._make(map(KeyPair._make, order["keys"]))
    report("refused", work_for(Address(*order["connect"]), keys, report))


def _end_with_fork_server(lifeline: int) -> None:
    os.read(lifeline, 1)
    os._exit(1)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
    os._exit(0)
