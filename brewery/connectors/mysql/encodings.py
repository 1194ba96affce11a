"""What the coordinator and brewers both know of MySQL's protocol."""

from __future__ import annotations

from typing import NamedTuple

HEADER_BYTES = 4
"""A packet's header has its length in three bytes, and its number in one."""


class Encoding(NamedTuple):
    """How a column's values are sent."""

    kind: str
    """`string`, `bits`, `datetime` or `time`; or for a number its layout in NumPy's words, such as `<i4`."""
    places: int = 0
    """The digits after the point of a time's seconds."""
