"""The log source."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator
from pydantic_core import SchemaError, SchemaValidator, core_schema

from brewery.connectors.base import Brew
from brewery.connectors.files.lines import Texts
from brewery.connectors.files.readers import FileReader
from brewery.connectors.files.source import Encoding, FileConnection, FileSource, require_line_feeds, text_of
from brewery.connectors.log.pieces import FoundValues, LogRows, LogSample
from brewery.connectors.log.presets import PATTERNS, Preset, forms_of
from brewery.connectors.log.spaced import spaced_forms
from brewery.declarations.model import Names
from brewery.errors import JobError
from brewery.expr import grouped
from brewery.piece import Extent, Piece, read_message
from brewery.schema import STR, Column, Sample
from brewery.storage.inputs import Input
from brewery.storage.spool import Spool

_NAMED_GROUP = re.compile(r"\(\?P?<\w")
_NO_GROUPS = "needs a named group for each column, such as (?P<level>\\w+)"


def _matcher(pattern: str) -> Callable[[str], bool]:
    """Pydantic is built on the same regex library as Polars, and is already loaded. `re` would differ from both."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")).isinstance_python
    except SchemaError as error:
        why = str(error).strip().splitlines()[-1].strip().removeprefix("error: ")
        raise ValueError(f"is not a valid regular expression: {why}") from None


def _checked(pattern: str) -> str:
    _matcher(pattern)
    return pattern


Regex = Annotated[str, AfterValidator(_checked)]


class LogConnection(FileConnection):
    preset: Preset | None = Field(None, description="A common format, in place of `pattern`.")
    pattern: Regex | None = Field(None, description="Matches a whole entry. Each named group becomes a column.")
    multiline: bool = Field(False, description="Whether a line that does not match carries on the entry before it.")
    entry_start: Regex | None = Field(
        None, description="Matches the start of an entry's first line. Every other line carries on an entry."
    )
    null_values: Names | None = Field(None, description="Values that count as missing. For a preset, `-`.")
    encoding: Encoding = "utf-8"

    @model_validator(mode="after")
    def _one_pattern(self) -> Self:
        if (self.preset is None) == (self.pattern is None):
            raise ValueError(f"set either `pattern` or `preset`, which is one of {', '.join(PATTERNS)}")
        if self.pattern is not None and not _NAMED_GROUP.search(self.pattern):
            raise ValueError(f"`pattern` {_NO_GROUPS}")
        return self

    def blank_piece(self) -> LogRows:
        forms = list(map(grouped, forms_of(self.preset) if self.preset else [self.pattern or ""]))
        entry_start = rf"\A{forms[-1]}\z" if self.multiline else None
        if self.entry_start is not None:
            entry_start = rf"\A{grouped(self.entry_start)}"
        hint = "Choose another `connection.preset`, or give a `pattern`."
        if not self.preset:
            hint = "The pattern must match all of an entry; end it in `.*` to ignore the rest."
        if not entry_start:
            hint += " If entries span lines, set `connection.multiline` to true."
        null_values = ["-"] * bool(self.preset) if self.null_values is None else self.null_values
        patterns = [rf"(?s)\A(){form}\z" for form in forms]
        shortcuts = [] if entry_start else spaced_forms(self.preset, null_values)
        return LogRows(
            patterns=patterns, shortcuts=shortcuts, entry_start=entry_start, null_values=tuple(null_values), hint=hint
        )


class LogSource(FileSource):
    """Lines of text, cut into columns by a regular expression. Every column is text until a step casts it."""

    connection: LogConnection

    def _reader(self, inputs: Sequence[Input], cleanup: ExitStack) -> FileReader:
        spool = cleanup.enter_context(Spool())
        texts = [(each.label, text_of(each, self.connection.encoding, spool)) for each in inputs]
        for label, text in texts:
            require_line_feeds(text, label)
        return LogReader(texts, self.connection.blank_piece())


class LogReader(FileReader):
    rereadable = True

    def __init__(self, texts: Sequence[tuple[str, Extent]], blank: LogRows) -> None:
        self._texts = Texts(texts, opens=partial(_opens, _matcher(blank.entry_start)) if blank.entry_start else None)
        self._blank = blank
        self.size_bytes = self._texts.size_bytes

    def infer_schema(self, brew: Brew) -> None:
        (scan,) = brew([LogSample(**asdict(self._blank)).with_parts([self._texts.sample()])])
        if not (columns := read_message(FoundValues, scan.findings).by_column):
            raise JobError(f"`connection.pattern` {_NO_GROUPS}")
        self.schema = {name: Column(STR, Sample(partial(list, values)), True) for name, values in columns.items()}

    def pieces(self, chunk_bytes: int) -> Iterator[Piece]:
        return self._texts.pieces(self._blank, chunk_bytes)

    def spread_sample(self, count: int) -> Piece | None:
        return self._blank.with_parts([self._texts.spread_sample(count)])


def _opens(matches: Callable[[str], bool], line: bytes) -> bool:
    """Whether a line starts an entry. The line is decoded just as a brewer will decode it."""
    return matches(line.removesuffix(b"\r").decode(errors="backslashreplace"))
