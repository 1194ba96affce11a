"""The type to which `load.evolve` may widen a table's column.

Brewers check values against that type, and report the columns whose present type some value has outgrown. Only those
are widened, since that may rewrite the table. Text widens a column only within its kind: `2.5` among whole numbers is
more likely a bad row than a new type, unless a cast says otherwise.
"""

from __future__ import annotations

import re

from brewery.connectors.evolution import wider_type
from brewery.connectors.sql.targets import Target
from brewery.schema import DATE, DATETIME, FLOAT, INT, STR, Type, decimal
from brewery.schema.types import MAX_DIGITS

_PLAIN_TYPE = re.compile(
    r"(?i)(u?(tiny|small|medium|big)?int(eger)?|numeric|decimal|varchar|character varying|date|datetime)"
    r"(\([\d, ]+\))?( unsigned)?|timestamp\(\d\) without time zone"
)


def is_plain(column_type: str) -> bool:
    """Other types, such as a domain or a padded `char`, have rules that a wider one would lose."""
    return bool(_PLAIN_TYPE.fullmatch(column_type))


def widest(target: Target, given: Type, *, is_key: bool) -> Type | None:
    """Return the widest type that a column may need, or None if it stays as it is. A key keeps its kind."""
    match target.holds:
        case "text" if target.length:
            return STR
        case "datetime" if target.scale is not None and target.scale < 6:
            return DATETIME
        case "date" if not is_key:
            return wider_type(DATE, given)
        case "int" if given.kind == "decimal" and not is_key:
            return _with_places(len(str(target.bounds[1])) if target.bounds else 19, 0, given)
        case "int" if given == FLOAT and not is_key:
            return FLOAT
        case "int" if target.bounds:
            return INT
        case "decimal" if target.precision and target.scale is not None and 0 <= target.scale <= target.precision:
            return _with_places(target.precision - target.scale, target.scale, given)
    return None


def _with_places(whole_digits: int, scale: int, given: Type) -> Type | None:
    """The decimal type with the places of both, and as many digits as there can be."""
    places = max(scale, given.scale)
    room = MAX_DIGITS - places
    return decimal(MAX_DIGITS, places) if room >= whole_digits and (room, places) != (whole_digits, scale) else None
