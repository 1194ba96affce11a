"""A table's log: where it lies, what a snapshot of it holds, and how deltalake's errors are reported."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote

from brewery.cancellation import detached
from brewery.connectors.base import Folders
from brewery.connectors.delta.features import require_supported
from brewery.connectors.delta.types import Json, table_type
from brewery.connectors.files.paths import is_url, resolve
from brewery.connectors.files.source import FileConnection
from brewery.connectors.sql.typed import TableType
from brewery.errors import BreweryError, JobError, OutsideError, Place
from brewery.lazy import pl
from brewery.schema import casts
from brewery.storage.objects.store import ObjectStore

if TYPE_CHECKING:
    from arro3.core import RecordBatchReader
    from deltalake import DeltaTable

_S3_OPTIONS = {"endpoint": "AWS_ENDPOINT_URL"}


class TableLayout(NamedTuple):
    """What the rows of a table must fit."""

    columns: Mapping[str, TableType]
    partition_by: Sequence[str]

    @classmethod
    def of(cls, schema: Json, partition_by: Sequence[str]) -> TableLayout:
        return cls({field["name"]: table_type(field) for field in schema["fields"]}, list(partition_by))


class DataFile(NamedTuple):
    name: str
    """Its path within the table's folder."""
    size: int
    rows: int | None
    partition: Mapping[str, Any]


class DeltaSnapshot(NamedTuple):
    table: DeltaTable
    layout: TableLayout

    def query(self, sql: str) -> RecordBatchReader:
        """The SQL knows the table as `stored`."""
        from deltalake import QueryBuilder

        return QueryBuilder().register("stored", self.table).execute(sql)


class DeltaLog:
    def __init__(self, table: str, folders: Folders, connection: FileConnection) -> None:
        if is_url(table) or table == "-":
            raise JobError("a Delta table is a folder, on this host or at s3://, gs:// or az://")
        try:
            import deltalake  # noqa: F401
        except ImportError:
            hint = "Run: pip install 'brewery-etl[delta]'"
            raise OutsideError("Delta tables need the package deltalake", hint=hint) from None
        self.store, location = resolve(table, folders, connection)
        self.root = location.path.rstrip("/") if self.store.remote else os.path.realpath(location.path)
        self.label = location.label_of(location.path.rstrip("/"))

    @property
    def options(self) -> dict[str, str] | None:
        """The bucket's settings, by deltalake's names."""
        if not isinstance(self.store, ObjectStore):
            return None
        settings = self.store.bucket.settings
        options = dict(settings.options)
        if settings.scheme == "s3":
            options = {"region": "us-east-1", "conditional_put": "etag", **options}
            options = {_S3_OPTIONS.get(name, f"AWS_{name.upper()}"): value for name, value in options.items()}
            if settings.endpoint and "AWS_ENDPOINT_URL_S3" in os.environ:  # It would override the job's endpoint.
                options["AWS_ENDPOINT_URL_S3"] = settings.endpoint
        return options | ({"allow_http": "true"} if (settings.endpoint or "").startswith("http://") else {})

    def path(self, name: str) -> str:
        return f"{self.root}/{name}"

    def snapshot(self, mode: str | None = None) -> DeltaSnapshot | None:
        """The table as it is now, or None if there is none. `mode` is that of the load which it must allow, if any."""
        from deltalake import DeltaTable
        from deltalake.exceptions import TableNotFoundError

        with self.reporting():
            if not self.store.remote and os.path.isfile(self.root):
                raise JobError("this is a file, and a Delta table is a folder")
            # This request explains a wrong address or key better, and sooner, than deltalake would.
            self.store.version(self.path("_delta_log/_last_checkpoint"))
            try:
                table = detached(lambda: DeltaTable(self.root, storage_options=self.options))
            except TableNotFoundError:
                return None
            schema, metadata = json.loads(table.schema().to_json()), table.metadata()
            require_supported(table.protocol(), metadata.configuration, schema, mode)
            return DeltaSnapshot(table, TableLayout.of(schema, metadata.partition_columns))

    def files(self, snapshot: DeltaSnapshot) -> list[DataFile]:
        """In the order in which they were written."""
        with self.reporting():
            actions: Any = snapshot.table.get_add_actions()
            names = ("modification_time", "path", "size_bytes", "num_records")
            times, paths, sizes, rows = (actions[name].to_pylist() for name in names)
            partitions: list[Any] = (
                actions["partition"].to_pylist() if snapshot.layout.partition_by else [{}] * len(paths)
            )
            if outside := [path for path in paths if re.match(r"\w+:/|/", path)]:
                raise JobError(f"the table is a shallow clone, with files outside its folder such as {outside[0]}")
        listed = sorted(zip(times, paths, sizes, rows, partitions, strict=True), key=lambda each: each[:2])
        return [
            DataFile(unquote(path), size, count, _as_held(values or {}, snapshot.layout))
            for _, path, size, count, values in listed
        ]

    def has_rows(self) -> bool | None:
        """None if there is no table."""
        snapshot = self.snapshot()
        return any(file.rows != 0 for file in self.files(snapshot)) if snapshot else None

    def remove(self, name: str) -> None:
        """Delete a file that no version names, with any folders that it leaves empty. One that stays does no harm."""
        with suppress(OSError, BreweryError):
            if isinstance(self.store, ObjectStore):
                self.store.bucket.remove([self.path(name).removeprefix(self.store.bucket.url(""))])
                return
            os.unlink(self.path(name))
            while name := os.path.dirname(name):
                os.rmdir(self.path(name))

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """deltalake raises plain exceptions too, with colours in their text."""
        try:
            yield
        except BreweryError as error:
            error.place = error.place._replace(file=error.place.file or self.label)
            raise
        except Exception as error:
            message = " ".join(re.sub(r"\x1b\[[\d;]*m|↳", "", str(error)).split())
            raise OutsideError(message, Place(self.label)) from None


def quoted(name: str) -> str:
    """A column's name in deltalake's SQL."""
    return "`" + name.replace("`", "``") + "`"


def _as_held(partition: Mapping[str, Any], layout: TableLayout) -> Mapping[str, Any]:
    """The values as they would be read from a file: an instant without its zone, and a float by `from_polars`."""

    def held(name: str, value: Any) -> Any:
        if isinstance(value, float):
            dtype = pl.Float32 if layout.columns[name].target.single else pl.Float64
            return casts.from_polars(pl.Series([value], dtype=dtype))[0]
        return value.replace(tzinfo=None) if isinstance(value, datetime) else value

    return {name: held(name, value) for name, value in partition.items()}
