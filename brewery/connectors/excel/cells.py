"""What the cells of a sheet mean.

The libraries for this give an error cell, or a formula that was never calculated, as an empty cell, or else are slow.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import datetime, time, timedelta
from typing import Any, NamedTuple
from xml.etree.ElementTree import fromstring

import polars as pl

from brewery.connectors.excel.markup import RawCell, parsed_cells, rich_text
from brewery.connectors.excel.times import Shown, from_days, from_iso
from brewery.connectors.excel.values import KINDS

_ESCAPES = re.compile("(?:_x[0-9A-Fa-f]{4}_)+")
"""An escape stands for a UTF-16 code unit. An underscore that would look like the start of one is escaped too."""
_EXACT_IN_FLOAT = 2**53
_DATES = ("date", "datetime")
_USUAL_DAYS = (61, 2_900_000)
"""These come after the leap day that Excel wrongly gives to 1900, and before the year 9999."""
_KIND = pl.Enum(KINDS)
_PLAIN_KINDS = pl.Series(["float", "int", None, "str"], dtype=_KIND)
"""For a number that has a fraction or is whole; and for any other cell, without a string or with one."""

_PLAIN_STRING = r'<si><t(?: xml:space="preserve")?>([^<]*)</t></si>'


def shared_strings(xml: bytes | None) -> pl.Series:
    texts = _plain_strings(xml) if xml else []
    if xml and texts is None:
        texts = list(map(rich_text, fromstring(xml).iterfind("{*}si")))
    return pl.Series([_unescaped(text) or None for text in texts or ()], dtype=pl.String)


def _plain_strings(xml: bytes) -> list[str] | None:
    """The strings, if all are unformatted text in UTF-8. The parser then sees only those that it would change."""
    start, end = xml.find(b"<si>"), xml.rfind(b"</sst>")
    if not 0 < start < end or re.search(rb"(?i)<!|<si\b|encoding=.(?!utf-8)", xml[:start]):
        return None
    parts = re.split(_PLAIN_STRING, xml[start:end].decode())
    if "".join(parts[::2]).strip():
        return None
    return [fromstring(f"<t>{text}</t>").text or "" if "&" in text or "\r" in text else text for text in parts[1::2]]


class CellReader(NamedTuple):
    """What all sheets of a workbook share."""

    strings: pl.Series
    times: Mapping[int, Shown]
    """The cell styles in which a number stands for a date, time or duration."""
    epoch: datetime
    is_calculated: bool
    """False if the workbook says that its formulas have yet to be calculated, as one from a library does."""

    def has_values(self, xml: bytes) -> bool:
        return any(self._value(written)[1] for *_, written in parsed_cells(xml))

    def values(self, block: pl.DataFrame) -> pl.DataFrame:
        """The cells of a block that are not empty. `_value` reads those that Polars does not, once each."""
        cells = block.filter(pl.col("text").is_not_null() | pl.col("is_formula"))
        cells = cells.hstack(self._plain_values(*cells.select(RawCell._fields)))
        if cells["kind"].has_nulls():
            others = cells.filter(pl.col("kind").is_null()).select(RawCell._fields).unique(maintain_order=True)
            dates, rest = self._dates(others)
            values = [self._value(RawCell(*each)) for each in rest.rows()]
            rest = rest.hstack(pl.DataFrame(values, {"other_kind": _KIND, "other": pl.String}, orient="row"))
            others = pl.concat([dates, rest])
            cells = cells.join(others, RawCell._fields, "left", nulls_equal=True, maintain_order="left")
            cells = cells.with_columns(kind=pl.coalesce("kind", "other_kind"), string=pl.coalesce("other", "string"))
            cells = cells.filter(pl.col("number").is_not_null() | (pl.col("string") != ""))
        return cells.select("element", "row", "column", "kind", "number", text="string")

    def _plain_values(self, types: pl.Series, styles: pl.Series, formulas: pl.Series, texts: pl.Series) -> pl.DataFrame:
        """The `number` or `string`, and the `kind`, of the cells that hold an ordinary one. Others have no kind."""
        if formulas.any():
            texts = _only(texts, ~formulas | ((texts != "") & (texts != "0")))
        numbers = texts.cast(pl.Float64, strict=False)
        numbers = _only(numbers, (types == "n") & ~styles.is_in(list(self.times)) & (numbers.abs() < _EXACT_IN_FLOAT))
        indexes = _only(texts, types == "s").cast(pl.UInt32, strict=False)
        strings = self.strings.gather(_only(indexes, indexes < len(self.strings)))
        if (is_own := (types == "str") | (types == "inlineStr")).any():
            strings = strings.fill_null(_only(texts, is_own & (texts != "") & ~texts.str.contains("_x", literal=True)))
        kinds = (numbers == numbers.floor()).cast(pl.UInt32).fill_null(strings.is_not_null().cast(pl.UInt32) + 2)
        return pl.DataFrame({"number": numbers, "string": strings, "kind": _PLAIN_KINDS.gather(kinds)})

    def _dates(self, cells: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The cells that hold ordinary dates, with what `_value` would give for them, and the other cells."""
        number, style = pl.col("text").cast(pl.Float64, strict=False), pl.col("style")
        dates, datetimes = ([key for key, shown in self.times.items() if shown == each] for each in _DATES)
        is_usual = (pl.col("type") == "n") & style.is_in(dates + datetimes) & number.is_between(*_USUAL_DAYS)
        milliseconds = ((number - number.floor()) * 86400 * 1000).round(mode="half_to_even")
        moment = pl.lit(self.epoch) + pl.duration(days=number.cast(pl.Int64), milliseconds=milliseconds.cast(pl.Int64))
        is_date = style.is_in(dates) & (moment.dt.time() == time())
        text = moment.dt.to_string("%F %T%.6f").str.strip_suffix(".000000")
        found = cells.filter(is_usual).with_columns(
            other_kind=pl.when(is_date).then(pl.lit("date", _KIND)).otherwise(pl.lit("datetime", _KIND)),
            other=pl.when(is_date).then(text.str.head(10)).otherwise(text),
        )
        return found, cells.remove(is_usual)

    def _value(self, cell: RawCell) -> tuple[str, str | None]:
        """A cell's kind, and its value as text. That is None or empty for an empty cell."""
        type, style, is_formula, text = cell
        gave_empty_text = type == "str" and text == "" and self.is_calculated
        if is_formula and (not text or (text == "0" and not self.is_calculated)) and not gave_empty_text:
            return "uncalculated", "="
        if not text:
            return "str", None
        shown = self.times.get(style)
        match type:
            case "n":
                number = _number(text)
                try:
                    return _time(from_days(number, self.epoch, shown), shown) if shown else _size(number)
                except (OverflowError, ValueError):
                    return "error", "#VALUE!"
            case "s":
                return "str", self.strings[int(text)]
            case "b":
                return "bool", str(bool(int(text)))
            case "d":
                return _time(from_iso(text), shown or "date")
            case "e":
                return "error", text
        return "str", _unescaped(text)


