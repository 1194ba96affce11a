import os
from urllib.parse import urlsplit

from brewery.connectors.base import Folders
from brewery.connectors.sql import open_database
from tests.connectors.sql.fake_cratedb import FakeCratedb
from tests.connectors.stores import Store, server_url


class SqlStore(Store):
    def __init__(self, folder):
        super().__init__(folder)
        self.connection = self.find()
        self.cleanup.callback(self.sql, "DROP TABLE IF EXISTS $t")

    def open(self):
        return open_database(self.type, self.connection, Folders(self.folder))

    def sql(self, script, **parameters):
        """Run a script, in which `$t` stands for the table, and return its rows."""
        with self.open() as database:
            return database.run(script.replace("$t", self.table), parameters).rows


class Sqlite(SqlStore):
    type = "sqlite"

    def find(self):
        return {"path": str(self.folder / "store.db")}

    def isolate(self):
        """Move to a schema of this test's own, in which the table is called `t`."""
        self.table = "t"


class Postgresql(SqlStore):
    type = "postgresql"

    def find(self):
        return {"url": server_url("BREWERY_TEST_POSTGRESQL")}

    def isolate(self):
        self.sql("CREATE SCHEMA $t")
        self.cleanup.callback(self._leave, dict(self.connection), self.table)
        self.connection["schema"], self.table = self.table, "t"

    def _leave(self, connection, name):
        self.connection, self.table = connection, name
        self.sql("DROP SCHEMA $t CASCADE")


class Mysql(SqlStore):
    type = "mysql"
    has_booleans = False

    def find(self):
        return {"url": server_url("BREWERY_TEST_MYSQL")}

    def isolate(self):
        self._home, self._name = self.connection, self.table
        url = urlsplit(self.connection["url"])._replace(path=self.new_schema(""))
        self.connection, self.table = {"url": url.geturl()}, "t"

    def new_schema(self, suffix):
        self.sql(f"CREATE DATABASE {self._name}{suffix} CHARACTER SET utf8mb4")
        self.cleanup.callback(self._leave, f"DROP DATABASE {self._name}{suffix}")
        return self._name + suffix

    def user(self, privileges):
        """The connection of a new user who has only these privileges, and only on the table."""
        self.sql(f"CREATE USER {self._name}@'127.0.0.1'; GRANT {privileges} ON $t TO {self._name}@'127.0.0.1'")
        self.cleanup.callback(self._leave, f"DROP USER {self._name}@'127.0.0.1'")
        url = urlsplit(self.connection["url"])
        return {"host": url.hostname, "port": url.port, "user": self._name, "database": self._name}

    def _leave(self, statement):
        self.connection, self.table = self._home, self._name
        self.sql(statement)


class Cratedb(SqlStore):
    """A fake, unless BREWERY_TEST_CRATEDB gives a real server's URL."""

    type = "cratedb"
    has_dates = False
    has_microseconds = False
    not_in_names = ".["
    fake = None

    def find(self):
        if url := os.environ.get("BREWERY_TEST_CRATEDB"):
            return {"url": url}
        self.fake = self.cleanup.enter_context(FakeCratedb())
        return {"url": self.fake.url}
