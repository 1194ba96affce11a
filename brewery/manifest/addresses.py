"""Declares a source or a destination from a path or a URL, and the manifest keys that are set beside it."""

from __future__ import annotations

import os
import re
from codecs import BOM_UTF8
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from brewery.connectors import DESTINATIONS, SOURCES
from brewery.connectors.addresses import CONNECTORS, Connector, connector_for, connector_named
from brewery.connectors.base import Destination, Folders, Source
from brewery.connectors.files.paths import bucket_url, find_inputs
from brewery.declarations.secrets import masking_errors
from brewery.declarations.template import without_placeholders
from brewery.errors import NOWHERE, JobError, did_you_mean
from brewery.manifest.options import DEFAULTS
from brewery.plan.job import Job, Rejects
from brewery.storage.compression import content_suffix

if TYPE_CHECKING:
    from brewery.manifest.document import YamlNode

M = TypeVar("M", bound=BaseModel)
Side = Literal["source", "destination"]

_MAY_HIDE_MORE = re.compile(r"\{\{|\$\{|://")
_HAS_PASSWORD = re.compile(r"://[^/@:]*:.*@|[?&]password=")
_BLOCKS = {"source": "extract", "destination": "load"}
_WORDS = {"true": True, "false": False, "null": None}
_GLANCE_BYTES = 4096


class Endpoint(NamedTuple):
    """A declaration as a manifest would hold it, with its placeholders."""

    side: Side
    connector: Connector
    keys: dict[str, Any]

    @classmethod
    def at(cls, side: Side, address: str, overrides: Mapping[str, Any]) -> Endpoint:
        """`overrides` maps keys such as `source.connection.delimiter` to values, for either side."""
        own = {key.removeprefix(f"{side}."): value for key, value in overrides.items() if key.startswith(f"{side}.")}
        filled = _filled(address, set()).as_text() if re.search(r"\{\{|\$\{", address) else address
        type = own.pop("type", None)
        if side == "source" and not type:
            type = _type_piped_in(own) if filled == "-" else _type_within(filled, own)
        connector = connector_named(str(type).lower()) if type else connector_for(filled, side)
        endpoint = cls(side, connector, {"type": connector.type})
        if connector.address_key:
            is_whole = "://" in filled and "://" not in address
            endpoint = endpoint.having(
                f"connection.{connector.address_key}", address if is_whole else connector.spelled(address)
            )
        else:
            endpoint = endpoint.having(f"{endpoint.block}.table", address)
        variable = connector.password_variable
        has_user = "@" in filled or own.keys() & {"connection.user", "connection.username"}
        if variable and os.environ.get(variable) and has_user and not _HAS_PASSWORD.search(filled):
            endpoint = endpoint.having("connection.password", f"${{SECRET:{variable}}}")
        for key, value in own.items():
            endpoint = endpoint.having(key, value)
        return endpoint

    @property
    def block(self) -> str:
        return _BLOCKS[self.side]

    @property
    def is_database(self) -> bool:
        return self.connector.address_key is not None

    @property
    def table(self) -> str | None:
        names = (self.get(key) for key in ("table", "collection", "index"))
        return next((str(name) for name in names if name is not None), None)

    def get(self, key: str) -> Any:
        """A key of `extract` or `load`."""
        block = self.keys.get(self.block)
        return block.get(key) if isinstance(block, dict) else None

    def having(self, path: str, value: Any) -> Endpoint:
        return self._replace(keys=with_key(self.keys, path, value))

    def with_default(self, key: str, value: Any) -> Endpoint:
        """Give a key of `extract` or `load` a value, unless it has been set."""
        return self if value is None or self.get(key) is not None else self.having(f"{self.block}.{key}", value)

    def with_table(self, name: str) -> Endpoint:
        """Choose a table of a database, or a sheet of a workbook."""
        if self.connector.part_key:
            return self.with_default(self.connector.part_key, without_placeholders(name))
        return self if self.table else self.with_default("table", without_placeholders(name))

    def source(self, secrets: set[str]) -> Source:
        return declare(self._model(SOURCES), self.keys, self.side, secrets)

    def destination(self, secrets: set[str]) -> Destination:
        return declare(self._model(DESTINATIONS), self.keys, self.side, secrets)

    def tables(self) -> list[str]:
        secrets: set[str] = set()
        source = self.with_table("any").source(secrets)
        with masking_errors(secrets):
            return list(source.tables(here()) or ())

    def _model(self, registry: Mapping[str, type[M]]) -> type[M]:
        if self.connector.type not in registry:
            message = f"there is no {self.side} of type {self.connector.type!r}"
            raise JobError(message, hint=did_you_mean(self.connector.type, registry))
        return registry[self.connector.type]


def _type_piped_in(keys: Mapping[str, Any]) -> str | None:
    """The format that standard input starts as, unless the keys say how to read it as CSV."""
    if any(key.startswith("connection.") for key in keys):
        return None
    from brewery.connectors.csv.signatures import markup_of
    from brewery.storage.local.pipes import Pipe

    head = Pipe("/dev/stdin", "standard input").glance(_GLANCE_BYTES)
    if head.startswith(b"PAR1\x15"):
        return "parquet"
    markup = markup_of(head.removeprefix(BOM_UTF8))
    return "json" if markup and markup[0] == "JSON" else None


