"""Incremental loads: what their state costs, finding one new file among many, and a cursor beside dlt."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from numpy.random import Generator

from benchmarks.case import Case, Job, Manifests
from benchmarks.cases import needing
from benchmarks.cases.databases import Stored, Table, absence
from benchmarks.contenders import Program
from benchmarks.data import orders
from benchmarks.formats import Ids, Input, Output
from benchmarks.interfaces import Brewery


def with_extract(source: dict[str, Any], **keys: Any) -> dict[str, Any]:
    return source | {"extract": source["extract"] | keys}


@dataclass(frozen=True)
class Incremental(Brewery):
    """The job, made to append. With `incremental`, it also keeps a state."""

    incremental: Any = None
    key: str | None = None

    def manifests(self, job: Job, output: Path) -> Manifests:
        manifests = job.manifests(output)
        manifests["sources"]["main"] = with_extract(manifests["sources"]["main"], incremental=self.incremental)
        manifests["destinations"]["result"]["load"] |= {"mode": "append", "key": self.key or []}
        return manifests


def state_cost(name: str, output: Output) -> Case:
    """The difference of the two times is what the state adds. It is a first run, which must also create the state."""
    contenders = {"brewery": Incremental(incremental="files"), "stateless": Incremental()}
    missing = absence(output.type) if isinstance(output, Table) else None
    contenders_present = {name: missing or each for name, each in contenders.items()}
    return Case(f"state-{name}", {"main": Input(orders, 1000, scales=False)}, [], contenders_present, None, output)


@dataclass(frozen=True)
class Inbox(Input):
    """One old file for each of `rows`, and a new one. The old ones have only a header, so the output is the new one."""

    def table(self, folder: Path) -> str:
        return str(folder / "*.csv")

    def fill(self, folder: Path, scale: float) -> None:
        header = ",".join(self.columns) + "\n"
        for number in range(self.row_count(scale)):
            (folder / f"old-{number:06}.csv").write_text(header)
        self.write(folder / "new.csv", self.batches(0, 1000))


class Nightly(Incremental):
    """The old files are loaded before the clock starts. Each timed run begins by copying that output and its state."""

    def command(self, job: Job, output: Path) -> list[str]:
        command, manifests = super().command(job, output), self.manifests(job, output)
        old = with_extract(manifests["sources"]["main"], table=str(job.input_folders["main"] / "old-*.csv"))
        job.write(manifests | {"sources": {"main": old}}, output)
        subprocess.run(command, check=True, capture_output=True)
        shutil.copytree(output.parent, job.folder / "loaded", dirs_exist_ok=True)
        job.clear()
        job.write(manifests, output)
        return ["sh", "-c", 'cp -a loaded/. out && exec "$@"', "sh", *command]


# It lists the files with their sizes and times, as any tool must that is to notice a changed one.
LISTING = Program(
    """
    import os, shutil

    folder = os.path.dirname("$main")
    files = sorted((entry.name, entry.stat()) for entry in os.scandir(folder) if entry.name.endswith(".csv"))
    shutil.copy(os.path.join(folder, files[0][0]), "$output")
    """
)


def updated_orders(rng: Generator, ids: Ids) -> pl.DataFrame:
    """One a second."""
    times = pl.from_epoch(pl.col("id") + 1_700_000_000, "s").dt.replace_time_zone("UTC")
    return orders(rng, ids).with_columns(updated_at=times)


def dlt(name: str, file_format: str) -> Program:
    """dlt's fastest back end: Arrow batches from ConnectorX. It loads CSV by COPY, and Parquet by ADBC."""
    return Program(
        f"""
        import os
        os.environ.update(RUNTIME__DLTHUB_TELEMETRY="false", DLT_DATA_DIR="$output-state")
        import connectorx
        import dlt
        from dlt.destinations.impl.postgres.configuration import PostgresCredentials

        url = os.environ["BREWERY_TEST_POSTGRESQL"]

        @dlt.resource(primary_key="id")
        def orders(cursor=dlt.sources.incremental("updated_at")):
            where = f"WHERE updated_at >= '{{cursor.start_value}}'" if cursor.start_value else ""
            yield connectorx.read_sql(url, f"SELECT * FROM bench_source {{where}}", return_type="arrow")

        login = PostgresCredentials(url)
        login.password = login.password or "unused"  # It insists on one.
        pipeline = dlt.pipeline("orders", destination=dlt.destinations.postgres(login), dataset_name="bench_{name}")
        pipeline.run(orders(), loader_file_format="{file_format}")
        """
    )


CURSOR_CONTENDERS = {
    "brewery": Incremental(incremental={"cursor": "updated_at"}, key="id"),
    "dlt_csv": needing("connectorx", needing("dlt", dlt("dlt_csv", "csv"))),
    "dlt_adbc": needing("adbc_driver_postgresql", needing("connectorx", needing("dlt", dlt("dlt_adbc", "parquet")))),
}

CASES = [
    state_cost("csv", Output()),
    state_cost("sqlite", Table()),
    state_cost("postgresql", Table(type="postgresql")),
    Case(
        "one-new-file",
        {"main": Inbox(orders, 100_000)},
        [],
        {"brewery": Nightly(incremental="files"), "listing": LISTING},
        None,
    ),
    Case(
        "postgresql-cursor",
        {"main": Stored(updated_orders, 1_000_000, type="postgresql")},
        [],
        {name: absence("postgresql") or each for name, each in CURSOR_CONTENDERS.items()},
        3,
        Table(type="postgresql"),
    ),
]
