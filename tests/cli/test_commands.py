"""What the commands print, and how they exit."""

import json
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import jsonschema
import polars as pl
import pytest
import yaml

from brewery.coordinator.run.preview import preview_job
from brewery.coordinator.run.report import Settings
from brewery.manifest import load_job
from brewery.manifest.json_schema import json_schema
from brewery.steps import STEPS

DATA = "lot,kegs\nA,3\n\nB,0\nC,12\n"
STEPS_YAML = "- cast: {mapping: {kegs: int}}\n- filter: {expr: kegs > 0}\n"
MANY = "lot,kegs\n" + "A,1\n" * 100_000


def test_the_summary_goes_to_standard_error(job):
    done = job.write(DATA, STEPS_YAML).command("run")
    assert (done.returncode, done.stdout) == (0, "")
    counts = dict(re.findall(r"Rows (\w+) +(\d+)", done.stderr))
    assert counts == {"read": "4", "skipped": "1", "filtered": "1", "written": "2"}


def test_json(job):
    summary = json.loads(job.write(DATA, STEPS_YAML).command("run", "--json", "--workers", 1).stdout)
    expected = {"status": "succeeded", "rows_read": 4, "rows_filtered": 1, "rows_written": 2, "brewers": 1}
    assert summary.items() >= expected.items()

    done = job.write(DATA + "D,few\n", STEPS_YAML).command("run", "--json")
    summary = json.loads(done.stdout)
    assert (done.returncode, summary["status"]) == (1, "failed")
    assert summary["error"].items() >= {"file": "in.csv", "line": 6, "column": "kegs"}.items()


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ("run --listen 127.0.0.1:0 --key-file absent", 1, "cannot read the key file"),
        ("run --listen 7878 --key-file absent", 2, "not an address"),
        ("run --workers 0", 2, "needs --listen"),
        ("run -w nightly", 2, "this is not one"),
        ("workflow run --listen 127.0.0.1:0 --key-file in.csv", 1, "not a Brewery key file"),
        ("workflow run", 1, "no workflow.yaml"),
    ],
)
def test_an_error_before_the_run_is_json_too(job, arguments, code, words):
    done = job.write(DATA).command(*arguments.split(), "--json")
    summary = json.loads(done.stdout)
    assert (done.returncode, summary["status"]) == (code, "failed")
    assert words in summary["error"]["message"]


def test_an_interrupt_is_json_too(job):
    step = {"name": "a", "type": "action", "action": "bash", "params": {"command": "kill -TERM $PPID; sleep 50"}}
    (job.path / "workflow.yaml").write_text(yaml.safe_dump({"workflow": {"name": "flow", "steps": [step]}}))
    done = job.command("workflow", "run", "--json")
    assert (done.returncode, json.loads(done.stdout)["status"]) == (130, "interrupted")


