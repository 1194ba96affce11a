"""The items that `for_each` maps a step over."""

from __future__ import annotations

import hashlib
import json
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from brewery.connectors.base import Folders
from brewery.connectors.files.paths import Labels, locate
from brewery.errors import JobError, Place
from brewery.storage.failures import trying_to
from brewery.storage.local.patterns import matches
from brewery.workflow.model import ForEach

MAX_ITEMS = 100_000
_LABEL_WIDTH = 100


class Item(NamedTuple):
    key: str
    """Derived from the value, not the position, so that a resumed run finds an item even if the list has changed."""
    label: str
    params: Mapping[str, Any]


def list_items(for_each: ForEach, place: Place, folders: Folders, mask: Callable[[str], str]) -> list[Item]:
    name = for_each.name
    if for_each.glob is None:
        found = [(_text(value), {name: value}) for value in for_each.items or ()]
    else:
        found = list(_files(for_each.glob, name, folders))
        if not found and not for_each.allow_empty:
            raise JobError(f"no file matches {for_each.glob!r}", place, "If that is no fault, set allow_empty: true.")
    if len(found) > MAX_ITEMS:
        raise JobError(f"for_each has {len(found):,} items, and the limit is {MAX_ITEMS:,}", place)

    seen = Counter[str]()
    items = []
    for text, params in found:
        label = mask(text)  # Masked first, so that not even a hash of a secret is stored.
        seen[label] += 1
        key = hashlib.blake2b(f"{seen[label]} {label!a}".encode(), digest_size=10).hexdigest()
        items.append(Item(key, _shortened(label), params))
    return items


def _shortened(label: str) -> str:
    """Leave out the middle, since long names such as paths mostly differ at their ends."""
    half = _LABEL_WIDTH // 2
    return label if len(label) <= _LABEL_WIDTH else f"{label[:half]}…{label[-half:]}"


def _text(value: Any) -> str:
    return str(value) if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _files(pattern: str, name: str, folders: Folders) -> Iterator[tuple[str, dict[str, Any]]]:
    with trying_to("list the files", pattern):
        paths = matches(*locate(pattern, folders, None))
    labels = Labels(folders)
    for path in paths:
        base = os.path.basename(path)
        yield labels.of(path), {name: path, f"{name}.name": base, f"{name}.stem": os.path.splitext(base)[0]}
