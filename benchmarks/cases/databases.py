"""The orders job into each SQL database, and plain copies out of them.

The servers are those of the tests: `.ci/servers start; eval "$(.ci/servers env)"`. Without one, its cases sit out.
DuckDB has no part here, since its wheel lacks the extensions for these databases.
"""

import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.case import Cannot, Case, Contender, Job
from benchmarks.cases import needing
from benchmarks.cases.core import ORDERS_JOB
from benchmarks.contenders import Polars, Program
from benchmarks.data import ORDERS_10M, orders
from benchmarks.formats import Input, Output, Types
from benchmarks.interfaces import Brewery
from brewery import Fill, Pot, Pour
from brewery.connectors.base import Folders
from brewery.connectors.sql import Database, open_database

VARIABLES = {"postgresql": "BREWERY_TEST_POSTGRESQL", "mysql": "BREWERY_TEST_MYSQL", "cratedb": "BREWERY_TEST_CRATEDB"}
COLUMNS = "id bigint, customer_id bigint, country text, price double precision, qty bigint, total double precision"
ORDERS_2M = replace(ORDERS_10M, rows=2_000_000)


def connection(type: str, folder: Path) -> dict[str, Any]:
    return {"path": str(folder / "orders.db")} if type == "sqlite" else {"url": os.environ.get(VARIABLES[type], "")}


def url(type: str, folder: Path) -> str:
    """The same connection, as the peers' drivers take it."""
    given = connection(type, folder)
    return given.get("url") or f"sqlite:///{given['path']}"


def absence(type: str) -> Cannot | None:
    return Cannot(f"{VARIABLES[type]} is not set") if type != "sqlite" and not os.environ.get(VARIABLES[type]) else None


@dataclass(frozen=True)
class Table(Output):
    """Each contender creates its own table. In PostgreSQL it has a schema to itself, since dlt adds more tables."""

    streams = False
    fixed_bytes = False

    suffix: str = ""
    type: str = "sqlite"

    def table(self, path: Path) -> str:
        return f"bench_{path.name}.orders" if self.type == "postgresql" else f"bench_{path.name}"

    def open(self, path: Path) -> Database:
        return open_database(self.type, connection(self.type, path.parent), Folders(path.parent))

    def destination(self, path: Path) -> dict[str, Any]:
        return {
            "type": self.type,
            "connection": connection(self.type, path.parent),
            "load": {"table": self.table(path)},
        }

    def polars_sink(self, path: Path) -> str:
        arguments = f"{self.table(path)!r}, {url(self.type, path.parent)!r}, engine='adbc'"
        return f"collect(engine='streaming').write_database({arguments})"

    def clear(self, path: Path) -> None:
        if absence(self.type):
            return
        with self.open(path) as database:
            if self.type == "postgresql":
                database.run(f"DROP SCHEMA IF EXISTS bench_{path.name} CASCADE; CREATE SCHEMA bench_{path.name}")
            else:
                database.run(f"DROP TABLE IF EXISTS {self.table(path)}")

    def scan(self, path: Path) -> pl.LazyFrame:
        """Brewery reads every contender's table back. The cases that read check that against a peer."""
        options = connection(self.type, path.parent)
        source = Fill(self.type, query=f"SELECT * FROM {self.table(path)} ORDER BY id", **options)
        Pot().add_source(source).add_ingredient(Pour.csv(f"{path}.csv")).brew()
        return super().scan(Path(f"{path}.csv"))


def psql() -> list[str]:
    return ["psql", "--no-psqlrc", "--quiet", "--set", "ON_ERROR_STOP=1", os.environ[VARIABLES["postgresql"]]]


class PsqlCopy:
    """It only loads the finished file, which is made before the clock starts."""

    def command(self, job: Job, output: Path) -> list[str]:
        finished, table = job.folder / "finished.csv", Table(type="postgresql").table(output)
        rows = pl.scan_csv(job.table("main")).filter(pl.col("price") > 0)
        rows.with_columns(total=pl.col("price") * pl.col("qty")).sink_csv(finished)
        create, copy = f"CREATE TABLE {table} ({COLUMNS})", rf"\copy {table} FROM '{finished}' CSV HEADER"
        return [*psql(), "--single-transaction", "--command", create, "--command", copy]


