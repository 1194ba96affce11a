"""The state of a MySQL table.

A new table gets its name only after the commit. If a run is killed in between, the state is that of a table that does
not exist, and so counts for nothing.
"""

from __future__ import annotations

import hashlib

from brewery.connectors.mysql.database import Mysql
from brewery.connectors.sql.state import SqlState
from brewery.errors import OutsideError, Place


class MysqlState(SqlState):
    text_type = "mediumtext"
    _database: Mysql

    def take_turn(self) -> None:
        name = "brewery_turn_" + hashlib.sha256(f"{self._own}.{self._name}".encode()).hexdigest()[:24]
        wait_s = self._database.login.timeout_s
        if self._database.run("SELECT GET_LOCK(:name, :s)", {"name": name, "s": wait_s}).rows != [(1,)]:
            raise OutsideError(f"another job was still loading the table after {wait_s:g} s", Place(self.label))
        self._database.create_schema(self._table)
        self._create(self._database, self._database.table_options)

    def _path(self) -> list[str]:
        path = list(self._database.path(self._table))
        ((ignores_case,),) = self._database.execute("SELECT @@lower_case_table_names").rows
        return [name.lower() for name in path] if ignores_case else path
