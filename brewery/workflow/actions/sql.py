"""The `sql` and `sql_check` actions, on any SQL connector."""

from __future__ import annotations

import math
from datetime import date, time
from decimal import Decimal
from typing import Any, Self

from pydantic import model_validator

from brewery.connectors import SOURCES
from brewery.connectors.sql import connection_model
from brewery.connectors.sql.declarations import Connection
from brewery.declarations.model import Code
from brewery.errors import NOWHERE, DataError, JobError, Place
from brewery.manifest.document import YamlNode, node_of, read_text
from brewery.manifest.validation import validated
from brewery.plan.job import Job, PlacedStep
from brewery.steps.check import Check
from brewery.workflow.actions.base import Action, Context, Result

_LOGGED_ROWS = 15
_MAX_PADDING = 60


class _OnDatabase(Action):
    type: str
    connection: dict[str, Any]

    def check(self) -> None:
        self._connection()

    def _connection(self) -> Connection:
        return validated(connection_model(self.type), node_of(self.connection, NOWHERE), "connection")


class Sql(_OnDatabase):
    results = ("rows", "columns", "value", "row_count")

    statement: Code | None = None
    file: str | None = None
    parameters: dict[str, Any] | None = None

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if (self.statement is None) == (self.file is None):
            raise ValueError("give either `statement` or `file`")
        return self

    def run(self, context: Context) -> Result:
        sql = self._read(self.file, context) if self.file is not None else self.statement or ""
        with self._connection().connect_for(sql, self.parameters or {}, context.folders) as database:
            columns, tuples, changed = database.run(sql, self.parameters or {})
        if repeated := [name for name in columns if columns.count(name) > 1]:
            raise JobError(f"the SQL ran, but its result has two columns named {repeated[0]!r}", hint="Use AS.")
        rows = [[_plain(value) for value in row] for row in tuples]
        context.log(_table(columns, rows) if columns else f"{changed:,} row(s) changed")
        return {
            "rows": [dict(zip(columns, row, strict=True)) for row in rows],
            "columns": columns,
            "value": rows[0][0] if rows else None,
            "row_count": len(rows) if columns else changed,
        }

    def _read(self, name: str, context: Context) -> str:
        text = read_text(context.find(name), name)
        filled = context.fill(YamlNode(text, Place(name), text))
        return filled.template or filled.as_text()


class SqlCheck(_OnDatabase):
    results = ("row_count",)

    table: str | None = None
    query: Code | None = None
    rules: Check

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if bool(self.table) == bool(self.query):
            raise ValueError("give either `table` or `query`")
        return self

    def run(self, context: Context) -> Result:
        from brewery.coordinator.run.job import run_job

        kind, extract = self.type.lower(), {"table": self.table} if self.table else {"query": self.query}
        source = SOURCES[kind].model_validate({"type": kind, "connection": self._connection(), "extract": extract})
        job = Job(context.step, source, [PlacedStep(self.rules)], None, context.folders)
        try:
            report = run_job(job, context.executor, context.settings._replace(resume=False))
        except DataError as error:
            error.hint = None if "pipeline.rejects" in (error.hint or "") else error.hint
            raise
        context.log(f"{report.rows_read:,} row(s) keep every rule")
        return {"row_count": report.rows_read}


def _plain(value: Any) -> Any:
    """A value that JSON holds exactly; failing that, its text."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float | Decimal) and math.isfinite(value):
        if isinstance(value, Decimal) and value == value.to_integral_value():
            return int(value)
        return float(value) if isinstance(value, float) or Decimal(repr(float(value))) == value else str(value)
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, bytes | memoryview):
        return value.hex()
    return value.isoformat() if isinstance(value, date | time) else str(value)


def _table(columns: list[str], rows: list[list[Any]]) -> str:
    cells = [["" if value is None else str(value) for value in row] for row in (columns, *rows[:_LOGGED_ROWS])]
    widths = [min(max(map(len, column)), _MAX_PADDING) for column in zip(*cells, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    return "\n".join([*lines, f"… of {len(rows):,} rows"] if len(rows) > _LOGGED_ROWS else lines)
