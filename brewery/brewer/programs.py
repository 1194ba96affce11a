"""Stores the programs that a brewer has been sent, and turns a pickled task into its result."""

from __future__ import annotations

import os
import pickle
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate

from brewery.brewer.brew import brew
from brewery.brewer.direct_writes import HeldResults
from brewery.errors import BreweryError, OutsideError
from brewery.ops.work import Emitted
from brewery.piece import Fetch
from brewery.storage.scratch.shelves import Shelf
from brewery.wire.messages import Grant, Program, Result, TableUnseen, Task, dump

_MAX_PAUSED = 4


class Programs:
    """A program is unpickled by its first task, so that a failure to load it can be sent as that task's result."""

    def __init__(self, *, is_remote: bool) -> None:
        self._is_remote = is_remote
        self._programs: dict[object, Program | bytes] = {}
        self._held: dict[object, HeldResults] = {}
        self._paused: dict[tuple[object, bytes], tuple[Iterator[Result], int]] = {}
        """Paused tasks, oldest first: for each program and task, the remaining parts and how many were made."""
        self._fetching: dict[int, Fetch] = {}
        self._without_shelves: set[object] = set()
        """The programs whose scratch space this brewer cannot reach. It does not wait for that a second time."""

    def add(self, key: object, pickled: bytes) -> None:
        """A program comes again, with the bytes of its tables, to a brewer that could not see some file."""
        if not isinstance(self._programs.get(key), Program):
            self._programs[key] = pickled

    def forget(self, key: object) -> None:
        self._programs.pop(key, None)
        self._held.pop(key, None)
        self._without_shelves.discard(key)
        self._paused = {name: parts for name, parts in self._paused.items() if name[0] != key}

    def fetch_ahead(self, task_id: int, pickled: bytes | memoryview) -> Fetch | None:
        """Start to fetch the remote parts of a task that is waiting its turn."""
        with suppress(Exception):  # If the task cannot be loaded, that is reported when its turn comes.
            self._fetching[task_id] = Fetch(pickle.loads(pickled).piece.parts)
        return self._fetching.get(task_id)

    def brew(
        self, key: object, task: bytes | memoryview, proof: Mapping[str, bytes] | None, task_id: int = 0
    ) -> Result | None:
        """Do a task or a grant. Return None if this host does not see the task's files."""
        fetch = self._fetching.pop(task_id, None)
        if not proof:
            return self._brew(key, task, task_id, fetch)
        from brewery.wire.shared_files import sees

        result = self._brew(key, task, task_id, fetch) if sees(proof) else None
        return result if result and sees(proof) else None  # A file may have been replaced while it was read.

    def _brew(self, key: object, pickled: bytes | memoryview, task_id: int, fetch: Fetch | None) -> Result | None:
        try:
            if isinstance(program := self._programs[key], bytes):
                program = self._programs[key] = pickle.loads(program)
                if program.shared_output:
                    self._held[key] = HeldResults(program.shared_output, is_remote=self._is_remote)
            if isinstance(task := pickle.loads(pickled), Grant):
                return self._held[key].place(task)
            result = self._part(key, program, task, fetch)
            if result and task.shelf and not result.error and key not in self._without_shelves:
                try:
                    result.outputs = _shelved(result.outputs, program.shelved_channel, task.shelf)
                except OSError:  # The coordinator gets the bytes, and reports a full disk if it meets one too.
                    self._without_shelves.add(key)
            return self._held[key].offer(task_id, task, result) if result and program.shared_output else result
        except TableUnseen:
            return None
        except BreweryError as error:
            return Result(error=error)
        except Exception as error:  # `brew` raises nothing, so this is from importing what a pickle names.
            message = f"a brewer on {os.uname().nodename} cannot load the job's code: {type(error).__name__}: {error}"
            hint = "Every module that the job uses must be importable wherever brewers run."
            return Result(error=OutsideError(message, hint=hint))

    def _part(self, key: object, program: Program, task: Task, fetch: Fetch | None) -> Result | None:
        """Make the wanted part of a result. If another brewer made the earlier parts, redo and drop them first."""
        parts, done = self._paused.pop((key, _digest(task)), (None, 0)) if task.part else (None, 0)
        if parts is None or done > task.part:
            if (fetched := self._fetched(task, fetch)) is None:
                return None
            parts, done = brew(program, fetched), 0
        result = next(parts)
        while done < task.part and result.has_more:
            result, done = next(parts), done + 1
        if result.has_more:
            self._paused[key, _digest(task)] = parts, done + 1
            if len(self._paused) > _MAX_PAUSED:
                del self._paused[next(iter(self._paused))]
        return result

    def _fetched(self, task: Task, fetch: Fetch | None) -> Task | None:
        """Another host may have no way to the store. The coordinator then sends the bytes, or meets the same error."""
        if task.piece.is_streamed or not task.piece.remote_bytes:
            return task
        try:
            return task._replace(piece=task.piece.with_parts((fetch or Fetch(task.piece.parts)).parts()))
        except BreweryError:
            if self._is_remote:
                return None
            raise


def _shelved(outputs: Sequence[Emitted], channel: int | None, shelf: Shelf) -> Sequence[Emitted]:
    """Store the blocks of one channel, and return the outputs with addresses in place of those bytes."""
    blocks = [memoryview(output.data) for output in outputs if output.channel == channel]
    if not blocks or not (shelved := shelf.put(blocks)):
        return outputs
    starts = accumulate((block.nbytes for block in blocks), initial=shelved.start)
    return [
        output._replace(data=b"", shelved=shelved._replace(start=next(starts))) if output.channel == channel else output
        for output in outputs
    ]


def _digest(task: Task) -> bytes:
    """Identifies a task across its parts. A task whose piece was corrected after a wrong guess gets a new digest."""
    from hashlib import sha256

    return sha256(dump(task._replace(part=0, shelf=None))).digest()
