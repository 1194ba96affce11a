"""Rows as the rules see them, and what kind of value a cell seems to hold."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Literal, NamedTuple

from brewery.errors import DataError, Place

CellKind = Literal["missing", "text", "number", "date", "address"]
"""A date may also be a time. An address is one of mail, of the web or of a host, or a UUID."""

_MISSING = {"", "-", "--", "---", ".", "..", "...", "?", ":", "*", "x", "\\n", "na", "n/a", "n.a.", "#n/a", "nan"}
_MISSING |= {
    "#div/0!",
    "#value!",
    "#ref!",
    "#name?",
    "#num!",
    "=",
    "null",
    "none",
    "nil",
    "nd",
    "unknown",
    "missing",
    "tbd",
}
_MISSING |= {"n.d.", "n/d", "bdl", "<lod", "<loq", "not detected", "not tested", "not available", "no data"}
_MONTH = r"(?:jan|feb|m[aä]r|apr|ma[yi]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]{0,6}\.?"
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]m)? ?(?:z|utc|gmt|[-+]\d\d:?\d*)?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.] ?\d\d?[-/.] ?(?:\d\d){1,2}\.?|\d{4}-\d\d"
    rf"|\d\d?[-/. ]*{_MONTH}[-/, ]*(?:\d\d){{1,2}}|{_MONTH} \d\d?,? \d{{4}}"
    r"|\d{4}[年년] ?\d\d?[月월] ?\d\d?[日일]"
)
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? "
_CURRENCY = r"(?:[$€£¥₹]|usd|eur|gbp|chf)"
_NUMBER = (
    rf"[-+−–(]?{_CURRENCY}? ?-?(?:\d{{1,3}}(?:[.,'’ \xa0\u202f]\d{{2,3}})+|\d+|(?=[.,]\d))(?:[.,]\d*)?(?:e[-+]?\d+)?"
    rf"(?:(?<=[.,])[-–—]{{1,2}}|:-)?[ \xa0]?(?:{_CURRENCY}|[-%])?\)?"
)
_ADDRESS = r"[^@\s]+@[\w-]+\.[\w.-]+|https?://\S+|\d{1,3}(?:\.\d{1,3}){3}|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}"
_LONGEST_VALUE = 200


class MarginOptions(NamedTuple):
    """What the user said; `files.source.TableConnection` describes each field. None leaves it to the rules."""

    skip_rows: int | None = None
    header: bool | None = None
    header_rows: int | None = None
    skip_footer: int | None = None
    pad_short_rows: bool = False

    @property
    def guesses_header(self) -> bool:
        return self.header is None and self.header_rows is None


class TextRow(NamedTuple):
    """A row that is not empty."""

    line: int
    cells: Sequence[str]
    """Trimmed, and as many as were written. In a sheet, all rows have the same number."""
    after_gap: bool = False
    """Whether an empty row comes before it."""

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def extent(self) -> int:
        """The number of cells up to the last one that is filled."""
        return next((len(self.cells) - back for back, cell in enumerate(reversed(self.cells)) if cell), 0)

    @property
    def first(self) -> str:
        return next(filter(None, self.cells), "")

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


class Unclear(Exception):
    """Two readings fit. In the message, `{unit}` stands for the word line or row."""

    def __init__(self, message: str, line: int, hint: str) -> None:
        self.message = message
        self.line = line
        self.hint = hint

    def error(self, label: str, unit: str = "line", lines_before: int = 0) -> DataError:
        place = Place(label, lines_before + self.line, unit=unit)
        return DataError(self.message.replace("{unit}", unit), place, self.hint)


def with_gaps(lines: Sequence[tuple[int, int, Sequence[str]]]) -> list[TextRow]:
    """Make rows of each one's first line, last line and cells. In a double-spaced file, a gap is a wider one."""
    gaps = [first - last - 1 for (_, last, _), (first, _, _) in pairwise(lines)]
    usual = min(gaps) if len(gaps) > 1 else 0
    return [TextRow(first, cells, gap > usual) for (first, _, cells), gap in zip(lines, [0, *gaps], strict=False)]


def kind_of(cell: str) -> CellKind:
    if cell.lower() in _MISSING or (cell[0] == "<" and kind_of(cell.lstrip("< ")) == "number"):  # Too small to measure.
        return "missing"
    if cell.replace(".", "", 1).isdecimal() or cell.lstrip("+-").lower() in ("inf", "infinity"):
        return "number"
    if len(cell) > _LONGEST_VALUE or not re.search(r"[\d@/]", cell) or cell.isidentifier():
        return "text"
    if not (match := _values().fullmatch(cell)):
        return "number" if _is_amount(cell) else "text"
    return "date" if match["date"] else "address" if match["address"] else "number"


def _is_amount(cell: str) -> bool:
    """Whether it is money in any currency. A code needs cents beside it, or `TOP 10` would be an amount."""
    from brewery.schema.money import bare_number, currency_of

    if not (currency := currency_of(cell)) or not _values().fullmatch(number := bare_number(cell)):
        return False
    return not (currency.isalpha() and currency.isupper()) or bool(re.search(r"[.,]\d\d$", number))


def plain_number(text: str, mark: str) -> str:
    return text.replace(",", "") if mark == "." else text.replace(".", "").replace(",", ".")


def number_in(cell: str, mark: str) -> float:
    """The value of a number in any dress, or 0 if it has none with this decimal mark."""
    try:
        return float(plain_number(cell, mark))
    except ValueError:
        from brewery.schema.money import bare_number, with_cents

        cell = with_cents(cell)
        digits = re.sub(r"[^\d.]", "", plain_number(bare_number(cell), mark))
    if not digits.replace(".", "", 1).isdecimal():
        return 0.0
    return -float(digits) if re.search("[-−–(]", cell) else float(digits)


def shape_of(cell: str) -> str:
    """`15 Jan 2031` gives `9 a 9`."""
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", cell))


def is_value(kind: CellKind) -> bool:
    return kind not in ("missing", "text")


def column_kinds(rows: Sequence[TextRow], width: int) -> list[CellKind]:
    """The kind that at least four in five of each column's values have, or else text."""
    kinds: list[CellKind] = []
    for column in range(width):
        counts = Counter(kind_of(row.cell(column)) for row in rows)
        del counts["missing"]
        kind, count = counts.most_common(1)[0] if counts else ("missing", 0)
        kinds.append(kind if 5 * count >= 4 * counts.total() else "text")
    return kinds


def span(first: int, last: int, unit: str) -> str:
    return f"{unit} {first:,}" if first == last else f"{unit}s {first:,} to {last:,}"


@cache
def _values() -> re.Pattern[str]:
    """Compiled on demand, since an ordinary file does not need it."""
    moment = rf"(?:{_WEEKDAY})?(?:{_DAY})(?:[t, ]+{_TIME})?"
    return re.compile(rf"(?i)(?P<date>{moment}|{_TIME})|(?P<address>{_ADDRESS})|{_NUMBER}")
