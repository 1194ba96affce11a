"""Checks the values inside arrays, ranges and records, and encodes batches for COPY. This runs in brewers."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import ClassVar

from brewery import native
from brewery.connectors.sql import literals
from brewery.connectors.sql.encoders import ServerCheck, SqlEncoder
from brewery.connectors.sql.fitting import WITH_OFFSET, Fit
from brewery.connectors.sql.targets import Target
from brewery.errors import Place, UnfitValue, shorten
from brewery.lazy import pl
from brewery.ops.batch import Batch
from brewery.record import record
from brewery.schema import BYTES, DURATION, STR

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_ITEM = rf'(?s){_QUOTED}|(?:[^{{}},"\\\s]|\\.)(?:[^{{}},"\\]|\\.)*'
_RANGE = rf'(?s)[\[(](?:{_QUOTED}|\\.|[^\])"\\])*[\])]'
_FIELD = rf'(?s)(?:{_QUOTED}|\\.|[^,"\\])*,'
_SPECIAL = r"(?i)^\s*(nan|[-+]?inf(inity)?)\s*$"
_BINARY_LAYOUTS = {
    "smallint": ">i2",
    "integer": ">i4",
    "bigint": ">i8",
    "real": ">f4",
    "double precision": ">f8",
    "boolean": "?",
    "date": ">i4",
    "timestamp without time zone": ">i8",
    "timestamp with time zone": ">i8",
    **dict.fromkeys(("text", "character varying", "character")),
}


class CopyCsv(SqlEncoder):
    """An empty field is NULL, and `""` is an empty string."""

    format: ClassVar[str] = "csv"
    header: ClassVar[bytes] = b""
    trailer: ClassVar[bytes] = b""

    def _encode(self, batch: Batch) -> bytes | memoryview:
        for name, column in batch.columns.items():
            if column.type == BYTES:
                batch = batch.with_values(name, literals.texts(batch[name], BYTES), STR)
        # Without quotes, cells are copied in whole runs, and the server reads faster. But a lone `\.` ends the data.
        quote_text = len(batch.columns) == 1 or any(
            column.type == STR and column.cell is None and (batch[name] == "").any()
            for name, column in batch.columns.items()
        )
        rows = bytes(batch.to_csv(native.Style(quote_text=quote_text, mark_empty_rows=False)))
        if b"\0" in rows:  # One search of the whole is far quicker than building each column of text.
            self._refuse_nul(batch)
        return rows

    def _refuse_nul(self, batch: Batch) -> None:
        for fit in self.fits:
            if batch.columns[fit.name].type.is_string:
                for text in batch[fit.name].filter(batch[fit.name].str.contains("\0", literal=True)):
                    message = f"{shorten(text)} has a NUL character, which PostgreSQL cannot store"
                    raise UnfitValue(message, Place(self.table, column=fit.column), "Remove it in a step.")

    def _inspect(self, batch: Batch) -> list[ServerCheck]:
        fits = filter(_needs_a_look, self.fits)
        return [check for fit in fits for check in self._look_into(batch[fit.name], fit.target, fit.column)]

    def _look_into(self, texts: pl.Series, target: Target, column: str) -> Iterator[ServerCheck]:
        texts = texts.drop_nulls().unique(maintain_order=True)
        if target.server_type and len(texts):
            yield ServerCheck(column, target.server_type, texts.to_list())
        for position, part in enumerate(target.parts):
            if _may_change(part):
                values = _parts(texts, target, position)
                if not (part.server_type or part.container):
                    self._check_part(values, part, column)
                yield from self._look_into(values, part, column)

    def _check_part(self, texts: pl.Series, target: Target, column: str) -> None:
        if target.holds != "text":
            texts = texts.filter(~texts.str.contains(_SPECIAL))
        if len(texts):
            Fit(column, column, target).fitted(texts, STR, target, Place(self.table, column=column))
        if target.holds == "instant":
            for text in texts.filter(~texts.str.contains(WITH_OFFSET)):
                message = f"{shorten(text)} has no offset, so the server would choose its zone"
                raise UnfitValue(message, Place(self.table, column=column), "Add one, such as +00:00.")


@record
class CopyBinary(CopyCsv):
    """Spares the server, which loads on one core, a third of its work. One COPY cannot mix the two formats."""

    format = "binary"
    header = b"PGCOPY\n\xff\r\n\0" + bytes(8)
    trailer = b"\xff\xff"
    layouts: Sequence[str | None]

    def _encode(self, batch: Batch) -> bytes | memoryview:
        from brewery.connectors.postgresql.binary import binary_rows

        self._refuse_nul(batch)
        return binary_rows([batch[name] for name in batch.columns], self.layouts)


def copy_encoder(table: str, fits: Sequence[Fit], types: Sequence[str]) -> CopyCsv:
    """The quickest encoder for columns of these types, which are spelled as `format_type` does."""
    names = [re.sub(r"\(\d+\)", "", type) for type in types]
    if all(name in _BINARY_LAYOUTS for name in names) and not any(fit.narrow or fit.type == BYTES for fit in fits):
        return CopyBinary(table, fits, [_BINARY_LAYOUTS[name] for name in names])
    return CopyCsv(table, fits)


def _needs_a_look(fit: Fit) -> bool:
    """The items of a list have been checked already, and a plain interval holds every duration."""
    if (fit.type.item or fit.type, fit.target.innermost.server_type) == (DURATION, "interval"):
        return False
    if fit.type.item and not fit.target.innermost.container:
        return fit.target.asks_server
    return fit.target.asks_server or any(map(_may_change, fit.target.parts))


def _may_change(part: Target) -> bool:
    """The parts of a container reach the server as they were written, and it is strict about some."""
    if part.container:
        return any(map(_may_change, part.parts))
    return part.holds not in ("int", "bool", "bytes") and part not in (Target("text"), Target("json"))


def _parts(texts: pl.Series, target: Target, position: int) -> pl.Series:
    """All items of some arrays or multiranges, or one field of some records. The server refuses malformed ones."""
    if target.container == "multirange":
        return _flat(texts.str.extract_all(_RANGE))
    if target.container == "array":
        items = _flat(texts.str.replace(r"^[^{]*", "").str.extract_all(_ITEM)).str.strip_chars_end()
        return _unquoted(items.filter(items.str.to_uppercase() != "NULL"))
    inside = texts.str.extract(r"(?s)^\s*[\[(](.*)[\])]\s*$") + ","
    fields = inside.str.extract_all(_FIELD).list.get(position, null_on_oob=True).drop_nulls().str.strip_suffix(",")
    return _unquoted(fields.filter(fields != ""))


def _flat(lists: pl.Series) -> pl.Series:
    return lists.explode(empty_as_null=False, keep_nulls=False)


def _unquoted(texts: pl.Series) -> pl.Series:
    """A backslash escapes any character. Between quotes, a quote may also be doubled."""
    if not texts.str.contains(r'\\|.""|"".').any():
        return texts.str.replace_all('"', "", literal=True)

    def unquote(found: re.Match[str]) -> str:
        return found[1] or re.sub(r'(?s)\\(.)|"(")', r"\1\2", found[2])

    return pl.Series([re.sub(r'(?s)\\(.)|"((?:[^"\\]|\\.|"")*)"', unquote, text) for text in texts], dtype=pl.String)
