"""What a source knows of a column beyond its type, in words that other stores understand too.

Each database also notes the column's type under its own name, which is exact where these are only near.
"""

from __future__ import annotations

import re

from brewery.schema import FLOAT, INT, STR, Column

STANDARD = "sql"
"""The store whose types are those of standard SQL: `varchar(n)`, and the one below."""
IN_HOURS = "interval hour to second"
"""An interval that was written without days. Where clocks change, a day is not 24 hours."""
WIDTHS = "polars"
"""The store whose types are the names below, which Parquet shares."""
_NARROW = {
    **dict.fromkeys(("Int8", "UInt8", "Int16"), (INT, "smallint")),
    **dict.fromkeys(("UInt16", "Int32"), (INT, "integer")),
    "Float32": (FLOAT, "real"),
}


def standard_type(column: Column) -> str | None:
    """The type of standard SQL that holds what the column's source did, if it is narrower than the usual one."""
    type, name = _NARROW.get(column.stored_type(WIDTHS) or "", (STR, column.stored_type(STANDARD) or ""))
    is_known = type != STR or re.fullmatch(r"varchar\([1-9][0-9]{0,6}\)", name)
    return name if is_known and type == column.type else None