@pytest.mark.parametrize("installed", ["1.2.3", None])
def test_version(installed):
    """The packages' metadata is faked."""
    script = f"""
import importlib.metadata as metadata, sys
def version(name):
    return {installed!r} or metadata.distribution("not installed").version
metadata.version = version
from brewery.cli import invoke
sys.exit(invoke(["--version"]))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (0, f"brewery {installed or 'from source'}\n")


def test_json_keeps_out_of_the_data(job):
    done = job.write(DATA, STEPS_YAML, destination={"load": {"table": "-"}}).command("run", "--json")
    assert (done.stdout, json.loads(done.stderr)["rows_written"]) == ("lot,kegs\nA,3\nC,12\n", 2)


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ("run --help", 0, "--chunk-size"),
        ("brew", 2, "No such command"),
        ("watch .", 1, "no workflow to watch"),
        ("validate --env-file absent", 1, "absent: no such file of variables"),
        ("run --chunk-size lots", 2, "lots"),
        pytest.param(f"run --memory {'9' * 400}", 2, "is not a size", id="endless size"),
        ("run -P novalue", 2, "NAME=VALUE"),
        ("run nowhere", 1, "no such folder"),
        ("run", 1, "in.csv: there is no such file"),
        ("validate", 0, "DSL valid"),
        ("test", 1, "in.csv: there is no such file"),
        ("test --only-destinations", 0, "All tests pass"),
        ("preview", 1, "in.csv: there is no such file"),
    ],
)
def test_exit_codes_of_a_job_without_its_input(job, arguments, code, words):
    done = job.write().command(*arguments.split())
    assert (done.returncode, words in done.stdout + done.stderr) == (code, True), done.stderr
    assert "Traceback" not in done.stderr


def test_a_reader_that_stops_early_is_no_failure(job):
    job.write(MANY, destination={"load": {"table": "-"}})
    with job.start("run", stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        assert run.stdout.readline() == b"lot,kegs\n"
        run.stdout.close()
        assert (run.wait(60), run.stderr.read()) == (0, b"")


def test_a_terminal_shows_percent_rate_and_time_left(job):
    # The run cannot end before its output is read, and that waits until the bar has been seen.
    job.write(MANY, destination={"load": {"table": "-"}})
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    options = {"stdout": subprocess.PIPE, "stderr": terminal, "env": {**os.environ, "TERM": "xterm", "COLUMNS": "100"}}
    with job.start("run", "--chunk-size", "1KB", **options) as run:
        shown, time_left = b"", re.compile(rb"\d+%.*B/s.*\d:\d\d:\d\d")
        while run.stdout.read(1024):
            with suppress(BlockingIOError):
                shown += os.read(screen, 1 << 16)
            if not time_left.search(shown):
                with suppress(subprocess.TimeoutExpired):
                    run.wait(0.02)
    with suppress(BlockingIOError):
        while True:
            shown += os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)
    assert time_left.search(shown)
    assert b"Pipeline completed successfully" in shown


def test_test_follows_types_and_moves_no_row(job):
    done = job.write(DATA + "D,few\n", STEPS_YAML).command("test")
    assert "lot (str), kegs (int)" in done.stderr
    assert (done.returncode, job.output.parent.exists()) == (0, False)

    done = job.write(DATA, "- filter: {expr: kegs > 0}").command("test")
    assert (done.returncode, "line 2, step 1 (filter)" in done.stderr) == (1, True)


def test_parameters(job):
    job.write(DATA, STEPS_YAML + "- filter: {expr: \"kegs > {{ param:least }} or lot == '{{ param:lot }}'\"}")
    (job.path / "parameters.yaml").write_text(
        "parameters:\n  least: {type: int, default: 5}\n  lot: {required: true}\n"
    )
    assert "lot" in job.command("run").stderr
    assert "least" in job.command("run", "-P", "lot=A", "-P", "least=many").stderr
    assert not job.output.exists()
    for arguments, rows in [(["lot=x' or lot != '"], "C,12\n"), (["lot=A", "-P", "least=20"], "A,3\n")]:
        job.command("run", "-P", *arguments)
        assert job.output.read_text() == "lot,kegs\n" + rows


def test_any_manifest_version_is_accepted(job):
    with open(job.write(DATA).path / "pipeline.yaml", "a") as file:
        file.write("version: '2.5'\n")
    assert job.run().rows_written == 3


def test_preview_shows_cells_as_plain_text_and_writes_nothing(job):
    job.write("lot,kegs\n[bold]\x1b[2J,3\nB,x\nC,4\n", STEPS_YAML, rejects={"table": "rejects.csv"})
    before = sorted(job.path.iterdir())
    done = job.command("preview", "-n", 1)
    assert re.findall(r"^(?:source|after step).*", done.stdout, re.MULTILINE) == [
        "source",
        "after step 1 (cast)",
        "after step 2 (filter)",
    ]
    assert (done.stdout.count("[bold]\\x1b[2J"), "C" in done.stdout) == (3, False)
    assert sorted(job.path.iterdir()) == before


@pytest.mark.parametrize("op", STEPS)
def test_preview_ends_with_the_rows_of_a_run(job, cluster, op):
    example = STEPS[op].example
    job.write(example.input, example.steps, other=example.right)
    last = preview_job(load_job(job.path), cluster, Settings(chunk_bytes=4), rows=2)[-1]
    lines = [[name for name, _ in last.columns], *last.rows]
    assert [",".join(cell or "" for cell in cells) for cells in lines] == example.output.splitlines()[:3]


def test_the_schema_accepts_every_example_and_refuses_slips(job):
    schema = json.loads(job.command("schema").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    fits = jsonschema.Draft202012Validator(schema).is_valid
    assert [op for op in STEPS if not fits({"steps": yaml.safe_load(STEPS[op].example.steps)})] == []
    assert fits({"steps": [{"sort": {"by": "a", "ascending": "{{ param:up }}"}}]})
    slips = [{"sorts": {"by": "a"}}, {"sort": {}}, {"sort": {"by": "a", "up": 1}}, {"cast": {"mapping": {"a": "num"}}}]
    assert [slip for slip in slips if fits({"steps": [slip]})] == []


@pytest.mark.parametrize("manifest", ["sources", "destinations", "pipeline", "transformations"])
def test_each_manifest_has_a_schema_of_its_own(manifest):
    path = Path(__file__).parents[2] / "examples" / "orders" / f"{manifest}.yaml"
    validator = jsonschema.Draft202012Validator(json_schema(manifest))
    validator.validate(yaml.safe_load(path.read_text()))
    assert not validator.is_valid({"stepz": []})


@pytest.mark.parametrize("type", ["csv", "parquet"])
def test_the_coordinator_loads_no_heavy_library(job, type):
    steps = """
- calculate: {column: share, expr: kegs / kegs.sum()}
- join: {right: other, key: lot}
- check: {unique: lot, pattern: {lot: '[A-Z]+'}}
- sort: {by: [lot, kegs]}
- aggregate: {by: lot, agg: {share: sum}}
"""
    job.write(DATA, other="lot,site\nA,north\n")
    pl.read_csv(job.path / "in.csv").write_parquet(job.path / "in.parquet")
    source = {"type": type, "extract": {"table": f"in.{type}"}}
    job.write(None, STEPS_YAML + steps, source=source, rejects={"table": "rejects.csv"})
    script = (
        "import sys; from brewery.cli import invoke; code = invoke(['run']);"
        "print(code, [name for name in ('polars.series', 'numpy', 'rich') if name in sys.modules])"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=job.path, capture_output=True, text=True, timeout=120)
    assert done.stdout == "0 []\n", done.stderr
