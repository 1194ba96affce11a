"""The inputs that a source's `table` names: files, a pipe or a download. Nothing here knows a format."""

from __future__ import annotations

import io
import os
import stat
from abc import ABC, abstractmethod
from contextlib import ExitStack
from typing import TYPE_CHECKING, BinaryIO, Literal
from weakref import WeakSet

from brewery.connectors.files import patterns
from brewery.connectors.files.compression import GZIP, Codec, codec_for, content_suffix
from brewery.connectors.files.paths import (
    Labels,
    cannot,
    descriptor_named,
    is_url,
    lasting_version_of,
    locate,
    public_name,
    trying_to,
    version_of,
)
from brewery.connectors.files.scratch import Scratch
from brewery.connectors.files.streams import Content, Stored
from brewery.errors import DataError, JobError, Place
from brewery.piece import File

if TYPE_CHECKING:
    from brewery.connectors.base import Folders

Pages = Literal["all", "one"] | None

_SNIFFED_BYTES = 16 << 10
_open_inputs: WeakSet[Input] = WeakSet()


def find_inputs(table: str, folders: Folders, base_path: str | None, pages: Pages = None) -> list[Input]:
    """Return one input or more, in path order. A URL is downloaded now; nothing else is opened yet."""
    if table == "-":
        return [_Pipe(0, "standard input")]
    if is_url(table):
        return _download_pages(table, pages)
    folder, pattern = locate(table, folders, base_path)
    labels = Labels(folders)
    path = os.path.join(folder, pattern)
    if (fd := descriptor_named(path)) is not None:
        return [_Pipe(fd, path)]
    try:
        found = [_input_at(match, labels.of(match)) for match in patterns.matches(folder, pattern)]
    except OSError as error:
        raise cannot("read", error, labels.of(error.filename or path)) from None
    if not found:
        raise _nothing_at(folder, pattern, labels)
    if not os.path.lexists(path):
        for each in found:
            each.pattern = table
    return found


def is_being_read(status: os.stat_result) -> bool:
    """Whether this process has an input on that file or pipe which it has not closed."""
    return bool(inputs_on(status))


def inputs_on(status: os.stat_result) -> list[Input]:
    return [each for each in list(_open_inputs) if each._status and os.path.samestat(each._status, status)]


class Input(ABC):
    """One file's worth of bytes. Its content is what is left once compression is undone."""

    file: File | None = None
    """Set if ranges of the content can be read straight from a file."""
    size_bytes: int | None = None
    """The size as stored, if it is known."""
    pattern: str | None = None
    """The glob that found it, if it was not asked for by name."""
    version: tuple[object, ...] | None = None
    """Set if a later run can tell by this that the input is unchanged."""

    def __init__(self, label: str, codec: Codec | None, status: os.stat_result | None) -> None:
        self.label = label
        self.suffix = content_suffix(label)
        self._codec = codec
        self._status = status
        self._streams: list[Content] = []
        self._scratches: list[Scratch] = []
        self._copy: File | None = None
        _open_inputs.add(self)

    def head(self, size: int) -> bytes:
        """The first bytes of the content; fewer than `size` only if that is all of it."""
        with io.BufferedReader(self._content()) as content:
            return content.read(size)

    def stream(self) -> BinaryIO:
        """The content from its first byte. A pipe gives it only once, unless `local` was called first."""
        self._streams.append(self._content())
        return io.BufferedReader(self._streams[-1])

    def position(self) -> int:
        """How many stored bytes the latest stream has consumed."""
        position = self._streams[-1].stored.position if self._streams else 0
        if self._copy and self._copy.size and self.size_bytes:
            return position * self.size_bytes // self._copy.size
        return position

    def local(self) -> File:
        """The content as a file: `file`, or else a temporary copy that lasts until `close`."""
        if self.file:
            return self.file
        if not self._copy:
            with self._content() as content:
                self._copy = self._scratch().fill(content)
        return self._copy

    def verify(self) -> None:  # noqa: B027
        """Raise if the file has been changed or replaced since it was found."""

    def close(self) -> None:
        _open_inputs.discard(self)
        for stream in self._streams:
            stream.close()
        for scratch in self._scratches:
            scratch.close()

    @abstractmethod
    def _open(self) -> Content:
        """Start on the original."""

    def _content(self) -> Content:
        return self._read(self._copy.path, None) if self._copy else self._open()

    def _read(self, source: str | int, codec: Codec | None) -> Content:
        with trying_to("read", self.label):
            fd = os.dup(source) if isinstance(source, int) else os.open(source, os.O_RDONLY)
        return Content(Stored(fd, self.label), codec, self.label)

    def _scratch(self) -> Scratch:
        self._scratches.append(Scratch(self.label))
        return self._scratches[-1]


