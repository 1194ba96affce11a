"""Reads a table that is laid out in one JSON object, as pandas and other data frames write it.

| Orient | The table with the columns `a` and `b` |
|---|---|
| `columns` | `{"a": {"0": 1, "1": 2}, "b": {"0": 3, "1": 4}}`, or `{"a": [1, 2], "b": [3, 4]}` |
| `index` | `{"0": {"a": 1, "b": 3}, "1": {"a": 2, "b": 4}}` |
| `split` | `{"columns": ["a", "b"], "index": [0, 1], "data": [[1, 3], [2, 4]]}` |

No row is whole before the object ends, so it is held in memory, and may be only as long as a record.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, Literal

from brewery import native
from brewery.connectors.json.documents import ROOT, Blocks, Member, as_lines
from brewery.errors import DataError, Place, shorten
from brewery.native._codec import Holds

Orient = Literal["columns", "index", "split", "values", "header"]
"""The last two are for `arrays` to read."""

_MANY_ROWS = 10
"""Shorter arrays of one record may be equally long by chance."""
_MANY_KEYS = 1000
"""One object of this many keys is a sign by itself. The outline may end before the second."""


class _Number(str):
    """As it was written, so that no digit is lost."""


def find_orient(members: Sequence[Member], blocks: Blocks, label: str) -> Orient | None:
    """None if the object is no table. It is an error if it may be one record, or a table either way round."""
    outer = {member.path[0]: member for member in members if len(member.path) == 1}
    if all(member.kind == Holds.array and not member.holds_records for member in outer.values()):
        if outer.keys() - {"index"} == {"columns", "data"} and outer["data"].item_kinds in (0, Holds.array):
            return "split"
        heights = set(map(len, _load(blocks, label).values())) if len(outer) > 1 else {0}
        if len(heights) > 1 or heights == {0}:
            return None
        if heights.pop() < _MANY_ROWS:
            hint = f"Set `extract.orient` to columns for a table, or `extract.records` to {ROOT!r} for one row."
            raise DataError("the document may be one record, or a table whose columns are arrays", Place(label), hint)
        return "columns"
    if any(member.kind != Holds.whole for member in outer.values()):
        return None
    inner = [member.path[1] for member in members if len(member.path) == 2]
    first = [member.path[1] for member in members if len(member.path) == 2 and member.path[0] == members[0].path[0]]
    numbers_outer, numbers_inner = _number_rows(list(outer)), _number_rows(inner)
    is_even = len(inner) > min(len(first), _MANY_KEYS) and set(inner) == set(first)
    if numbers_inner and (_count_from_zero(first) or (is_even and not numbers_outer)):
        return "columns"
    if numbers_outer and not numbers_inner:
        return "index"
    if is_even and not any(each.holds_records for each in members):
        message = "the document may be one record, or a table whose rows or columns are named by its keys"
        hint = (
            f"Set `extract.orient` to index if {shorten(members[0].path[0])} is a row, or else to columns. "
            f"For one row, set `extract.records` to {ROOT!r}."
        )
        raise DataError(message, Place(label), hint)
    return None


def _number_rows(keys: Sequence[str]) -> bool:
    """Years name columns as often as rows."""
    return all(map(str.isdecimal, keys)) and not all(len(key) == 4 and key[:2] in ("19", "20") for key in keys)


def _count_from_zero(keys: Sequence[object]) -> bool:
    return all(key == str(number) for number, key in enumerate(keys))


def table_lines(blocks: Blocks, label: str, orient: Orient) -> list[bytes]:
    """A line for each row. The rows' keys become a first column, `index`, unless they only count from 0."""
    table = _TABLES[orient](_load(blocks, label))
    if table is None:
        raise DataError(
            f"the document is not a table in the orient {orient!r}", Place(label), "Check `extract.orient`."
        )
    keys, rows = table
    name = None if _count_from_zero(keys) else "index"
    while name and any(name in row for row in rows):
        name += "_"
    lines = (_dump({name: key, **row} if name else row) + "\n" for key, row in zip(keys, rows, strict=True))
    return ["".join(lines).encode()]


_Table = tuple[Sequence[Any], Sequence[dict[str, Any]]]
"""The key of each row, and the rows."""


def _by_columns(document: dict[str, Any]) -> _Table | None:
    columns = document.values()
    if all(isinstance(column, list) for column in columns) and len(set(map(len, columns))) == 1:
        document = {name: {str(at): value for at, value in enumerate(column)} for name, column in document.items()}
    elif not all(isinstance(column, dict) for column in columns):
        return None
    rows: dict[str, dict[str, Any]] = {}
    for name, column in document.items():
        for key, value in column.items():
            rows.setdefault(key, {})[name] = value
    return _by_index(rows)


def _by_index(document: dict[str, Any]) -> _Table | None:
    rows = list(document.values())
    return (list(document), rows) if all(isinstance(row, dict) for row in rows) else None


def _by_parts(document: dict[str, Any]) -> _Table | None:
    names, rows = document.get("columns"), document.get("data")
    if not (isinstance(names, list) and isinstance(rows, list)):
        return None
    names = [name if isinstance(name, str) else _dump(name) for name in names]
    keys = document.get("index", list(map(str, range(len(rows)))))
    is_even = all(isinstance(row, list) and len(row) == len(names) for row in rows)
    if not (is_even and isinstance(keys, list) and len(keys) == len(rows) and len(set(names)) == len(names)):
        return None
    return keys, [dict(zip(map(str, names), row, strict=True)) for row in rows]


_TABLES = {"columns": _by_columns, "index": _by_index, "split": _by_parts}


def _load(blocks: Blocks, label: str) -> dict[str, Any]:
    def members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            raise DataError("an object has a key twice", Place(label))
        return found

    text = bytearray()
    for lines in as_lines(blocks, label):  # The codec reports any flaw with its line.
        text += memoryview(lines)
        if len(text) > native.MAX_RECORD_BYTES:
            message = f"a table within one object may be {native.MAX_RECORD_BYTES >> 20} MB long"
            raise DataError(message, Place(label), "Save it as JSON Lines, with an object for each row.")
    if text.count(b"\n") != 1 or not text.startswith(b"{"):
        raise DataError("the document is not one object", Place(label), "Check `extract.orient`.")
    numbers: dict[str, Any] = dict.fromkeys(("parse_int", "parse_float", "parse_constant"), _Number)
    document: dict[str, Any] = json.loads(text, object_pairs_hook=members, **numbers)
    return document


def _dump(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_dump(key)}:{_dump(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_dump, value)) + "]"
    return value if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False)
