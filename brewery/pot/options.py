# Written by docs/make_options.py. Edit the declarations, and run `make docs`.
"""The options of each `Fill` and `Pour`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, Literal

from brewery.pot.declared import Named, Poured, StrPath


class CsvFill(Named, total=False):
    batch_size: int | None
    incremental: Literal["files"] | None
    on_change: Literal["error", "reload", "ignore"] | None
    settle: str | int | float | None
    feed: str | None
    pages: Literal["all", "one"] | None
    member: str | None
    union_columns: bool | None
    origin: bool | None
    partitions: bool | None
    base_path: StrPath | None
    endpoint: str | None
    region: str | None
    access_key_id: str | None
    secret_access_key: str | None
    skip_rows: int | None
    header: bool | None
    header_rows: int | None
    skip_footer: int | None
    decimal: Literal[".", ","] | None
    thousands: str | None
    delimiter: str | None
    quotechar: str | None
    escapechar: str | None
    encoding: str | None
    comment: str | None
    pad_short_rows: bool | None
    null_values: Sequence[str | float] | str | float | None
    lineterminator: str | None
    strict_schema: bool | None


class SqliteFill(Named, total=False):
    batch_size: int | None
    incremental: Mapping[str, Any] | None
    feed: str | None
    query: str | None
    limit: int | None
    timeout: float | None


class DuckdbFill(Named, total=False):
    batch_size: int | None
    incremental: Mapping[str, Any] | None
    feed: str | None
    query: str | None
    limit: int | None
    timeout: float | None


class DeltaFill(Named, total=False):
    batch_size: int | None
    base_path: StrPath | None
    endpoint: str | None
    region: str | None
    access_key_id: str | None
    secret_access_key: str | None


class PostgresqlFill(Named, total=False):
    batch_size: int | None
    incremental: Mapping[str, Any] | None
    feed: str | None
    query: str | None
    limit: int | None
    timeout: float | None
    url: str | None
    uri: str | None
    host: str | None
    port: int | None
    user: str | None
    username: str | None
    password: str | None
    database: str | None
    tls: bool | None
    ca_file: StrPath | None
    schema: str | None


class MysqlFill(Named, total=False):
    batch_size: int | None
    incremental: Mapping[str, Any] | None
    feed: str | None
    query: str | None
    limit: int | None
    timeout: float | None
    url: str | None
    uri: str | None
    host: str | None
    port: int | None
    user: str | None
    username: str | None
    password: str | None
    database: str | None
    tls: bool | None
    ca_file: StrPath | None


class CratedbFill(Named, total=False):
    batch_size: int | None
    incremental: Mapping[str, Any] | None
    feed: str | None
    query: str | None
    limit: int | None
    timeout: float | None
    url: str | None
    uri: str | None
    host: str | None
    port: int | None
    user: str | None
    username: str | None
    password: str | None
    schema: str | None
    database: str | None
    tls: bool | None
    ca_file: StrPath | None


class ElasticsearchFill(Named, total=False):
    batch_size: int | None
    incremental: Mapping[str, Any] | None
    feed: str | None
    query: Mapping[str, Any] | str | None
    limit: int | None
    include_id: bool | None
    url: str | None
    host: str | None
    port: int | None
    tls: bool | None
    user: str | None
    username: str | None
    password: str | None
    api_key: str | None
    ca_file: StrPath | None
    timeout: float | None


class MongodbFill(Named, total=False):
    batch_size: int | None
    incremental: Mapping[str, Any] | None
    feed: str | None
    filter: Mapping[str, Any] | str | None
    limit: int | None
    uri: str | None
    url: str | None
    host: str | None
    port: int | None
    username: str | None
    user: str | None
    password: str | None
    auth_source: str | None
    database: str | None
    tls: bool | None
    ca_file: StrPath | None
    timeout: float | None


class JsonFill(Named, total=False):
    batch_size: int | None
    incremental: Literal["files"] | None
    on_change: Literal["error", "reload", "ignore"] | None
    settle: str | int | float | None
    feed: str | None
    pages: Literal["all", "one"] | None
    member: str | None
    union_columns: bool | None
    origin: bool | None
    partitions: bool | None
    records: str | None
    orient: Literal["columns", "index", "split", "values", "header"] | None
    base_path: StrPath | None
    endpoint: str | None
    region: str | None
    access_key_id: str | None
    secret_access_key: str | None
    lines: bool | None
    encoding: str | None


class ParquetFill(Named, total=False):
    batch_size: int | None
    incremental: Literal["files"] | None
    on_change: Literal["error", "reload", "ignore"] | None
    settle: str | int | float | None
    feed: str | None
    pages: Literal["all", "one"] | None
    member: str | None
    union_columns: bool | None
    origin: bool | None
    partitions: bool | None
    base_path: StrPath | None
    endpoint: str | None
    region: str | None
    access_key_id: str | None
    secret_access_key: str | None


class WebApiFill(Named, total=False):
    batch_size: int | None
    incremental: Mapping[str, Any] | None
    feed: str | None
    params: Mapping[str, str | float | bool | Sequence[str | float] | date] | None
    records: str | None
    columns_if_empty: Sequence[str] | str | None
    base_url: str | None
    headers: Mapping[str, Any] | None
    auth: Mapping[str, Any] | None
    pagination: Mapping[str, Any] | None
    rate_limit: str | float | None
    retries: int | None
    max_wait: float | None
    timeout: float | None
    ca_file: StrPath | None


class LogFill(Named, total=False):
    batch_size: int | None
    incremental: Literal["files"] | None
    on_change: Literal["error", "reload", "ignore"] | None
    settle: str | int | float | None
    feed: str | None
    pages: Literal["all", "one"] | None
    member: str | None
    union_columns: bool | None
    origin: bool | None
    base_path: StrPath | None
    endpoint: str | None
    region: str | None
    access_key_id: str | None
    secret_access_key: str | None
    preset: Literal["apache", "apache_common", "nginx", "syslog", "syslog_rfc5424"] | None
    pattern: str | None
    multiline: bool | None
    entry_start: str | None
    null_values: Sequence[str] | str | None
    encoding: str | None


class FixedFill(Named, total=False):
    batch_size: int | None
    incremental: Literal["files"] | None
    on_change: Literal["error", "reload", "ignore"] | None
    settle: str | int | float | None
    feed: str | None
    pages: Literal["all", "one"] | None
    member: str | None
    union_columns: bool | None
    origin: bool | None
    base_path: StrPath | None
    endpoint: str | None
    region: str | None
    access_key_id: str | None
    secret_access_key: str | None
    skip_rows: int | None
    header: bool | None
    header_rows: int | None
    skip_footer: int | None
    decimal: Literal[".", ","] | None
    thousands: str | None
    encoding: str | None
    comment: str | None
    pad_short_rows: bool | None
    null_values: Sequence[str] | str | None


class ExcelFill(Named, total=False):
    batch_size: int | None
    incremental: Literal["files"] | None
    on_change: Literal["error", "reload", "ignore"] | None
    settle: str | int | float | None
    feed: str | None
    pages: Literal["all", "one"] | None
    member: str | None
    union_columns: bool | None
    origin: bool | None
    sheet: str | None
    base_path: StrPath | None
    endpoint: str | None
    region: str | None
    access_key_id: str | None
    secret_access_key: str | None
    skip_rows: int | None
    header: bool | None
    header_rows: int | None
    skip_footer: int | None
    decimal: Literal[".", ","] | None
    thousands: str | None
    null_values: Sequence[str] | str | None


class CsvPour(Poured, total=False):
    mode: Literal["append", "replace", "replace_partitions"] | None
    key: Sequence[str] | str | None
    atomic: bool | None
    evolve: bool | None
    allow_empty: bool | None
    allow_absent: bool | None
    batch_size: int | None
    partition_by: Sequence[str] | str | None
    max_partitions: int | None
    base_path: StrPath | None
    endpoint: str | None
    region: str | None
    access_key_id: str | None
    secret_access_key: str | None
    delimiter: str | None
    quotechar: str | None
    escapechar: str | None
    lineterminator: Literal["\n", "\r\n", "\r"] | None
    encoding: str | None
    decimal: Literal[".", ","] | None
    header: bool | None
    quote_all: bool | None
    after_footer: bool | None
    strict_schema: bool | None


class SqlitePour(Poured, total=False):
    mode: Literal["append", "replace", "upsert", "scd2"] | None
    key: Sequence[str] | str | None
    atomic: bool | None
    evolve: bool | None
    allow_empty: bool | None
    allow_absent: bool | None
    batch_size: int | None
    newer_by: str | None
    primary_key: Sequence[str] | str | None
    timeout: float | None


class DuckdbPour(Poured, total=False):
    mode: Literal["append", "replace", "upsert", "scd2"] | None
    key: Sequence[str] | str | None
    atomic: bool | None
    evolve: bool | None
    allow_empty: bool | None
    allow_absent: bool | None
    batch_size: int | None
    newer_by: str | None
    primary_key: Sequence[str] | str | None
    timeout: float | None


class DeltaPour(Poured, total=False):
    mode: Literal["append", "replace", "upsert", "scd2"] | None
    key: Sequence[str] | str | None
    atomic: bool | None
    evolve: bool | None
    allow_empty: bool | None
    allow_absent: bool | None
    batch_size: int | None
    newer_by: str | None
    partition_by: Sequence[str] | str | None
    base_path: StrPath | None
    endpoint: str | None
    region: str | None
    access_key_id: str | None
    secret_access_key: str | None
    compression: Literal["snappy", "zstd", "gzip", "uncompressed"] | None


class PostgresqlPour(Poured, total=False):
    mode: Literal["append", "replace", "upsert", "scd2"] | None
    key: Sequence[str] | str | None
    atomic: bool | None
    evolve: bool | None
    allow_empty: bool | None
    allow_absent: bool | None
    batch_size: int | None
    newer_by: str | None
    primary_key: Sequence[str] | str | None
    timeout: float | None
    url: str | None
    uri: str | None
    host: str | None
    port: int | None
    user: str | None
    username: str | None
    password: str | None
    database: str | None
    tls: bool | None
    ca_file: StrPath | None
    schema: str | None


class MysqlPour(Poured, total=False):
    mode: Literal["append", "replace", "upsert", "scd2"] | None
    key: Sequence[str] | str | None
    atomic: bool | None
    evolve: bool | None
    allow_empty: bool | None
    allow_absent: bool | None
    batch_size: int | None
    newer_by: str | None
    primary_key: Sequence[str] | str | None
    timeout: float | None
    url: str | None
    uri: str | None
    host: str | None
    port: int | None
    user: str | None
    username: str | None
    password: str | None
    database: str | None
    tls: bool | None
    ca_file: StrPath | None


class CratedbPour(Poured, total=False):
    mode: Literal["append", "replace", "upsert"] | None
    key: Sequence[str] | str | None
    atomic: bool | None
    evolve: bool | None
    allow_empty: bool | None
    allow_absent: bool | None
    batch_size: int | None
    newer_by: None
    primary_key: Sequence[str] | str | None
    timeout: float | None
    url: str | None
    uri: str | None
    host: str | None
    port: int | None
    user: str | None
    username: str | None
    password: str | None
    schema: str | None
    database: str | None
    tls: bool | None
    ca_file: StrPath | None


class ElasticsearchPour(Poured, total=False):
    mode: Literal["append", "replace", "upsert"] | None
    key: Sequence[str] | str | None
    atomic: bool | None
    evolve: bool | None
    allow_empty: bool | None
    allow_absent: bool | None
    batch_size: int | None
    url: str | None
    host: str | None
    port: int | None
    tls: bool | None
    user: str | None
    username: str | None
    password: str | None
    api_key: str | None
    ca_file: StrPath | None
    timeout: float | None


class MongodbPour(Poured, total=False):
    mode: Literal["append", "replace", "upsert"] | None
    key: Sequence[str] | str | None
    atomic: bool | None
    evolve: bool | None
    allow_empty: bool | None
    allow_absent: bool | None
    batch_size: int | None
    object_ids: Sequence[str] | str | None
    truncate_datetimes: bool | None
    uri: str | None
    url: str | None
    host: str | None
    port: int | None
    username: str | None
    user: str | None
    password: str | None
    auth_source: str | None
    database: str | None
    tls: bool | None
    ca_file: StrPath | None
    timeout: float | None


class JsonPour(Poured, total=False):
    mode: Literal["append", "replace", "replace_partitions"] | None
    key: Sequence[str] | str | None
    atomic: bool | None
    evolve: bool | None
    allow_empty: bool | None
    allow_absent: bool | None
    batch_size: int | None
    partition_by: Sequence[str] | str | None
    max_partitions: int | None
    base_path: StrPath | None
    endpoint: str | None
    region: str | None
    access_key_id: str | None
    secret_access_key: str | None
    lines: bool | None


class ParquetPour(Poured, total=False):
    mode: Literal["append", "replace", "replace_partitions"] | None
    key: Sequence[str] | str | None
    atomic: bool | None
    evolve: bool | None
    allow_empty: bool | None
    allow_absent: bool | None
    batch_size: int | None
    partition_by: Sequence[str] | str | None
    max_partitions: int | None
    base_path: StrPath | None
    endpoint: str | None
    region: str | None
    access_key_id: str | None
    secret_access_key: str | None
    compression: Literal["snappy", "zstd", "gzip", "lz4", "brotli", "uncompressed"] | None


class ExcelPour(Poured, total=False):
    mode: Literal["append", "replace"] | None
    key: Sequence[str] | str | None
    atomic: bool | None
    evolve: bool | None
    allow_empty: bool | None
    allow_absent: bool | None
    batch_size: int | None
    sheet: str | None
    base_path: StrPath | None
    endpoint: str | None
    region: str | None
    access_key_id: str | None
    secret_access_key: str | None
