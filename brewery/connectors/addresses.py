"""What a path or a URL stands for, where one is given in place of a declaration. A new connector adds a line here."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import NamedTuple

from brewery.connectors.files.extensions import require_fitting_name
from brewery.errors import JobError, did_you_mean
from brewery.storage.compression import content_suffix


def _database_path(address: str) -> str:
    """As elsewhere, `sqlite:///a.db` is relative and `sqlite:////a.db` absolute. One slash too few is forgiven."""
    if "://" not in address:
        return address
    path = address.partition("://")[2].removeprefix("/")
    folder = os.path.dirname(path)
    return f"/{path}" if folder and not os.path.isdir(folder) and os.path.isdir(f"/{folder}") else path


def _web_url(address: str) -> str:
    """`opensearch+http://` names the protocol. Without that, only this host is reached unencrypted."""
    scheme, _, rest = address.partition("://")
    is_local = re.fullmatch(r"(?:[^/]*@)?(?:localhost|127\.0\.0\.1|\[::1\])(?::\d+)?(?:/[^@]*)?", rest)
    protocol = scheme if scheme.startswith("http") else scheme.partition("+")[2] or ("http" if is_local else "https")
    return f"{protocol}://{rest}"


class Connector(NamedTuple):
    type: str
    suffixes: str = ""
    schemes: str = ""
    """A URL with any other scheme, such as `s3` or `https`, is a file, and its suffix tells its type."""
    address_key: str | None = None
    """The key of `connection` that takes the address of a database. That of a file is its `table`."""
    spelled: Callable[[str], str] = str
    """Turns the address into what the key takes."""
    password_variable: str | None = None
    has_schemas: bool = False
    """A dot in a table's name follows its schema, unless the name is in quotes."""
    part_key: str | None = None
    """For a file of several tables, the key of `extract` and `load` that chooses one."""


CONNECTORS = (
    Connector("csv", ".csv .tsv .txt"),
    Connector("json", ".json .jsonl .ndjson"),
    Connector("parquet", ".parquet .parq .pq"),
    Connector("excel", ".xlsx .xlsm .xlsb .xls .ods", part_key="sheet"),
    Connector("log", ".log"),
    Connector("fixed", ".fwf"),
    Connector("delta", ".delta"),
    Connector("sqlite", ".db .sqlite .sqlite3", "sqlite", "path", _database_path),
    Connector("duckdb", ".duckdb .ddb", "duckdb", "path", _database_path, has_schemas=True),
    Connector("postgresql", "", "postgresql postgres", "url", password_variable="PGPASSWORD", has_schemas=True),
    Connector("mysql", "", "mysql mariadb", "url", password_variable="MYSQL_PWD", has_schemas=True),
    Connector("cratedb", "", "cratedb crate", "url", password_variable="CRATEPW", has_schemas=True),
    Connector("mongodb", "", "mongodb", "uri", password_variable="MONGODB_PASSWORD"),
    Connector("elasticsearch", "", "elasticsearch opensearch", "url", _web_url, "ELASTIC_PASSWORD"),
)
_FILE_SCHEMES = ("http", "https", "s3", "gs", "az")


def connector_named(type: str) -> Connector:
    """One that is not listed, as from a plugin, is taken to read and write files."""
    return next((each for each in CONNECTORS if type in (each.type, *each.schemes.split())), Connector(type))


def connector_for(address: str, side: str) -> Connector:
    """`side` is `source` or `destination`. No message repeats a URL, since it may hold a password."""
    if os.path.isdir(os.path.join(address, "_delta_log")):
        return connector_named("delta")
    path = address
    if found := re.match(r"([A-Za-z][A-Za-z0-9]*)(?:\+\w+)?://", address):
        scheme = found[1].lower()
        by_scheme = {name: each for each in CONNECTORS for name in each.schemes.split()}
        if scheme in by_scheme:
            return by_scheme[scheme]
        if scheme not in _FILE_SCHEMES:
            hint = did_you_mean(scheme, [*by_scheme, *_FILE_SCHEMES])
            raise JobError(f"the {side} starts with {scheme}://, which no connector takes", hint=hint)
        path = re.split("[?#]", address)[0] if scheme.startswith("http") else address
    suffix = content_suffix(re.sub(r"(?i)\.zip\Z", "", path) if side == "source" else path)
    if connector := next((each for each in CONNECTORS if suffix in each.suffixes.split()), None):
        return connector
    if address == "-" or address.startswith("/dev/") or (side == "source" and _may_be_csv(suffix)):
        return CONNECTORS[0]
    hint = f"End it with a suffix such as .csv, .jsonl, .parquet, .xlsx or .db, or add --set {side}.type=TYPE."
    raise JobError(f"the name of the {side} does not tell a format that Brewery knows", hint=hint)


def _may_be_csv(suffix: str) -> bool:
    try:
        require_fitting_name(f"name{suffix}", "CSV", "")
    except ValueError:
        return False
    return True