# dlt's fastest way: Arrow batches, which it loads as CSV by COPY.
DLT = Program(
    """
    import os
    os.environ.update(RUNTIME__DLTHUB_TELEMETRY="false", DLT_DATA_DIR="$output-state")
    import dlt
    import polars as pl
    from dlt.destinations.impl.postgres.configuration import PostgresCredentials

    rows = pl.scan_csv("$main").filter(pl.col("price") > 0).with_columns(total=pl.col("price") * pl.col("qty"))
    login = PostgresCredentials(os.environ["BREWERY_TEST_POSTGRESQL"])
    login.password = login.password or "unused"  # It insists on one.
    server = dlt.destinations.postgres(login)
    pipeline = dlt.pipeline("orders", destination=server, dataset_name="bench_dlt")
    pipeline.run((batch.to_arrow() for batch in rows.collect_batches()), table_name="orders", loader_file_format="csv")
    """
)


# Polars writes to MySQL only by way of pandas and SQLAlchemy. This is the driver's own bulk insert, with neither.
PYMYSQL = Program(
    f"""
    import os
    from urllib.parse import urlsplit
    import polars as pl
    import pymysql

    rows = pl.scan_csv("$main").filter(pl.col("price") > 0).with_columns(total=pl.col("price") * pl.col("qty"))
    url = urlsplit(os.environ["BREWERY_TEST_MYSQL"])
    login = dict(user=url.username, password=url.password or "", database=url.path[1:])
    with pymysql.connect(host=url.hostname, port=url.port, **login) as server, server.cursor() as cursor:
        cursor.execute("CREATE TABLE bench_script ({COLUMNS})")
        for batch in rows.collect_batches():
            cursor.executemany("INSERT INTO bench_script VALUES (%s, %s, %s, %s, %s, %s)", batch.rows())
        server.commit()
    """
)


@dataclass(frozen=True)
class Stored(Input):
    """Seeded rows in the table `bench_source`, which is filled afresh before each case."""

    type: str = "sqlite"

    def generate(self, root: Path, scale: float) -> Path:
        folder = self.folder(root, scale)
        folder.mkdir(parents=True, exist_ok=True)
        if absence(self.type):
            return folder
        options = connection(self.type, folder)
        with open_database(self.type, options, Folders(folder)) as database:
            database.run("DROP TABLE IF EXISTS bench_source")
        rows = Fill.frame(pl.concat(self.batches(0, self.row_count(scale))))
        Pot().add_source(rows).add_ingredient(Pour(self.type, table="bench_source", **options)).brew()
        return folder

    def source(self, folder: Path) -> dict[str, Any]:
        return {"type": self.type, "connection": connection(self.type, folder), "extract": {"table": "bench_source"}}

    def polars_scan(self, folder: Path, types: Types) -> str:
        return f"pl.read_database_uri('SELECT * FROM bench_source', {url(self.type, folder)!r}).lazy()"


def _case(type: str, verb: str, main: Input, **peers: Contender | Cannot) -> Case:
    contenders = {name: absence(type) or each for name, each in {"brewery": Brewery(), **peers}.items()}
    return Case(f"{type}-{verb}", {"main": main}, [], contenders, None)


def load(type: str, main: Input, target: float | None = None, **peers: Contender | Cannot) -> Case:
    return replace(_case(type, "load", main, **peers), steps=ORDERS_JOB.steps, target=target, output=Table(type=type))


def read(type: str, rows: int, **peers: Contender | Cannot) -> Case:
    return replace(_case(type, "read", Stored(orders, rows, type=type), **peers), target=1 if peers else None)


POLARS_LOAD = ORDERS_JOB.contenders["polars"]
POLARS_READ = needing("connectorx", Polars("main"))

CASES = [
    load(
        "postgresql",
        ORDERS_10M,
        0.91,  # At most 1.1 times as long as the fastest peer.
        psql=PsqlCopy() if shutil.which("psql") else Cannot("psql is not installed"),
        polars=needing("adbc_driver_postgresql", POLARS_LOAD),
        dlt=needing("dlt", DLT),
    ),
    read("postgresql", ORDERS_10M.rows, polars=POLARS_READ),
    load("sqlite", ORDERS_2M, polars=needing("adbc_driver_sqlite", POLARS_LOAD)),
    read("sqlite", ORDERS_2M.rows, polars=POLARS_READ),
    load("mysql", ORDERS_2M, script=PYMYSQL),
    read("mysql", ORDERS_2M.rows, polars=POLARS_READ),
    load("cratedb", ORDERS_2M),
    read("cratedb", ORDERS_2M.rows),
]
