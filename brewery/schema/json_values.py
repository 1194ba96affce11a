"""Takes a column of JSON texts apart, and chooses types for what it holds. No type may change a value."""

from __future__ import annotations

from functools import cached_property

from brewery.lazy import pl
from brewery.native._codec import Holds, JsonValues, Kind
from brewery.schema import BOOL, FLOAT, INT, JSON, STR, Type

CONTAINERS = Holds.array | Holds.whole | Holds.empty_object
_TYPES = ((Holds.flag, BOOL), (Holds.short_int | Holds.long_int, INT), (Holds.short_int | Holds.fraction, FLOAT))
_PRESENT = 0xFFFF & ~int(Holds.nothing)


def type_for(kinds: int) -> Type:
    """The type for values that hold these kinds. A mixture is text, unless it has arrays or objects and no strings."""
    kinds &= _PRESENT
    if kinds & CONTAINERS and not kinds & Holds.text:
        return JSON
    return next((type for held, type in _TYPES if kinds and kinds | held == held), STR)


class Json:
    """A column of parsed JSON values."""

    def __init__(self, texts: pl.Series | JsonValues) -> None:
        self._values, bad_rows = (texts, []) if isinstance(texts, JsonValues) else JsonValues.parse(texts.rechunk())
        self.bad = self._flags(bad_rows)
        """The rows that are not JSON, if any. They count as missing."""

    def __len__(self) -> int:
        return self._values.height

    def kinds(self) -> int:
        """What the values hold, as bits of `Holds`."""
        return self._values.kinds()

    def items(self) -> tuple[Json, pl.Series]:
        """The items of all arrays, and how many each row has. That count is null for a row that is no array."""
        items, counts = self._values.items()
        return Json(items), pl.Series(counts)

    def members(self) -> dict[str, Json]:
        """Each key's values, in the order in which the keys first appear."""
        return {key: Json(values) for key, values in self._members[0]}

    def member(self, key: str) -> Json:
        found = self.members()
        return found[key] if key in found else Json(pl.Series(dtype=pl.String).extend_constant(None, len(self)))

    def with_key_twice(self) -> pl.Series | None:
        """The rows, if any, whose object repeats a key. `members` has only the first of its values."""
        return self._flags(self._members[1])

    def take(self, rows: pl.Series) -> Json:
        return Json(self.read(JSON).gather(rows))

    def read(self, type: Type, kinds: int = _PRESENT) -> pl.Series:
        """The values of these kinds. JSON's null is missing, and so is a value that `type` cannot hold."""
        if type.kind == "json":
            return pl.Series(self._values.read_text(kinds, True))
        return pl.Series(self._values.read(Kind[type.kind], kinds))

    @cached_property
    def _members(self) -> tuple[list[tuple[str, JsonValues]], list[int]]:
        return self._values.members()

    def _flags(self, rows: list[int]) -> pl.Series | None:
        return pl.Series([False]).new_from_index(0, len(self)).scatter(rows, True) if rows else None
