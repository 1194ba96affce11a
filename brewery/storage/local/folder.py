"""An output folder on this host. Its next version is built beside it, and one system call exchanges the two.

The files that stay are hard links in the next version, so keeping them copies nothing. The staging file that a plain
file of this name would have serves as the lock. Whoever holds it clears up after a run that was killed.
"""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from brewery.errors import JobError, OutsideError, Place
from brewery.piece import read_each
from brewery.storage.folder import FindObsolete, Folder, NewFile
from brewery.storage.local.permissions import take_permissions
from brewery.storage.local.staging import Staging, sync_path
from brewery.storage.local.store import LOCAL, require_writable_folder
from brewery.system import system

_SYNCS_AT_ONCE = 8


class LocalFolder(Folder):
    store = LOCAL

    def __init__(self, path: str, label: str) -> None:
        self.path, self.label = os.path.realpath(path), label
        if os.path.exists(self.path) and not os.path.isdir(self.path):
            raise JobError("this is a file, but partitions need a folder", Place(label), "Name a folder.")
        if os.path.ismount(self.path) or os.path.join(os.getcwd(), "").startswith(os.path.join(self.path, "")):
            message = "this folder cannot be exchanged for its next version: it is a mount point, or the run is in it"
            raise JobError(message, Place(label), "Name a folder within it.")
        require_writable_folder(Path(self.path, "part"))
        require_writable_folder(Path(self.path))
        self._lock = Staging(Path(self.path), label)
        self._next, self._previous = (self._lock.path.with_suffix(f".brewery-{end}") for end in ("next", "old"))
        self.workspace = str(self._lock.path.with_suffix(".brewery-new"))
        self._syncer = ThreadPoolExecutor(_SYNCS_AT_ONCE, "brewery-sync")
        self._syncs: list[Future[None]] = []
        self._old: Sequence[str] = ()
        self._models: dict[str, str] = {}
        """For each old partition, the file whose permissions its new files take."""
        self._staged: os.stat_result | None = None
        self._is_published = False

    def files(self) -> Sequence[str]:
        return sorted(_files_in(self.path, ""))

    def begin(self) -> None:
        self._lock.acquire()
        self._clear_up()
        self._next.mkdir()
        self._staged = self._next.stat()
        take_permissions(self._next, self.path)
        for name in self.files():
            if "=" in os.path.dirname(name) and not os.path.basename(name).startswith((".", "_")):
                self._models[os.path.dirname(name)] = os.path.join(self.path, name)

    def add(self, name: str, file: NewFile) -> None:
        """It is private until it takes the permissions of an old file, from its own partition if that has one."""
        place = self._place(name)
        model = self._models.get(os.path.dirname(name)) or next(iter(self._models.values()), None)
        place.touch(0o600 if model else 0o666, exist_ok=False)
        if not file.move_to(str(place)):
            with open(place, "wb") as out:
                out.writelines(read_each(file.parts))
        if model:
            take_permissions(place, model)
        self._syncs.append(self._syncer.submit(sync_path, place))

    def prepare(self, old: Sequence[str], find_obsolete: FindObsolete) -> None:
        self._old, obsolete = old, find_obsolete(old)
        for name in (name for name in old if name not in obsolete):
            kept, place = os.path.join(self.path, name), self._place(name)
            try:
                os.link(kept, place, follow_symlinks=False)
            except OSError as error:
                if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS, errno.EMLINK):
                    raise
                shutil.copy2(kept, place, follow_symlinks=False)
                self._syncs.append(self._syncer.submit(sync_path, place))
        self._syncs += [self._syncer.submit(sync_path, Path(folder)) for folder, _, _ in os.walk(self._next)]
        for sync in self._syncs:
            sync.result()
        self._require_unchanged()

    def publish(self) -> None:
        self._require_unchanged()
        if not os.path.exists(self.path):
            os.rename(self._next, self.path)
        elif not system.exchange(str(self._next), self.path):
            os.rename(self.path, self._previous)
            os.rename(self._next, self.path)
        sync_path(self._next.parent)

    def close(self) -> None:
        self._syncer.shutdown(cancel_futures=True)
        if self._lock.fd >= 0:
            with suppress(OSError):
                self._clear_up()
                self._is_published = bool(self._staged and os.path.samestat(self._staged, os.stat(self.path)))
            self._lock.release()

    def left_behind(self) -> str | None:
        return f"{self.label} was written in full" if self._is_published else None

    def _place(self, name: str) -> Path:
        """Return where a file goes in the next version. Its folders admit whoever those of the old version do."""
        for folder in reversed(Path(name).parents):
            with suppress(FileExistsError):
                (self._next / folder).mkdir()
                take_permissions(self._next / folder, os.path.join(self.path, folder))
        return self._next / name

    def _require_unchanged(self) -> None:
        """Runs take turns, but other programs do not wait for theirs, and what they added would be lost."""
        if list(self.files()) != list(self._old):
            message = "another program changed the folder during the run, so nothing was written"
            raise OutsideError(message, Place(self.label), "Run the job again.")

    def _clear_up(self) -> None:
        if self._previous.exists() and not os.path.exists(self.path):  # A run stopped between its two renames.
            os.rename(self._previous, self.path)
        for folder in (self._next, self._previous, self.workspace):
            with suppress(FileNotFoundError):
                shutil.rmtree(folder)


def _files_in(folder: str, prefix: str) -> Iterator[str]:
    """A link counts as a file, wherever it leads. A folder may vanish meanwhile, if another run holds the lock."""
    entries = []
    with suppress(FileNotFoundError), os.scandir(folder) as listing:
        entries = list(listing)
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            yield from _files_in(entry.path, f"{prefix}{entry.name}/")
        else:
            yield prefix + entry.name