def _type_within(address: str, keys: Mapping[str, Any]) -> str | None:
    """The format of an archive's member, or of most files of a folder. A download is not fetched for this."""
    is_folder = os.path.isdir(address) or (bucket_url(address, None) and not content_suffix(address))
    if not (is_folder or re.fullmatch(r"(?i)(?!https?://).*\.zip", address)):
        return None
    from brewery.connectors.files.source import FileConnection
    from brewery.connectors.partitions.source import type_in

    secrets: set[str] = set()
    login = {key: keys[f"connection.{key}"] for key in FileConnection.model_fields if f"connection.{key}" in keys}
    connection = declare(FileConnection, login, "source.connection", secrets)
    with masking_errors(secrets), suppress(JobError):  # Opening the source will explain that.
        if is_folder:
            return type_in(address, here(), connection)
        members = find_inputs(address, here(), connection, member=keys.get("extract.member"))
        for each in members:
            each.close()
        named = (each for each in CONNECTORS if members[0].suffix in each.suffixes.split())
        return next((each.type for each in named if not each.address_key), None)
    return None


def source_job(address: str, table: str | None = None, overrides: Mapping[str, Any] | None = None) -> Job:
    """A job that only reads what lies at an address."""
    overrides = in_sections(overrides or {}, "source")
    endpoint = Endpoint.at("source", address, overrides)
    if table and not (endpoint.is_database or endpoint.connector.part_key):
        raise JobError("the source is a file of one table, so there is no table to choose")
    secrets: set[str] = set()
    source = with_chosen_table(endpoint, table).source(secrets)
    return Job(source.describe(), source, (), None, here(), rejects_of(overrides), secrets=frozenset(secrets))


def with_chosen_table(source: Endpoint, table: str | None) -> Endpoint:
    """A database of just one table needs no choice."""
    if table or not source.is_database or source.table or source.get("query"):
        return source.with_table(table) if table else source
    if len(names := source.tables()) != 1:
        hint = f"Name one with --table. {did_you_mean('', names)}" if names else None
        raise JobError(f"the source has {len(names) or 'no'} tables", hint=hint)
    return source.with_table(names[0])


def rejects_of(overrides: Mapping[str, Any]) -> Rejects | None:
    keys: dict[str, Any] = {}
    for key, value in overrides.items():
        keys = with_key(keys, key, value) if key.startswith("pipeline.") else keys
    return declare(Rejects, keys["pipeline"]["rejects"], "pipeline.rejects", set()) if keys else None


def in_sections(overrides: Mapping[str, Any], *sides: Side) -> dict[str, Any]:
    """Give each key its side. A hint names a key without one, as in `extract.sheet`, which will do if it is clear."""
    sections, found = (*sides, "pipeline.rejects"), {}
    for key, value in overrides.items():
        fitting = [f"{side}.{key}" for side in sides if key.partition(".")[0] in ("connection", _BLOCKS[side])]
        if len(fitting) > 1:
            raise JobError(f"{key!r} could be set on either side", hint=f"Write {' or '.join(fitting)}.")
        if not (fitting or key.startswith(tuple(f"{section}." for section in sections))):
            hint = f"Start it with one of {', '.join(sections)}, as in source.connection.delimiter."
            raise JobError(f"{key!r} is not a key that can be set here", hint=hint)
        found[fitting[0] if fitting else key] = value
    return found


def here() -> Folders:
    return Folders(Path.cwd())


def with_key(keys: dict[str, Any], path: str, value: Any) -> dict[str, Any]:
    inner = keys = deepcopy(keys)
    *parents, last = path.split(".")
    for key in parents:
        inner[key] = inner[key] if isinstance(inner.get(key), dict) else {}
        inner = inner[key]
    inner[last] = value
    return keys


def setting_value(key: str, text: str) -> Any:
    """Read a value from the command line. A list or a mapping is YAML, and all else stands as it is written."""
    if key.endswith(("password", "api_key", "access_key", "token", "pattern", "table")):
        return text
    if re.fullmatch(r"\[.*\]|\{(?!\{).*\}", text, re.DOTALL):
        import yaml

        with suppress(yaml.YAMLError):
            return yaml.load(text, yaml.BaseLoader) if text[0] == "[" else yaml.safe_load(text)
    return _WORDS.get(text, text)


def declare(model: type[M], keys: Mapping[str, Any], label: str, secrets: set[str]) -> M:
    """Validate as a manifest is validated, and add any passwords to `secrets`."""
    if keys.keys() <= {"type", "extract", "load"} and not _MAY_HIDE_MORE.search(repr(keys)):
        with suppress(ValidationError):  # A plain file has no placeholder or password, so it is spared loading YAML.
            return model.model_validate(keys)
    from brewery.manifest.problems import Problems
    from brewery.manifest.validation import validate

    problems = Problems()
    declared = validate(model, _filled(keys, secrets), label, problems)
    problems.raise_any(secrets)
    assert declared
    return declared


def _filled(value: Any, secrets: set[str]) -> YamlNode:
    from brewery.manifest.document import node_of
    from brewery.manifest.problems import Problems
    from brewery.manifest.scope import Scope, credentials_in

    problems, node = Problems(), node_of(value, NOWHERE)
    if re.search(r"\{\{|\$\{", repr(value)):
        scope = Scope(Path.cwd(), DEFAULTS, problems)
        node = scope.substitute(node, problems)
        secrets.update(scope.secrets)
    secrets.update(credentials_in(node))
    problems.raise_any(secrets)
    return node
