"""The history's files: the database, its version, and the locks that show which runs are alive."""

from __future__ import annotations

import fcntl
import json
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from time import time
from typing import Any

from brewery.errors import OutsideError, Place
from brewery.workflow.history.formats import FORMAT_VERSION, MIGRATIONS

KEPT_DAYS = 90
MIN_KEPT_RUNS, MAX_KEPT_RUNS = 10, 10_000
"""The limits on stored runs, for each job or workflow."""

_PRUNED_AT_ONCE = 20
_BUSY_TIMEOUT_S = 10
_JSON_COLUMNS = frozenset(("params", "depends_on", "progress", "result", "withheld", "rejects"))
_FLAG_COLUMNS = frozenset(("is_mapped", "reused"))
_DIED = "the process that ran it was killed, or its machine stopped"


def file_of(root: Path) -> Path:
    return root / ".brewery" / "history.sqlite"


@contextmanager
def reporting(root: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        reason = getattr(error, "strerror", None) or error
        is_damaged = type(error) is sqlite3.DatabaseError
        hint = "Delete the file to start a new history." if is_damaged else None
        raise OutsideError(f"cannot use the history: {reason}", Place(str(file_of(root))), hint) from None


class HistoryDatabase:
    """One connection, for one thread. It creates the files if need be."""

    def __init__(self, root: Path) -> None:
        file = file_of(root)
        self._locks = file.parent / "running"
        file.parent.mkdir(0o700, exist_ok=True)
        self._connection = sqlite3.connect(file, timeout=_BUSY_TIMEOUT_S, isolation_level=None)
        self.execute = self._connection.execute
        try:
            _make_private(file)
            self.execute("PRAGMA synchronous = NORMAL")  # With a write-ahead log, a commit then waits for no disk.
            self.execute("PRAGMA foreign_keys = ON")
            if self._version() < FORMAT_VERSION:
                self._migrate(file.parent)
            if (version := self._version()) != FORMAT_VERSION:
                message = f"the history has format {version}, and this Brewery knows only format {FORMAT_VERSION}"
                raise OutsideError(message, Place(str(file)), "Upgrade Brewery.")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.execute("BEGIN IMMEDIATE")
        with self._connection:
            yield

    def insert(self, table: str, row: Mapping[str, Any], *, replace: bool = False) -> int:
        verb, marks = "REPLACE" if replace else "INSERT", ", ".join("?" * len(row))
        return self.execute(f"{verb} INTO {table} ({', '.join(row)}) VALUES ({marks})", _stored(row)).lastrowid or 0

    def update_run(self, run: int, changes: Mapping[str, Any]) -> None:
        self.execute(f"UPDATE runs SET {' = ?, '.join(changes)} = ? WHERE id = ?", [*_stored(changes), run])

    def select(self, query: str, *arguments: Any) -> list[dict[str, Any]]:
        cursor = self.execute(query, arguments)
        names = [column[0] for column in cursor.description]
        return [{name: _loaded(name, value) for name, value in zip(names, row, strict=True)} for row in cursor]

    # A run holds a lock for as long as it lives. Unlike a process id, a lock cannot outlast a kill or a reboot.

    @contextmanager
    def alive(self, run: int) -> Iterator[None]:
        self._locks.mkdir(exist_ok=True)
        lock = self._locks / str(run)
        with lock.open("wb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield
            lock.unlink(missing_ok=True)

    def mark_dead_runs(self) -> None:
        for (run,) in self.execute("SELECT id FROM runs WHERE state = 'running'").fetchall():
            if not is_locked(self._locks / str(run)):
                with self.transaction():
                    # It may have ended by itself since the query.
                    change = "UPDATE runs SET state = 'interrupted', error = ? WHERE id = ? AND state = 'running'"
                    self.execute(change, [_DIED, run])
                    self.close_steps(run)
                (self._locks / str(run)).unlink(missing_ok=True)

    def close_steps(self, run: int) -> None:
        for before, after in (("running", "interrupted"), ("pending", "blocked")):
            self.execute("UPDATE steps SET state = ? WHERE run = ? AND state = ?", [after, run, before])

    def prune(self, path: str) -> None:
        nth_newest = "(SELECT id FROM runs WHERE path = :path ORDER BY id DESC LIMIT 1 OFFSET {})"
        self.execute(
            f"""DELETE FROM runs
            WHERE id IN (SELECT id FROM runs WHERE path = :path ORDER BY id LIMIT {_PRUNED_AT_ONCE})
            AND state != 'running' AND (
                id <= {nth_newest.format(MAX_KEPT_RUNS)}
                OR (started_at < :oldest AND id <= {nth_newest.format(MIN_KEPT_RUNS)})
            )""",
            {"path": storable(path), "oldest": time() - KEPT_DAYS * 86_400},
        )

    def _version(self) -> int:
        return int(self.execute("PRAGMA user_version").fetchone()[0])

    def _migrate(self, folder: Path) -> None:
        # SQLite does not wait for others when it changes the journal mode, so first runs take turns.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            if not self._version():
                (folder / ".gitignore").write_text("*\n")
                self.execute("PRAGMA journal_mode = WAL")
            if scripts := "".join(MIGRATIONS[self._version() :]):
                self._connection.executescript(
                    f"BEGIN IMMEDIATE; {scripts} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
                )
        finally:
            os.close(descriptor)


def is_locked(path: Path) -> bool:
    try:
        with suppress(FileNotFoundError), path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


def _make_private(file: Path) -> None:
    """Keep other users out, because the history holds rejected rows and scripts' output.

    SQLite gives new side files the mode of the database.
    """
    for path in (file.parent, file, f"{file}-wal", f"{file}-shm"):
        with suppress(FileNotFoundError, PermissionError):  # Only its owner can change it, and not on every disk.
            if (mode := os.stat(path).st_mode) & 0o077:
                os.chmod(path, mode & 0o700)


def storable(text: str) -> str:
    """Escape bytes that are not UTF-8, which a file name or an argument may hold."""
    return text.encode(errors="backslashreplace").decode()


def _stored(row: Mapping[str, Any]) -> list[Any]:
    values = (json.dumps(value, default=str) if name in _JSON_COLUMNS else value for name, value in row.items())
    return [storable(value) if isinstance(value, str) else value for value in values]


def _loaded(name: str, value: Any) -> Any:
    if name in _JSON_COLUMNS:
        return json.loads(value)
    return bool(value) if name in _FLAG_COLUMNS else value
