"""Settles the types of a collection's columns, from what brewers noted of their values."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from brewery.connectors.documents.reader import UTC_DATETIME
from brewery.connectors.mongodb.pieces import MAX_DIGITS, Infinity
from brewery.lazy import pl
from brewery.schema import FLOAT, Type

_INTS = {"int", "Int64"}
_INT_DIGITS = 19


class Columns:
    def __init__(self) -> None:
        self._classes: dict[str, set[str]] = defaultdict(set)
        self._digits: dict[str, tuple[int, int]] = defaultdict(lambda: (0, 0))

    def enter(self, classes: Mapping[str, Sequence[str]], digits: Mapping[str, Sequence[int]]) -> None:
        for name, seen in classes.items():
            self._classes[name].update(seen)
        for name, (whole, scale) in digits.items():
            self._digits[name] = max(self._digits[name][0], whole), max(self._digits[name][1], scale)

    def type_of(self, name: str, found: Type) -> Type:
        classes = self._classes[name] - {"NoneType"}
        if classes == {"datetime"}:
            return UTC_DATETIME
        if classes == {"bytes"}:
            return Type("other", foreign=pl.Binary())
        if classes == {"float"} or classes - _INTS - {"float"} == {Infinity.__name__}:
            return FLOAT
        if classes - _INTS == {"Decimal128"}:
            whole, scale = self._digits[name]
            if max(whole, _INT_DIGITS if classes & _INTS else 0) + scale <= MAX_DIGITS:
                return Type("other", foreign=pl.Decimal(MAX_DIGITS, scale))
        return found

    def with_object_ids(self) -> list[str]:
        return [name for name, classes in self._classes.items() if "ObjectId" in classes]
