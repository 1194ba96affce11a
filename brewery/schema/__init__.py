"""Column types and names, as the plan sees them. Nothing here touches rows."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import count
from typing import NamedTuple

from brewery.errors import JobError, MissingColumn, did_you_mean
from brewery.schema.types import BOOL as BOOL
from brewery.schema.types import BYTES as BYTES
from brewery.schema.types import DATE as DATE
from brewery.schema.types import DATETIME as DATETIME
from brewery.schema.types import DURATION as DURATION
from brewery.schema.types import FLOAT as FLOAT
from brewery.schema.types import INT as INT
from brewery.schema.types import JSON as JSON
from brewery.schema.types import STR as STR
from brewery.schema.types import TIME as TIME
from brewery.schema.types import UTC_DATETIME as UTC_DATETIME
from brewery.schema.types import UUID as UUID
from brewery.schema.types import Kind as Kind
from brewery.schema.types import Type as Type
from brewery.schema.types import common_type as common_type
from brewery.schema.types import decimal as decimal
from brewery.schema.types import in_zone as in_zone
from brewery.schema.types import list_of as list_of
from brewery.schema.types import struct_of as struct_of

MAX_COLUMNS = 50_000


class Sample(NamedTuple):
    """The first values of a text column, and what their source says of how it writes numbers.

    Number marks and date layouts belong to the origin of the text, and not to the column that holds it now. A column
    with text from several origins, as after a union, has a sample of each.
    """

    values: Callable[[], Sequence[str]]
    """Returns the cells that are not missing. Few steps need them, so they are extracted on demand."""
    decimal: str | None = "."
    """The decimal mark, or None where the values must settle it."""
    thousands: str | None = None
    origin: object = None
    """Identifies the source. None is the job itself, which writes numbers and dates as Brewery does."""
    parts: tuple[Sample, ...] = ()
    """The sample of each origin, if there are several."""
    is_json: bool = False
    """Each value is itself JSON, such as an array, which a JSON destination writes as it was."""
    neighbours: Callable[[], Sequence[str]] | None = None
    """Returns the sampled cells of all columns. If given, an unknown decimal mark is a point, unless in doubt."""

    @property
    def by_origin(self) -> tuple[Sample, ...]:
        return self.parts or (self,)

    @property
    def is_own(self) -> bool:
        """Whether the job itself wrote the text. See `from_source` and `Column.from_any_row` for origins in tuples."""
        origin = self.origin
        while isinstance(origin, tuple):
            origin = origin[0]
        return origin is None

    def from_source(self, source: int) -> Sample:
        """A reader numbers the origins of any `parts` itself, as for files that are written differently."""
        return self.changed(lambda part: part._replace(origin=(source, part.origin) if self.parts else source))

    def as_text(self, values: Callable[[], Sequence[str]] | None = None) -> Sample:
        """The sample after a step has treated the values as plain text. `values` gives the new ones, if any."""
        return self._replace(values=values or self.values, is_json=False)

    def changed(self, change: Callable[[Sample], Sample]) -> Sample:
        """Apply a change to the sample of each origin."""
        return mix(map(change, self.by_origin))


class StoredType(NamedTuple):
    """A type that a column's values had in their store, so that a copy to such a store can keep it."""

    path: str
    """Where the values lie within arrays and objects, or empty for the column's own values."""
    shape: str
    """What those values look like in the column, if the store has a type for each value. Otherwise it is empty."""
    type: str
    """In the store's own words, which only its connector reads."""
    store: str


class Column(NamedTuple):
    type: Type
    sample: Sample | None = None
    """Present while the column holds text from a source."""
    from_cells: bool = False
    """As with CSV cells, no value is an empty string that must be told from a missing one."""
    declared: bool = False
    """The job has said that the column is text, as a cast to `str` does."""
    stored_types: frozenset[StoredType] = frozenset()
    """Present until a step casts or computes the column."""

    def stored_as(self, store: str, type: str) -> Column:
        """The same column, whose values all had this type in a store such as `parquet` or `postgresql`."""
        return self._replace(stored_types=self.stored_types | {StoredType("", "", type, store)})

    def with_new_values(self) -> Column:
        """The column after a step has written to it, when what `stored_as` noted may no longer hold its values."""
        return self._replace(stored_types=frozenset(each for each in self.stored_types if each.shape))

    def stored_type(self, store: str) -> str | None:
        """What `stored_as` noted for this store. A writer must still check that each value fits."""
        return next((each.type for each in self.stored_types if each.store == store and not each.shape), None)

    @property
    def is_uncast(self) -> bool:
        """Whether it is text only because its source is, so that it may well hold numbers or dates."""
        return self.sample is not None and not self.declared

    @property
    def is_json(self) -> bool:
        """Whether the values are JSON texts: by their type, or as arrays and objects that a source read as text."""
        return self.type == JSON or (self.sample is not None and self.sample.is_json)

    def from_any_row(self) -> Column:
        """The column after values have moved between rows, when a row's source no longer tells their origin."""
        if not (self.sample and self.sample.parts):
            return self
        return self._replace(sample=self.sample.changed(lambda part: part._replace(origin=(part.origin,))))


