"""Finds the files that have arrived in a watched place, and have stopped growing.

A file is offered at every look until the caller has started a run for it, so a busy run misses none. The files that
have had their run are listed in `.brewery/arrivals/`, so a restart misses and repeats none either. Without `existing`,
those that are there at the very first look count as having had it.

A file that is only touched or copied again has had its run too. The exception is a signal: a marker or an empty file.
"""

from __future__ import annotations

import hashlib
import json
import logging
import os
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from brewery.connectors.base import Folders
from brewery.connectors.files.paths import locate
from brewery.errors import BreweryError, OutsideError, Place
from brewery.piece import File
from brewery.storage.failures import trying_to
from brewery.storage.fingerprints import digest_of
from brewery.storage.local.patterns import matches
from brewery.storage.local.store import LOCAL
from brewery.workflow.history.database import file_of
from brewery.workflow.model import FileWatch
from brewery.workflow.unattended import folder_lock

FORMAT_VERSION = 1
_Version = list[int]
"""A file's size and time of modification."""
_Entry = list[Any]
"""The version of a file that has had its run, and then its digest, if that is known."""

_log = logging.getLogger(__name__)


def file_params(paths: Sequence[str]) -> dict[str, Any]:
    """The values of `FILE_PARAMS`."""
    return {"trigger.file": paths[0], "trigger.files": ",".join(paths), "trigger.paths": list(paths)}


class Arrivals:
    """`owner` tells this watch from others in the project at `root`. A relative pattern starts at `start`.

    If files are `consumed`, the caller deletes each that it takes, so all that are there are new.
    The content of `markers` does not count.
    """

    def __init__(
        self, watch: FileWatch, start: Path, root: Path, owner: str, *, consumed: bool = False, markers: bool = False
    ) -> None:
        assert watch.path
        self._watch = watch
        self._pattern = locate(watch.path, Folders(start), None)
        self._consumed, self._markers = consumed, markers
        # A new pattern starts a new list only where that passes over the files. Otherwise they would run again.
        identity = owner if watch.existing else (owner, watch.path)
        name = hashlib.blake2b(ascii(identity).encode(), digest_size=10).hexdigest()
        self._state = file_of(root).parent / "arrivals" / f"{name}.json"
        self._root = root
        self._unchanged_since: dict[str, tuple[_Version, float]] = {}
        self._entries: dict[str, _Entry] = {}
        """Those of the files that wait, so that each is read once."""

    def look(self, now: float, take: Callable[[list[str]], Collection[str]]) -> bool:
        """Offer the settled files, oldest first, to `take`, which returns those that it has started a run for.

        Returns whether any are left waiting.
        """
        with trying_to("watch the files", str(self._watch.path)):
            for folder in (self._state.parents[1], self._state.parent):
                folder.mkdir(0o700, exist_ok=True)
            with folder_lock(self._state.parent) as is_mine:  # Another server may watch the same files.
                return self._look(now, take) if is_mine else True

    def _look(self, now: float, take: Callable[[list[str]], Collection[str]]) -> bool:
        present = self._present()
        stored = {} if self._consumed else self._read()
        passed_over = present if stored is None and not self._watch.existing else {}
        if passed_over:
            message = (
                "%d file(s) were in %s before it was watched, and start no run. To load them, set `existing: true`."
            )
            _log.warning(message, len(passed_over), self._watch.path)
        # If a whole folder is gone, it may only be unmounted, and its files are not new when it is back.
        done = {
            path: version
            for path, version in (stored or passed_over).items()
            if path in present or os.path.exists(path) or not os.path.isdir(os.path.dirname(path))
        }
        done |= {path: self._entry(path, entry) for path, entry in done.items() if entry == present.get(path)}
        settled = [path for path in self._settled(present, now) if done.get(path, [])[:2] != present[path]]
        self._entries = entries = {path: self._entry(path, present[path]) for path in settled}
        changed = (path for path in settled if not (entries[path][2] and done.get(path, [])[2:] == entries[path][2:]))
        wanted = [path for path in changed if ("modified" if path in done else "added") in self._watch.events]
        done |= {path: entries[path] for path in set(settled) - set(wanted)}
        taken = take(sorted(wanted, key=lambda path: (present[path][1], path))) if wanted else ()
        done |= {path: entries[path] for path in taken}
        if done != stored and not self._consumed:
            self._write(done)
        return len(taken) < len(wanted)

    def _entry(self, path: str, version: _Version) -> _Entry:
        """The digest is empty for a signal, and for a file that cannot be read or is changing."""
        if (known := self._entries.get(path, []))[:2] == version:
            return known
        if version[0] and not self._markers:
            with suppress(OSError, BreweryError):
                digest, status = digest_of(File(LOCAL, path, version[0]), path), os.stat(path)
                if [status.st_size, status.st_mtime_ns] == version:
                    return [*version, digest]
        return [*version, ""]

    def _present(self) -> dict[str, _Version]:
        present = {}
        for path in matches(*self._pattern):
            with suppress(FileNotFoundError):
                status = os.stat(path)
                present[os.path.normpath(path)] = [status.st_size, status.st_mtime_ns]
        return present

    def _settled(self, present: dict[str, _Version], now: float) -> list[str]:
        before = self._unchanged_since
        self._unchanged_since = {
            path: before[path] if path in before and before[path][0] == version else (version, now)
            for path, version in present.items()
        }
        return [path for path, (_, since) in self._unchanged_since.items() if now - since >= self._watch.debounce]

    # Paths are stored from the project's root, so that its files do not become new when it is moved.

    def _read(self) -> dict[str, _Entry] | None:
        try:
            stored = json.loads(self._state.read_bytes())
            if stored["version"] == FORMAT_VERSION:
                return {os.path.normpath(self._root / path): version for path, version in stored["files"].items()}
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, TypeError):
            pass
        hint = "Upgrade Brewery. Or delete the list, and the trigger starts as if it were new."
        raise OutsideError("cannot read this list of files that have arrived", Place(str(self._state)), hint)

    def _write(self, done: dict[str, _Entry]) -> None:
        files = {path.removeprefix(f"{self._root}/"): version for path, version in done.items()}
        with self._state.with_suffix(".new").open("w") as draft:
            json.dump({"version": FORMAT_VERSION, "files": files}, draft)
            draft.flush()
            os.fsync(draft.fileno())
        os.replace(draft.name, self._state)
