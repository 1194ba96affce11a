"""What `describe` has found out about a table, and how that reads as text."""

from __future__ import annotations

import json
import math
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from brewery.declarations.template import without_placeholders
from brewery.errors import Place, escaped, shorten

_BARS = "▁▂▃▄▅▆▇█"
_VALUE_WIDTH = 25
_COMMON_WIDTH = 12
_NUMBER_COLUMNS = (2, 3)
_PLAIN_YAML = re.compile(r"(?!(?i:true|false|yes|no|on|off|null|y|n)\Z)[A-Za-z_]\w*(?:/\w+)?", re.ASCII)


class OddRow(NamedTuple):
    place: Place
    value: str


@dataclass
class ColumnSummary:
    name: str
    type: str
    missing: int = 0
    distinct: int = 0
    is_estimate: bool = False
    """The column has too many distinct values to count, so `distinct` may be out by a few in a hundred."""
    min: int | float | bool | str | None = None
    """A decimal, a date or a time is given as text."""
    max: int | float | bool | str | None = None
    commonest: list[tuple[str, int]] = field(default_factory=list)
    """Values that repeat, with their exact counts. With an estimate, they are chosen from the first rows."""
    histogram: list[int] = field(default_factory=list)
    """How many values lie in each of some equal ranges, from the least to the greatest."""
    nearly: str | None = None
    """For text: `a number`, `a date` or `a bool`, if all but a few rows are."""
    odd_count: int = 0
    odd_rows: list[OddRow] = field(default_factory=list)
    """The first of those few."""

    def cells(self) -> list[str]:
        top = max(self.histogram, default=0)
        bars = "".join(_BARS[(len(_BARS) * count - 1) // top] if count else " " for count in self.histogram)
        return [
            escaped(self.name),
            escaped(self.type),
            f"{self.missing:,}",
            f"{'~' * self.is_estimate}{self.distinct:,}",
            *("" if value is None else _cut(str(value), _VALUE_WIDTH) for value in (self.min, self.max)),
            bars,
            ", ".join(f"{_cut(value, _COMMON_WIDTH)} ({count:,})" for value, count in self.commonest[:3]),
        ]

    def as_json(self) -> dict[str, Any]:
        return {
            **vars(self),
            **{key: str(value) for key in ("min", "max") if (value := getattr(self, key)) in (math.inf, -math.inf)},
            "commonest": [{"value": value, "count": count} for value, count in self.commonest],
            "odd_rows": [{"file": place.file, "line": place.line, "value": value} for place, value in self.odd_rows],
        }


@dataclass
class SourceDescription:
    source: str
    rows: int
    columns: list[ColumnSummary]
    notes: list[str]
    """What was detected about the source, and what was decided about its columns."""
    casts: dict[str, Any]
    """The `mapping` of a `cast` step that gives the text columns their types."""

    def table(self) -> list[list[str]]:
        """The headings, and a row for each column. Control characters are escaped."""
        headings = ["column", "type", "missing", "distinct", "min", "max", "histogram", "commonest"]
        return [headings, *(column.cells() for column in self.columns)]

    def as_json(self) -> dict[str, Any]:
        return {**vars(self), "columns": [column.as_json() for column in self.columns]}

    def __str__(self) -> str:
        size = f"{_counted(self.rows, 'row')}, {_counted(len(self.columns), 'column')}"
        parts = [[f"{escaped(self.source)}: {size}"], aligned(self.table(), _NUMBER_COLUMNS)]
        parts.append([f"note  {escaped(note)}" for note in self.notes])
        if any(column.is_estimate for column in self.columns):
            parts[-1].append("note  ~ marks an estimate; the commonest values beside it are chosen from the first rows")
        for column in (column for column in self.columns if column.nearly):
            lines = [f"  {escaped(str(place))}: {shorten(value)}" for place, value in column.odd_rows]
            lines += ["  …"] * (column.odd_count > len(lines))
            odd = _counted(column.odd_count, "row")
            parts.append([f"Column {column.name!r} would be {column.nearly} but for {odd}:", *lines])
        if self.casts:
            mapping = (f"      {_yaml(name)}: {_yaml(target)}" for name, target in self.casts.items())
            parts.append(["The step that gives these types:", "- cast:", "    mapping:", *mapping])
        return "\n\n".join("\n".join(part) for part in parts if part)


def aligned(rows: list[list[str]], to_right: tuple[int, ...] = ()) -> list[str]:
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]

    def padded(index: int, cell: str) -> str:
        room = " " * (widths[index] - _width(cell))
        return room + cell if index in to_right else cell + room

    return ["  ".join(padded(*each) for each in enumerate(row)).rstrip() for row in rows]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from unicodedata import combining, east_asian_width

    return sum(0 if combining(each) else 2 if east_asian_width(each) in "WF" else 1 for each in text)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _cut(text: str, width: int) -> str:
    return escaped(text if len(text) <= width else text[: width - 1] + "…")


def _yaml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    if not isinstance(value, str):
        return json.dumps(value)
    if _PLAIN_YAML.fullmatch(value):
        return value
    quoted = without_placeholders(value).replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped(quoted)}"'