def _only(values: pl.Series, where: pl.Series) -> pl.Series:
    return pl.select(pl.when(where).then(values)).to_series()


def _number(text: str) -> int | float:
    if "." not in text and "e" not in text.lower():
        return int(text)
    number = float(text)
    return int(number) if number.is_integer() and abs(number) <= _EXACT_IN_FLOAT else number


def _size(number: float) -> tuple[str, str]:
    if isinstance(number, float):
        return "float", str(number)
    return "int" if abs(number) <= _EXACT_IN_FLOAT else "long" if abs(number) < 2**63 else "huge", str(number)


def _time(value: Any, shown: Shown) -> tuple[str, str]:
    if isinstance(value, timedelta):  # As Excel shows it, in hours that may pass 24.
        hours, rest = divmod(abs(value), timedelta(hours=1))
        return "duration", f"{'-' * (value < timedelta())}{hours:02}{str(rest)[1:]}"
    if shown == "date" and isinstance(value, datetime) and value.time() == time():
        value = value.date()
    return type(value).__name__, str(value)


def _unescaped(text: str) -> str:
    return _ESCAPES.sub(_decoded, text) if "_x" in text else text


def _decoded(escapes: re.Match[str]) -> str:
    try:
        return bytes.fromhex(escapes[0].replace("_x", "").replace("_", "")).decode("utf-16-be")
    except UnicodeDecodeError:  # Half of a surrogate pair is no character, so it stays as it is written.
        return escapes[0]
