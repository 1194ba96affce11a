"""The CSV destination: what users declare, and the writer that puts a header before the brewers' rows."""

from __future__ import annotations

import codecs
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from brewery import native
from brewery.connectors.base import Folders, Load, Writer
from brewery.connectors.csv.encoder import BOM, CsvEncoder, FileStart, header_line
from brewery.connectors.evolution import Change
from brewery.connectors.files.outputs import Output, output_for, probe_output
from brewery.connectors.files.source import FileConnection
from brewery.connectors.files.writer import FileWriter, Rewriter
from brewery.connectors.partitions.destination import FolderDestination
from brewery.schema import Schema, title
from brewery.storage.compression import Compressor, content_suffix
from brewery.storage.existing import Existing

if TYPE_CHECKING:
    from brewery.connectors.partitions.writer import PartFormat

_WITHOUT_BOM = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}


def _unescape(value: object) -> object:
    """YAML leaves `\\t` as two characters unless it is in double quotes."""
    if isinstance(value, str):
        return "\t" if value.lower() in ("\\t", "tab") else value.replace("\\r", "\r").replace("\\n", "\n")
    return value


Mark = Annotated[str, BeforeValidator(_unescape)]
LineEnd = Annotated[Literal["\n", "\r\n", "\r"], BeforeValidator(_unescape)]


class WriteOptions(FileConnection):
    delimiter: Mark | None = Field(None, description="By default a comma, or a tab for a `.tsv` file.")
    quotechar: Mark = Field('"', description="Put around a cell that holds a delimiter, a quote or a line break.")
    escapechar: Mark | None = Field(None, description="Put before a quote in a cell, which is otherwise doubled.")
    lineterminator: LineEnd | None = Field(None, description="What ends each row; by default LF.")
    encoding: str = Field("utf-8", description="Any of Python's codecs; `utf-8-sig` adds the mark that Excel needs.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark of floats; by default a point.")
    header: bool = Field(True, description="Whether the file starts with the names of the columns.")
    quote_all: bool = Field(False, description="Quote all text, needed or not. Numbers and missing cells stay bare.")
    after_footer: bool = Field(False, description="Append even to a file that ends with totals or notes.")
    strict_schema: bool = Field(False, description="Accepted; has no effect.")

    @field_validator("delimiter", "quotechar", "escapechar")
    @classmethod
    def _one_byte(cls, mark: str | None) -> str | None:
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in "\r\n\0"):
            raise ValueError("must be one ASCII character, and not a line break")
        return mark

    @field_validator("encoding")
    @classmethod
    def _text_codec(cls, name: str) -> str:
        try:
            ("a,b\n" * 20).encode(name)  # This also refuses the codecs that are not for files, `zip` and `idna`.
        except (LookupError, ValueError):
            raise ValueError(f"{name!r} is not a known text encoding; try utf-8, utf-8-sig or cp1252") from None
        return codecs.lookup(name).name

    @model_validator(mode="after")
    def _marks_differ(self) -> Self:
        if {self.quotechar, self.escapechar} & ({self.delimiter} if self.delimiter else set(",;\t|")):
            raise ValueError("the delimiter must differ from quotechar and escapechar")
        return self


class CsvDestination(FolderDestination):
    file_format = "CSV"
    connection: WriteOptions = Field(default_factory=WriteOptions)

    def has_rows(self, folders: Folders) -> bool:
        if not (has_content := super().has_rows(folders)) or self.load.partition_by:
            return has_content
        from brewery.connectors.csv.appending import is_header_alone

        return not is_header_alone(self._existing(folders), self.connection)

    def _open_file(self, schema: Schema, folders: Folders) -> Writer:
        with ExitStack() as cleanup:
            output = output_for(self.load, folders, self.connection)
            cleanup.callback(output.close)
            start = self._start(schema, output.existing)
            writer: Writer = CsvWriter(output, schema, start)
            if start.rewritten:
                cleanup.close()
                writer = CsvRewriter(self.load, folders, self.connection, start, output.existing)
            cleanup.pop_all()
            return writer

    def _probe_file(self, schema: Schema | None, folders: Folders) -> None:
        existing = probe_output(self.load, folders, self.connection)
        if schema is not None:
            _opening(schema, self._start(schema, existing))

    def _part_format(self, schema: Schema, label: str, example: Existing | None) -> PartFormat:
        """New files take the dialect and the order of columns of those that stay."""
        from brewery.connectors.csv.splitter import CsvSplitter
        from brewery.connectors.partitions.writer import TextFormat

        start, (codec_suffix, compress) = self._new_file(schema, label, None), self._compression()
        names: Collection[str] = schema
        changes: list[Change] = []
        if example and (followed := self._start(schema, example)).header:
            names, own = followed.header, followed.encoder
            start = start._replace(encoder=replace(start.encoder, style=own.style, names=own.names[: len(names)]))
            changes = [Change(title(name)) for name in followed.added]
        header, suffix = _opening(names, start), ".tsv" if start.encoder.style.delimiter == "\t" else ".csv"
        splitter = CsvSplitter(encoder=start.encoder, compress=compress)
        return TextFormat(suffix + codec_suffix, splitter, compress(header) if compress and header else header, changes)

    def _start(self, schema: Schema, existing: Existing) -> FileStart:
        start = self._new_file(schema, existing.label, existing.codec.compress if existing.codec else None)
        if existing.head(1):
            from brewery.connectors.csv.appending import carry_on

            return carry_on(existing, schema, self.connection, start.encoder, evolve=self.load.evolve)
        return start

    def _new_file(self, schema: Schema, label: str, compress: Compressor | None) -> FileStart:
        options = self.connection
        encoder = CsvEncoder(
            label=label,
            style=native.Style(
                delimiter=options.delimiter or ("\t" if content_suffix(self.load.table) == ".tsv" else ","),
                quote=options.quotechar,
                escape=options.escapechar,
                line_end=options.lineterminator or "\n",
                decimal=options.decimal or ".",
                quote_text=options.quote_all,
            ),
            names=tuple(schema),
            encoding=_WITHOUT_BOM.get(options.encoding, options.encoding),
            compress=compress,
        )
        return FileStart(encoder, BOM if options.encoding in _WITHOUT_BOM else "", options.header)


class CsvWriter(FileWriter):
    def __init__(self, output: Output, schema: Schema, start: FileStart) -> None:
        super().__init__(output)
        self.encoder = start.encoder
        self.notes = start.notes
        self.file = output
        self._opening = _opening(schema, start)

    def _begin(self) -> None:
        if self._opening:
            self._output.write(self._opening)


class CsvRewriter(Rewriter):
    """An append that adds columns, for which the header and the old rows are written again."""

    def __init__(self, load: Load, folders: Folders, base: FileConnection, start: FileStart, seen: Existing) -> None:
        super().__init__(load, folders, base)
        self.encoder, self.notes = start.encoder, start.notes
        self._start, self._seen = start, seen

    def _begin(self) -> None:
        assert self._start.rewritten
        self._seen.require_unchanged()
        for block in chain(self._start.rewritten(), [self._start.lead.encode()]):
            self._output.write(self._start.encoder.stored(block))


def _opening(names: Collection[str], start: FileStart) -> bytes:
    """What is stored before the first row."""
    header = header_line(names, start.encoder.style) if start.needs_header else b""
    return bytes(start.encoder.stored(start.lead.encode() + header))
