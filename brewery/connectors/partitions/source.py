"""Sources that may be a folder, and the reader that turns `key=value` folders into columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from decimal import Decimal
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field

from brewery.connectors.addresses import connector_named
from brewery.connectors.base import Brew, Folders
from brewery.connectors.files.paths import Base, Choose, find_inputs
from brewery.connectors.files.readers import FileReader, Form, WrappingReader
from brewery.connectors.files.source import FileExtract, FileSource
from brewery.declarations.model import FileName
from brewery.errors import DataError, JobError, Place
from brewery.piece import Piece
from brewery.schema import title
from brewery.storage.failures import IsFolder
from brewery.storage.inputs import Input

if TYPE_CHECKING:
    from brewery.expr.functions.logic import Comparison

_WITHOUT_COLUMNS = "To make no columns of folders, set `extract.partitions` to false."


class FolderExtract(FileExtract):
    table: FileName = Field(
        description="A file, a folder, a glob, an s3, gs, az or http(s) URL, or `-` for standard input."
    )
    partitions: bool = Field(True, description="Whether folders such as `year=2031` become columns.")


class FolderSource(FileSource):
    file_format: ClassVar[str]
    extract: FolderExtract

    def _open(self, folders: Folders, choose: Choose, cleanup: ExitStack) -> FileReader:
        table, listed, notes = self.extract.table, list[Input](), list[str]()

        def of_pattern(found: Sequence[Input]) -> Sequence[Input]:
            listed.extend(found)  # Files that are not chosen have a say in the types too.
            return choose(found)

        def of_folder(found: Sequence[Input]) -> Sequence[Input]:
            return of_pattern(self._of_this_format(_visible(found, table), notes))

        try:
            reader = self._read(table, folders, of_pattern, cleanup)
        except IsFolder:
            reader = self._read(_all_in(table), folders, of_folder, cleanup)
        if notes or any("=" in name for each in listed for name in each.subpath[:-1]):
            texts = _partition_texts([*listed, *(reader.inputs or ())]) if self.extract.partitions else {}
            may_differ = self.extract.union_columns or self.file_format == "JSON"
            return PartitionedReader(reader, texts, notes, files_may_differ=may_differ)
        return reader

    def _columns_of(self, input: Input, brew: Brew) -> list[str] | None:
        try:
            names = super()._columns_of(input, brew) or []
        except DataError:
            if self.file_format != "JSON":
                raise
            return None  # It has no records, which is an error only if it is read alone.
        return [*names, *_partition_texts([input])] if self.extract.partitions else names

    def _of_this_format(self, found: Sequence[Input], notes: list[str]) -> Sequence[Input]:
        """Hive gives its files no suffix. If no file has one of this format, the job's word is taken for all."""
        own = self.file_format.lower()
        others = [each for each in found if each.suffix not in ("", ".zip") and _type_of(each) != own]
        if not others or len(others) == len(found):
            return found
        more = f" and {len(others) - 1:,} more" if others[1:] else ""
        notes.append(f"{others[0].label}{more}: not read, since the name is not that of a {self.file_format} file")
        unread = set(others)
        return [each for each in found if each not in unread]


def type_in(table: str, folders: Folders, base: Base) -> str | None:
    """Return the type of source that reads most files of a folder."""

    def log_or_files(found: Sequence[Input]) -> Sequence[Input]:
        return [each for each in found if "_delta_log" in each.subpath[:1]] or _visible(found, table)

    found = find_inputs(_all_in(table), folders, base, choose=log_or_files)
    for each in found:
        each.close()
    if found and "_delta_log" in found[0].subpath:
        return "delta"
    types = Counter(filter(None, map(_type_of, found)))
    return types.most_common(1)[0][0] if types else None


def _type_of(file: Input) -> str | None:
    """A `.txt` file beside others is most likely a note."""
    types = (type for type in ("csv", "json", "parquet") if file.suffix in connector_named(type).suffixes.split())
    return None if file.suffix == ".txt" else next(types, None)


def _all_in(table: str) -> str:
    return f"{table.removesuffix('/')}/**"


