"""Tells whether two destinations write to the same place."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from brewery.connectors.base import Destination, Folders
from brewery.connectors.files.paths import borrowed_base, bucket_url, is_standard_output
from brewery.errors import JobError, Place
from brewery.plan.job import Rejects

_ADDRESS = ("url", "uri", "host", "port", "database")


class WriteTarget(NamedTuple):
    """What a destination writes to, such that two spellings of it compare equal."""

    store: object
    """A file, a folder or a database."""
    table: str | None = None


def target_of(destination: Destination, folders: Folders) -> WriteTarget:
    connection: Any = getattr(destination, "connection", None)
    table = destination.load.table
    if destination.type in ("frame", "callback"):
        return WriteTarget(id(destination))
    if destination.type == "sqlite":
        return WriteTarget(connection.file(folders), table.lower())
    if hasattr(connection, "base_path"):
        return _file(table, connection, folders)
    if destination.type == "duckdb" or hasattr(connection, "login"):
        return _table_in_schema(destination.type, table, connection, folders)
    return WriteTarget(
        (
            type(destination),
            [getattr(connection, key, None) for key in _ADDRESS if hasattr(connection, key)] or connection,
        ),
        table,
    )


def shared_targets(
    outputs: Sequence[tuple[Destination, Place]], rejects: Rejects | None, folders: Folders
) -> Iterator[JobError]:
    """An error for each output whose target is taken. Both would stage a whole version, and the last would win."""
    taken = (
        []
        if rejects is None
        else [_file(rejects.table, borrowed_base(rejects.table, *(each for each, _ in outputs)), folders)]
    )
    for destination, place in outputs:
        if (target := target_of(destination, folders)) in taken and target.store != os.devnull:
            hint = "Give each output, and the rejects, a file or table of its own."
            yield JobError(f"the job writes to {destination.describe()} twice", place, hint)
        taken.append(target)


def _table_in_schema(type: str, table: str, connection: Any, folders: Folders) -> WriteTarget:
    from brewery.connectors.sql.database import join_table, split_table

    if type == "duckdb":
        return WriteTarget(connection.file(folders), join_table(*split_table(table.lower(), "main")))
    login = connection.login(folders)
    host = "127.0.0.1" if login.host == "localhost" else login.host
    # To MySQL and CrateDB, the database is the schema.
    schema = getattr(connection, "default_schema", login.database or "doc") or "public"
    return WriteTarget((host, login.port, login.database), join_table(*split_table(table, schema)))


def _file(table: str, connection: Any, folders: Folders) -> WriteTarget:
    if is_standard_output(table):
        return WriteTarget("-")
    if url := bucket_url(table, connection):
        return WriteTarget((getattr(connection, "endpoint", None), url.rstrip("/")))
    base_path = connection and connection.base_path
    return WriteTarget(
        table if "\0" in table + (base_path or "") else os.path.realpath(folders.resolve(table, base_path))
    )
