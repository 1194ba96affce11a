"""The programs that a brewer has been sent, and the step from a pickled task to its result."""

from __future__ import annotations

import os
import pickle
from collections.abc import Iterator

from brewery.brewer.brew import brew
from brewery.brewer.direct_writes import HeldResults
from brewery.errors import BreweryError, OutsideError
from brewery.wire.messages import Grant, Program, Result, Task, dump

_MAX_PAUSED = 4


class Programs:
    """Each is unpickled by its first task, so that a failure has a result to travel in."""

    def __init__(self, *, is_remote: bool) -> None:
        self._is_remote = is_remote
        self._programs: dict[object, Program | bytes] = {}
        self._kept: dict[object, HeldResults] = {}
        self._paused: dict[tuple[object, bytes], tuple[Iterator[Result], int]] = {}
        """By program and task, oldest first: the parts that are to come, and how many have been made."""

    def add(self, key: object, pickled: bytes) -> None:
        self._programs[key] = pickled

    def forget(self, key: object) -> None:
        self._programs.pop(key, None)
        self._kept.pop(key, None)
        self._paused = {name: parts for name, parts in self._paused.items() if name[0] != key}

    def brew(
        self, key: object, task: bytes | memoryview, proof: dict[str, bytes] | None, task_id: int = 0
    ) -> Result | None:
        """None if the files in `proof` are not the coordinator's."""
        if not proof:
            return self._brew(key, task, task_id)
        from brewery.wire.shared_files import sees

        result = self._brew(key, task, task_id) if sees(proof) else None
        return result if result and sees(proof) else None  # One may have been replaced while it was read.

    def _brew(self, key: object, pickled: bytes | memoryview, task_id: int) -> Result:
        try:
            if isinstance(program := self._programs[key], bytes):
                program = self._programs[key] = pickle.loads(program)
                if program.shared_output:
                    self._kept[key] = HeldResults(program.shared_output, is_remote=self._is_remote)
            if isinstance(task := pickle.loads(pickled), Grant):
                return self._kept[key].place(task)
            result = self._part(key, program, task)
            return self._kept[key].offer(task_id, task, result) if program.shared_output else result
        except BreweryError as error:
            return Result(error=error)
        except Exception as error:  # `brew` raises nothing, so this is from importing what a pickle names.
            message = f"a brewer on {os.uname().nodename} cannot load the job's code: {type(error).__name__}: {error}"
            hint = "Every module that the job uses must be importable wherever brewers run."
            return Result(error=OutsideError(message, hint=hint))

    def _part(self, key: object, program: Program, task: Task) -> Result:
        """A brewer that did not do the earlier parts works through them, which gives it the same state."""
        parts, done = self._paused.pop((key, _digest(task)), (None, 0)) if task.part else (None, 0)
        if parts is None or done > task.part:
            parts, done = brew(program, task), 0
        result = next(parts)
        while done < task.part and result.has_more:
            result, done = next(parts), done + 1
        if result.has_more:
            self._paused[key, _digest(task)] = parts, done + 1
            if len(self._paused) > _MAX_PAUSED:
                del self._paused[next(iter(self._paused))]
        return result


def _digest(task: Task) -> bytes:
    """The same for every part of a task, but not for one whose piece had to be mended."""
    from hashlib import sha256

    return sha256(dump(task._replace(part=0))).digest()
