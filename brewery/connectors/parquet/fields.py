"""How a column is stored in Parquet, and which of our types holds its values.

Polars only moves plain numbers, bytes and lists in and out of pages. What they mean is settled here, so the coordinator
knows a file's columns without Polars, and a copy can give each column the very type that it had.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from brewery.connectors.parquet.arrow_schema import ArrowType
from brewery.piece import pack_message, read_message
from brewery.schema import Type
from brewery.schema.types import MAX_DIGITS, list_of, struct_of

STORE = "parquet"
"""The name under which a field rides along with its column; see `Column.stored_as`."""
PER_DAY = {"d": 1, "s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
MAX_DAYS = 95_000_000
"""About 260,000 years either side of 1970, which is as far as Polars' calendar goes."""
INT64_MAX = 2**63 - 1
"""What Polars gives for an INT96 timestamp that nanoseconds cannot reach, and what DuckDB stores for `infinity`."""


class Physical:
    BOOLEAN, INT32, INT64, INT96, FLOAT, DOUBLE, BYTES, FIXED_BYTES = range(8)


class Field(NamedTuple):
    """A column, or a part of one. A map is a list of structs."""

    name: str
    kind: str
    """Parquet's logical type, such as `INT`, `UUID` or `LIST`, or else the physical one. `DURATION` is Arrow's."""
    type: Type
    physical: int | None = None
    length: int = 0
    """Of fixed bytes."""
    bits: int = 0
    """Of an integer."""
    scale: int = 0
    """Of a decimal. One with more than 38 digits is held as text."""
    unit: str = ""
    """What a date, time or duration counts, as in `PER_DAY`."""
    annotation: bytes = b"\0"
    """The fields of its schema element that give the logical type, encoded."""
    arrow: ArrowType | None = None
    geo: str = ""
    """For bytes that GeoParquet's metadata declares to be geometries: the JSON that describes them."""
    is_required: bool = False
    children: tuple[Field, ...] = ()

    def pack(self) -> str:
        return pack_message(self._replace(name="")).hex()

    @classmethod
    def unpack(cls, text: str) -> Field:
        def restore(*values: Any) -> Field:
            field = cls(*values)
            children = tuple(restore(*child) for child in field.children)
            arrow = field.arrow and ArrowType(*field.arrow)
            return field._replace(type=Type.from_message(field.type), arrow=arrow, children=children)

        return read_message(restore, bytes.fromhex(text))

    def leaves(self) -> Iterator[Field]:
        """Yield the parts of this field that have a column chunk of their own in each row group."""
        if self.physical is not None:
            yield self
        for child in self.children:
            yield from child.leaves()

    def levels(self, repetition: int = 0, definition: int = 0) -> Iterator[Levels]:
        """Yield the greatest repetition and definition levels of each leaf."""
        definition += not self.is_required
        if self.physical is not None:
            yield Levels(repetition, definition)
        is_list = self.kind == "LIST"
        for child in self.children:
            yield from child.levels(repetition + is_list, definition + is_list)

    def with_children(self, children: tuple[Field, ...]) -> Field:
        if self.kind == "LIST":
            return self._replace(children=children, type=list_of(children[0].type)._replace(is_map=self.type.is_map))
        return self._replace(children=children, type=struct_of({child.name: child.type for child in children}))

    def with_leaves(self, change: Callable[[Field], Field]) -> Field:
        if self.physical is not None:
            return change(self)
        return self.with_children(tuple(child.with_leaves(change) for child in self.children))

    @property
    def is_raw_decimal(self) -> bool:
        """Whether it is a decimal that Polars passes on as bytes."""
        is_long = self.physical == Physical.BYTES or self.length > 16 or not 0 < self.type.precision <= MAX_DIGITS
        return self.kind == "DECIMAL" and is_long

    @property
    def limits(self) -> tuple[int, int] | None:
        """For a count of time, the least and the greatest that its type can hold."""
        if not self.unit:
            return None
        if self.kind == "TIME":
            return 0, PER_DAY[self.unit] - 1
        most = (INT64_MAX - 1) * PER_DAY[self.unit] // PER_DAY[self.type.unit]
        most = most if self.kind == "DURATION" else min(most, MAX_DAYS * PER_DAY[self.unit])
        return -most, most


class Levels(NamedTuple):
    repetition: int
    """How many lists a leaf lies within."""
    definition: int
    """How many of its ancestors, and itself, can be missing or empty."""
