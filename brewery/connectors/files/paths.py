"""What the `table` of a file connector names: its store, its place there, and its name in messages."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import takewhile
from typing import TYPE_CHECKING, Literal, TypeAlias

from brewery.errors import JobError, shorten
from brewery.storage.inputs import Input
from brewery.storage.local.pipes import Pipe, descriptor_named
from brewery.storage.local.store import LOCAL
from brewery.storage.store import Location, Store

if TYPE_CHECKING:
    from brewery.connectors.base import Destination, Folders, Source
    from brewery.connectors.files.source import FileConnection

Pages = Literal["all", "one"] | None
Base: TypeAlias = "FileConnection | str | None"
"""A file's `connection`, or just its `base_path`."""
Choose = Callable[[Sequence[Input]], Sequence[Input]]
"""Picks the files to read from those that were listed."""
_BUCKET_KEYS = ("endpoint", "region", "access_key_id", "secret_access_key")


def resolve(table: str, folders: Folders, base: Base, pages: Pages = None) -> tuple[Store, Location]:
    """Choose the store that holds a table, and say where the table lies in it."""
    if is_url(table):
        from brewery.storage.download import HttpStore

        return HttpStore(pages), Location(table, "", table, public_name)
    if url := bucket_url(table, base):
        from brewery.storage.objects.bucket import Bucket
        from brewery.storage.objects.settings import parse
        from brewery.storage.objects.store import ObjectStore

        settings, key = parse(url, {name: getattr(base, name, None) for name in _BUCKET_KEYS})
        return ObjectStore(Bucket(settings)), Location(table, settings.url, key, str)
    return LOCAL, Location(table, *locate(table, folders, _base_path(base)), Labels(folders).of)


def bucket_url(table: str, base: Base) -> str | None:
    """Return the whole URL of a table that lies in an object store. A relative one may have such a `base_path`."""
    if not table.startswith(("/", "~")) and "://" not in table and table != "-":
        table = f"{(_base_path(base) or '').removesuffix('/')}/{table.removeprefix('./')}"
    return table if table[:5].lower() in ("s3://", "gs://", "az://") else None


def borrowed_base(table: str, *ends: Source | Destination | None) -> Base:
    """Find a connection for an object that has none: one in the same bucket, or else at the same provider."""
    if not (url := bucket_url(table, None)):
        return None
    bases: list[Base] = [getattr(end, "connection", None) for end in ends]
    for prefix in ("/".join(url.split("/")[:3]) + "/", url[:5]):
        for end, base in zip(ends, bases, strict=True):
            if end and hasattr(base, "base_path") and (bucket_url(end.describe(), base) or "").startswith(prefix):
                return base
    return None


def _base_path(base: Base) -> str | None:
    return base if base is None or isinstance(base, str) else base.base_path


def find_inputs(
    table: str, folders: Folders, base: Base, pages: Pages = None, member: str | None = None, choose: Choose = list
) -> Sequence[Input]:
    """Return one input or more, in path order. A URL is downloaded now, and an archive is listed."""
    if table == "-":
        found: Sequence[Input] = [Pipe("/dev/stdin", "standard input")]
    else:
        if member is None and not is_url(table):
            table, member = _split_member(table, folders, base)
        store, location = resolve(table, folders, base, pages)
        found = store.list(location)
        _note_subpaths(found, location)
    found = choose(found)
    if member is None and not any(each.suffix == ".zip" for each in found):
        return found
    from brewery.storage.archives import members

    with ExitStack() as cleanup:
        for each in found:
            cleanup.callback(each.close)
        inputs = [
            one for each in found for one in (members(each, member) if member or each.suffix == ".zip" else [each])
        ]
        cleanup.pop_all()
    return inputs


def in_load_order(inputs: Sequence[Input]) -> Sequence[Input]:
    """Path order, but with numbers by their value, for loads in which a later file wins."""
    return sorted(inputs, key=lambda each: load_rank(each.stored.path if each.stored else each.label))


def load_rank(path: str) -> str:
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(40), path)


def _note_subpaths(found: Sequence[Input], location: Location) -> None:
    """The `key=value` folders just before the first wildcard count too, so `lake/year=2031/*` keeps its year."""
    from brewery.storage.local.patterns import is_pattern, parts_of

    fixed = list(takewhile(lambda part: not is_pattern(part), parts_of(location.name)))
    while fixed and "=" in fixed[-1]:
        fixed.pop()
    for each in found:
        if each.pattern and each.stored:
            each.subpath = parts_of(each.stored.path.removeprefix(location.folder))[len(fixed) :]


def _split_member(table: str, folders: Folders, base: Base) -> tuple[str, str | None]:
    """`may.zip/*.csv` names members, unless `may.zip` is a folder."""
    at = table.lower().find(".zip/") + len(".zip")
    if at < len(".zip") or _is_folder(table[:at], folders, base):
        return table, None
    return table[:at], table[at + 1 :] or None


def _is_folder(table: str, folders: Folders, base: Base) -> bool:
    from brewery.storage.local.patterns import is_pattern

    store, location = resolve(table, folders, base)
    return not (is_pattern(table) or store.version(location.path)) if store.remote else os.path.isdir(location.path)


def is_url(table: str) -> bool:
    return table[:8].lower().startswith(("http://", "https://"))


def public_name(table: str) -> str:
    """The table as messages may show it: a URL loses its credentials and its query."""
    if not is_url(table):
        return table
    scheme, _, rest = table.partition("://")
    # A colon that no port follows starts a password, in which `/`, `?` and `#` may have been left unescaped.
    rest = re.sub(r"^([^/?#]*|[^/?#:\[]*:(?!\d*([/?#]|$)).*)@", "", rest)
    return f"{scheme}://{re.split('[?#]', rest)[0]}"


def locate(table: str, folders: Folders, base_path: str | None) -> tuple[str, str]:
    """Return an absolute folder, and the path from there, which alone may be a pattern."""
    if not table or "\0" in table + (base_path or ""):
        raise JobError(f"{shorten(table)} is not a file name")
    if "://" in table:
        hint = "Name a local file, or an object at s3://, gs:// or az://."
        raise JobError(f"{table.partition('://')[0]}:// addresses cannot be used here", hint=hint)
    first, slash, rest = table.partition("/")
    if (home := os.path.expanduser(first)) != first:
        return home, rest
    if slash and not first:
        return "/", rest.lstrip("/")
    return str(folders.resolve(".", base_path).absolute()), table


class Labels:
    """Names files as the user would: from the job's folder or the project's, where they lie within."""

    def __init__(self, folders: Folders) -> None:
        self._roots = [os.path.join(folder.absolute(), "") for folder in folders if folder]

    def of(self, path: str) -> str:
        for root in self._roots:
            if path.startswith(root):
                return os.path.normpath(path[len(root) :])
        return os.path.normpath(path)


def is_standard_output(table: str) -> bool:
    return table == "-" or descriptor_named(table) == 1
