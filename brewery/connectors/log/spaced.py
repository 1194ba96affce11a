"""A shortcut for web logs: cut plain lines at their spaces with the CSV scanner.

Checking that a line matches is about twice as quick as capturing its groups. Each form here matches only lines in
which the scanner finds just what the preset's groups would.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from brewery import native
from brewery.lazy import pl
from brewery.ops.batch import Batch, LazyColumn
from brewery.schema import STR

_WORD = r'[^ "\[\]]+'
_QUOTED = r'"(?:[^"\\\r\n]|\\[^"\r\n])*"'
_COMMON = rf"{_WORD} {_WORD} {_WORD} \[{_WORD} {_WORD}\] {_QUOTED} (?:[0-9]{{3}}|-) (?:[0-9]+|-)"
_COMMON_CELLS = {"host": 0, "ident": 1, "user": 2, "time": 3, "request": 5, "status": 6, "size": 7}
_COMMON_WIDTH = 8
_AGENT = ("referer", "user_agent")


class CommonLogFormat(NamedTuple):
    """The common log format, and then some more quoted fields."""

    more: Sequence[str] = ()
    absent: Sequence[str] = ()
    """The preset's last columns, which such lines lack."""

    def read(self, data: native.Bytes, null_values: tuple[str, ...]) -> Batch | None:
        """A row for each line, or None unless all have this form. Every line must end in LF, CRLF or nothing."""
        dialect = native.Dialect(_COMMON_WIDTH + len(self.more), " ", null_values=null_values).native()
        if not native.Cells(data, dialect, 0, 1, len(data), True).height:  # Give up before every line is listed as bad.
            return None
        cells = native.Cells(data, dialect, 0, len(data), len(data), True)
        if cells.skipped or cells.bad_records:
            return None
        if not pl.Series(cells.records()).str.contains(rf"\A{_COMMON}{f' {_QUOTED}' * len(self.more)}\z").all():
            return None

        def time() -> pl.Series:
            clock, zone = (pl.Series(cells.read(cell, None, native.Notation("str").native()).values) for cell in (3, 4))
            return (clock + " " + zone).str.strip_prefix("[").str.strip_suffix("]")

        places = _COMMON_CELLS | {name: cell for cell, name in enumerate(self.more, _COMMON_WIDTH)}
        columns = {name: LazyColumn(STR, cell=cell) for name, cell in places.items()} | {"time": LazyColumn(STR, time)}
        batch = Batch(columns, cells.height, cells=cells)
        for name in self.absent:
            batch = batch.with_missing(name, STR)
        return batch


_FORMS: dict[str | None, list[CommonLogFormat]] = {
    "apache_common": [CommonLogFormat()],
    "apache": [CommonLogFormat(_AGENT)],
    "nginx": [CommonLogFormat(_AGENT, ["forwarded_for"]), CommonLogFormat([*_AGENT, "forwarded_for"])],
}


def spaced_forms(preset: str | None, null_values: Sequence[str]) -> list[CommonLogFormat]:
    """There are none if a time, or a half of one, could count as missing: the scanner sees only the halves."""
    return [] if set("".join(null_values)) & set("[ ]") else _FORMS.get(preset, [])
