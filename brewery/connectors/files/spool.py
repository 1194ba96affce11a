"""Inputs as files, so that ranges of them can be read. Those that are piped, compressed or not UTF-8 are copied."""

from __future__ import annotations

import codecs
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import IO, TYPE_CHECKING

from brewery.connectors.files.inputs import Input
from brewery.connectors.files.streams import write_all
from brewery.errors import DataError, Place
from brewery.piece import Extent, cut, read
from brewery.storage.scratch import as_file, disk_file, scratch_failed

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_BLOCK_BYTES = 1 << 20
_HEAD_BYTES = 4096


class Spool:
    """One scratch file for all of a source's copies, so that a glob of thousands needs one descriptor."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._file: IO[bytes] | None = None
        self._size = 0

    def add(self, blocks: Iterable[ReadableBuffer]) -> Extent:
        self._file = self._file or self._cleanup.enter_context(disk_file())
        start = self._size
        for block in blocks:
            try:
                self._size += write_all(self._file.fileno(), block)
            except OSError as error:
                raise scratch_failed(error) from None
        return Extent(as_file(self._file.fileno(), self._size), start, self._size - start)

    def content_of(self, input: Input) -> Extent:
        return Extent(input.file, 0, input.file.size) if input.file else self.add(_blocks(input))

    def text_of(self, input: Input, encoding: str) -> Extent:
        """The input's content in UTF-8, without a byte order mark."""
        is_utf8 = encoding == "utf-8"
        text = self.content_of(input) if is_utf8 else self.add(_transcoded(_blocks(input), encoding, input.label))
        head = bytes(read([cut(text, 0, _HEAD_BYTES)]))
        if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise DataError("the file is not in UTF-8", Place(input.label), "Set `connection.encoding` to utf-16.")
        mark = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
        return Extent(text.file, text.start + mark, text.size - mark)


def _blocks(input: Input) -> Iterator[bytes]:
    with input.stream() as stream:
        yield from iter(lambda: stream.read(_BLOCK_BYTES), b"")


def _transcoded(blocks: Iterator[bytes], encoding: str, label: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    try:
        for block in blocks:
            text = decoder.decode(block)
            line += text.count("\n")
            yield text.encode()
        yield decoder.decode(b"", True).encode()
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].decode(error.encoding, "replace").count("\n")
        message = f"the text is not in the encoding {encoding}"
        raise DataError(message, Place(label, line), "Check `connection.encoding`.") from None
