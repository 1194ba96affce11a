"""What the `table` of a file connector names: its store, its place there, and its name in messages."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Literal

from brewery.errors import JobError, shorten
from brewery.storage.inputs import Input
from brewery.storage.local.pipes import Pipe, descriptor_named
from brewery.storage.local.store import LOCAL
from brewery.storage.store import Location, Store

if TYPE_CHECKING:
    from brewery.connectors.base import Folders

Pages = Literal["all", "one"] | None


def resolve(table: str, folders: Folders, base_path: str | None, pages: Pages = None) -> tuple[Store, Location]:
    """Choose the store that holds a table, and say where the table lies in it."""
    if is_url(table):
        from brewery.storage.download import HttpStore

        return HttpStore(pages), Location(table, "", table, public_name)
    return LOCAL, Location(table, *locate(table, folders, base_path), Labels(folders).of)


def find_inputs(
    table: str, folders: Folders, base_path: str | None, pages: Pages = None, member: str | None = None
) -> Sequence[Input]:
    """Return one input or more, in path order. A URL is downloaded now, and an archive is listed."""
    if table == "-":
        found: Sequence[Input] = [Pipe("/dev/stdin", "standard input")]
    else:
        if member is None and not is_url(table):
            table, member = _split_member(table, folders, base_path)
        store, location = resolve(table, folders, base_path, pages)
        found = store.list(location)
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


def _split_member(table: str, folders: Folders, base_path: str | None) -> tuple[str, str | None]:
    """`may.zip/*.csv` names members, unless `may.zip` is a folder."""
    at = table.lower().find(".zip/") + len(".zip")
    if at < len(".zip") or folders.resolve(table[:at], base_path).is_dir():
        return table, None
    return table[:at], table[at + 1 :] or None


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
        raise JobError(f"{table.partition('://')[0]}:// addresses cannot be used here", hint="Name a local file.")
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
        root = next((root for root in self._roots if path.startswith(root)), "")
        return os.path.normpath(path.removeprefix(root))


def is_standard_output(table: str) -> bool:
    return table == "-" or descriptor_named(table) == 1
