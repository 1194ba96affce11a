"""One module for each format or database. `base` holds the interface that they all implement."""

from __future__ import annotations

from typing import TYPE_CHECKING

from brewery.declarations.registry import Registry

if TYPE_CHECKING:
    from brewery.connectors.backup import Backup
    from brewery.connectors.base import Destination, Source

SOURCES: Registry[type[Source]] = Registry(
    "brewery.sources",
    {
        "csv": "brewery.connectors.csv.source:CsvSource",
        "sqlite": "brewery.connectors.sqlite.declarations:SqliteSource",
        "duckdb": "brewery.connectors.duckdb.declarations:DuckdbSource",
        "delta": "brewery.connectors.delta.declarations:DeltaSource",
        "postgresql": "brewery.connectors.postgresql.declarations:PostgresqlSource",
        "postgres": "brewery.connectors.postgresql.declarations:PostgresqlSource",
        "mysql": "brewery.connectors.mysql.declarations:MysqlSource",
        "mariadb": "brewery.connectors.mysql.declarations:MysqlSource",
        "cratedb": "brewery.connectors.cratedb.declarations:CratedbSource",
        "elasticsearch": "brewery.connectors.elasticsearch.source:ElasticSource",
        "mongodb": "brewery.connectors.mongodb.source:MongoSource",
        "opensearch": "brewery.connectors.elasticsearch.source:ElasticSource",
        "json": "brewery.connectors.json.source:JsonSource",
        "parquet": "brewery.connectors.parquet.source:ParquetSource",
        "web_api": "brewery.connectors.web_api.source:ApiSource",
        "log": "brewery.connectors.log.source:LogSource",
        "fixed": "brewery.connectors.fixed.source:FixedSource",
        "excel": "brewery.connectors.excel.source:ExcelSource",
    },
)

DESTINATIONS: Registry[type[Destination]] = Registry(
    "brewery.destinations",
    {
        "csv": "brewery.connectors.csv.destination:CsvDestination",
        "sqlite": "brewery.connectors.sqlite.declarations:SqliteDestination",
        "duckdb": "brewery.connectors.duckdb.declarations:DuckdbDestination",
        "delta": "brewery.connectors.delta.declarations:DeltaDestination",
        "postgresql": "brewery.connectors.postgresql.declarations:PostgresqlDestination",
        "postgres": "brewery.connectors.postgresql.declarations:PostgresqlDestination",
        "mysql": "brewery.connectors.mysql.declarations:MysqlDestination",
        "mariadb": "brewery.connectors.mysql.declarations:MysqlDestination",
        "cratedb": "brewery.connectors.cratedb.declarations:CratedbDestination",
        "elasticsearch": "brewery.connectors.elasticsearch.destination:ElasticDestination",
        "mongodb": "brewery.connectors.mongodb.destination:MongoDestination",
        "opensearch": "brewery.connectors.elasticsearch.destination:ElasticDestination",
        "json": "brewery.connectors.json.destination:JsonDestination",
        "parquet": "brewery.connectors.parquet.destination:ParquetDestination",
        "excel": "brewery.connectors.excel.destination:ExcelDestination",
    },
)

BACKUPS: Registry[type[Backup]] = Registry(
    "brewery.backups",
    {
        **dict.fromkeys(("csv", "json", "parquet", "excel"), "brewery.connectors.files.backup:FileBackup"),
        **dict.fromkeys(("postgresql", "postgres"), "brewery.connectors.postgresql.backup:PostgresqlBackup"),
        **dict.fromkeys(("mysql", "mariadb"), "brewery.connectors.mysql.backup:MysqlBackup"),
        "sqlite": "brewery.connectors.sqlite.backup:SqliteBackup",
    },
)
"""The types of destination whose loads a rollback can undo."""
