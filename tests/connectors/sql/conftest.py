"""Tables in each SQL database, and jobs that load and read them. CrateDB is a fake unless its URL is given."""

import pytest

from tests.connectors.stores.duckdb import Duckdb
from tests.connectors.stores.sql import Cratedb, Mysql, Postgresql, Sqlite

STORES = {store.type: store for store in (Sqlite, Postgresql, Mysql, Cratedb)}


class Table:
    def __init__(self, store, job):
        self.store, self.job, self.sql = store, job, store.sql

    def create(self, columns):
        self.sql(f"CREATE TABLE $t ({columns})")

    def rows(self, columns="*"):
        if self.store.type == "cratedb":
            self.sql("REFRESH TABLE $t")
        return self.sql(f"SELECT {columns} FROM $t ORDER BY 1")

    def load(self, csv, steps=(), **load):
        return self.job.write(csv, steps, destination=self.store.destination(**load)).run()

    def read(self, query=None, steps=(), **settings):
        """The table or a query, as CSV."""
        extract = {"extract": {"query": query.replace("$t", self.store.table)}} if query else {}
        return self.job.write(None, steps, source=self.store.source() | extract).result(**settings)


@pytest.fixture(params=STORES)
def table(request, tmp_path, job):
    """In every database but DuckDB, or in those that a test names by parametrizing it indirectly."""
    store = (STORES | {"duckdb": Duckdb})[request.param](tmp_path)
    with store.cleanup:
        yield Table(store, job)