def _visible(found: Sequence[Input], table: str) -> list[Input]:
    from brewery.connectors.partitions.names import is_hidden, refuse_logged_table

    for each in found:
        refuse_logged_table(each.subpath, table)
        each.pattern = table
    if not (shown := [each for each in found if not is_hidden(each.subpath)]):
        raise JobError("the folder has only files whose names, or folders, start with _", Place(table))
    return shown


class PartitionedReader(WrappingReader):
    """`texts` has each added column's value for each file, by its label."""

    def __init__(
        self,
        files: FileReader,
        texts: Mapping[str, Mapping[str, str | None]],
        notes: list[str],
        *,
        files_may_differ: bool,
    ) -> None:
        super().__init__(files, notes)
        self._texts, self._files_may_differ = texts, files_may_differ
        self._filled: list[str] = []
        """The keys that some files have as a column. The folders give the values that the others lack."""
        self._values: dict[str, dict[str, object]] = {}

    def infer_schema(self, brew: Brew) -> None:
        from brewery.connectors.partitions.values import typed

        self._files.infer_schema(brew)
        schema, stored = dict(self._files.schema), set(map(title, self._files.schema))
        for key, texts in self._texts.items():
            if key in schema and self._files_may_differ:
                self._filled.append(key)
                self._notes.append(f"column {key!r} is read from the files that have it, and else from their folders")
                continue
            if key in stored:
                self._notes.append(f"column {key!r} is read from the files, which have it, and not from their folders")
                continue
            schema[key], values = typed(dict.fromkeys(text for text in texts.values() if text is not None))
            self._values[key] = {label: None if text is None else values[text] for label, text in texts.items()}
        self.schema = schema
        self._catch_up()

    def restrict(self, names: Collection[str], comparisons: Sequence[Comparison]) -> None:
        own = [each for each in comparisons if each.column in self._values]
        self._files.filtered_labels = {
            label for each in own for label, value in self._values[each.column].items() if fails(value, each)
        }
        stored = [name for name in names if name not in self._values]
        self._files.restrict(stored, [each for each in comparisons if each.column not in self._from_folders])
        self._catch_up()

    def form_of(self, label: str) -> Form | None:
        """A record lacks the values of its folders."""
        return None if self._from_folders else super().form_of(label)

    @property
    def _from_folders(self) -> list[str]:
        return [*self._values, *self._filled]

    def pieces(self, chunk_bytes: int) -> Iterator[Piece]:
        from brewery.connectors.partitions.pieces import PartitionedRows

        for piece in self._files.pieces(chunk_bytes):
            columns = {
                key: (self.schema[key].type, [values[segment.label] for segment in piece.segments])
                for key, values in self._values.items()
            }
            fillers = {
                key: (self.schema[key].type, [self._texts[key][segment.label] for segment in piece.segments])
                for key in self._filled
            }
            yield PartitionedRows.around(piece, columns=columns, fillers=fillers)
        self._catch_up()


def _partition_texts(inputs: Sequence[Input]) -> dict[str, dict[str, str | None]]:
    from brewery.connectors.partitions.names import values_in

    texts: dict[str, dict[str, str | None]] = {key: {} for key, _ in values_in(inputs[0].subpath[:-1])}
    for each in inputs:
        own = dict(pairs := values_in(each.subpath[:-1]))
        if len(own) < len(pairs) or not all(map(str.isprintable, own)):
            message = "the folders of this file name a column twice, or with a control character"
            raise DataError(message, Place(each.label), _WITHOUT_COLUMNS)
        if own.keys() != texts.keys():
            here, there = (", ".join(map(repr, keys)) or "nothing" for keys in (own, texts))
            message = f"this file is partitioned by {here}, but {inputs[0].label} by {there}"
            raise DataError(message, Place(each.label), f"Move it, or narrow the pattern. {_WITHOUT_COLUMNS}")
        for key, text in own.items():
            texts[key][each.label] = text
    return texts


def fails(value: Any, comparison: Comparison) -> bool:
    """Whether the comparison is sure not to be true of a value."""
    _, sign, other = comparison
    others = other if sign == "in" else [other]
    if value is None:
        return True
    if not all(type(each) is type(value) or {type(each), type(value)} == {int, Decimal} for each in others):
        return False
    if sign in ("in", "==", "!="):
        return (value in others) == (sign == "!=")
    return not (sign.endswith("=") if value == other else (value < other) == sign.startswith("<"))
