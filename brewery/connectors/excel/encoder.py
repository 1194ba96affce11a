"""Encodes batches as the rows of a worksheet. This runs in brewers, so it must stay free of pydantic.

A value gets a typed cell only if Excel gives it back unchanged. Any other is written as text, which is never a formula.
"""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date
from typing import NamedTuple

from brewery.errors import Place, UnfitValue
from brewery.lazy import pl
from brewery.ops.batch import Batch
from brewery.ops.emit import Encoder
from brewery.piece import pack_message
from brewery.record import record
from brewery.schema import Type, casts, title

MAX_CHARACTERS = 32_767
TEXT_FORMAT = "@"
_MAX_DIGITS = 15
_DAY_MS = 86_400_000
_UNIX_EPOCH = 25_569
"""The serial number of 1970-01-01."""
_DAYS = range((date(1900, 3, 1) - date(1970, 1, 1)).days, (date.max - date(1970, 1, 1)).days + 1)
"""Excel takes 1900 for a leap year, so earlier dates would be a day out."""
_UNITS_PER_MS = {"us": 1000, "ns": 1_000_000}
_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"} | {
    chr(code): f"_x{code:04X}_" for code in (*range(32), 0xFFFE, 0xFFFF) if chr(code) not in "\t\n"
}


class EncodedSheetRows(NamedTuple):
    markup: bytes
    widths: list[int]
    """The characters of each column's longest value."""


def number_format(type: Type) -> str:
    formats = {
        "int": "0",
        "float": "General",
        "bool": "General",
        "decimal": f"0.{'0' * min(type.scale, 30)}".rstrip("."),
        "date": "yyyy-mm-dd",
        "datetime": "yyyy-mm-dd hh:mm:ss",
        "time": "hh:mm:ss",
        "duration": "[h]:mm:ss",
    }
    return TEXT_FORMAT if type.is_instant else formats.get(type.kind, TEXT_FORMAT)


@record
class SheetEncoder(Encoder):
    label: str
    styles: Mapping[str, int]
    """The workbook's style for each number format."""

    def encode(self, batch: Batch) -> bytes:
        cells, widths = [], []
        for name, column in batch.columns.items():
            values = batch[name].alias("")
            texts = casts.to_text(values, column.type).alias("")
            widths.append(int(texts.str.len_chars().fill_null(0).top_k(1)[0]))
            if widths[-1] > MAX_CHARACTERS // 2:
                self._require_short(texts, name)
            cells.append(self._cells(values, texts, column.type))
        rows = pl.concat_str(pl.lit("<row>"), *cells, pl.lit("</row>"))
        return pack_message(EncodedSheetRows(pl.select(rows.str.join().cast(pl.Binary)).item(), widths))

    def _cells(self, values: pl.Series, texts: pl.Series, type: Type) -> pl.Series:
        """Cells have no addresses, so a missing value is an empty cell that holds its place."""
        opening = '<c t="b"><v>' if type.kind == "bool" else f'<c s="{self.styles[number_format(type)]}"><v>'
        cells = opening + _numbers(values, texts, type) + "</v></c>"
        if cells.null_count() > texts.null_count():
            opening = f'<c s="{self.styles[TEXT_FORMAT]}" t="inlineStr"><is><t xml:space="preserve">'
            escaped = texts.str.replace_all("_(x[0-9A-Fa-f]{4})", "_x005F_$1").str.replace_many(_ESCAPES)
            cells = cells.fill_null(opening + escaped + "</t></is></c>")
        return cells.fill_null("<c/>")

    def _require_short(self, texts: pl.Series, name: str) -> None:
        """Excel counts in UTF-16, where a character such as an emoji is two."""
        if (texts.str.len_chars() + texts.str.count_matches(r"[\x{10000}-\x{10FFFF}]") > MAX_CHARACTERS).any():
            message = f"the value is longer than the {MAX_CHARACTERS:,} characters that a cell holds"
            raise UnfitValue(message, Place(self.label, column=title(name)))


def _numbers(values: pl.Series, texts: pl.Series, type: Type) -> pl.Series:
    """Each value as the number that Excel stores, or null if there is none."""
    if number_format(type) == TEXT_FORMAT:
        return texts.clear(len(texts))
    if type.kind == "bool":
        return values.cast(pl.UInt8).cast(pl.String)
    if type.kind == "float":
        fits = values.is_finite() & ((values == 0) | (values.abs() >= 2.3e-308))
    elif type.is_number:
        digits = texts.str.replace(r"(\.\d*?)0*$", "$1").str.replace_all(r"\D", "").str.strip_chars_start("0")
        fits = digits.str.len_bytes() <= _MAX_DIGITS
    else:
        days, fits = _as_days(values.to_physical().cast(pl.Int64), type)
        texts = days.cast(pl.String)
    return texts.zip_with(fits.fill_null(False), texts.clear(1))


def _as_days(units: pl.Series, type: Type) -> tuple[pl.Series, pl.Series]:
    """Serial numbers, and which of them are exact. Excel keeps times to the millisecond."""
    if type.kind == "date":
        return units + _UNIX_EPOCH, units.is_between(_DAYS[0], _DAYS[-1])
    per_ms = _UNITS_PER_MS["ns" if type.kind == "time" else type.unit]
    ms, days = units // per_ms, _DAYS if type.kind == "datetime" else range(_DAYS.stop)
    fits = (units % per_ms == 0) & (ms // _DAY_MS).is_between(days[0], days[-1])
    return (ms + (_UNIX_EPOCH * _DAY_MS if type.kind == "datetime" else 0)) / _DAY_MS, fits
