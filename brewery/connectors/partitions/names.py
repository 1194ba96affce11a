"""How a partition's values are spelled in its path. Brewers import this module, so it must stay free of pydantic."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from urllib.parse import quote, unquote

from brewery.errors import JobError, Place, UnfitValue, shorten

MISSING = "__HIVE_DEFAULT_PARTITION__"
_MAX_NAME_BYTES = 255


@lru_cache(1 << 14)
def folder_of(keys: tuple[str, ...], texts: tuple[str | None, ...]) -> str:
    """Return a path such as `year=2031/city=K%C3%B6ln`."""
    names = [f"{key}={_escaped(text)}" for key, text in zip(keys, texts, strict=True)]
    for key, text, name in zip(keys, texts, names, strict=True):
        if len(name.encode()) > _MAX_NAME_BYTES:
            message = f"{shorten(text or '')} is too long for the name of a folder"
            raise UnfitValue(message, Place(column=key), "Partition by a shorter value.")
    return "/".join(names)


def values_in(folders: Sequence[str]) -> list[tuple[str, str | None]]:
    """Return the key and the value of each folder that has them."""
    pairs = (name.split("=", 1) for name in folders if is_partition(name))
    return [(_unescaped(key), None if text == MISSING else _unescaped(text)) for key, text in pairs]


def is_partition(name: str) -> bool:
    return name.find("=") > 0


def is_hidden(path: Sequence[str]) -> bool:
    """Whether readers pass over a file, as they do `_SUCCESS` and all that lies in `_temporary`."""
    return path[-1].startswith(("_", ".")) or any(
        name.startswith(".") or (name.startswith("_") and not is_partition(name)) for name in path[:-1]
    )


def refuse_logged_table(path: Sequence[str], label: str) -> None:
    """Refuse a Delta or Iceberg table, since only its log says which files hold its rows."""
    if "_delta_log" in path[1:]:
        table = "/".join(path[: path.index("_delta_log", 1)])
        hint = "Name that table's own folder, or name the other files with a glob."
        raise JobError(f"the folder {table!r} within this one holds a Delta table", Place(label), hint)
    if "_delta_log" in path:
        raise JobError("this folder holds a Delta table", Place(label), "Set `type` to delta.")
    if path[-1].endswith(".metadata.json") and "metadata" in path:
        raise JobError("this folder holds an Iceberg table, which Brewery does not support", Place(label))


def _escaped(text: str | None) -> str:
    if text is None:
        return MISSING
    if text == MISSING or text.lower() == "null":  # DuckDB takes `NULL` for a missing value too.
        return f"%{ord(text[0]):02X}{text[1:]}"
    return quote(text, safe="")


def _unescaped(text: str) -> str:
    try:
        return unquote(text, errors="strict")
    except UnicodeDecodeError:
        return text
