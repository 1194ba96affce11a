"""Changing a few columns of a very wide table without copying all the others.

A step such as `trim` changes its columns one at a time. Were each change to copy the mapping, time would grow with the
square of the width. So changes gather in a small mapping on top of the old one, and are folded in now and then.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TypeVar

V = TypeVar("V")

_MAX_CHANGES = 128


def updated(columns: Mapping[str, V], changes: Mapping[str, V]) -> Mapping[str, V]:
    """As `{**columns, **changes}`: old names keep their places, and new ones go last."""
    if isinstance(columns, _Overlay):
        return updated(columns.base, {**columns.changes, **changes})
    if len(columns) <= _MAX_CHANGES or len(changes) > _MAX_CHANGES:
        return {**columns, **changes}
    return _Overlay(columns, changes)


class _Overlay(Mapping[str, V]):
    def __init__(self, base: Mapping[str, V], changes: Mapping[str, V]) -> None:
        self.base = base
        self.changes = changes

    def __getitem__(self, name: str) -> V:
        return self.changes[name] if name in self.changes else self.base[name]

    def __contains__(self, name: object) -> bool:
        return name in self.changes or name in self.base

    def __iter__(self) -> Iterator[str]:
        yield from self.base
        yield from (name for name in self.changes if name not in self.base)

    def __len__(self) -> int:
        return len(self.base) + sum(name not in self.base for name in self.changes)
