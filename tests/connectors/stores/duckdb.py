import duckdb

from tests.connectors.stores import Store


class Duckdb(Store):
    type = "duckdb"

    def __init__(self, folder):
        super().__init__(folder)
        self.connection = {"path": str(folder / "store.duckdb")}

    def sql(self, script):
        """Run a script, in which `$t` stands for the table, and return its last rows."""
        with duckdb.connect(self.connection["path"]) as driver:
            return driver.execute("SET TimeZone = 'UTC'; " + script.replace("$t", self.table)).fetchall()
