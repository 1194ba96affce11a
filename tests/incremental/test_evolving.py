"""`load.evolve` in an incremental load: under kills, in a workflow, and in a bucket."""

import io
import signal
import subprocess
import sys

import polars as pl
import pytest

from brewery.errors import BreweryError
from tests.incremental.conftest import DATABASES, TableTarget
from tests.incremental.test_files import KILLED_RUN


def ids_with(target, column):
    if isinstance(target, TableTarget):
        return [int(id) for (id,) in target.store.sql(f"SELECT id FROM $t WHERE {column} = 'x'")]
    return pl.read_csv(target.path).filter(pl.col(column) == "x")["id"].to_list()


@pytest.mark.parametrize("target", [*DATABASES, "csv"], indirect=True)
def test_a_kill_as_a_column_is_added_leaves_each_row_once(nightly):
    nightly.target.declared["load"]["evolve"] = True
    nightly.declare(union_columns=True)
    nightly.arrive("start.csv", 0)
    nightly.job.run()
    for step in range(10):
        (nightly.folder / f"{step}.csv").write_text(f"id,c{step}\n{step + 1},x\n")
        killed = subprocess.run([sys.executable, "-c", KILLED_RUN, str(step)], cwd=nightly.job.path, timeout=300)
        nightly.job.run()
        assert (nightly.target.ids(), ids_with(nightly.target, f"c{step}")) == (list(range(step + 2)), [step + 1])
        if killed.returncode != -signal.SIGKILL:
            break
    assert (killed.returncode, step >= 3) == (0, True)


@pytest.mark.parametrize("target", ["postgresql", "csv"], indirect=True)
def test_the_items_of_a_workflow_each_add_a_column(nightly):
    nightly.target.declared["load"]["evolve"] = True
    source = {"extract": {"table": "{{ param:file }}", "incremental": "files"}}
    nightly.job.write(source=source, destination=nightly.target.declared)
    step = "{name: load, type: job, job: ., for_each: {glob: 'in/*.csv', as: file, concurrency: 3}}"
    (nightly.job.path / "workflow.yaml").write_text(f"workflow: {{name: nightly, steps: [{step}]}}")
    for id in range(3):
        (nightly.folder / f"{id}.csv").write_text(f"id,c{id}\n{id},x\n")
    for _ in range(2):
        done = nightly.job.command("workflow", "run", "--workers", 1)
        assert done.returncode == 0, done.stdout + done.stderr
    assert [ids_with(nightly.target, f"c{id}") for id in range(3)] == [[0], [1], [2]]


@pytest.mark.parametrize("type", ["csv", "parquet"])
def test_an_object_gains_a_column(job, s3, type):
    destination = s3.destination(f"all.{type}", mode="append", type=type)
    destination["load"]["evolve"] = True
    job.write(source={"extract": {"table": "*.in.csv", "incremental": "files"}}, destination=destination)
    for name in "ab":
        (job.path / f"{name}.in.csv").write_text(f"id,{name}\n{name},x\n")
        job.run()
    rows = getattr(pl, f"read_{type}")(io.BytesIO(s3.get(f"all.{type}"))).rows()
    assert rows == [("a", "x", None), ("b", None, "x")]


@pytest.mark.parametrize("target", ["sqlite", "postgresql", "mysql", "mongodb", "opensearch"], indirect=True)
def test_an_upsert_erases_no_column_that_a_file_lacks(nightly):
    nightly.target.declared["load"] |= {"mode": "upsert", "key": "id"}
    nightly.declare()
    nightly.arrive("a.csv", 1)
    nightly.job.run()
    nightly.declare(union_columns=True)
    (nightly.folder / "b.csv").write_text("id\n1\n2\n")
    nightly.arrive("c.csv", 3)
    with pytest.raises(BreweryError, match=r"b\.csv: the file lacks column 'note'"):
        nightly.job.run()
    assert nightly.target.ids() == [1]
