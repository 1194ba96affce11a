"""Zip archives. Each member that is asked for becomes an input, which is unpacked as it is read."""

from __future__ import annotations

import fnmatch
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import IO, TYPE_CHECKING

from brewery.errors import DataError, JobError, Place, did_you_mean
from brewery.piece import Extent, File, cut, read
from brewery.storage.compression import codec_for
from brewery.storage.inputs import Input
from brewery.storage.spool import Spool
from brewery.storage.streams import Content

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

MAX_RATIO = 200
FREE_BYTES = 256 << 20
"""Members may unpack to this size, or to `MAX_RATIO` times the archive's. More is taken for a zip bomb."""
_ENCRYPTED = 1
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, ValueError, NotImplementedError)
_UNPACK = "Unpack it first, and read the files."


def members(archive: Input, wanted: str | None) -> Sequence[Input]:
    """Return the members that a name or a glob matches, or else the only one. The first owns the archive."""
    content = archive.cleanup.enter_context(Spool()).content_of(archive)
    try:
        opened = zipfile.ZipFile(io.BufferedReader(_Seekable(content)))
    except _DAMAGE:
        raise DataError("this is not a zip archive, or it is cut short", Place(archive.label)) from None
    chosen = _choose(opened.infolist(), wanted, archive.label)
    size = sum(member.file_size for member in chosen)
    if size > max(FREE_BYTES, MAX_RATIO * content.size):
        message = f"the archive would unpack to {size >> 20:,} MB, over {MAX_RATIO} times its size, as a zip bomb does"
        raise DataError(message, Place(archive.label), "If you trust it, unpack it first.")
    found = [_Member(archive, opened, member) for member in chosen]
    for each in found:
        each.subpath = archive.subpath
    found[0].cleanup.callback(archive.close)
    return found


def _choose(listed: Sequence[zipfile.ZipInfo], wanted: str | None, label: str) -> list[zipfile.ZipInfo]:
    files = sorted((member for member in listed if not _name(member).endswith("/")), key=_name)
    # macOS adds a hidden twin of each file.
    shown = [member for member in files if not re.search(r"(^|/)(\.[^/.]|__MACOSX/)", _name(member))]
    if wanted is None:
        if len(shown) == 1:
            return shown
        if not shown:
            raise DataError("the archive holds no file", Place(label))
        hint = f"Set `extract.member` to a name, or to a glob such as '*.csv'. {did_you_mean('', map(_name, shown))}"
        raise JobError(f"the archive holds {len(shown):,} files", Place(label), hint)
    found = [member for member in files if _name(member) == wanted]
    found = found or [member for member in shown if _matches(_name(member), wanted)]
    if not found:
        raise JobError(f"no member matches {wanted!r}", Place(label), did_you_mean(wanted, map(_name, shown)))
    if len(set(map(_name, found))) < len(found):
        raise DataError("the archive holds two files of one name", Place(label), _UNPACK)
    return found


def _name(member: zipfile.ZipInfo) -> str:
    return member.filename.replace("\\", "/")


def _matches(name: str, pattern: str) -> bool:
    """Letter case is ignored, and `*` also matches folders, since archives are often packed within one."""
    return fnmatch.fnmatchcase(name.lower(), pattern.lower().replace("**/", "*"))


class _Member(Input):
    def __init__(self, archive: Input, opened: zipfile.ZipFile, member: zipfile.ZipInfo) -> None:
        label = f"{archive.label}/{_name(member)}"
        if member.flag_bits & _ENCRYPTED:
            raise DataError("this member of the archive is encrypted", Place(label), _UNPACK)
        if member.compress_type not in _METHODS:
            raise DataError("this member is packed in a way that cannot be read", Place(label), _UNPACK)
        super().__init__(None, label, codec_for(label))
        self.is_pipe = False
        self.size_bytes = member.file_size
        self.version = archive.version and (*archive.version, label)
        self._archive = archive
        self._unpack = partial(opened.open, member)

    @property
    def container(self) -> File | None:
        return self._archive.container

    def verify(self) -> None:
        self._archive.verify()

    def _open(self) -> Content:
        return Content(_Unpacked(self._unpack, self.label), self._codec, self.label)


class _Unpacked(io.RawIOBase):
    """A member's bytes. `zipfile` stops at the declared size, and checks the sum at the end."""

    def __init__(self, unpack: Callable[[], IO[bytes]], label: str) -> None:
        self._stream = cache(unpack)
        self._label = label
        self._position = 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: WriteableBuffer, /) -> int:
        view = memoryview(buffer).cast("B")
        try:
            data = self._stream().read(len(view))
        except _DAMAGE as error:
            raise DataError(f"the zip archive is damaged: {error}", Place(self._label)) from None
        view[: len(data)] = data
        self._position += len(data)
        return len(data)


class _Seekable(io.RawIOBase):
    """An extent as a file. It holds no descriptor, so a glob may match any number of archives."""

    def __init__(self, extent: Extent) -> None:
        self._extent = extent
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        position = offset + (0, self._position, self._extent.size)[whence]
        if position < 0:
            raise OSError("an offset lies before the start of the archive")
        self._position = position
        return position

    def readinto(self, buffer: WriteableBuffer, /) -> int:
        view, start = memoryview(buffer).cast("B"), min(self._position, self._extent.size)
        data = read([cut(self._extent, start, start + len(view))])
        view[: len(data)] = memoryview(data)
        self._position += len(data)
        return len(data)
