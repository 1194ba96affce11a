"""Lets a cancel stop deltalake, which has no way to interrupt a call.

A thread that is left behind would still commit. So a call that writes many rows runs in a process of its own, which a
cancel kills. That process also ends with its parent, since another run may then take the table's turn.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import wait
from typing import Any, TypeVar

from deltalake import DeltaTable
from deltalake.exceptions import CommitFailedError

from brewery.cancellation import check
from brewery.connectors.delta.log import DeltaLog, DeltaSnapshot, TableLayout
from brewery.errors import OutsideError, describe_exit
from brewery.storage.streams import write_all

T = TypeVar("T")
Write = Callable[[DeltaSnapshot | None], T]
"""Writes rows, and commits them. It must be picklable."""

SMALL_ROWS, SMALL_BYTES = 500_000, 32 << 20
"""Up to these sizes, a call on a local table ends about as soon as a process would have started."""
_POLL_S = 0.05


def write_rows(log: DeltaLog, snapshot: DeltaSnapshot | None, write: Write[T], rows: int = 0, size: int = 0) -> T:
    """`rows` and `size` are those of the new rows. Afterwards, `snapshot.table` is at the new version."""
    if snapshot:
        files: Any = snapshot.table.get_add_actions()
        rows += sum(filter(None, files["num_records"].to_pylist()))
        size += sum(files["size_bytes"].to_pylist())
    if not log.store.remote and rows <= SMALL_ROWS and size <= SMALL_BYTES:
        return write(snapshot)
    if not snapshot:
        created: T = _in_process(partial(write, None))
        return created
    result: T
    result, version = _in_process(partial(_on, log.root, log.options, snapshot.table.version(), snapshot.layout, write))
    snapshot.table.load_as_version(version)
    return result


def _on(root: str, options: dict[str, str] | None, version: int, layout: TableLayout, write: Write[T]) -> tuple[T, int]:
    table = DeltaTable(root, version, options)
    return write(DeltaSnapshot(table, layout)), table.version()


def _in_process(call: Callable[[], Any]) -> Any:
    check()
    command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
    environment, pipe = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}, subprocess.PIPE
    # It has its own session, so that Ctrl-C reaches only this process.
    with subprocess.Popen(
        command, bufsize=0, stdin=pipe, stdout=pipe, env=environment, start_new_session=True
    ) as child:
        assert child.stdin and child.stdout
        try:
            with suppress(BrokenPipeError):
                write_all(child.stdin.fileno(), pickle.dumps(call))
            while not wait([child.stdout.fileno()], _POLL_S):
                check()
            reply = child.stdout.read()
            child.wait()
        finally:
            child.kill()
    if not reply:
        hint = "If it ran out of memory, load the rows in parts."
        raise OutsideError(f"the process that was writing the rows {describe_exit(child.returncode)}", hint=hint)
    result, error, is_conflict = pickle.loads(reply)
    if error is not None:
        raise (CommitFailedError if is_conflict else RuntimeError)(error)
    return result


def serve() -> None:
    """Make the call that standard input holds. deltalake's errors cannot be pickled, so the reply has their text."""
    replies = os.dup(1)
    os.dup2(2, 1)
    call = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        reply: tuple[Any, str | None, bool] = call(), None, False
    except Exception as error:
        reply = None, str(error), isinstance(error, CommitFailedError)
    write_all(replies, pickle.dumps(reply))
    os._exit(0)


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)
