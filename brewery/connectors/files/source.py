"""What the declarations of file sources have in common."""

from __future__ import annotations

import codecs
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from brewery.connectors.base import Brew, Folders, Reader, Source
from brewery.connectors.files.paths import Choose, Pages, find_inputs, public_name
from brewery.connectors.files.readers import FileReader, Form, UnitingReader
from brewery.connectors.files.records import RecordFormat
from brewery.connectors.incremental import IncrementalFiles
from brewery.connectors.margins.rows import MarginOptions
from brewery.declarations.model import Model
from brewery.errors import DataError, Place
from brewery.piece import Extent, cut, read
from brewery.schema import Type
from brewery.storage.inputs import Input
from brewery.storage.spool import Spool

if TYPE_CHECKING:
    from brewery.connectors.files.pieces import RecordOrigin


def _codec_name(name: str) -> str:
    try:
        "".encode(name)  # Unlike a look-up, this also refuses codecs that are not for text, such as `zip`.
    except (LookupError, ValueError):
        raise ValueError(f"{name!r} is not a known text encoding; try utf-8, cp1252 or utf-16") from None
    return codecs.lookup(name).name.removesuffix("-sig")


Encoding = Annotated[str, AfterValidator(_codec_name), Field(description="By its Python name, such as `cp1252`.")]


class FileConnection(Model):
    base_path: str | None = Field(None, description="The folder where a relative `table` starts.")
    endpoint: str | None = Field(None, description="The address of an object store, if it is not the provider's own.")
    region: str | None = Field(None, description="The bucket's region.")
    access_key_id: str | None = Field(None, repr=False, description="For an object store. On Azure, the account.")
    secret_access_key: str | None = Field(None, repr=False, description="The secret that goes with `access_key_id`.")


class TableConnection(FileConnection):
    """The keys of formats that people lay out by hand: where the table lies, and how its numbers are written."""

    skip_rows: int | None = Field(
        None, ge=0, description="The lines above the table. Any value, even 0, ends the search for a title."
    )
    header: bool | None = Field(
        None, description="Whether the first row names the columns. By default, its values show that."
    )
    header_rows: int | None = Field(None, ge=1, description="How many rows the header has. Their names are joined.")
    skip_footer: int | None = Field(
        None, ge=0, description="The lines below the table. Any value, even 0, ends the search for a footer."
    )
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark. By default, the values show it.")
    thousands: str | None = Field(None, description="The character between groups of digits, as in `1,250,000`.")

    @field_validator("thousands")
    @classmethod
    def _check_thousands(cls, value: str | None) -> str | None:
        if value and (len(value) > 1 or value.isalnum() or value in "+-"):
            raise ValueError("must be one character, and not a digit, a letter or a sign")
        return value or None

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.decimal and self.decimal == self.thousands:
            raise ValueError(f"`decimal` and `thousands` cannot both be {self.decimal!r}")
        if self.header is False and self.header_rows:
            raise ValueError("`header_rows` cannot be set where `header` is false")
        return self

    @property
    def margins(self) -> MarginOptions:
        return MarginOptions(self.skip_rows, self.header, self.header_rows, self.skip_footer)

    @property
    def decimal_mark(self) -> str | None:
        """The decimal mark, if the keys settle it."""
        return self.decimal or {".": ",", ",": "."}.get(self.thousands or "")


class FileExtract(IncrementalFiles):
    table: str = Field(description="A path, a glob, an s3, gs, az or http(s) URL, or `-` for standard input.")
    pages: Pages = Field(None, description="If a URL's answer links to a next page: whether to read `all`, or `one`.")
    member: str | None = Field(None, min_length=1, description="In a zip archive of several files: a name, or a glob.")
    union_columns: bool = Field(False, description="Whether the files of a glob may have different columns.")
    origin: bool = Field(False, description="Whether to add the columns `_file` and `_line`.")


class FileSource(Source):
    connection: FileConnection = Field(default_factory=FileConnection.model_construct)
    extract: FileExtract
    rereads_records: ClassVar[bool] = False
    """Whether its records can be read apart from their files."""

    def open(self, folders: Folders, choose: Choose = list, earlier: Mapping[str, Type] | None = None) -> Reader:
        """`earlier` has the columns of the files that were loaded before, which `union_columns` adds."""
        with ExitStack() as cleanup:
            reader = self.with_columns(self._open(folders, choose, cleanup), earlier or {}, cleanup)
            reader.cleanup = cleanup.pop_all()
            return reader

    def with_columns(
        self, reader: FileReader, earlier: Mapping[str, Type], cleanup: ExitStack, records: Sequence[RecordOrigin] = ()
    ) -> FileReader:
        """Add the columns that `union_columns` and `origin` ask for."""
        if not self.extract.origin:
            return UnitingReader(reader, earlier, self._columns_of) if self.extract.union_columns else reader
        from brewery.connectors.files.origin import OriginReader
        from brewery.connectors.files.pieces import FILE, LINE

        if self.extract.union_columns:
            own = {name: type for name, type in earlier.items() if name not in (FILE, LINE)}
            reader = UnitingReader(reader, own, self._columns_of)
        return OriginReader(reader, cleanup.enter_context(Spool()), records)

    def describe(self) -> str:
        return public_name(self.extract.table)

    def record_format(self, form: Form) -> RecordFormat:
        """Return how to read single records again. Only a source with `rereads_records` can."""
        raise NotImplementedError

    def _open(self, folders: Folders, choose: Choose, cleanup: ExitStack) -> FileReader:
        return self._read(self.extract.table, folders, choose, cleanup)

    def _columns_of(self, input: Input, brew: Brew) -> list[str] | None:
        with ExitStack() as cleanup:
            reader = self._reader([input], cleanup)
            reader.infer_schema(brew)
            return list(reader.schema)

    def _read(self, table: str, folders: Folders, choose: Choose, cleanup: ExitStack) -> FileReader:
        inputs = find_inputs(table, folders, self.connection, self.extract.pages, self.extract.member, choose)
        for each in inputs:
            cleanup.callback(each.close)
        reader = self._reader(inputs, cleanup)
        reader.inputs = inputs
        return reader

    @abstractmethod
    def _reader(self, inputs: Sequence[Input], cleanup: ExitStack) -> FileReader: ...


def text_of(input: Input, encoding: str, spool: Spool) -> Extent:
    """Return the input's content in UTF-8, without a byte order mark. It is copied to the spool if need be."""
    is_utf8 = encoding == "utf-8"
    text = spool.content_of(input) if is_utf8 else spool.add(_transcoded(input.blocks(), encoding, input.label))
    head = bytes(read([cut(text, 0, len(codecs.BOM_UTF8))]))
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise DataError("the file is not in UTF-8", Place(input.label), "Set `connection.encoding` to utf-16.")
    mark = len(head) if head == codecs.BOM_UTF8 else 0
    return Extent(text.file, text.start + mark, text.size - mark)


def require_line_feeds(text: Extent, label: str) -> None:
    """A file whose lines end in CR alone would be read as one long line."""
    head = bytes(read([cut(text, 0, 4096)]))
    if b"\r" in head[:-1] and b"\n" not in head:
        raise DataError("its lines end in CR alone", Place(label, 1), "Save it with LF or CRLF line ends.")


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