class _Regular(Input):
    def __init__(self, path: str, label: str, status: os.stat_result) -> None:
        super().__init__(label, codec_for(path), status)
        self.size_bytes = status.st_size
        self.file = None if self._codec else File(path, status.st_size, status.st_mtime_ns)
        self.version = (label, *lasting_version_of(status))
        self._path = path
        self._version = version_of(status)

    def verify(self) -> None:
        with trying_to("read", self.label):
            try:
                if version_of(os.stat(self._path)) == self._version:
                    return
                fate = "changed"
            except FileNotFoundError:
                fate = "was removed"
        hint = "Run the job again once nothing is writing to the file, or changing its permissions or links."
        raise DataError(f"the file {fate} during the run", Place(self.label), hint)

    def _open(self) -> Content:
        return self._read(self._path, self._codec)


class _Pipe(Input):
    """Anything that can be read only once. What `head` takes is kept for the stream."""

    def __init__(self, source: str | int, label: str) -> None:
        with trying_to("read", label):
            status = os.stat(source)
        if is_being_read(status) and (isinstance(source, int) or stat.S_ISFIFO(status.st_mode)):
            raise JobError("it can be read only once, but the job reads it twice", Place(label), "Save it to a file.")
        super().__init__(label, codec_for(label), status)
        self._source = source
        self._unread: Content | None = None
        self._taken = False

    def head(self, size: int) -> bytes:
        return super().head(size) if self._copy else self._start().peek(size)

    def close(self) -> None:
        if self._unread:
            self._unread.close()
        super().close()

    def _open(self) -> Content:
        content = self._start()
        self._taken = True
        return content

    def _start(self) -> Content:
        if self._taken:
            raise RuntimeError(f"{self.label} has been streamed already; call local() first to read it twice")
        self._unread = self._unread or self._read(self._source, self._codec)
        return self._unread


class _Download(Input):
    def __init__(self, url: str, name: str, page: int) -> None:
        from brewery.connectors.files.download import download, require_data

        super().__init__(name, codec_for(name), None)
        self.label = f"{name} (page {page})" if page > 1 else name
        try:
            answer = download(url, self.label, self._scratch())
            self._body, self.next_page = answer.body, answer.next_page
            transfer_codec = GZIP if answer.is_gzip else None
            with self._read(self._body.path, transfer_codec) as content:
                require_data(content.peek(_SNIFFED_BYTES), answer, self.label)
        except BaseException:
            self.close()
            raise
        self._codec = self._codec or transfer_codec
        self.size_bytes = self._body.size
        self.file = None if self._codec else self._body

    def _open(self) -> Content:
        return self._read(self._body.path, self._codec)


def _download_pages(url: str, pages: Pages) -> list[Input]:
    """Each page is an input of its own, like the files of a glob."""
    name = public_name(url)
    found: dict[str, Input] = {}
    with ExitStack() as cleanup:
        while True:
            page = found[url] = _Download(url, name, len(found) + 1)
            cleanup.callback(page.close)
            if page.next_page is None or pages == "one":
                cleanup.pop_all()
                return list(found.values())
            if pages is None:
                hint = "Set `extract.pages` to all to read every page, or to one to read only this one."
                raise JobError("the server has more pages of this data", Place(name), hint)
            if page.next_page in found:
                raise DataError("its next page is one that was read already", Place(page.label))
            if page.next_page.partition(":")[0].lower() not in ("https", url.partition(":")[0].lower()):
                raise DataError("its next page is not at an https address", Place(page.label))
            url = page.next_page


def _input_at(path: str, label: str) -> Input:
    status = os.stat(path)
    return _Regular(path, label, status) if stat.S_ISREG(status.st_mode) else _Pipe(path, label)


def _nothing_at(folder: str, pattern: str, labels: Labels) -> JobError:
    path = os.path.join(folder, pattern)
    place = Place(labels.of(path))
    if os.path.isdir(path):
        return JobError("this is a folder", place, f"To read its files, write {os.path.join(pattern, '*')!r}.")
    near = ", ".join(repr(labels.of(miss)) for miss in patterns.near_misses(folder, pattern))
    message = "no file matches this pattern" if patterns.is_pattern(pattern) else "there is no such file"
    return JobError(message, place, f"Nearest: {near}." if near else f"Looked for {os.path.normpath(path)}.")
