"""Brewery's peers: small generated scripts that import only their own library."""

import py_compile
import sys
from dataclasses import dataclass
from pathlib import Path
from string import Template
from textwrap import dedent

from benchmarks.case import Job, contender_of
from benchmarks.formats import Types

# What Brewery does before it reports success: the file's bytes and its name both reach the disk.
SYNC = "import os\nfor path in {paths!r}:\n    os.fsync(os.open(path, os.O_RDONLY))"


@dataclass(frozen=True)
class Program:
    """Any Python program. `$output`, and `$main` or another source id, stand for paths."""

    code: str

    def command(self, job: Job, output: Path) -> list[str]:
        tables = {name: job.table(name) for name in job.case.inputs}
        return script(job, output, [Template(dedent(self.code)).safe_substitute(tables, output=output)])


@dataclass(frozen=True)
class Polars:
    """A lazy query on the streaming engine. Each source is a variable named by its id."""

    query: str
    beside: str = ""  # A second query for the same pass: another sink, or a search for faults that must find no row.
    types: Types | None = None  # In place of the case's.
    setup: str = ""  # Python to run first.

    def command(self, job: Job, output: Path) -> list[str]:
        types = job.case.types if self.types is None else self.types
        lines = ["import polars as pl", "from polars import col", self.setup]
        for name, source in job.case.inputs.items():
            lines.append(f"{name} = {source.polars_scan(job.input_folders[name], types)}")
        sink = f"({self.query}).{job.case.output.polars_sink(output)}"
        if self.beside:
            lines.append(f"assert pl.collect_all([{sink}, {self.beside}], engine='streaming')[1].is_empty()")
        else:
            lines.append(f"{sink}.collect(engine='streaming')" if job.case.output.streams else sink)
        return script(job, output, lines)


@dataclass(frozen=True)
class DuckDB:
    """A query whose result is copied out. `$main`, or another source id, stands for a scan."""

    query: str
    after: str = ""  # Statements to run once the result is written.
    scan_options: str = ""
    setup: str = ""  # Python to run first.

    def command(self, job: Job, output: Path) -> list[str]:
        scans = {
            name: source.duckdb_scan(job.input_folders[name], job.case.types, self.scan_options)
            for name, source in job.case.inputs.items()
        }
        statements = filter(None, [job.case.output.duckdb_sink(output, self.query), self.after])
        calls = [f"duckdb.execute({Template(sql).safe_substitute(scans)!r}).fetchall()" for sql in statements]
        return script(job, output, ["import duckdb", self.setup, *calls])


def script(job: Job, output: Path, lines: list[str]) -> list[str]:
    """Save a contender's program, and return the command that runs it."""
    if job.case.on_disk:
        lines = [*lines, SYNC.format(paths=[str(output), str(output.parent)])]
    # The prefix keeps a script from shadowing the library that it imports.
    path = job.folder / f"run_{contender_of(output)}.py"
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    py_compile.compile(str(path), doraise=True)  # A slip in a declaration shows before anything is timed.
    return [sys.executable, str(path)]
