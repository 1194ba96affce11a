"""`brewery bench`. No figure is judged, only how they fit together."""

import json
from pathlib import Path
from subprocess import PIPE
from xml.etree import ElementTree

import pytest

from tests.cluster.hosts import ROW_WISE, rows


def test_with_no_job_it_makes_its_own(job):
    done = job.command("bench", "--rows", 5000, "--workers", "2,1", "--runs", 2, "--json", "b.json", "--svg", "b.svg")
    assert done.returncode == 0, done.stderr
    assert all(word in done.stdout for word in ("Rows/s", "Efficiency", "Peak memory", "█", "outputs are identical"))
    one, two = json.loads((job.path / "b.json").read_text())["results"]
    assert (one["workers"], one["speed_up"], two["workers"]) == (1, 1, 2)
    assert two["rows_per_s"] * two["seconds"] == pytest.approx(5000)
    assert two["efficiency"] == pytest.approx(one["seconds"] / two["seconds"] / 2)
    assert 0 < two["coordinator_share"] <= 1
    assert two["limit"] == pytest.approx(max(1 / two["coordinator_share"] - 1, 1))
    assert two["peak_bytes"] > 30 << 20
    assert len(ElementTree.parse(job.path / "b.svg").findall("{*}circle")) == 2


def test_an_emulation_leaves_no_control_group(job):
    job.write(rows(500), "[sort: {by: [k]}]")
    with job.start("bench", ".", "--emulate", "--workers", 2, "--runs", 1, stdout=PIPE, stderr=PIPE, text=True) as run:
        output, errors = run.communicate()
    if "cannot emulate hosts here" in errors:
        pytest.skip(errors)
    assert run.returncode == 0, errors
    assert "an emulation" in output
    assert not list(Path("/sys/fs/cgroup").rglob(f"brewery-bench-{run.pid}"))


def test_a_jobs_own_files_are_left_alone(job):
    job.write(rows(500, bad_every=50), ROW_WISE, rejects={"table": "rejects.csv"}, name="<a & b>")
    before = set(job.path.iterdir())
    assert job.command("bench", ".", "--workers", "1,2", "--runs", 1, "--svg", "b.svg").returncode == 0
    assert set(job.path.iterdir()) - before == {job.path / "b.svg"}
    assert ElementTree.parse(job.path / "b.svg").find("{*}text").text.startswith("<a & b>")


def test_a_partitioned_output_is_compared_too(job):
    job.write(rows(50), destination={"load": {"table": "out", "partition_by": ["k"]}})
    done = job.command("bench", ".", "--workers", "1", "--runs", 2)
    assert done.returncode == 0, done.stderr


def test_outputs_that_differ_are_a_failure(job):
    job.write(rows(5), "[script: {inputs: [n], outputs: {luck: float}, mode: row, code: 'luck = np.random.rand()'}]")
    done = job.command("bench", ".", "--workers", "1", "--runs", 2)
    assert (done.returncode, "the outputs differ" in done.stderr) == (1, True)


@pytest.mark.parametrize("flags", ["--workers 0", "--workers 1,,2", "--workers two", "--json no/such/file"])
def test_bad_usage(job, flags):
    assert job.command("bench", *flags.split()).returncode == 2