Schema = Mapping[str, Column]
"""Columns by name, in order."""

_TWIN_MARK = "\x1f"
HIDDEN_MARK = "\x1e"
"""Starts the name of a column that a step adds for its own use, and removes again."""


def own_text(*values: str) -> Sample:
    """The sample of text that the job itself has written."""
    return Sample(partial(list, values))


def mix(samples: Iterable[Sample]) -> Sample:
    """The sample of a column that holds the text of all these."""
    groups: defaultdict[object, list[Sample]] = defaultdict(list)
    for part in (part for sample in samples for part in sample.by_origin):
        groups[part.origin, part.decimal, part.thousands].append(part)
    parts = tuple(group[0] if len(group) == 1 else _joined(group) for group in groups.values())
    return parts[0] if len(parts) == 1 else _joined(parts)._replace(parts=parts)


def _joined(samples: Sequence[Sample]) -> Sample:
    values = cache(lambda: [value for sample in samples for value in sample.values()])
    return samples[0]._replace(values=values, is_json=all(sample.is_json for sample in samples))


def blend(columns: Sequence[Column]) -> Column:
    """A column that can hold the values of all of these: of their common type, or else text."""
    type = common_type(column.type for column in columns) or STR
    from_cells = all(column.from_cells for column in columns)
    stored = Counter(each for column in columns for each in column.stored_types)
    stored_types = frozenset(each for each, times in stored.items() if each.shape or times == len(columns))
    if type != STR or not any(column.sample for column in columns):
        return Column(type, from_cells=from_cells, stored_types=stored_types)
    sample = mix(column.sample or own_text() for column in columns)
    return Column(type, sample, from_cells, not any(column.is_uncast for column in columns), stored_types)


def text_made_from(columns: Iterable[Column]) -> Column:
    """Text that a user's code makes of these columns. It may have kept their number marks, or have written its own."""
    samples = [column.sample.changed(lambda part: part.as_text(list)) for column in columns if column.sample]
    return Column(STR, mix([own_text(), *samples]), declared=True) if samples else Column(STR)


def require_groupable(name: str, column: Column) -> None:
    """Refuse lists, structs, JSON and bytes where groups must be put in order."""
    if not column.type.is_ordered:
        raise JobError(f"column {name!r} is {column.type}, which has no order", hint="Cast it first.")


def text_used_as_number(name: str, column: Column, *, or_text: bool = False, in_expression: bool = False) -> JobError:
    """The error for a text column where a number is wanted; it names the cast to add."""
    values = column.sample.values() if column.sample else ()
    kind = "int" if values and all(value.strip().lstrip("+-").isdigit() for value in values) else "float"
    hint = cast_hint(name, kind, or_text=or_text, in_expression=in_expression)
    return JobError(f"column {name!r} is text, but is used as a number", hint=hint)


def conversion(operand: str, kind: str) -> str:
    """How an expression converts its operand."""
    return f"{kind}({operand})" if kind in ("int", "float") else f"{operand}.astype({kind!r})"


def cast_hint(name: str, kind: str, *, or_text: bool, in_expression: bool = False) -> str:
    """An expression may have no step before it, as with `copy --where`. It takes no `kind` that has a format."""
    start = "Add"
    if in_expression and kind.isalpha():
        start = f"Write {conversion(name if name.isidentifier() else f'`{name}`', kind)}, or add"
    hint = f"{start} a step before this one: cast: {{mapping: {{{name}: {kind}}}}}."
    return f"{hint} If it really is text, cast it to str." if or_text else hint


def distinct_names(header: Sequence[str]) -> list[str]:
    """Give repeated header names a hidden suffix, so that they can pass through but no step can pick one."""
    counts, seen = Counter(header), defaultdict[str, Iterator[int]](count)
    # The suffix counts within one name, so that the second `a` of one file pairs with the second `a` of another.
    return [name if counts[name] == 1 else f"{name}{_TWIN_MARK}{next(seen[name])}" for name in header]


def is_reserved(name: str) -> bool:
    """Whether a name holds one of the control characters that mark the names of hidden and repeated columns."""
    return name.startswith(HIDDEN_MARK) or _TWIN_MARK in name


def title(name: str) -> str:
    """The name as it is written in a header."""
    return name.partition(_TWIN_MARK)[0]


def find_column(name: str, columns: Iterable[str]) -> str | None:
    """Return the column that `name` reads: the exact match, or the only one that differs in letter case."""
    if name in columns:
        return name
    near = [column for column in columns if title(column).casefold() == name.casefold()]
    if len(near) > 1:
        found = ", ".join(repr(title(column)) for column in near)
        raise JobError(f"{name!r} could be any of {len(near)} columns: {found}", hint="Give them distinct names.")
    return near[0] if near else None


def require_column(name: str, columns: Iterable[str]) -> str:
    found = find_column(name, columns)
    if found is None:
        raise MissingColumn(name, did_you_mean(name, map(title, columns)))
    return found
