"""`incremental: files`: tells which of a source's files have not been loaded."""

from __future__ import annotations

import os
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING, Any, cast

from brewery.connectors.base import Reader
from brewery.connectors.files.paths import bucket_url, in_load_order, is_url, locate, resolve
from brewery.connectors.files.source import FileSource
from brewery.connectors.incremental import NothingNew, seconds_in
from brewery.coordinator.state.feeds import Feed
from brewery.errors import DataError, JobError, Place
from brewery.piece import File
from brewery.plan.job import Job
from brewery.schema import Type
from brewery.storage.compression import codec_for
from brewery.storage.failures import NoMatch
from brewery.storage.fingerprints import Fingerprint, digest_of, digest_of_blocks
from brewery.storage.inputs import Input
from brewery.storage.local.store import LOCAL

if TYPE_CHECKING:
    from brewery.storage.objects.store import ObjectStore

_COMPARED_FILES = 5
_FATES = {
    "new": "new",
    "loaded": "already loaded",
    "renamed": "already loaded under another name",
    "alias": "linked to another of them",
    "reload": "changed and loaded again",
    "ignore": "changed since they were loaded, and ignored",
    "empty": "empty, and so left for a later run",
    "young": "left for a later run by `settle`",
}


class NewFiles(Feed):
    is_bound_to_source = False

    def __init__(self, job: Job) -> None:
        assert isinstance(job.source, FileSource)
        self._source, self._folders, self._extract = job.source, job.folders, job.source.extract
        table, connection = self._extract.table, job.source.connection
        if table == "-" or is_url(table):
            raise _not_files(job.source.describe())
        url = bucket_url(table, connection)
        self._spelling = _fixed_folder(os.path.join(connection.base_path or "", table))
        if url:
            self.place = _fixed_folder(url)
        else:
            folder, name = locate(table, job.folders, connection.base_path)
            self.place = os.path.normpath(os.path.join(folder, _fixed_folder(name)))
        self.source = url or os.path.join(connection.base_path or "", table)
        self._fates: Counter[str] = Counter()
        self._new: dict[str, tuple[Input, Future[str]]] = {}
        self._suspects: dict[str, str] = {}
        """For each new file that may only have been moved, its former name."""
        self._hasher = ThreadPoolExecutor(1, "brewery-digests")
        self._is_open = True

    def start(self, loaded: dict[str, Any]) -> None:
        if loaded and "files" not in loaded:
            raise JobError("this feed was loaded by a cursor until now", hint="Give `extract.feed` a new name.")
        self._files: dict[str, Sequence[Any]] = dict(loaded.get("files", {}))
        self._columns: Sequence[Any] = loaded.get("columns", [])
        self._latest_from: str | None = loaded.get("latest_from")
        self._base: str = loaded.get("base", self.place)
        self._folder: str = self.place
        if loaded.get("spelling") == self._spelling and loaded["folder"] != self.place:
            if self.has_moved_from(loaded["folder"], loaded):
                self._base, self.has_learnt = self._moved_base(loaded), True
            else:  # Another job of the same name came first.
                self._folder = loaded["folder"]

    def has_moved_from(self, place: str, loaded: dict[str, Any]) -> bool:
        """If the old folder is still there, the files show whether this is a copy of it, or another job's."""
        if not (os.path.isabs(place) and os.path.isabs(self.place) and "files" in loaded):
            return False
        if not os.path.exists(place):
            return True
        base, files = self._moved_base(loaded), loaded["files"]
        paths = ((os.path.join(base, name), files[name][2]) for name in reversed(files) if not os.path.isabs(name))
        present = list(islice(((path, digest) for path, digest in paths if os.path.isfile(path)), _COMPARED_FILES))
        return bool(present) and all(digest_of(File(LOCAL, path, 0), path) == digest for path, digest in present)

    def open(self) -> Reader:
        self._fates.clear()
        try:
            earlier = {name: Type.from_message(type) for name, type in self._columns}
            self._reader = self._source.open(self._folders, self._choose, earlier)
            self._containers = {each.label: each.container for each in self._reader.inputs or ()}
            return self._reader
        except NoMatch:
            # A folder whose files have all been moved away has nothing new. One that is missing is a mistake.
            if self._has_folder():
                raise NothingNew from None
            raise

    def approve(self, rows: int) -> None:
        """Deliveries without rows are all alike, and do no harm."""
        for label, former in self._suspects.items() if rows else ():
            message = f"this file has the content of {former}, which was loaded and is gone, so it may be that one"
            hint = "If it was moved, run once with `extract.on_change` set to `ignore`. If it is new, to `reload`."
            raise DataError(message, Place(label), hint)

    def digest_of(self, label: str) -> str | None:
        file = self._containers.get(label)
        return self._new[self._name(file)][1].result() if file else None

    def loaded_digest(self, input: Input) -> str | None:
        """Return the digest of a file that was loaded, and has not changed since."""
        entry = self._files.get(self._name(file := _stored(input)))
        return entry[2] if entry and Fingerprint(*entry).matches(file, input.label) else None

    def repeats(self, loaded: dict[str, Any], *, has_source: bool) -> bool:
        """Another pattern, or another folder, may lead to the same files."""
        theirs = {(os.path.basename(name), entry[2]) for name, entry in loaded.get("files", {}).items()}
        names = {name for name, _ in theirs}
        own = ((os.path.basename(name), digest) for name, (_, digest) in self._new.items())
        return any((name, digest.result()) in theirs for name, digest in own if name in names)

    def loaded(self) -> dict[str, Any]:
        for name, (input, digest) in self._new.items():
            self._files.pop(name, None)  # They are listed in the order in which they were loaded.
            self._files[name] = Fingerprint.of(_stored(input), digest.result())
            input.verify()  # The digest must be of the bytes that were loaded.
        if self._new and self._extract.union_columns:
            self._columns = [(name, column.type) for name, column in self._reader.schema.items()]
        if self._new:
            self._latest_from = self._files[next(iter(self._new))][2]
        folders = {"spelling": self._spelling, "folder": self._folder, "base": self._base}
        return {**folders, "files": self._files, "columns": self._columns, "latest_from": self._latest_from}

    def notes(self) -> list[str]:
        counts = ", ".join(f"{self._fates[fate]:,} {words}" for fate, words in _FATES.items() if self._fates[fate])
        return [f"files: {counts}" if counts else f"no file matches {self._source.describe()}"]

    def describe(self) -> dict[str, Any]:
        paths = (name if "://" in name else os.path.normpath(os.path.join(self._base, name)) for name in self._files)
        return {"files": sorted(paths)}

    def close(self) -> None:
        self._is_open = False
        self._hasher.shutdown(cancel_futures=True)

    def _choose(self, found: Sequence[Input]) -> Sequence[Input]:
        self._new, self._suspects = {}, {}
        settle = self._extract.settle
        young_after = time.time() - seconds_in(str(settle)) if settle else None
        self._listed = {self._name(_stored(input)): input for input in found}
        names = {input: name for name, input in self._listed.items() if not self._is_loaded(name, input)}
        self._fates["loaded"] += len(self._listed) - len(names)
        aliases = set(_aliases(names, found, self.place))
        for input in in_load_order(list(names)):
            name, file = names[input], _stored(input)
            entry = self._files.get(name)
            if input in aliases:
                fate = "alias"
            elif young_after is not None and input.modified_s > young_after:
                fate = "young"
            elif entry:
                fate = self._judge(name, input)
            elif not file.size:
                fate = "empty"
            else:
                fate = "renamed" if self._follow_rename(name, input) else "new"
            self._fates[fate] += 1
            if fate in ("new", "reload"):
                self._new[name] = input, self._hasher.submit(digest_of, file, input.label, lambda: self._is_open)
        self.has_news = bool(self._new)
        if not self._new:
            raise NothingNew
        return [input for input, _ in self._new.values()]

    def _judge(self, name: str, input: Input) -> str:
        """Tell a file that was only touched, or copied again, from one that has changed."""
        file, known = _stored(input), Fingerprint(*self._files[name])
        if known.matches(file, input.label):
            self._files[name], self.has_learnt = Fingerprint.of(file, known.digest), True
            return "loaded"
        if self._extract.on_change == "error":
            hint = "Set `extract.on_change` to `reload` to load all its rows again, or to `ignore` to pass over it."
            raise DataError("the file has changed since it was loaded", Place(input.label), hint)
        return self._extract.on_change

    def _is_loaded(self, name: str, input: Input) -> bool:
        entry = self._files.get(name)
        return bool(entry and Fingerprint(*entry).has_stamp_of(_stored(input)))

    def _follow_rename(self, name: str, input: Input) -> bool:
        file = _stored(input)
        known = None if file.store.remote else self._by_identity.get(Fingerprint.of(file).identity)
        if known and known.matches(file, input.label):
            digest = known.digest
        elif self._was_compressed(name, input) or self._was_moved(name, input):
            digest = digest_of(file, input.label)
        else:
            return False
        self._files[name], self.has_learnt = Fingerprint.of(file, digest), True
        return True

    def _was_compressed(self, name: str, input: Input) -> bool:
        """Whether it is `a.csv.gz`, and has the content of a loaded `a.csv`."""
        entry = self._files.get(os.path.splitext(name)[0]) if codec_for(name) else None
        return bool(entry and Fingerprint(*entry).digest == digest_of_blocks(input.blocks()))

    def _was_moved(self, name: str, input: Input) -> bool:
        """A move by copying and deleting looks like another delivery of the same rows. Only `on_change` can tell.

        A bucket renames in no other way. On a disk, only a file with the same last name is in doubt.
        """
        if self._extract.on_change == "reload":
            return False
        file = _stored(input)
        digest = cache(partial(digest_of, file, input.label))
        for former, known in self._unlisted_by_size.get(file.size, ()):
            if file.store.remote:
                path, may_be = former, former.startswith(self._bucket)
            else:
                path, may_be = os.path.join(self._base, former), os.path.basename(former) == os.path.basename(name)
            if may_be and (known.has_stamp_of(file) or known.digest == digest()) and not file.store.version(path):
                if self._extract.on_change == "error":
                    self._suspects[input.label] = former
                return self._extract.on_change == "ignore"
        return False

    def _has_folder(self) -> bool:
        """In a bucket there is no folder without files, so one from which files were loaded counts too."""
        if os.path.isabs(self.place):
            return os.path.isdir(self.place)
        folder = f"{self.place}/"
        if folder == self._bucket or any(name.startswith(folder) for name in self._files):
            return True
        store, _ = resolve(folder, self._folders, self._source.connection)
        return cast("ObjectStore", store).bucket.has_folder(self.place.removeprefix(self._bucket))

    @property
    def _bucket(self) -> str:
        return "/".join(self.place.split("/")[:3]) + "/"

    @cached_property
    def _unlisted_by_size(self) -> dict[int, list[tuple[str, Fingerprint]]]:
        found = defaultdict(list)
        for name, fields in self._files.items():
            if name not in self._listed:
                found[fields[0]].append((name, Fingerprint(*fields)))
        return found

    @cached_property
    def _by_identity(self) -> dict[str, Fingerprint]:
        return {each.identity: each for each in map(Fingerprint._make, self._files.values())}

    def _moved_base(self, loaded: dict[str, Any]) -> str:
        return os.path.normpath(os.path.join(self.place, os.path.relpath(loaded["base"], loaded["folder"])))

    def _name(self, file: File) -> str:
        """A local file goes by its path from the first run's folder, so that it can move along with the job."""
        if file.store.remote:
            return file.path
        if self._folder != self.place or file.path in self._files:
            return os.path.normpath(file.path)
        rest = file.path.removeprefix(self._base + "/")
        return os.path.relpath(file.path, self._base) if rest.startswith((".", "/")) or "/." in rest else rest


def _fixed_folder(pattern: str) -> str:
    """The folder above the first wildcard."""
    return os.path.dirname(re.split(r"[*?\[]", pattern)[0])


def _aliases(unknown: Iterable[Input], listed: Iterable[Input], folder: str) -> Iterator[Input]:
    """Yield the unknown files that lead through a symbolic link to a listed one, as `latest.csv` may."""
    by_file: dict[object, list[Input]] = {
        version.identity: [] for each in unknown if (version := _stored(each).version)
    }
    for input in listed:
        if (version := _stored(input).version) and version.identity in by_file:
            by_file[version.identity].append(input)
    for names in (each for each in by_file.values() if len(each) > 1):
        real_folder = os.path.realpath(folder)
        paths = {os.path.join(real_folder, os.path.relpath(_stored(each).path, folder)): each for each in names}
        yield from (each for path, each in paths.items() if (real := os.path.realpath(path)) != path and real in paths)


def _stored(input: Input) -> File:
    if not (input.stored and input.stored.version):
        raise _not_files(input.label)
    return input.stored


def _not_files(label: str) -> JobError:
    return JobError("`incremental: files` needs files in a folder or a bucket, not a pipe or a web page", Place(label))
