"""The jobs that `brewery copy` stands for: one for each table."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from brewery.connectors.base import Destination, Source
from brewery.connectors.files.source import FileSource
from brewery.declarations.secrets import masking_errors
from brewery.declarations.template import without_placeholders
from brewery.errors import JobError, Place, did_you_mean
from brewery.manifest.addresses import Endpoint, here, in_sections, rejects_of, with_chosen_table
from brewery.plan.job import Job, PlacedStep
from brewery.steps import STEPS
from brewery.steps.inferred import InferTypes

_TABLE_MARK = "{table}"
_FLAGS = {"filter": "--where", "select": "--select"}
"""What messages call each step."""


class Copy(NamedTuple):
    job: Job
    source: Endpoint
    destination: Endpoint
    steps: Sequence[tuple[str, dict[str, Any]]]
    """Those after the inferred casts, as a manifest would list them."""
    casts: Mapping[str, Any]
    """The inferred casts, once the job has run. They are gathered only for a copy that is to be saved."""


@dataclass(frozen=True)
class CopyRequest:
    source: str
    destination: str
    table: str | None = None
    tables: str | None = None
    mode: str | None = None
    key: Sequence[str] = ()
    where: str | None = None
    select: Sequence[str] = ()
    partition_by: Sequence[str] = ()
    overrides: Mapping[str, Any] = field(default_factory=dict)
    keeps_text: bool = False
    is_saved: bool = False

    def copies(self) -> list[Copy]:
        """Declare the jobs. If any destination has rows and no mode says what becomes of them, none is returned."""
        overrides = in_sections(self.overrides, "source", "destination")
        is_delta = os.path.isdir(os.path.join(self.destination, "_delta_log"))
        if self.partition_by and not (is_delta or os.path.splitext(self.destination)[1]):
            overrides = {"destination.type": "parquet", **overrides}
        source = Endpoint.at("source", self.source, overrides)
        destination = Endpoint.at("destination", self.destination, overrides)
        pairs = self._all_tables(source, destination) if self.tables else [self._one_table(source, destination)]
        return [self._copy(*pair) for pair in pairs]

    def _one_table(self, source: Endpoint, destination: Endpoint) -> tuple[Endpoint, Endpoint]:
        """`--table` names the table of each database. Where there is none, it names the sheet of a workbook."""
        if source.is_database or destination.is_database:
            source = with_chosen_table(source, self.table if source.is_database else None)
            if not destination.is_database or destination.table:
                return source, destination
            if source.is_database and source.table:
                return source, destination.with_table(_name_in(destination, source, source.table))
            return source, destination.with_table(self.table or _stem(source))
        if not self.table:
            return source, destination
        if source.connector.part_key:
            return source.with_table(self.table), destination
        if destination.connector.part_key:
            return source, destination.with_table(self.table)
        raise JobError("--table names a table of a database or a sheet of a workbook, and this copy has neither")

    def _all_tables(self, source: Endpoint, destination: Endpoint) -> list[tuple[Endpoint, Endpoint]]:
        if not source.is_database or self.table or source.table or source.get("query"):
            raise JobError("--tables needs a database as the source, and no table or query chosen in it")
        if "pipeline.rejects.table" in self.overrides:
            raise JobError("the tables cannot share one rejects file", hint="Copy them one at a time.")
        known, patterns = source.tables(), (self.tables or "").split(",")
        for pattern in patterns:
            if not any(_matches(name, pattern, source) for name in known):
                raise JobError(f"no table matches {pattern!r}", hint=did_you_mean(pattern, known))
        pairs, taken = [], dict[str, str]()
        for name in (name for name in known if any(_matches(name, pattern, source) for pattern in patterns)):
            own = _destination_of(name, source, destination)
            if (other := taken.setdefault(str(own.table).casefold(), name)) != name:
                raise JobError(
                    f"{other!r} and {name!r} would both go to {own.table!r}", hint="Copy them one at a time."
                )
            pairs.append((source.with_table(name), own))
        return pairs

    def _copy(self, reading: Endpoint, writing: Endpoint) -> Copy:
        secrets: set[str] = set()
        source = reading.source(secrets)
        if source.incremental:
            writing = writing.with_default("mode", self.mode or "append")
        writing = writing.with_default("mode", self.mode).with_default("partition_by", list(self.partition_by) or None)
        plain = writing.having("load.newer_by", None) if writing.get("newer_by") else writing  # The key is not yet set.
        has_primary_key = hasattr(plain.having("load.mode", "replace").destination(secrets).load, "primary_key")
        declared: list[tuple[str, dict[str, Any]]] = [("filter", {"expr": self.where})] if self.where else []
        declared += [("select", {"columns": list(self.select)})] if self.select else []
        steps = [PlacedStep(STEPS[op].model_validate(keys), Place(step=_FLAGS[op])) for op, keys in declared]
        casts: dict[str, Any] = {}
        with masking_errors(secrets):
            if self.where:
                from brewery.expr import check_syntax

                check_syntax(self.where)
            writing = self._with_key(writing, source, has_primary_key=has_primary_key)
            destination = _vacant(writing) if writing.get("mode") is None else writing.destination(secrets)
            if isinstance(source, FileSource) and not self.keeps_text:
                inferring = _inferring(source, destination, casts if self.is_saved else None)
                steps.insert(0 if self.where else len(steps), PlacedStep(inferring))
        rejects = rejects_of(self.overrides)
        job = Job(source.describe(), source, steps, destination, here(), rejects, secrets=frozenset(secrets))
        if source.incremental:  # A saved copy carries on from this one, whatever its folder is called.
            reading = reading.with_default("feed", without_placeholders(job.feed))
        return Copy(job, reading, writing.with_default("mode", "replace"), declared, casts)

    def _with_key(self, writing: Endpoint, source: Source, *, has_primary_key: bool) -> Endpoint:
        """The key of an upsert, or the primary key of a new table. By default it is the source's."""
        matches_rows = writing.get("mode") not in (None, "append", "replace")
        if source.incremental and not matches_rows:  # A row that has changed comes again, with the same key.
            return writing.with_default("key", list(self.key) or None)
        name = "primary_key" if has_primary_key and not matches_rows else "key"
        if self.key or not (matches_rows or name == "primary_key"):
            return writing.with_default(name, list(self.key) or None)
        key = list(source.primary_key(here()))
        is_kept = not self.select or {each.casefold() for each in key} <= {each.casefold() for each in self.select}
        return writing.with_default(name, list(map(without_placeholders, key))) if key and is_kept else writing


