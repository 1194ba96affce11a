"""The first pass over a table, which finds the kinds of value in each column, and so the type that holds them all."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from enum import IntFlag, auto
from functools import reduce
from itertools import pairwise
from operator import or_
from threading import Event
from typing import Any

from brewery.cancellation import result_of
from brewery.connectors.sqlite.pieces import Form
from brewery.connectors.sqlite.scan import SharedFile
from brewery.schema import BOOL, BYTES, DATE, DATETIME, FLOAT, INT, STR, UTC_DATETIME, Type
from brewery.system import system

STEPS_PER_PAUSE = 1_000_000
"""SQLite calls Python after this many steps of a statement, which lets Ctrl-C end it."""
_FIRST_ROWS = 16
_MAX_TERMS = 250
"""SQLite limits the depth of an expression."""
_ROWIDS_PER_THREAD = 50_000


class Seen(IntFlag):
    """The kinds of value in a column."""

    FLAG = auto()
    INT = auto()
    LONG_INT = auto()
    REAL = auto()
    DATE = auto()
    DATETIME = auto()
    INSTANT = auto()
    TEXT = auto()
    BLOB = auto()


class TableSurvey:
    """A transaction must keep the table as it is. If its `file` is shared, each core reads a range of rowids."""

    def __init__(self, driver: sqlite3.Connection, table: str, file: SharedFile | None) -> None:
        self._driver = driver
        self._table = table
        self._file = file

    def kinds(self, declared: Mapping[str, str], has_affinity: bool) -> list[Seen]:
        """The kinds of value in each column. Proving that all are like the first few is quicker than naming each."""
        first = self._driver.execute(f"SELECT * FROM {self._table} LIMIT {_FIRST_ROWS}").fetchall()
        usual = {
            column: found
            for index, (column, type) in enumerate(declared.items())
            if (found := _usual(column, type, has_affinity, [row[index] for row in first]))
        }
        seen: dict[str, Seen] = {}
        for start in range(0, len(usual), _MAX_TERMS):
            tests = {column: usual[column][1] for column in list(usual)[start : start + _MAX_TERMS]}
            differ = self._bits((f"max({test})" for test in tests.values()), " OR ".join(tests.values()))
            seen |= {column: usual[column][0] for column, differs in zip(tests, differ, strict=True) if not differs}
        if others := [column for column in declared if column not in seen]:
            kinds = self._bits(f"sum(DISTINCT {_kind(column, declared[column])})" for column in others)
            seen |= dict(zip(others, map(Seen, kinds), strict=True))
        return [seen[column] for column in declared]

    def _bits(self, aggregates: Iterable[str], condition: str = "1") -> list[int]:
        """For each aggregate, the bits that it sets in any range of the rows."""
        query = f"SELECT {', '.join(aggregates)} FROM {self._table} WHERE ({condition})"
        if self._file and len(ranges := self._ranges()) > 1:
            rows = _in_threads(self._file, f"{query} AND _rowid_ BETWEEN ? AND ?", ranges)
        else:
            rows = self._driver.execute(query).fetchall()
        return [reduce(or_, filter(None, values), 0) for values in zip(*rows, strict=True)]

    def _ranges(self) -> list[tuple[int, int]]:
        ends = ", ".join(f"(SELECT ifnull({end}(_rowid_), 0) FROM {self._table})" for end in ("min", "max"))
        ((first, last),) = self._driver.execute(f"SELECT {ends}")
        span = last + 1 - first
        count = max(min(span // _ROWIDS_PER_THREAD, system.usable_cores()), 1)
        return [(start, stop - 1) for start, stop in pairwise(first + span * at // count for at in range(count + 1))]


def _in_threads(file: SharedFile, query: str, ranges: Sequence[tuple[int, int]]) -> list[Sequence[Any]]:
    is_over = Event()

    def ask(rowids: tuple[int, int]) -> Sequence[Any]:
        with closing(file.connect()) as driver:
            driver.set_progress_handler(is_over.is_set, STEPS_PER_PAUSE)
            row: Sequence[Any] = driver.execute(query, rowids).fetchone()
            return row

    with ThreadPoolExecutor(len(ranges)) as pool:
        try:
            return list(map(result_of, [pool.submit(ask, rowids) for rowids in ranges]))
        finally:
            is_over.set()


def mentions(name: str, *words: str) -> bool:
    return any(word in name for word in words)


def _usual(column: str, declared: str, has_affinity: bool, first: Sequence[Any]) -> tuple[Seen, str] | None:
    """The kind of a column's first values, and SQL that is true for a value of any other kind.

    Numbers sort before text, and text before blobs. Where the column converts numbers itself, that is test enough.
    """
    value = next((each for each in first if each is not None), None)
    ordered = f"{column} COLLATE BINARY"
    if isinstance(value, float):
        only_reals = has_affinity and declared in ("REAL", "FLOAT", "DOUBLE", "DOUBLE PRECISION")
        return Seen.REAL, f"{ordered} >= ''" if only_reals else f"typeof({column}) NOT IN ('real', 'null')"
    if isinstance(value, int) and "BOOL" not in declared:
        if has_affinity and "INT" in declared:  # The remainder differs for any other kind, even for the float -2**63.
            return Seen.INT, f"{ordered} <> {column} % {2**63 - 1}"
        return Seen.INT, f"typeof({column}) NOT IN ('integer', 'null')"
    if isinstance(value, str) and not mentions(declared, "DATE", "TIMESTAMP"):
        no_numbers = has_affinity and "INT" not in declared and mentions(declared, "CHAR", "CLOB", "TEXT")
        return Seen.TEXT, f"{ordered} >= x''" if no_numbers else f"{ordered} < '' OR {ordered} >= x''"
    if isinstance(value, str) and len(value) in (10, 19):
        kind, function = (Seen.DATE, "date") if len(value) == 10 else (Seen.DATETIME, "datetime")
        return kind, f"{ordered} IS NOT {function}({column}, '+0 days')"
    return None


def _kind(column: str, declared: str) -> str:
    """SQL for the `Seen` of one value. Text is a date or time only in a column that is declared as one."""
    text = str(Seen.TEXT.value)
    if mentions(declared, "DATE", "TIMESTAMP"):
        shapes: Sequence[tuple[Seen, str]] = (
            (Seen.DATE, f"length({column}) = 10"),
            (Seen.INSTANT, f"({column} GLOB '*:??*[-+]??:??' OR {column} GLOB '*:??*Z') AND length({column}) <= 32"),
            (Seen.DATETIME, f"{column} GLOB '*:*[0-9]' AND length({column}) <= 26"),
        )
        is_time = f"date(substr({column}, 1, 10), '+0 days') = substr({column}, 1, 10) AND julianday({column})"
        cases = " ".join(f"WHEN {shape} THEN {kind.value}" for kind, shape in shapes)
        text = f"CASE WHEN {is_time} THEN CASE {cases} ELSE {text} END ELSE {text} END"
    return f"""CASE typeof({column}) WHEN 'text' THEN {text} WHEN 'real' THEN {Seen.REAL.value}
        WHEN 'integer' THEN CASE WHEN {column} BETWEEN 0 AND 1 THEN {Seen.FLAG.value}
            WHEN {column} BETWEEN {-(2**53)} AND {2**53} THEN {Seen.INT.value} ELSE {Seen.LONG_INT.value} END
        WHEN 'blob' THEN {Seen.BLOB.value} END"""


def form_of(seen: Seen) -> Form:
    if seen and seen in Seen.FLAG | Seen.INT | Seen.LONG_INT:
        return "integers"
    if seen in Seen.FLAG | Seen.INT | Seen.LONG_INT | Seen.REAL:
        return "numbers"
    return "texts" if seen in Seen.TEXT | Seen.DATE | Seen.DATETIME | Seen.INSTANT else "mixed"


def type_of(seen: Seen, declared: str) -> Type:
    """The first type that holds every value that was seen. Without values, the declared type decides."""
    if Seen.BLOB in seen or (not seen and "BLOB" in declared):
        return BYTES
    for type, holds, is_candidate in (
        (BOOL, Seen.FLAG, "BOOL" in declared),
        (INT, Seen.FLAG | Seen.INT | Seen.LONG_INT, seen or "INT" in declared),
        (FLOAT, Seen.FLAG | Seen.INT | Seen.REAL, seen or mentions(declared, "REAL", "FLOA", "DOUB", "NUM", "DEC")),
        (DATE, Seen.DATE, declared == "DATE"),
        (DATETIME, Seen.DATE | Seen.DATETIME, mentions(declared, "DATE", "TIMESTAMP")),
        (UTC_DATETIME, Seen.INSTANT, seen),
    ):
        if is_candidate and seen in holds:
            return type
    return STR
