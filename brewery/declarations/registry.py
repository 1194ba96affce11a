"""Finds steps and connectors by the name that a manifest gives them, and imports only those."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TypeVar

T = TypeVar("T")


class Registry(Mapping[str, T]):
    """Built-in `module:name` targets, then those that other packages add to an entry-point group."""

    def __init__(self, group: str, built_in: dict[str, str]) -> None:
        self._group = group
        self._built_in = built_in

    @cached_property
    def _all(self) -> dict[str, str]:
        from importlib.metadata import entry_points  # Slow, so a job of built-in names never gets here.

        added = {point.name: point.value for point in entry_points(group=self._group)}
        return self._built_in | {name: target for name, target in added.items() if name not in self._built_in}

    def __getitem__(self, name: str) -> T:
        found: T = pkgutil.resolve_name(self._built_in.get(name) or self._all[name])
        return found

    def __iter__(self) -> Iterator[str]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)