def _vacant(writing: Endpoint) -> Destination:
    """The destination of a copy that has no mode. A table is appended to, so a row that arrives meanwhile is safe."""
    is_table = writing.is_database or writing.connector.type == "delta"
    destination = writing.having("load.mode", "append" if is_table else "replace").destination(set())
    if destination.has_rows(here()):
        modes = "replace, append, or upsert with --key" if is_table else "replace or append"
        modes = "replace, replace_partitions or append" if writing.get("partition_by") and not is_table else modes
        hint = f"Say what becomes of them, with --mode {modes}."
        raise JobError("the destination has rows already", Place(destination.describe()), hint)
    return destination


def _inferring(source: Source, destination: Destination, casts: dict[str, Any] | None) -> InferTypes:
    """SQLite would hold a decimal as text, which sorts and compares wrongly. A float is proved to read back equal."""
    stored = {name.lower(): type for name, type in destination.column_types(here()).items()}
    return InferTypes(source=source, stored=stored, stores_decimals=destination.type != "sqlite", casts=casts)


def _matches(name: str, pattern: str, source: Endpoint) -> bool:
    """A table of PostgreSQL's default schema is listed without that, but may be asked for with it."""
    spellings = [name, f"public.{name}"] if source.connector.type == "postgresql" and "." not in name else [name]
    return any(each == pattern or fnmatchcase(each, pattern.strip()) for each in spellings)


def _destination_of(name: str, source: Endpoint, destination: Endpoint) -> Endpoint:
    if destination.is_database and not destination.table:
        return destination.with_table(_name_in(destination, source, name))
    if _TABLE_MARK not in (pattern := destination.table or ""):
        hint = f"Write it like 'out/{_TABLE_MARK}.parquet'."
        raise JobError(f"with --tables, the destination's name needs {_TABLE_MARK} for that of each table", hint=hint)
    own = ".".join(filter(None, _parts(name, source)))
    if destination.is_database:
        own = _parts(name, source)[1]
    else:  # A table's name must not lead to another folder.
        own = re.sub(r"[/\\%\0]|\A[.~]", lambda found: f"%{ord(found[0]):02X}", own)
    return destination.having("load.table", pattern.replace(_TABLE_MARK, without_placeholders(own)))


def _parts(name: str, source: Endpoint) -> tuple[str, str]:
    from brewery.connectors.sql.database import split_table

    return split_table(name, "") if source.connector.has_schemas else ("", name)


def _name_in(destination: Endpoint, source: Endpoint, name: str) -> str:
    """The same table in another database. MySQL's schemas are its databases, which the address has chosen."""
    from brewery.connectors.sql.database import join_table

    schema, table = _parts(name, source)
    if not destination.connector.has_schemas:
        return table
    parts = [table] if "mysql" in (source.connector.type, destination.connector.type) else filter(None, (schema, table))
    return join_table(*parts)


def _stem(source: Endpoint) -> str:
    stem = os.path.basename((source.table or "").partition("?")[0]).partition(".")[0]
    if source.is_database or not re.fullmatch(r"\w[\w -]*", stem) or (source.table or "").startswith("/dev/"):
        raise JobError("the destination's table needs a name", hint="Give one with --table.")
    return stem
