"""Batches to the bytes of a CSV file. This runs in brewers, so it must stay free of pydantic."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from brewery import native
from brewery.errors import Place, UnfitValue, shorten
from brewery.ops.emit import Encoder
from brewery.record import keyword_record
from brewery.schema import STR, title

if TYPE_CHECKING:
    from brewery.ops.batch import Batch
    from brewery.storage.compression import Compressor

BOM = "\ufeff"
_NO_COLUMN = "\x1fblank"


@keyword_record
class CsvEncoder(Encoder):
    label: str
    style: native.Style
    names: tuple[str | None, ...]
    """The columns to write, in order. None stands for a cell that is always empty."""
    encoding: str = "utf-8"
    """A codec that writes no byte order mark."""
    compress: Compressor | None = None

    def encode(self, batch: Batch) -> native.Bytes | bytes:
        batch, names = self.with_blanks(batch)
        return self.stored(batch.to_csv(self.style, names))

    def with_blanks(self, batch: Batch) -> tuple[Batch, list[str]]:
        """The batch with a column for the cells that are always empty, and the column to write in each cell."""
        names = [_NO_COLUMN if name is None else name for name in self.names]
        return batch.with_missing(_NO_COLUMN, STR) if None in self.names else batch, names

    def stored(self, utf8: native.Bytes | bytes) -> native.Bytes | bytes:
        """Text as the file holds it: in its encoding, and compressed."""
        data = utf8 if self.encoding == "utf-8" else self._transcode(str(utf8, "utf-8"))
        return self.compress(data) if self.compress and len(data) else data

    def _transcode(self, text: str) -> bytes:
        try:
            return text.encode(self.encoding)
        except UnicodeEncodeError as error:
            at = error.start
            near = text[max(at - 30, text.rfind("\n", 0, at) + 1) : at + 30].partition("\n")[0].rstrip("\r")
            raise UnfitValue(
                f"{self.encoding} has no character {text[at]!r} (U+{ord(text[at]):04X}), found in {shorten(near)}",
                Place(self.label),
                "Set connection.encoding to utf-8, or to utf-8-sig for Excel.",
            ) from None


class FileStart(NamedTuple):
    """How a run's part of a file begins."""

    encoder: CsvEncoder
    lead: str = ""
    """A byte order mark, or the line break that the old last line lacks."""
    needs_header: bool = False
    notes: Sequence[str] = ()
    header: Sequence[str] = ()
    """For an append: the names of the file's columns, once it has any new ones."""
    added: Sequence[str] = ()
    rewritten: Callable[[], Iterator[bytes]] | None = None
    """If the file gains columns: gives its old content with them, in UTF-8."""


def header_line(names: Collection[str], style: native.Style) -> bytes:
    """The names pass through the codec as a record, so that they are quoted just as cells are."""
    record = native.padded([",".join('"' + title(name).replace('"', '""') + '"' for name in names).encode()])
    cells = native.Cells(record, native.Dialect(len(names)).native(), 0, len(record), len(record), True)
    return bytes(native.encode(cells, None, 1, list(range(len(names))), style.native()))
